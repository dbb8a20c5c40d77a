"""A table of tests or answers, printed as the summary is."""

from collections.abc import Sequence
from typing import Literal

import polars as pl

from ordinate.answers.means import Means
from ordinate.answers.slopes import ELASTICITIES
from ordinate.design.design import Design
from ordinate.design.functions.calendar import local_label
from ordinate.design.questions.inverse import inverse_of
from ordinate.fitted.fit import Fit
from ordinate.fitted.links import LogLink, link_of
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.text.blocks import (
    Block,
    Footnote,
    Heading,
    Paragraph,
    TextTable,
    frame_table,
    interval_titles,
    statistic_title,
)
from ordinate.model.text.target_summary import driver_size, has_plainer_drivers
from ordinate.model.text.terminal import narrowed
from ordinate.tables.columns.column_type import label_of
from ordinate.text import counted, listed, number

Holds = Literal["means", "changes", "sizes", "drivers"] | None


def answer_blocks(
    table: pl.DataFrame, model: Model | Models | None = None, caption: str = "", holds: Holds = None
) -> list[Block]:
    """`holds` says what the figures are, so that they can also be given in plainer terms."""
    each = list(model.values()) if isinstance(model, Models) else [model] if model else []
    formulas = list(dict.fromkeys(one.formula for one in each))
    errors = list(dict.fromkeys(one._fit.robust.label for one in each if one._fit.robust))
    quantiles = {one._fit.likelihood.quantile for one in each}
    if len(quantiles) == 1 and (quantile := quantiles.pop()):
        caption = f"{caption} The model predicts the {quantile} quantile."
    if each and holds == "sizes" and (link := each[0]._fit.likelihood.link_name):
        caption = f"{caption} Importance is on the {link} scale."
    if errors and {"std_error", "p_value"} & set(table.columns):
        caption = f"{caption} Errors: {listed(errors, 2)}."
    level = table["conf_level"][0] if "conf_level" in table.columns and "estimate" in table.columns else 0.95
    if "estimate" in table.columns:  # the caption and the headings say these
        table = table.drop("adjust", "conf_level", strict=False)
    if holds == "means":  # nobody asks whether a mean is zero
        table = table.drop("statistic", "p_value")
    if set(ELASTICITIES) <= set(table.columns):
        return [Heading(formulas, caption.strip()), *_with_elasticities(table, level)]
    if holds and len(formulas) == 1:
        table = table.hstack(_in_plain_terms(table, each[0]._fit, holds))
    return [Heading(formulas, caption.strip()), _text_table(table, level)]


def _with_elasticities(table: pl.DataFrame, level: float) -> list[Block]:
    """They get a table of their own, with the same labels."""
    labels = table.columns[: table.columns.index("estimate")]
    own = table.select(*labels, *ELASTICITIES).rename(dict(zip(ELASTICITIES[1:], ("conf_low", "conf_high"))))
    meaning = "The elasticity is the percentage by which the prediction changes when the column rises by 1%."
    return [_text_table(table.drop(ELASTICITIES), level), _text_table(own, level), Footnote(meaning)]


def held_fixed(model: Model | Models, found: Sequence[Means]) -> list[Block]:
    """What adjusted means made equal. It is said once if all the models agree, and else for each."""
    texts = {label: _held(fit, own) for (label, (fit, _)), own in zip(model._fitted().items(), found)}
    if len(distinct := set(texts.values())) == 1:
        return [Paragraph(distinct.pop())]
    return [Paragraph(f"For {label}. {text}") for label, text in texts.items()]


def _held(fit: Fit, found: Means) -> str:
    design, link = fit.design, fit.likelihood.link_name
    averaged = f"Averaged equally{f', on the {link} scale,' if link else ''} over"
    parts = {
        "Nested": [f"{column} in {':'.join(parents)}" for column, parents in found.nested.items()],
        "Held at the mean in the data": [f"{c} = {_value(design, c, x)}" for c, x in found.centres.items()],
        averaged: [f"{counted(n, 'level')} of {name}" for name, n in found.averaged.items()],
        "Held at the average level, whose effect is zero": found.pooled,
    }
    return " ".join(f"{lead}: {listed(each, len(each))}." for lead, each in parts.items() if each)


def _value(design: Design, column: str, value: float) -> str:
    if design.kinds[column] != "date":
        return f"{value:.6g}" if abs(value) < 1e5 else number(value, 6)
    label = label_of(round(value * 86_400) / 86_400, "date")
    return local_label(label, zone) if (zone := design.zones.get(column)) else label


def _text_table(table: pl.DataFrame, level: float) -> TextTable:
    figures = [name for name in ("estimate", "importance", "elasticity") if name in table.columns]
    labels = table.columns.index(figures[0]) if figures else 1
    table = table.select(column for column in table if column.null_count() < len(table) or not len(table))
    if "statistic" in table.columns:
        table = table.rename({"statistic": statistic_title(table.columns)})
    shown = frame_table("", table.rename(interval_titles(level), strict=False), len(table))
    rows = [["" if cell == "–" else cell for cell in row] for row in shown.rows]
    shown = TextTable("", shown.header, rows, name_columns=labels)
    if "t" in table.columns:  # p says what t does, and names need the room
        shown = narrowed(shown, table.columns.index("t"))
    if not labels:  # a single slope has nothing to tell it from
        return TextTable("", ["", *shown.header], [["Average", *row] for row in shown.rows])
    return shown


def _in_plain_terms(table: pl.DataFrame, fit: Fit, holds: Holds) -> list[pl.Series]:
    """Means in the response's own units; and for a logged response, sizes and changes as percentages."""
    # A family's changes are in the units of the formula's left side already.
    link, undo = fit.link if holds == "sizes" else link_of(fit.design), inverse_of(fit.design)
    if holds == "means" and undo:
        return [pl.Series("Original units", undo(table["estimate"].to_numpy()), nan_to_null=True)]
    if holds == "sizes" and isinstance(link, LogLink):
        return [pl.Series("Typical change", [link.size(v) for v in table["importance"]], pl.String)]
    if holds == "drivers" and has_plainer_drivers(fit):
        return [pl.Series("Typical change", [driver_size(fit, v) for v in table["importance"]], pl.String)]
    if holds == "changes" and isinstance(link, LogLink):
        shares = [None if value is None else link.percentage(value) for value in table["estimate"]]
        changes = [s if s is None else f"{'+' if s > 0 else ''}{number(s, 3)}%" for s in shares]
        return [pl.Series("Change", changes, pl.String)]
    return []
