"""One SELECT that gives a model's predictions inside a database."""

import re
from collections.abc import Mapping, Sequence
from itertools import product

from sqlglot import exp

from ordinate.design.expressions import spline_of
from ordinate.design.inverse import inverse_of
from ordinate.errors import LimitError, OptionError
from ordinate.formula.nodes import Call
from ordinate.inference.fit import Fit
from ordinate.inference.predictor import Predictor
from ordinate.model.outputs import check_kept
from ordinate.model.sql.functions import curve
from ordinate.model.sql.stages import Sql, Stages, is_null, name, source
from ordinate.model.sql.values import Values
from ordinate.options import check_choice
from ordinate.tables.batch import MISSING

MOST_COEFFICIENTS = 100_000
_PART = r'\w+|"(?:[^"]|"")+"'


def query(predictors: Mapping[str, Predictor], table: str, dialect: str, keep: Sequence[str] | str) -> str:
    """`predictors` has one entry for each response, named "" where there is only one."""
    check_choice("The SQL dialect", dialect, ("duckdb", "sqlite", "postgres"))
    _check_size([fit for predictor in predictors.values() for fit in predictor.fits.values()])
    stages = Stages(dialect)
    outputs = {}
    for response, predictor in predictors.items():
        values = Values(stages, predictor.design)
        suffix = f"_{response}" if response else ""
        outputs[f"prediction{suffix}"] = prediction = _prediction(predictor, values)
        if inverse_of(predictor.design):
            left_side = predictor.design.formula.responses[0].node
            column = "prediction" if predictor.answers_in_own_units else "prediction_original"
            outputs[f"{column}{suffix}"] = values.undone(left_side, prediction)
    keep = [keep] if isinstance(keep, str) else list(keep)
    check_kept(keep, list(outputs))
    return stages.select({column: stages.let(source(column)) for column in keep} | outputs, _table(table))


def _check_size(fits: Sequence[Fit]) -> None:
    count = sum(len(fit.layout.keys) + fit.n_absorbed for fit in fits)
    if count > MOST_COEFFICIENTS:
        raise LimitError(
            f"The query would spell out {count:,} coefficients; the limit is {MOST_COEFFICIENTS:,}. "
            "Load the model's coefficients and effects as tables and join them, or use predict."
        )


def _table(table: str) -> Sql:
    """Up to three parts between dots name a schema's table. Anything else is one name, as it stands."""
    if not isinstance(table, str) or not table:
        raise OptionError("Give the name of the table to score, such as 'houses' or 'sales.houses'.")
    parts = [table]
    if re.fullmatch(rf"(?:{_PART})(?:\.(?:{_PART})){{1,2}}", table):
        parts = [p[1:-1].replace('""', '"') if p[0] == '"' else p for p in re.findall(_PART, table)]
    return exp.Table(**dict(zip(("this", "db", "catalog"), map(name, reversed(parts)))))


def _prediction(predictor: Predictor, values: Values) -> Sql:
    s, design = values.s, predictor.design
    sums = {label: _linear(fit, values) for label, fit in predictor.fits.items()}
    total = (
        sums[MISSING] if predictor.by is None else values.lookup(predictor.by, sums, fill=False, local=False)
    )
    total = s.joined("+", [total, *(values.value(offset.node) for offset in design.formula.offsets)])
    # A gap passes through arithmetic by itself, but not through a choice that has a default.
    gaps = [is_null(values.cell(column)) for column in design.predictors if column not in design.imputed]
    return s.finite(s.case([(gap, exp.Null()) for gap in gaps], total) if gaps else total)


def _linear(fit: Fit, values: Values) -> Sql:
    design = fit.design
    parts = [float(fit.solution.estimates.hi[0])] if design.has_intercept_column else []
    if fit.absorbed and design.formula.absorbed:
        effects = dict(zip(fit.absorbed.labels, fit.absorbed.effects.tolist()))
        parts.append(values.lookup(design.formula.absorbed, effects, fill=False, local=False))
    for index in range(len(design.formula.terms)):
        parts += _term(fit, index, values)
    return values.s.joined("+", parts)


def _term(fit: Fit, index: int, values: Values) -> list[Sql]:
    s, design = values.s, fit.design
    term = design.formula.terms[index]
    call = term[0].node
    if len(term) == 1 and isinstance(call, Call) and call.function in ("bs", "ns", "smooth"):
        weights = fit.solution.estimates.hi[fit.layout.terms == index]
        return [curve(s, spline_of(call, design), weights, values.value(call.arguments[0]))]
    categories = [column for factor in term if (column := design.category(factor))]
    numbers = [values.columns(factor.node) for factor in term if not design.category(factor)]
    return [
        s.joined("*", [_coefficient(fit, (index, j), categories, values), *chosen])
        for j, chosen in enumerate(product(*reversed(numbers)))
    ]


def _coefficient(fit: Fit, key: tuple[int, int], categories: Sequence[str], values: Values) -> Sql:
    """A number, or a choice of one by level. In a penalised model an unseen level gets the average."""
    layout = fit.layout
    places = layout.siblings.get(key, [])
    estimates = fit.solution.estimates.hi[places]
    cells = {layout.keys[place][2:]: estimate for place, estimate in zip(places, estimates.tolist())}
    unseen = float(estimates.mean()) if layout.all_levels else None

    def chosen(cell: tuple[str, ...]) -> Sql:
        if len(cell) == len(categories):
            return cells.get(cell, 0.0)
        column = categories[len(cell)]
        results = {level: chosen((*cell, level)) for level in layout.levels[column]}
        return values.lookup(column, results, unseen, fill=column in fit.design.imputed)

    return chosen(())
