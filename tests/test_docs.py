"""Every snippet in the README, the docs and the docstrings runs, and so does every example."""

import doctest
import re
import runpy
import sys
import warnings
from pathlib import Path

import pytest

import skselect
from skselect.exceptions import ImbalanceWarning

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
SNIPPET = re.compile(r"^```python\n(.*?)^```", re.S | re.M)

pytestmark = [
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
    pytest.mark.filterwarnings("ignore::ResourceWarning"),
    pytest.mark.usefixtures("close_figures"),
]


@pytest.mark.parametrize(
    "page", [p for p in PAGES if SNIPPET.search(p.read_text())], ids=lambda p: p.name
)
def test_snippets(page, capsys):
    if page.name == "from-stata-and-r.md":  # the peers' settings leave the groups unbalanced
        warnings.simplefilter("ignore", ImbalanceWarning)
    exec("\n".join(SNIPPET.findall(page.read_text())), {"__name__": "__main__"})
    assert "nan" not in capsys.readouterr().out.split()


@pytest.mark.parametrize("page", PAGES, ids=lambda p: p.name)
def test_links(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [link for link in links if not (page.parent / link).exists()] == []


@pytest.mark.parametrize("script", sorted((ROOT / "examples").glob("*.py")), ids=lambda p: p.name)
@pytest.mark.filterwarnings("ignore::skselect.exceptions.ImbalanceWarning")  # the PSID, no model
def test_examples(script, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", [script.name, str(tmp_path)])
    runpy.run_path(str(script), run_name="__main__")
    output = capsys.readouterr().out
    assert re.search(r"\d\.\d", output) and "nan" not in output.split()


@pytest.mark.parametrize(
    "name",
    [
        "HeckmanRegressor",
        "LocalLinearRegressor",
        "PropensityMatcher",
        "SelectionCorrectedClassifier",
    ],
)
def test_docstring_examples(name):
    result = doctest.testmod(sys.modules[getattr(skselect, name).__module__])
    assert result.attempted and not result.failed
