"""What a result says about itself, before it is drawn in a terminal or as HTML."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self

import polars as pl

from ordinate.text import number, p_value

_PLAIN = (
    "term estimate contrast importance hypothesis formula fold chosen unpredicted validation_rmse train_rmse "
    "training_rows folds_chosen_in actual prediction error share_of_squared_error residual leverage group "
    "response rank note f pinball_loss validation_pinball_loss share_below bias total_ratio log_loss "
    "coverage brier deviance train_deviance validation_deviance noise column elasticity"
)
_TITLES = {
    "log_lik": "Log-likelihood",
    "aic": "AIC",
    "bic": "BIC",
    "rss": "Residual SS",
    "n": "Rows",
    "n_unpredicted": "Unpredicted",
    "rmse": "RMSE",
    "mae": "MAE",
    "crps": "CRPS",
    "auc": "AUC",
    "r_squared": "R²",
    "df": "df",
    "df_resid": "Residual df",
    "std_error": "Std. error",
    "p_value": "p",
    "conf_low": "2.5%",
    "conf_high": "97.5%",
    "sum_sq": "Sum of squares",
    "mean_sq": "Mean square",
    "vif": "VIF",
    "vif_per_df": "VIF per df",
    "cooks_distance": "Cook's distance",
    "studentized_residual": "Studentised",
    "row": "Data row",
    "sigma": "σ",
    "elasticity_low": "Elasticity 2.5%",
    "elasticity_high": "Elasticity 97.5%",
}


class Heading(NamedTuple):
    formulas: Sequence[str]
    lead: str


class Paragraph(NamedTuple):
    text: str


class Footnote(NamedTuple):
    """How to read the table above."""

    text: str


class Bullets(NamedTuple):
    title: str
    items: Sequence[str]
    if_none: str = ""  # without it, an empty list is not drawn


@dataclass(frozen=True)
class TextTable:
    """Without a header it is a list of labelled facts. Without rows it is not drawn."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    left_out: int = 0  # further rows
    name_columns: int = 1  # in a terminal, so many columns stand to the left, and the others to the right
    corner: str = ""  # a terminal prints no title, so this may head the first column in its place

    def head(self, most: int) -> Self:
        return replace(self, rows=self.rows[:most], left_out=self.left_out + max(len(self.rows) - most, 0))


Block = Heading | Paragraph | Footnote | Bullets | TextTable
Medium = Literal["terminal", "html", "appendix"]
"""A terminal has less room, so there a result may put a digest in place of a long table.

An appendix is HTML too. It has all the technical tables, and none of the digests that a report opens with.
"""


def shortened(text: str, most: int = 400) -> str:
    return text if len(text) <= most else text[: most - 2] + " …"


def column_title(name: str) -> str:
    """Only our own names are dressed up. A user's column keeps its spelling."""
    dressed = name.replace("_", " ").capitalize().replace("rmse", "RMSE")
    return _TITLES.get(name, dressed if name in _PLAIN.split() else name)


def statistic_title(columns: Sequence[str]) -> str:
    """Of the column `statistic`, in a table that has these."""
    return "t" if "std_error" in columns else "χ²" if "log_lik" in columns else "F"


def interval_titles(level: float) -> dict[str, str]:
    return {"conf_low": f"{50 * (1 - level):.6g}%", "conf_high": f"{50 * (1 + level):.6g}%"}


def frame_table(title: str, frame: pl.DataFrame, most: int = 1_000) -> TextTable:
    def cell(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return "yes" if value else ""
        if isinstance(value, str) or name == "row":
            return shortened(str(value), 200)
        return p_value(value) if name == "p_value" else number(value)

    header = [column_title(n) for n in frame.columns]
    rows = [[*map(cell, frame.columns, row)] for row in frame.head(most).iter_rows()]
    return TextTable(title, header, rows, len(frame) - len(rows))
