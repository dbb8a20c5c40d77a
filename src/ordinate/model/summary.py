"""What a model's summary says: its description, its coefficients and the figures about the whole."""

import math

import numpy as np
import polars as pl

from ordinate.design.percentages import as_size
from ordinate.formula.terms import term_label
from ordinate.inference.fit import Fit
from ordinate.inference.pooled import Pooled
from ordinate.inference.statistics import Statistics
from ordinate.model.frames import coefficient_table
from ordinate.model.loss_summary import loss_facts
from ordinate.model.record import Record
from ordinate.model.shown_terms import centred_terms, folded_terms, shown_coefficients
from ordinate.model.target_summary import driver_blocks, held_out_blocks
from ordinate.model.text.blocks import Block, Bullets, Footnote, Heading, Medium, TextTable
from ordinate.model.text.terminal import narrowed
from ordinate.text import counted, listed, number, p_value

_MOST_ROWS = 120


def description(fit: Fit, record: Record) -> str:
    design, method = fit.design, fit.solution.method
    text = f"{method[0].upper()}{method[1:]} on {counted(fit.n, 'row')} of {record.trained_on}"
    if design.weights:
        text += f", {'each counted' if design.frequency else 'weighted'} by {design.weights.label}"
    return f"{text}."


def _facts(fit: Fit) -> list[tuple[str, str]]:
    """The figures about the whole model, as labels and text."""
    solution, details, stats = fit.solution, fit.solution.details, Statistics.of(fit)
    found = {"R²": f"{_share(stats.r_squared)}, adjusted {_share(stats.adj_r_squared)}"}
    if fit.loss:
        found = loss_facts(fit)
    if fit.absorbed and fit.design.formula.absorbs:
        each = zip(fit.absorbed.categories, fit.design.formula.absorbed_names)
        levels = ", ".join(f"{counted(len(labels), 'level')} of {name}" for labels, name in each)
        if redundant := len(fit.absorbed.effects) - fit.n_absorbed:
            levels += f" ({redundant:,} redundant)"
        found["Absorbed"] = (
            levels if fit.loss else f"{levels}; R² within them {_share(stats.within_r_squared)}"
        )
    if fit.pooled:
        found["Pooled"] = "; ".join(_pooled(fit, category) for category in fit.pooled)
    if references := [f"{factor.label} = {level}" for factor, level in fit.layout.references.items()]:
        found["Reference"] = "; ".join(references)
    noun = "degree" if fit.df_resid == 1 else "degrees"
    if not fit.loss:
        found["Noise σ"] = f"{number(fit.sigma)} on {number(fit.df_resid, 6)} {noun} of freedom"
    if fit.offers.squares:
        found["Noise σ"] += f" (max. likelihood {number(stats.sigma_ml)})"
    if fit.offers.mixed:
        found["Noise σ"] = number(fit.sigma)
    if not math.isnan(stats.f_statistic):
        degrees = f"{stats.f_df:g} and {number(fit.df_overall_f, 6)} degrees of freedom"
        found["F"] = f"{number(stats.f_statistic)} on {degrees}, p {p_value(stats.f_p_value)}"
    kind = " (REML)" if fit.offers.mixed else ""
    if fit.offers.squares:
        found["Log-likelihood"] = (
            f"{number(stats.log_lik, 6)}{kind}, AIC {number(stats.aic, 6)}, BIC {number(stats.bic, 6)}"
        )
    if fit.robust:
        found["Std. errors"] = fit.robust.label
    if fit.design.formula.instruments:
        found |= _instrument_facts(fit)
    if fit.has_own_df and len(df := np.asarray(fit.coefficient_df)[fit.tested & ~solution.aliased]):
        ends = " to ".join(dict.fromkeys(number(end, 3) for end in (df.min(), df.max())))
        most = ", at most those of the robust errors" if fit.robust and fit.offers.mixed else ""
        found["Tests"] = f"t on {ends} degrees of freedom (Satterthwaite{most})"
    if fit.offers.shrinks and not fit.offers.mixed:
        strengths = ", ".join(
            f"{name} {number(details[name])}" for name in ("lasso", "ridge") if name in details
        )
        found["Penalty"] = f"{strengths}; {number(fit.df_model)} effective degrees of freedom"
    if "log_evidence" in details and not fit.offers.mixed:
        found["Log evidence"] = number(details["log_evidence"], 6)
    if "learning_rate" in details:
        found["Descent"] = _descent(fit)
    if fit.calibration:
        found["Conformal"] = f"calibrated on {counted(fit.calibration.count, 'held-out error')}"
    if solution.digits is not None:
        found["Accuracy"] = f"at least {counted(int(solution.digits), 'digit')} free of rounding error"
    return list(found.items())


def _instrument_facts(fit: Fit) -> dict[str, str]:
    formula, details = fit.design.formula, fit.solution.details
    instruments, endogenous = (
        listed(map(term_label, terms), 12) for terms in (formula.instruments, formula.endogenous)
    )
    found = {"Instruments": f"{instruments} for {endogenous}"}
    stages = [
        f"{name}: F {number(details[key])}, p {p_value(details[f'first_stage_p[{name}]'])}"
        for name in fit.layout.names
        if (key := f"first_stage_f[{name}]") in details
    ]
    if stages:
        found["First stage"] = "; ".join(stages)
    if "wu_hausman" in details:
        test = f"F {number(details['wu_hausman'])}, p {p_value(details['wu_hausman_p'])}"
        found["Wu–Hausman"] = f"{test}, that least squares would do"
    if "sargan" in details:
        test = f"χ² {number(details['sargan'])}, p {p_value(details['sargan_p'])}"
        found["Sargan"] = f"{test}, that the instruments agree"
        if fit.robust:
            found["Sargan"] += " (this test assumes classical errors)"
    return found


def _pooled(fit: Fit, category: Pooled) -> str:
    size = number(category.spread(fit.sigma))
    return f"{counted(len(category.labels), 'level')} of {category.name}, standard deviation {size}"


def _descent(fit: Fit) -> str:
    details = fit.solution.details
    unit = "step" if "steps" in details else "epoch"
    text = "converged" if fit.solution.converged else "NOT converged"
    text += f" after {counted(details.get(f'{unit}s', 0), unit)}, rate {number(details['learning_rate'], 3)}"
    if "momentum" in details:
        text += f", momentum {details['momentum']:.3g}"
    if "distance" in details:
        text += f"; {number(details['distance'], 2)} from the exact optimum"
    return text


def _share(value: float) -> str:
    """With enough decimals to tell it from one."""
    if math.isnan(value):
        return "undefined"
    if value < 0.99995 or value == 1:
        return f"{value:.4f}"
    return f"{value:.{min(15, 1 - math.floor(math.log10(max(1 - value, 1e-15))))}f}"


def coefficient_cells(fit: Fit, table: pl.DataFrame | None = None) -> tuple[list[str], list[list[str]]]:
    """The header and rows of the coefficient table, with only the columns that suit this fit."""
    titles = {"estimate": "Estimate"}
    if fit.error_kind == "posterior":
        titles |= {"std_error": "Posterior SD", "conf_low": "Credible 2.5%", "conf_high": "97.5%"}
    elif fit.error_kind:
        tests = {"statistic": "t", "p_value": "p"} if fit.offers.tests or fit.offers.mixed else {}
        titles |= {"std_error": "Std. error", **tests, "conf_low": "2.5%", "conf_high": "97.5%"}
    digits = {"estimate": 5, "statistic": 3}
    rows = []
    for row in (coefficient_table(fit, 0.95) if table is None else table).iter_rows(named=True):
        cells = [
            p_value(row[name]) if name == "p_value" else number(row[name], digits.get(name, 4))
            for name in titles
        ]
        if row["estimate"] is None:
            cells = ["aliased" if name == "estimate" else "" for name in titles]
        rows.append([row["term"], *cells])
    return ["Term", *titles.values()], rows


def _term_tables(fit: Fit, record: Record) -> tuple[TextTable, TextTable]:
    """The coefficients that are shown one by one, and the terms that get one line each."""
    folded = folded_terms(fit, record)
    titles, cells = coefficient_cells(fit, shown_coefficients(fit))
    is_folded = np.isin(fit.layout.terms, [term.index for term in folded]) | fit.layout.pooled
    single = [row for row, hidden in zip(cells, is_folded) if not hidden]
    rows = [
        [term.label, f"{term.columns:,}", number(term.df, 3), as_size(fit.design, term.importance)]
        for term in folded
    ]
    header = ["Whole term", "Columns", "Effective df", "Importance"]
    return TextTable("Coefficients", titles, single), TextTable("Curves and large categories", header, rows)


def _reading_notes(fit: Fit, record: Record) -> list[str]:
    """How to read the tables, where that is not plain."""
    folded, notes = {term.index for term in folded_terms(fit, record)}, []
    if folded:
        notes.append(
            "Importance is how far a term typically moves the prediction. --json, or model.coefficients, "
            "has every column."
        )
    if set(centred_terms(fit)) - folded:
        notes.append("A category's levels are shown as differences from their mean.")
    return notes


def first_coefficients(table: TextTable, count: int) -> list[Block]:
    """The table holds the first of `count` coefficients."""
    more = f"… and {count - len(table.rows):,} more. --json, or model.coefficients, has them all."
    return [table, Footnote(more)] if count > len(table.rows) else [table]


def _terms_for_terminal(fit: Fit, record: Record) -> list[Block]:
    if fit.design.target:
        return [*held_out_blocks(fit.design, record), *driver_blocks(fit)]
    single, whole = _term_tables(fit, record)
    if "t" in single.header:  # p says what t does, and names need the room
        single = narrowed(single, single.header.index("t"))
    count = len(single.rows)
    shown = first_coefficients(single if count <= _MOST_ROWS else single.head(_MOST_ROWS // 3), count)
    return [*shown, whole, *map(Footnote, _reading_notes(fit, record))]


def summary(fit: Fit, record: Record, medium: Medium) -> list[Block]:
    if medium == "terminal":
        terms, notes = _terms_for_terminal(fit, record), record.notes
    else:
        terms, notes = [*_term_tables(fit, record)], (*record.notes, *_reading_notes(fit, record))
    heading = Heading([fit.design.formula.text], description(fit, record))
    return [heading, *terms, TextTable("The fit", (), _facts(fit)), Bullets("Notes", notes)]
