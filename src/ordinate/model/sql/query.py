"""One SELECT that gives a model's predictions inside a database."""

import math
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import product

import numpy as np
from sqlglot import exp

from ordinate.design.bases.bumps import Joint
from ordinate.design.bases.smooth import HatSmooth
from ordinate.design.bases.splines import Spline
from ordinate.design.questions.inverse import steps_back
from ordinate.errors import LimitError, OptionError
from ordinate.fitted.fit import Fit
from ordinate.fitted.separated import RELATION_TOLERANCE
from ordinate.kernels.pair import Floats
from ordinate.model.passes.outputs import kept_columns
from ordinate.model.sql.bumps import sum_of_bumps
from ordinate.model.sql.functions import curve, exponential, logistic
from ordinate.model.sql.hats import Axis, surface, surface_in_arrays
from ordinate.model.sql.levels import level_summands, need_unfixed_slopes
from ordinate.model.sql.stages import Sql, Stages, is_null, name, source
from ordinate.model.sql.values import Values
from ordinate.options import check_choice
from ordinate.prediction.novelty import infinite_directions
from ordinate.prediction.predictor import Predictor, Predictors
from ordinate.tables.batch import MISSING

Cell = tuple[str | None, ...]  # a level of each category in a term, or None for an unseen one

MOST_COEFFICIENTS = 100_000
# The twins of `Likelihood.mean`, by the name of the link.
_MEANS: dict[str, Callable[[Stages, Sql], Sql]] = {"": lambda _, x: x, "log": exponential, "logit": logistic}
_PART = r'\w+|"(?:[^"]|"")+"'


def query(predictors: Predictors, table: str, dialect: str, keep: Sequence[str] | str) -> str:
    check_choice("The SQL dialect", dialect, ("duckdb", "sqlite", "postgres"))
    _check_size([fit for predictor in predictors.values() for fit in predictor.fits.values()])
    stages = Stages(dialect)
    outputs = {}
    for response, predictor in predictors.items():
        if lag := next(filter(predictor.design.lags.__contains__, predictor.design.predictors), None):
            raise OptionError(
                f"The query scores each row by itself, but {lag} needs earlier rows. Use predict, "
                "or make the lags as columns in the database and fit on those."
            )
        values = Values(stages, predictor.design)
        suffix = f"_{response}" if response else ""
        outputs[f"prediction{suffix}"] = prediction = _prediction(predictor, values)
        if steps := steps_back(predictor.design):
            column = "prediction" if predictor.answers_in_own_units else "prediction_original"
            outputs[f"{column}{suffix}"] = values.undone(steps, prediction)
    keep = kept_columns(keep, list(outputs))
    return stages.select({column: stages.let(source(column)) for column in keep} | outputs, _table(table))


def _check_size(fits: Sequence[Fit]) -> None:
    count = sum(len(fit.layout.keys) + len(fit.levels.effects) for fit in fits)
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
    s, design, by = values.s, predictor.design, predictor.by
    sums = {label: _linear(fit, values) for label, fit in predictor.fits.items()}
    total = sums[MISSING] if by is None else values.lookup(by, sums, fill=False, local=False)
    total = s.joined("+", [total, *(values.value(offset.node) for offset in design.formula.offsets)])
    # A gap passes through arithmetic by itself, but not through a choice that has a default.
    optional = {*design.imputed, *design.population_columns}
    gaps = [is_null(values.cell(column)) for column in design.predictors if column not in optional]
    total = s.finite(s.case([(gap, exp.Null()) for gap in gaps], total) if gaps else total)
    mean = s.let(_MEANS[predictor.likelihood.link_name](s, total))
    return _within_limits(predictor, total, mean, values)


def _within_limits(predictor: Predictor, linear: Sql, mean: Sql, values: Values) -> Sql:
    """The twin of `Fit.mean`. A mean that is NULL where its linear predictor is not has overflowed."""
    s, by = values.s, predictor.by

    def held(fit: Fit) -> Sql:
        low, high = fit.limits
        ends = [(s.apply(mean.copy(), "<", low), low)] if low > -math.inf else []
        if high < math.inf:
            ends += [(s.apply(mean.copy(), ">", high), high), (is_null(mean.copy()), high)]
        return s.case([(is_null(linear.copy()), exp.Null()), *ends], mean.copy()) if ends else mean.copy()

    if by is None or len({fit.limits for fit in predictor.fits.values()}) == 1:
        return s.let(held(next(iter(predictor.fits.values()))))
    each = {label: held(fit) for label, fit in predictor.fits.items()}
    return s.let(values.lookup(by, each, fill=False, local=False))


def _linear(fit: Fit, values: Values) -> Sql:
    s, terms = values.s, range(len(fit.design.formula.terms))
    total = s.joined("+", _summands(fit, fit.solution.estimates.hi, fit.levels.effects, terms, values))
    unsettled = [_is_moved(fit, direction, values) for direction in infinite_directions(fit)]
    unsettled += need_unfixed_slopes(fit.levels, values)
    return s.case([(condition, exp.Null()) for condition in unsettled], total) if unsettled else total


def _is_moved(fit: Fit, direction: Floats, values: Values) -> Sql:
    """Whether a change of θ that moves no training row moves this one, by more than rounding."""
    s, means = values.s, fit.levels.means if fit.levels else np.zeros((1, len(direction)))
    terms = [index for index in np.unique(fit.layout.terms[direction != 0]).tolist() if index >= 0]
    parts = [s.let(part) for part in _summands(fit, direction, -means @ direction, terms, values)]
    slack = float(np.abs(means).max(axis=0) @ np.abs(direction))
    sizes = s.joined("+", [slack, *(s.call("ABS", part.copy()) for part in parts)])
    return s.apply(s.call("ABS", s.joined("+", parts)), ">", s.apply(sizes, "*", RELATION_TOLERANCE))


def _summands(fit: Fit, theta: Floats, effects: Floats, terms: Iterable[int], values: Values) -> list[Sql]:
    """The intercept, the levels' effects, and these terms."""
    parts: list[Sql] = [float(theta[0])] if fit.design.has_intercept_column else []
    parts += level_summands(fit.levels, effects, values)
    for column, known in fit.slope_levels.items():  # NULL for a level that training lacked
        parts.append(values.lookup(column, dict.fromkeys(known, 0.0), fill=column in fit.design.imputed))
    for index in terms:
        parts += _term(fit, theta, index, values)
    return parts


def _term(fit: Fit, theta: Floats, index: int, values: Values) -> list[Sql]:
    s, design = values.s, fit.design
    term = design.formula.terms[index]
    if len(term) == 1 and isinstance(call := term[0].node, Spline):
        weights = theta[fit.layout.terms == index]
        return [curve(s, call.pieces(design.state_of(call)), weights, values.value(call.argument))]
    if isinstance(call := term[0].node, Joint):
        return [sum_of_bumps(values, call, theta[fit.layout.terms == index])]
    numeric = [factor for factor in term if not design.category(factor)]
    axes = [values.axis(factor.node) for factor in numeric if isinstance(factor.node, HatSmooth)]
    # Each column of another basis has a summand of its own, which takes in all the hats.
    choices: list[list[tuple[int | slice, list[Sql]]]] = [
        [(slice(None), [])]
        if isinstance(factor.node, HatSmooth)
        else [(j, [column]) for j, column in enumerate(values.columns(factor.node))]
        for factor in numeric
    ]
    tables = _tables(fit, theta, index, list(map(design.width, numeric)))
    for axis, factor in enumerate(numeric):
        if hats := design.hats(factor):
            tables = {cell: hats.unfold(table, axis) for cell, table in tables.items()}
    summands = []
    for chosen in product(*choices):
        own = {cell: table[tuple(j for j, _ in chosen)] for cell, table in tables.items()}
        multipliers = [column for _, columns in chosen for column in columns]
        summands.append(s.joined("*", [_by_level(fit, index, own, axes, values), *multipliers]))
    return summands


def _tables(fit: Fit, theta: Floats, index: int, widths: list[int]) -> dict[Cell, Floats]:
    """A term's coefficients for each cell of levels, with a dimension for each numeric factor."""
    layout, count = fit.layout, math.prod(widths)
    tables: dict[Cell, Floats] = defaultdict(lambda: np.zeros(count))
    for j in range(count):
        for place in layout.siblings.get((index, j), ()):
            tables[layout.keys[place][2:]][j] = theta[place]
    return {cell: table.reshape(widths, order="F") for cell, table in tables.items()}


def _by_level(
    fit: Fit, index: int, tables: Mapping[Cell, Floats], axes: Sequence[Axis], values: Values
) -> Sql:
    """A coefficient or a surface, chosen by level. Where the model allows, an unseen one gets the average."""
    layout, design = fit.layout, fit.design
    categories = [column for factor in design.formula.terms[index] if (column := design.category(factor))]
    average = None
    if categories and layout.takes_unseen_in((index, 0)):
        average = np.mean(list(tables.values()), axis=0)

    listed: list[Floats] = []

    def result(heights: Floats | None) -> Sql:
        """With arrays, the levels choose only the place of their table."""
        if not (axes and values.s.has_arrays):
            return 0.0 if heights is None else surface(values.s, axes, heights)
        listed.append(np.zeros_like(next(iter(tables.values()))) if heights is None else heights)
        return len(listed) - 1.0

    def chosen(cell: Cell) -> Sql:
        rest = categories[len(cell) :]
        # Beside an unseen level, the other columns matter only if they can still refuse the row.
        none_refuses = all(layout.takes_unseen(c) and c not in design.derived for c in rest)
        if not rest or (None in cell and none_refuses):
            return result(average if None in cell else tables.get(cell))
        results = {level: chosen((*cell, level)) for level in layout.levels[rest[0]]}
        unseen = chosen((*cell, None)) if layout.takes_unseen(rest[0]) else None
        return values.lookup(rest[0], results, unseen, fill=rest[0] in design.imputed)

    found = chosen(())
    return surface_in_arrays(values.s, axes, np.array(listed), found) if listed else found
