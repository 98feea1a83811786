"""A table's cells, already text, laid out for a terminal, HTML, LaTeX or Markdown."""

import html
import re
import textwrap
import unicodedata
from dataclasses import dataclass

_WIDE = 7  # columns from which LaTeX needs a smaller type
_LATEX_ESCAPES = {
    **{mark: "\\" + mark for mark in "#$%&_{}"},
    **{mark: "{" + mark + "}" for mark in "[]*-"},  # or they would join what stands before them
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "`": r"\textasciigrave{}",
    "'": r"\textquotesingle{}",
    '"': r"\texttt{\char34}",
    "≤": r"$\leq$",
    "≥": r"$\geq$",
    "−": "$-$",
}
_GREEK = "αβγδεζηθικμνξπρστυφχψωΓΔΘΞΠΣΦΨΩ"
_LATEX_ESCAPES |= {"λ": r"$\lambda$"} | {
    letter: f"$\\{name.title() if letter.isupper() else name.lower()}$"
    for letter in _GREEK
    for name in unicodedata.name(letter).split()[-1:]
}


@dataclass(frozen=True)
class Layout:
    """A row is its label and then its cells. A group's heading is a row of one cell."""

    title: str
    header: list[str]
    rows: list[list[str]]
    facts: dict[str, str]
    notes: list[str]
    is_grouped: bool


def as_text(layout: Layout) -> str:
    indent = "  " * layout.is_grouped
    rows = [
        layout.header,
        *([indent + row[0], *row[1:]] if row[1:] else row for row in layout.rows),
    ]
    widths = [
        max(map(len, cells))
        for cells in zip(*(r for r in rows if len(r) == len(layout.header)), strict=True)
    ]
    lines = [
        "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])]).rstrip()
        for row in rows
    ]
    rule, wrap = "-" * (sum(widths) + 2 * len(widths) - 2), max(sum(widths), 88)
    label_width = max(map(len, layout.facts), default=0) + 2
    facts = [
        textwrap.fill(label.ljust(label_width) + value, wrap, subsequent_indent=" " * label_width)
        for label, value in layout.facts.items()
    ]
    notes = [textwrap.fill("* " + note, wrap, subsequent_indent="  ") for note in layout.notes]
    body = [rule, lines[0], rule, *lines[1:], rule] if layout.rows else []
    return "\n".join([layout.title, *facts, *body, *notes])


def as_html(layout: Layout) -> str:
    def tag(name: str, text: str, style: str, span: int = 1) -> str:
        style = f"padding:2px 10px;{style}"
        return f'<{name} colspan="{span}" style="{style}">{html.escape(text)}</{name}>'

    def table(rows: list[str]) -> str:
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f'<table style="border-collapse:collapse;margin:6px 0">{body}</table>'

    left, right, rule = "text-align:left;", "text-align:right;", "border-bottom:1px solid gray;"
    rows = [tag("th", layout.header[0], left + rule)]
    rows[0] += "".join(tag("th", name, right + rule) for name in layout.header[1:])
    label_style = left + "padding-left:24px" * layout.is_grouped
    for label, *cells in layout.rows:
        numbers = "".join(tag("td", c, right + "font-variant-numeric:tabular-nums") for c in cells)
        heading = tag("th", label, left, len(layout.header))
        rows.append(tag("td", label, label_style) + numbers if cells else heading)
    facts = [
        tag("td", k, left + "opacity:.7") + tag("td", v, left) for k, v in layout.facts.items()
    ]
    notes = "".join(f"<li>{html.escape(note)}</li>" for note in layout.notes)
    # The classes stop notebooks from reading a $ in a column's name as mathematics.
    return (
        '<div class="tex2jax_ignore mathjax_ignore" style="max-width:60em">'
        f"<strong>{html.escape(layout.title)}</strong>{table(facts)}{table(rows)}"
        f'<ul style="font-size:90%">{notes}</ul></div>'
    )


def _latex(text: str) -> str:
    return "".join(_LATEX_ESCAPES.get(letter, letter) for letter in text)


def _latex_cell(text: str) -> str:
    """A number gets a true minus, and its stars do not push it out of line."""
    number, stars = text.rstrip("*"), "*" * (len(text) - len(text.rstrip("*")))
    number = _latex(re.sub(r"(?<![\w.])-(?=\d|inf)", "−", number))
    return number + (rf"\rlap{{$^{{{stars}}}$}}" if stars else "")


def as_latex(layout: Layout, label: str | None) -> str:
    width = len(layout.header)
    lines = [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{_latex(layout.title)}}}"]
    lines += [] if label is None else [rf"\label{{{label}}}"]
    lines += [
        r"\medskip",
        r"\scriptsize\setlength{\tabcolsep}{3pt}"
        if width > _WIDE
        else r"\small\setlength{\tabcolsep}{8pt}",
    ]
    lines += [rf"\begin{{tabular}}{{l{'r' * (width - 1)}}}", r"\hline\hline"]
    lines += [" & ".join(map(_latex, layout.header)) + r" \\", r"\hline"]
    for name, *cells in layout.rows:
        if cells:
            row = " & ".join(
                [r"\quad " * layout.is_grouped + _latex(name), *map(_latex_cell, cells)]
            )
        else:
            row = rf"\multicolumn{{{width}}}{{l}}{{\textit{{{_latex(name)}}}}}"
        lines.append(row + r" \\")
    lines += [r"\hline\hline", r"\end{tabular}"]
    if small_print := " ".join(
        [*(f"{k}: {v.rstrip('.')}." for k, v in layout.facts.items()), *layout.notes]
    ):
        lines += [r"\par\smallskip\parbox{0.9\linewidth}{\footnotesize\raggedright"]
        lines += [_latex(small_print) + "}"]
    return "\n".join([*lines, r"\end{table}", ""])


def _markdown(text: str) -> str:
    escaped = re.sub(r"[\\`*_\[\]<>|$&~#!]|:(?=\S)", r"\\\g<0>", text)
    return re.sub(r"^(\d*)([-+.)])(?=\s)", r"\1\\\2", escaped)  # which would start a list


def as_markdown(layout: Layout) -> str:
    width = len(layout.header)
    rows = [list(map(_markdown, layout.header)), [":--", *["--:"] * (width - 1)]]
    for row in layout.rows:
        cells = list(map(_markdown, row))
        rows.append(cells if row[1:] else [f"*{cells[0].strip()}*", *[""] * (width - 1)])
    below = [*(f"{k}: {v}" for k, v in layout.facts.items()), *layout.notes]
    blocks = [
        f"**{_markdown(layout.title.strip())}**",
        "\n".join(f"| {' | '.join(row)} |" for row in rows),
        "\n".join(f"- {_markdown(line)}" for line in below),
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"
