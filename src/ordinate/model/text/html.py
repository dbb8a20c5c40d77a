"""Draws blocks as HTML: for notebooks, the report and exported tables."""

from collections.abc import Iterable
from html import escape

from ordinate.keywords import in_callers_terms
from ordinate.model.text.blocks import Block, Bullets, Footnote, Heading, Paragraph, TextTable, shortened
from ordinate.text import counted, printable

_NOTEBOOK_ROWS = 120


def as_html(blocks: Iterable[Block]) -> str:
    # These classes keep MathJax 2 and 3 from typesetting a name such as $x_1$.
    return f'<div class="ordinate tex2jax_ignore mathjax_ignore">{"".join(map(_drawn, blocks))}</div>'


def _drawn(block: Block) -> str:
    match block:
        case Heading(formulas, lead):
            return "".join(f"<p>{_tag('code', shortened(text))}</p>" for text in formulas) + _tag("p", lead)
        case Paragraph(text) | Footnote(text):
            return _tag("p", in_callers_terms(text))
        case Bullets(title, items, if_none):
            entries = "".join(_tag("li", in_callers_terms(item)) for item in items or [if_none])
            return f"<p>{_tag('strong', title)}</p><ul>{entries}</ul>" if entries else ""
        case TextTable():
            return table_html(block.head(_NOTEBOOK_ROWS))


def _tag(name: str, text: str, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(printable(text))}</{name}>" if text or name in ("td", "th") else ""


def table_html(table: TextTable, labelled: bool = False) -> str:
    """If `labelled`, each cell carries its column's title, which the report shows on a narrow screen."""
    if not table.rows:
        return ""
    left = ' style="text-align:left"'
    parts = ["<table>" if table.header else '<table class="facts">']
    parts.append(_tag("caption", table.title, ' style="caption-side:top;text-align:left;font-weight:bold"'))
    if table.header:
        first, *others = table.header
        head = _tag("th", first, f' scope="col"{left}')
        head += "".join(_tag("th", text, ' scope="col"') for text in others)
        parts.append(f"<thead><tr>{head}</tr></thead>")

    def cell(text: str, title: str) -> str:
        label = f' data-label="{escape(printable(title))}"' if labelled else ""
        return _tag("td", text, label + (' class="prose"' if " " in text else ""))

    parts.append("<tbody>\n")
    for name, *cells in table.rows:
        label = _tag("th", name, ' scope="row" style="text-align:left;font-weight:normal"')
        values = map(cell, cells, table.header[1:]) if table.header else [_tag("td", cells[0], left)]
        parts.append(f"<tr>{label}{''.join(values)}</tr>\n")
    parts.append("</tbody></table>")
    if table.left_out:
        parts.append(_tag("p", f"… and {counted(table.left_out, 'more row')}."))
    return "".join(parts)
