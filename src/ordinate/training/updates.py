"""Update and merge: moments add, so the fit of all the rows needs none of the old ones."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from numbers import Real
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.sample import Dropped
from ordinate.errors import OptionError
from ordinate.forks import fork_safe
from ordinate.formula.terms import Factor, term_label
from ordinate.kernels.dispatch import PRECISION
from ordinate.kernels.rows import RESPONSE_TERM, response_key
from ordinate.model.inputs import is_matrix, matrix_table, table_for
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.moments.moments import Moments
from ordinate.options import Lasso, Ridge
from ordinate.scan.backends import scanning
from ordinate.scan.partitions import ByLevel, Subset
from ordinate.tables.arrays import ArrayTable
from ordinate.tables.table import Table
from ordinate.text import counted, listed, quoted
from ordinate.training.context import Setting, without_passes
from ordinate.training.extent import Extent, GroupExtents
from ordinate.training.fit import announced, collected, shared_design
from ordinate.training.groups import finishing_groups
from ordinate.training.main_pass import Gathered, Gathering
from ordinate.training.pipeline import finishing
from ordinate.training.request import Recipe, as_tuned

_LEAST_COARSE_DIGITS = 10
_LEAST_FACTOR = 1e-30
_LATER = " and later data"


@fork_safe
def update(
    model: Model | Models,
    data: Any,
    *,
    forget: float = 1.0,
    threads: int | None = None,
    scheduler: Any = None,
) -> Any:
    """Return the fit of the model's rows and these together. For arrays, pass `(X, y)` or `(X, y, weights)`.

    `forget` multiplies the weight of the older rows. Knots, scales and fills stay as they were learned.

    >>> import ordinate as od
    >>> model = od.fit({"y": [1.0, 2.1, 2.9], "x": [1.0, 2, 3]}, "y ~ x")
    >>> od.update(model, {"y": [4.2], "x": [4.0]}).n
    4
    """
    _check_forgetting(forget)
    design, old = shared_design(model), _faded(_gathered(model, "Updating"), forget)
    by = model.by if isinstance(model, Models) else None
    group, subset = model._record.group if isinstance(model, Model) else None, Subset()
    if group:  # one group's model takes only that group's rows
        subset = subset.among(ByLevel(group[0], {group[1]: 0}), [0])
    table = _new_rows(design, data, group[0] if group else by)
    with scanning(table, threads, scheduler) as scanner:
        gathering = Gathering(design, subset, (by,) if by else (), by)
        new = table.retrying(lambda: scanner.run(gathering.everything()))
    notes = [*table.notes, *[f"The older rows' weights were multiplied by {forget:g}."] * (forget != 1)]
    notes += [f"No rows were added: {table.name} has none to use."] * (new.moments is None)
    return _refitted([model], old + new, [_source(model), table.name], notes)


def _check_forgetting(factor: float) -> None:
    if isinstance(factor, bool) or not isinstance(factor, Real) or not _LEAST_FACTOR <= float(factor) <= 1:
        raise OptionError(
            f"The forgetting factor is {factor!r}. Give a number from {_LEAST_FACTOR:g} to 1, which forgets nothing."
        )


def _are_arrays(data: Any) -> bool:
    """Whether this is (X, y) or (X, y, weights), rather than a tuple of paths or of frames."""
    if not isinstance(data, tuple) or len(data) not in (2, 3):
        return False
    return is_matrix(data[0]) or is_matrix(data[1]) or len(getattr(data[1], "shape", ())) == 1


def _new_rows(design: Design, data: Any, by: str | None) -> Table | ArrayTable:
    if not _are_arrays(data):
        return table_for(design, data, outcomes=True, labels=[by] if by else [])
    if by:
        raise OptionError(f"The fit was grouped by {quoted(by)}, so give a table that has that column.")
    names = [str(name) for name in getattr(data[0], "columns", design.predictors)]
    if names != design.predictors:
        raise OptionError(
            f"X has the columns {listed(names)}, but the model has {listed(design.predictors)}."
        )
    table, wanted = matrix_table(design, *data), len(design.formula.responses)
    given = 0 if table.whole.responses is None else table.whole.responses.shape[1]
    if given != wanted:
        raise OptionError(
            f"y has {counted(given, 'column')}, but the model has {counted(wanted, 'response')}."
        )
    if (table.whole.weights is None) != (design.weights is None):
        raise OptionError(
            "This model has weights, so give (X, y, weights)."
            if design.weights
            else "This model has no weights, so give (X, y)."
        )
    if design.formula.responses != tuple(map(Factor.column, design.outcomes[:wanted])):
        raise OptionError("This model transforms its response, so give a table with named columns.")
    return table


def merge(*models: Model | Models, forget: float = 1.0) -> Any:
    """Return the fit of all the models' rows together.

    With `forget`, the models are taken as oldest first, and each counts that much less than the next.

    >>> import ordinate as od
    >>> parts = [od.fit({"y": [1.0 + i, 2.1, 2.9], "x": [1.0, 2, 3]}, "y ~ x") for i in range(2)]
    >>> od.merge(*parts).n
    6
    """
    if not models:
        raise OptionError("merge needs at least one model.")
    _check_forgetting(forget)
    designs, by = [shared_design(model) for model in models], getattr(models[0], "by", None)
    for place, (model, design) in enumerate(zip(models[1:], designs[1:]), 2):
        if difference := _other_options(models[0], model) or _difference(designs[0], design, by):
            raise OptionError(f"Models 1 and {place} cannot be merged: {difference}")
    parts = (_gathered(model, f"Merging model {place}") for place, model in enumerate(models, 1))
    total = reduce(lambda older, newer: _faded(older, forget) + newer, parts)
    notes = [f"Each model's rows have {forget:g} times the weight of the next one's."] * (forget != 1)
    return _refitted(list(models), total, list(map(_source, models)), notes)


def _members(model: Model | Models) -> list[Model]:
    return [model] if isinstance(model, Model) else list(model.values())


def _source(model: Model | Models) -> str:
    first = _members(model)[0]._record
    if isinstance(model, Models) and first.group:
        return first.trained_on.removesuffix(f" where {first.group[0]} is {quoted(first.group[1])}")
    return first.trained_on


def _faded(gathered: Gathered, factor: float) -> Gathered:
    assert gathered.moments is not None
    return gathered if factor == 1 else replace(gathered, moments=gathered.moments.discounted(factor))


def _gathered(model: Model | Models, purpose: str) -> Gathered:
    """What the pass over a model's rows found, as far as the model has kept it."""
    design, members = shared_design(model), _members(model)
    found = [member._fit.moments for member in members if member._fit.moments]
    if len(found) < len(members):
        raise OptionError(f"{purpose} needs the moments, and {members[0]._fit.why_no_moments()}.")
    if isinstance(model, Models) and model.by:
        dropped = {label: _dropped(member) for label, member in model.items() if member.n_dropped}
        return Gathered(
            design,
            sum(dropped.values(), Dropped()),
            _stacked([replace(moments, groups=(label,)) for label, moments in zip(model, found)]),
            group_extents=GroupExtents.stacked({label: _extent([each]) for label, each in model.items()}),
            group_dropped=dropped,
        )
    moments = found[0]
    if isinstance(model, Model):  # one response of several becomes the first of its own
        own = [key for key in moments.keys if key[0] != RESPONSE_TERM or key[1] == model._fit.response]
        keys = tuple(response_key(0) if key[0] == RESPONSE_TERM else key for key in own)
        moments = replace(moments.chosen(own), keys=keys)
    return Gathered(design, _dropped(members[0]), moments, None, _extent(members))


def _dropped(model: Model) -> Dropped:
    return Dropped(model.n_dropped, 0, {"earlier data": model.n_dropped} if model.n_dropped else {})


def _extent(responses: list[Model]) -> Extent:
    fit = responses[0]._fit
    ends = np.array([fit.ranges.get(column, (np.nan, np.nan)) for column in fit.design.ranged]).reshape(-1, 2)
    sums = np.array([model._fit.means for model in responses]) * fit.n
    return Extent(ends[:, 0], ends[:, 1], sums, fit.n, int(fit.n))


def _stacked(groups: list[Moments]) -> Moments:
    while len(groups) > 1:
        groups = [reduce(Moments.__add__, groups[i : i + 2]) for i in range(0, len(groups), 2)]
    return groups[0]


def _difference(a: Design, b: Design, by: str | None) -> str | None:
    advice = "Fit the later one with --like, or use update."
    if a.formula != b.formula:
        odd = {term_label(term) for term in set(a.formula.terms) ^ set(b.formula.terms)}
        if odd and a.formula.text.split() == b.formula.text.split():
            return f"only one has {listed(map(quoted, sorted(odd)))}. {advice}"
        return f"their formulas differ: {quoted(a.formula.text, 200)} and {quoted(b.formula.text, 200)}."
    if (a.weights, a.frequency) != (b.weights, b.frequency):
        kinds = (d.weights.label + " as counts" * d.frequency if d.weights else "none" for d in (a, b))
        return f"their weights differ: {listed(kinds)}."
    columns = (*a.predictors, *a.outcomes, *filter(None, [by]))
    if column := next((c for c in columns if a.kinds[c] != b.kinds[c]), None):
        return f"{quoted(column)} is {a.kinds[column]} in one and {b.kinds[column]} in the other. {advice}"
    names = [call for call in a.learned_calls if a.state[call] != b.state[call]]
    names += ["the fills for missing values"] * (a.fills != b.fills)
    if names:
        return f"they learned {listed(names)} from different rows, so their bases differ. {advice}"
    return None


def _other_options(a: Model | Models, b: Model | Models) -> str | None:
    if getattr(a, "by", None) != getattr(b, "by", None):
        return "they are not grouped by the same column."
    first, second = (_members(model)[0]._record for model in (a, b))
    penalties: list[Any] = [first.penalty, second.penalty]
    if all(isinstance(penalty, Ridge | Lasso) for penalty in penalties):
        # Strengths that were tuned are bound to differ, as are those of smooths. The last one is used.
        for option in ("strength", "ridge"):
            tuned = any(not isinstance(getattr(p, option, 0.0), float) for p in penalties)
            if tuned or not _members(a)[0]._fit.layout.all_levels:
                penalties = [replace(p, **{option: 1.0}) if hasattr(p, option) else p for p in penalties]
    if penalties[0] != penalties[1] or first.bounds != second.bounds:
        return f"their penalties or bounds differ: {first.penalty or 'none'} and {second.penalty or 'none'}."
    return None


def _refitted(
    models: list[Model | Models], gathered: Gathered, sources: list[str], notes: list[str]
) -> Model | Models:
    members = [member for model in models for member in _members(model)]
    latest, by = _members(models[-1])[0], getattr(models[0], "by", None)
    penalty, details = latest._record.penalty, latest._fit.solution.details
    if isinstance(penalty, Ridge | Lasso):
        held = as_tuned(penalty, details)
        if held != penalty:
            if len({(m.details.get("ridge"), m.details.get("lasso")) for m in _members(models[-1])}) > 1:
                raise OptionError(
                    "Each of these models tuned its own penalty, which needs the old rows. "
                    "Fit them with a given strength."
                )
            notes.append("The penalty stays as it was tuned, since tuning it again needs the old rows.")
        penalty = held
    if any(member._fit.robust for member in members):
        notes.append(
            "Robust standard errors need the old rows, so they were dropped. These errors are classical."
        )
    if any(member._fit.calibration for member in members):
        notes.append("Conformal intervals need the old rows, so their calibration was dropped.")
    if any(member._fit.solution.trace for member in members):
        notes.append("The rows together were solved exactly, rather than by descent.")
    if gathered.design.state or gathered.design.fills:
        notes.append("Scales, knots and fills stay as they were first learned.")
    sources = list(dict.fromkeys(sources))
    source = listed(sources)
    if len(sources) > 2 or (len(sources) > 1 and (len(source) > 120 or sources[0].endswith(_LATER))):
        source = sources[0].removesuffix(_LATER) + _LATER
    # A model whose only penalty is that of its smooths keeps its contrasts.
    recipe = Recipe(
        penalty=penalty,
        bounds=latest._record.bounds,
        by=by,
        smooths_only=penalty is not None and not latest._fit.layout.all_levels,
    )
    groups = {member._record.group for member in members}
    group = groups.pop() if len(groups) == 1 and not by else None
    setting = Setting(recipe, None, source, notes=tuple(notes), group=group)
    if by:
        return announced(without_passes(finishing_groups(gathered, setting)))
    fitted = without_passes(finishing(gathered, setting))
    if gathered.moments and gathered.moments.precision > PRECISION:
        for model in fitted:
            _check_coarse(model)
    return announced(collected(fitted))


def _check_coarse(model: Model) -> None:
    """Moments in plain doubles serve only while the fit is well conditioned, and the rows are gone."""
    solution = model._fit.solution
    if solution.aliased.any():
        doubt = "tell whether a column depends on the others"
    elif solution.residual_norm == 0:
        doubt = "tell whether the fit is perfect"
    elif solution.digits is not None and solution.digits < _LEAST_COARSE_DIGITS:
        doubt = f"give more than {solution.digits:g} sure digits"
    else:
        return
    raise OptionError(
        f"The moments of these wide arrays were taken in plain doubles, too coarse to {doubt} now that the "
        "rows are together. Fit each part again with fit_arrays(..., pairs=True)."
    )
