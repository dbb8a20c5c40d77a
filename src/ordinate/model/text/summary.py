"""What a model's summary says: its description, its coefficients and the figures about the whole."""

import math
from dataclasses import replace

import numpy as np
import polars as pl

from ordinate.fitted.fit import Fit
from ordinate.fitted.goodness import statistics_of
from ordinate.fitted.levels.base import Levels
from ordinate.model.frames import coefficient_table, noise_table
from ordinate.model.record import Record
from ordinate.model.text.blocks import (
    Block,
    Bullets,
    Footnote,
    Heading,
    Medium,
    Paragraph,
    TextTable,
    column_title,
)
from ordinate.model.text.random_effects import random_effects_table, share_facts
from ordinate.model.text.shown_terms import centred_terms, folded_terms, shown_coefficients
from ordinate.model.text.target_summary import driver_blocks, held_out_blocks, target_heading, target_notes
from ordinate.model.text.terminal import narrowed
from ordinate.solvers.solution import Descent
from ordinate.text import counted, number, p_value, share

_MOST_ROWS = 120


def description(fit: Fit, record: Record) -> str:
    return f"{fit.method[0].upper()}{fit.method[1:]} {_rows(fit, record)}."


def _rows(fit: Fit, record: Record) -> str:
    design, rows = fit.design, round(fit.n + (record.n_copies or 0))
    text = f"on {counted(rows, 'row')} of {record.trained_on}"
    if design.weights:
        text += f", {design.weighting.described(design.weights.label)}"
    return text


def _facts(fit: Fit) -> list[tuple[str, str]]:
    """The figures about the whole model, as labels and text."""
    solution, statistics, robust = fit.solution, statistics_of(fit), fit.robust.label if fit.robust else None
    found = fit.likelihood.headline(statistics, fit.error_kind)
    if fit.levels.are_free:
        found["Absorbed"] = _absorbed(fit.levels, statistics.within_r_squared)
    found |= share_facts(fit)
    if references := [f"{factor.label} = {level}" for factor, level in fit.layout.references.items()]:
        found["Reference"] = "; ".join(references)
    found |= fit.likelihood.facts(statistics, robust, fit.design.formula)
    if fit.coefficient_df is not None and len(df := fit.coefficient_df[fit.tested & ~solution.aliased]):
        ends = " to ".join(dict.fromkeys(number(end, 3) for end in (df.min(), df.max())))
        most = ", at most those of the robust errors" if robust and fit.random_effects else ""
        found["Tests"] = f"t on {ends} degrees of freedom (Satterthwaite{most})"
    if fit.offers.shrinks and not (fit.offers.free_tests or fit.random_effects):
        strengths = {"lasso": solution.lasso, "ridge": solution.ridge}
        told = ", ".join(f"{name} {number(strength)}" for name, strength in strengths.items() if strength)
        found["Penalty"] = f"{told}; {number(fit.df_model)} effective degrees of freedom"
    if not math.isnan(statistics.log_evidence):
        found["Log evidence"] = number(statistics.log_evidence, 6)
    if solution.descent:
        found["Descent"] = _descent(solution.descent, solution.converged)
    if fit.calibration:
        found["Conformal"] = f"calibrated on {counted(fit.calibration.count, 'held-out error')}"
    if solution.digits is not None and (solution.converged or not solution.descent):
        found["Accuracy"] = f"at least {counted(int(solution.digits), 'digit')} free of rounding error"
    return list(found.items())


def _absorbed(levels: Levels, within_r_squared: float) -> str:
    text = ", ".join(f"{counted(len(labels), 'level')} of {own.label}" for own, labels, _ in levels.each())
    if redundant := len(levels.effects) - levels.rank:
        text += f" ({redundant:,} redundant)"
    return text if math.isnan(within_r_squared) else f"{text}; R² within them {share(within_r_squared)}"


def _descent(descent: Descent, converged: bool) -> str:
    text = "converged" if converged else "NOT converged"
    text += f" after {counted(descent.count, descent.unit)}, rate {number(descent.learning_rate, 3)}"
    if descent.momentum:
        text += f", momentum {descent.momentum:.3g}"
    if descent.distance is not None:
        text += f"; {number(descent.distance, 2)} from the exact optimum"
    return text


def coefficient_cells(fit: Fit, table: pl.DataFrame | None = None) -> tuple[list[str], list[list[str]]]:
    """The header and rows of the coefficient table, with only the columns that suit this fit."""
    titles = {"estimate": "Estimate"}
    if fit.error_kind == "posterior":
        titles |= {"std_error": "Posterior SD", "conf_low": "Credible 2.5%", "conf_high": "97.5%"}
    elif fit.error_kind:
        tests = (
            {"statistic": "z" if np.isinf(fit.df_tests) and not fit.own_df else "t", "p_value": "p"}
            if fit.offers.tests or fit.offers.free_tests
            else {}
        )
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
        [term.label, f"{term.columns:,}", number(term.df, 3), fit.link.size(term.importance)]
        for term in folded
    ]
    header = ["Whole term", "Columns", "Effective df", "Importance"]
    if (tests := fit.smooth_p_values) is not None:
        header, rows = [*header, "p"], [[*row, p_value(tests[term.index])] for row, term in zip(rows, folded)]
    return TextTable("Coefficients", titles, single), TextTable("Curves and large categories", header, rows)


def where_less_sure(fit: Fit) -> str | None:
    """One sentence, if the noise was learned."""
    return fit.noise.learned.contrast if fit.noise and fit.noise.learned else None


def _noise_blocks(fit: Fit) -> list[Block]:
    """The table of log σ, where a formula gave its terms. A smooth's columns mean nothing one by one."""
    if sentence := where_less_sure(fit):
        return [Footnote(sentence)]
    if not (fit.noise and fit.noise.joint):
        return []
    digits = {"estimate": 5, "std_error": 4, "p_value": 0, "conf_low": 4, "conf_high": 4}
    rows = [
        [row["term"], *(number(row[name], n) if n else p_value(row[name]) for name, n in digits.items())]
        for row in noise_table(fit).filter(~fit.noise.layout.penalised).iter_rows(named=True)
    ]
    header = ["Term", *map(column_title, digits)]
    table = TextTable("Noise, as log σ", header, rows, corner="Noise, as log σ").head(_MOST_ROWS)
    hidden = len(fit.noise.estimates) - len(table.rows)
    more = f"… and {hidden:,} more. --json, or model.noise, has them all."
    return [replace(table, left_out=0), *([Footnote(more)] if hidden else [])]


def _reading_notes(fit: Fit, record: Record) -> list[str]:
    """How to read the tables, where that is not plain."""
    folded, notes = {term.index for term in folded_terms(fit, record)}, []
    if folded:
        notes.append(
            "Importance is how far a term typically moves the prediction. --json, or model.coefficients, "
            "has every column."
        )
    if fit.smooth_p_values is not None:
        notes.append("A smooth's p is approximate. It tests whether the term adds to all the others.")
    if set(centred_terms(fit)) - folded:
        notes.append("A category's levels are shown as differences from their mean.")
    return notes


def first_coefficients(table: TextTable, count: int) -> list[Block]:
    """The table holds the first of `count` coefficients."""
    more = f"… and {count - len(table.rows):,} more. --json, or model.coefficients, has them all."
    return [table, Footnote(more)] if count > len(table.rows) else [table]


def _terms_for_terminal(fit: Fit, record: Record) -> list[Block]:
    single, whole = _term_tables(fit, record)
    if "p" in single.header:  # p says what the statistic before it does, and names need the room
        single = narrowed(single, single.header.index("p") - 1)
    count = len(single.rows)
    shown = first_coefficients(single if count <= _MOST_ROWS else single.head(_MOST_ROWS // 3), count)
    return [*shown, whole, *map(Footnote, _reading_notes(fit, record))]


def summary(fit: Fit, record: Record, medium: Medium) -> list[Block]:
    lead = [] if medium == "appendix" else [*held_out_blocks(fit.design, record), *driver_blocks(fit, record)]
    if lead and fit.design.target and record.drivers is not None:
        heading = target_heading(fit, f"Fitted {_rows(fit, record)}.")
        return [heading, *lead, Paragraph(where_less_sure(fit) or ""), target_notes(record.notes)]
    if medium == "terminal":
        terms, notes = _terms_for_terminal(fit, record), record.notes
    else:
        terms, notes = [*_term_tables(fit, record)], (*record.notes, *_reading_notes(fit, record))
    return [
        Heading([fit.design.formula.text], description(fit, record)),
        *lead,
        *terms,
        random_effects_table(fit),
        *_noise_blocks(fit),
        TextTable("The fit", (), _facts(fit)),
        Bullets("Notes", notes),
    ]
