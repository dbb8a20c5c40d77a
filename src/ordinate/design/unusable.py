"""The errors for a row in which a term has no value, each with its cause and what to do."""

import numpy as np

from ordinate.design.bases.smooth import Smooth
from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.design.functions.cut import Cut
from ordinate.design.functions.elementwise import Log
from ordinate.errors import DataError
from ordinate.formula.lags import lags_in
from ordinate.formula.nodes import Name, columns_in, written
from ordinate.formula.terms import Factor
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import label_of
from ordinate.text import as_family, counted, quoted


def _values_in(factor: Factor, batch: Batch, row: int) -> str:
    numeric = [column for column in columns_in(factor.node) if not batch.is_text(column)][:4]
    values = {column: label_of(float(batch.numbers(column)[row]), "number") for column in numeric}
    return " and ".join(f"{quoted(column)} is {value}" for column, value in values.items())


def outside_breaks(factor: Factor, cut: Cut, design: Design, batch: Batch, row: int) -> DataError:
    x = Evaluator(design, batch).numbers(cut.argument)[row]
    if np.isnan(x):
        return not_finite(factor, batch, row)
    if cut.learns:
        advice = "Its breaks were learned from earlier rows. Fit again on all the rows."
    elif x in cut.intervals(()).breaks:
        advice = "To take in that outermost break, add include.lowest=TRUE."
    else:
        advice = "Widen the breaks, which may be -Inf and Inf, or fit with --where to leave such rows out."
    values = _values_in(factor, batch, row)
    return DataError(f"{batch.place(row)}: {values}, which is outside the breaks of {factor.label}. {advice}")


def not_finite(factor: Factor, batch: Batch, row: int, design: Design | None = None) -> DataError:
    node, place, values = factor.node, batch.place(row), _values_in(factor, batch, row)
    lags = (lag for lag in lags_in([node]).values() if lag.name in columns_in(node) and not lag.copies)
    if lag := next((lag for lag in lags if np.isinf(batch.numbers(lag.name)[row])), None):
        where = f"{counted(lag.steps, 'step')} before{' or in this row' * lag.is_difference}"
        problem = f"{lag.name} has no value, since what it takes is not a finite number {where}"
        return DataError(f"{place}: {problem}. Mend or remove such rows, or change the term.")
    if isinstance(node, Name):
        advice = "Mend it, or pass --na inf if it means missing."
        return DataError(f"{place}: {values}, an infinite value. {advice}").about(node.name)
    if isinstance(node, Smooth) and not node.arguments[1:] and isinstance(node.argument, Name):
        # `--auto` may have written the term.
        return DataError(f"{place}: {values}, too large for a smooth. Mend it.").about(node.argument.name)
    advice = "Mend or remove such rows, or change the term."
    if design and design.target and isinstance(node, Log):
        advice = "The model took the log of its target. Mend or remove such rows, or fit all the rows afresh."
    elif isinstance(node, Log) and isinstance(node.argument, Name):
        x = batch.numbers(node.argument.name)
        if x[row] == 0 and not (x < 0).any():
            if design and factor in design.formula.responses and not design.formula.instruments:
                column, family = written(node.argument.name), as_family("poisson")
                advice = (
                    f"For an amount with zeros, fit {column} itself with {family}, which has the log link."
                )
            else:
                advice += " For values that may be 0, log1p can stand in for log."
    return DataError(f"{place}: {factor.label} is infinite or undefined, because {values}. {advice}")
