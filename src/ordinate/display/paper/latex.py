"""A table as a bare LaTeX tabular, which needs no package."""

import re
import textwrap
import unicodedata
from collections.abc import Sequence

from ordinate.display.paper.choices import Interval, Numeral
from ordinate.display.paper.table import PaperTable
from ordinate.errors import warn
from ordinate.text import listed, printable

_TEXT_NAMES = {"\\": "backslash", "~": "asciitilde", "^": "asciicircum", "`": "asciigrave"}
_TEXT_NAMES |= {"|": "bar", "<": "less", ">": "greater"}
_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi pi rho varsigma sigma tau "
    "upsilon varphi chi psi omega Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
)
_SIGNS = "leq geq neq approx pm times cdot infty surd sum partial in leftarrow rightarrow mu"
_MATH = (
    {c: f"\\{name}" for c, name in zip("αβγδεζηθικλμνξπρςστυφχψωΓΔΘΛΞΠΣΥΦΨΩ", _GREEK.split(), strict=True)}
    | {c: f"\\{name}" for c, name in zip("≤≥≠≈±×·∞√∑∂∈←→µ", _SIGNS.split(), strict=True)}
    | {c: f"^{plain}" for c, plain in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁺⁻", "0123456789+-")}
    | {c: f"_{plain}" for c, plain in zip("₀₁₂₃₄₅₆₇₈₉₊₋", "0123456789+-")}
    | {"−": "-", "′": "'"}
)
_ESCAPES = str.maketrans(
    {c: f"\\{c}" for c in "&%$#_{}"}
    | {c: f"{{{c}}}" for c in "[]*"}  # at the start of a row they would be read as options of \\
    | {c: f"\\text{name}{{}}" for c, name in _TEXT_NAMES.items()}
    | {c: f"${math}$" for c, math in _MATH.items()}
    | {c: f"{{\\fontencoding{{T1}}\\selectfont {c}}}" for c in '"«»‹›„‚ÐðÞþĐđŊŋĄąĘęĮįŲų'}  # not in OT1
    | dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", "ABEZHIKMNOPTXo"))
    | {"–": "--", "—": "---", "\xa0": "~", "\u2009": r"\,", "\u202f": r"\,"}
)
_KNOWN_TO_PDFLATEX = {*map(chr, range(0x180)), *"ȘșȚț‘’“”‹›„‚…€™†‡•‰"} - {*"ĦħĸĿŀŉŦŧſ"}
_NUMERAL = re.compile(r"(.*?)(?:e([+-]\d+))?(\)?)(\**)")


def _text(text: str) -> str:
    text = unicodedata.normalize("NFC", printable(text))
    pieces = re.split(r"(?<=-)(?=-)|(?<=')(?=')|(?<=,)(?=,)", text)  # TeX would join each pair into one sign
    return re.sub(r"^-(?=\d)", "$-$", "{}".join(piece.translate(_ESCAPES) for piece in pieces))


def _cell(cell: str) -> str:
    """A figure gets its power of ten, and stars that hang to the right so that the digits line up."""
    if isinstance(cell, Interval):
        return "{[}" + ", ".join(_cell(Numeral(end)) for end in cell[1:-1].split(", ")) + "{]}"
    parts = _NUMERAL.fullmatch(cell) if isinstance(cell, Numeral) else None
    if not parts:
        return _text(cell)
    digits, exponent, closing, stars = parts.groups()
    power = f"${{}}\\times 10^{{{int(exponent)}}}$" if exponent else ""
    return _text(digits) + power + closing + (f"\\rlap{{$^{{{stars}}}$}}" if stars else "")


def _note_lines(table: PaperTable) -> list[str]:
    """Notes are broken into lines, since one that is wider than the table would stretch its last column."""
    width = sum(max(map(len, column)) + 2 for column in zip(table.header, *table.rows, *table.footer))
    return [
        f"\\multicolumn{{{len(table.header)}}}{{l}}{{\\footnotesize {_text(line)}}} \\\\"
        for note in table.notes
        for line in textwrap.wrap(printable(note), max(width, 40), break_on_hyphens=False)
    ]


def _alignment(column: Sequence[str]) -> str:
    has_stars = any(isinstance(cell, Numeral) and cell.endswith("*") for cell in column)
    return r"r@{\qquad}" if has_stars else "r"


def latex(table: PaperTable) -> str:
    columns = list(zip(table.header, *table.rows))
    alignments = "l" * table.name_columns + "".join(map(_alignment, columns[table.name_columns :]))
    lines = [f"\\begin{{tabular}}{{{alignments}}}", r"\hline"]
    for rows in filter(None, ([table.header], table.rows, table.footer)):
        lines += [" & ".join(map(_cell, row)) + r" \\" for row in rows]
        lines.append(r"\hline")
    text = "\n".join([*lines, *_note_lines(table), r"\end{tabular}", ""])
    if unknown := sorted(set(text) - _KNOWN_TO_PDFLATEX):
        warn(
            f"pdflatex has no {listed(map(repr, unknown))} without a package. "
            "Give those names labels, or use XeLaTeX or LuaLaTeX with a font that has the letters."
        )
    return text
