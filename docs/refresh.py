"""Run the manual's snippets, and rewrite the output and the picture that follow each one."""

import contextlib
import io
import re
from functools import partial
from pathlib import Path

from matplotlib import pyplot

DOCS = Path(__file__).parent
CASE = re.compile(
    r"^```python\n(?P<code>.*?)^```\n"
    r"(?P<output>\n```text\n.*?^```\n)?"
    r"(?P<picture>\n!\[[^\n]*\]\((?P<path>[^)]+)\))?",
    re.S | re.M,
)


def rerun(page, namespace, case):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(case["code"], namespace)
    if case["picture"]:
        pyplot.savefig(page.parent / case["path"], dpi=90)
    pyplot.close("all")
    output = f"\n```text\n{printed.getvalue().rstrip()}\n```\n" if case["output"] else ""
    return f"```python\n{case['code']}```\n{output}{case['picture'] or ''}"


if __name__ == "__main__":
    for page in [DOCS.parent / "README.md", *sorted(DOCS.glob("*.md"))]:
        page.write_text(CASE.sub(partial(rerun, page, {"__name__": "manual"}), page.read_text()))
