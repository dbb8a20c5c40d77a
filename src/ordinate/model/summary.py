"""The printed summary, laid out for 80 columns."""

from __future__ import annotations

import math
import re
import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Literal

from ordinate.text import counted, number, p_value, printable

if TYPE_CHECKING:
    from ordinate.model.model import Model

WIDTH = 80
_MOST_ROWS = 120

Line = tuple[str, Literal["", "bold", "dim", "yellow"]]
"""Text and its style. The style shows on a terminal only."""


def wrapped(
    text: str, style: Literal["", "bold", "dim", "yellow"] = "", first: str = "", later: str = ""
) -> list[Line]:
    lines = textwrap.wrap(
        printable(text), WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False
    )
    return [(line, style) for line in lines]


def grid(header: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Line]:
    """The first column is flush left and the others right. A name too long for its place gets its own line."""
    from rich.cells import cell_len

    cells = [[printable(cell) for cell in row] for row in (header, *rows)]
    widths = [max(cell_len(row[j]) for row in cells) + 2 for j in range(1, len(header))]
    room = min(max(cell_len(row[0]) for row in cells), max(WIDTH - sum(widths), 8))
    lines: list[Line] = []
    for name, *values in cells:
        if cell_len(name) > room:
            lines += wrapped(name, later="  ")
            name = ""
        text = (
            name
            + " " * (room - cell_len(name))
            + "".join(" " * (w - cell_len(v)) + v for v, w in zip(values, widths))
        )
        lines.append((text.rstrip(), ""))
    return [(lines[0][0], "bold"), ("─" * min(room + sum(widths), WIDTH), "dim"), *lines[1:]]


def note_lines(notes: Iterable[str]) -> list[Line]:
    # A relation starts a line of its own, so that it is seldom broken.
    parts = [re.split(r"(?<=^Aliased, so not estimated:) |(?<=^Dependent:) ", note) for note in notes]
    lines = [
        line
        for note in parts
        for i, part in enumerate(note)
        for line in wrapped(part, "yellow", "  " if i else "• ", "  ")
    ]
    return [("", ""), ("Notes", "bold"), *lines] if lines else []


def plain(lines: Iterable[Line]) -> str:
    return "\n".join(text for text, _ in lines)


def shortened(text: str, most: int = 400) -> str:
    return text if len(text) <= most else text[: most - 2] + " …"


def description(model: Model) -> str:
    design = model._fit.design
    weights = (
        f", {'each counted' if design.frequency else 'weighted'} by {design.weights.label}"
        if design.weights
        else ""
    )
    return f"{model.method[0].upper()}{model.method[1:]} on {counted(model.n, 'row')} of {model.trained_on}{weights}."


def facts(model: Model) -> list[tuple[str, str]]:
    """The figures about the whole model, as labels and text."""
    fit, details = model._fit, model._fit.solution.details
    df = number(model.df_resid, 6)
    found = [("R²", f"{_share(model.r_squared)}, adjusted {_share(model.adj_r_squared)}")]
    if fit.absorbed:
        within = _share(model._statistics.within_r_squared)
        found.append(
            (
                "Absorbed",
                f"{counted(fit.n_absorbed, 'level')} of {fit.design.formula.absorbed}; R² within them {within}",
            )
        )
    found.append(
        (
            "Noise σ",
            f"{number(model.sigma)} on {df} degrees of freedom (max. likelihood {number(model.sigma_ml)})",
        )
    )
    if not math.isnan(model.f_statistic):
        degrees = f"{model._statistics.f_df:g} and {number(fit.df_tests, 6)}"
        found.append(
            (
                "F",
                f"{number(model.f_statistic)} on {degrees} degrees of freedom, p {p_value(model.f_p_value)}",
            )
        )
    found.append(
        (
            "Log-likelihood",
            f"{number(model.log_lik, 6)}, AIC {number(model.aic, 6)}, BIC {number(model.bic, 6)}",
        )
    )
    if fit.robust:
        found.append(("Std. errors", fit.robust.label))
    if fit.solution.is_penalised:
        strengths = ", ".join(
            f"{name} {number(details[name])}" for name in ("lasso", "ridge") if name in details
        )
        found.append(("Penalty", f"{strengths}; {number(model.df_model)} effective degrees of freedom"))
    if "log_evidence" in details:
        found.append(("Log evidence", number(details["log_evidence"], 6)))
    for unit in ("step", "epoch"):
        if f"{unit}s" in details:
            text = f"{'converged' if model.converged else 'NOT converged'} after {counted(details[f'{unit}s'], unit)}"
            text += f", rate {number(details['learning_rate'], 3)}" + (
                f", momentum {details['momentum']:.3g}" if "momentum" in details else ""
            )
            found.append(
                (
                    "Descent",
                    text
                    + (
                        f"; {number(details['distance'], 2)} from the exact optimum"
                        if "distance" in details
                        else ""
                    ),
                )
            )
    if fit.calibration:
        found.append(("Conformal", f"calibrated on {counted(fit.calibration.count, 'held-out error')}"))
    if model.digits is not None:
        found.append(("Accuracy", f"at least {counted(int(model.digits), 'digit')} free of rounding error"))
    return found


def _share(value: float) -> str:
    if math.isnan(value):
        return "undefined"
    return (
        f"{value:.4f}"
        if value < 0.99995 or value == 1
        else f"{value:.{min(15, 1 - math.floor(math.log10(max(1 - value, 1e-15))))}f}"
    )


def coefficient_cells(model: Model) -> tuple[list[str], list[list[str]]]:
    """The header and rows of the coefficient table, with only the columns that mean something for this fit."""
    solution = model._fit.solution
    titles = {"estimate": "Estimate"}
    if solution.unit_errors is not None and solution.is_penalised:
        titles |= {"std_error": "Posterior SD", "conf_low": "Credible 2.5%", "conf_high": "97.5%"}
    elif solution.unit_errors is not None:
        titles |= {
            "std_error": "Std. error",
            "statistic": "t",
            "p_value": "p",
            "conf_low": "2.5%",
            "conf_high": "97.5%",
        }
    digits = {"estimate": 5, "statistic": 3}
    rows = []
    for row in model.coefficients.iter_rows(named=True):
        cells = [
            p_value(row[name]) if name == "p_value" else number(row[name], digits.get(name, 4))
            for name in titles
        ]
        rows.append(
            [row["term"], *(cells if row["estimate"] is not None else ["aliased", *[""] * (len(cells) - 1)])]
        )
    return ["Term", *titles.values()], rows


def summary_lines(model: Model) -> list[Line]:
    header, rows = coefficient_cells(model)
    if (
        len(header) == 7
        and sum(max(len(row[j]) for row in (header, *rows)) + 2 for j in range(7)) > WIDTH + 2
    ):
        header, *rows = (
            row[:3] + row[4:] for row in (header, *rows)
        )  # p says what t does, and names need the room
    lines = [*wrapped(shortened(model.formula), "bold", later="    "), *wrapped(description(model)), ("", "")]
    lines += grid(header, rows if len(rows) <= _MOST_ROWS else rows[: _MOST_ROWS // 3])
    if len(rows) > _MOST_ROWS:
        lines.append(
            (
                f"… and {len(rows) - _MOST_ROWS // 3:,} more. --json, or model.coefficients, has them all.",
                "dim",
            )
        )
    lines.append(("", ""))
    for label, text in facts(model):
        lines += wrapped(text, first=label.ljust(16), later=" " * 16)
    return lines + note_lines(model.notes)
