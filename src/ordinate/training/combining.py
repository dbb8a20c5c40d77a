"""Update and merge: moments add, so the fit of all the rows needs none of the old ones."""

from __future__ import annotations

from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from ordinate.design.design import Design
from ordinate.design.screening import Dropped
from ordinate.errors import OptionError
from ordinate.formula.terms import term_label
from ordinate.kernels.rows import RESPONSE_TERM, response_key
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.model.reading import is_matrix, matrix_table, table_for
from ordinate.moments.moments import Moments
from ordinate.scan.choosing import scanning
from ordinate.solvers.options import Lasso, Ridge, check_number
from ordinate.text import listed, quoted
from ordinate.training.fit import announced, collected, shared_design
from ordinate.training.fitting import finishing
from ordinate.training.gathering import Extent, Gathered, Gathering, summed
from ordinate.training.groups import finishing_groups
from ordinate.training.parts import Subset
from ordinate.training.recipe import Recipe
from ordinate.training.setting import Setting, without_passes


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
    design, old = shared_design(model), _gathered(model, "Updating", forget)
    by = model.by if isinstance(model, Models) else None
    if isinstance(data, tuple) and len(data) in (2, 3) and is_matrix(data[0]):
        table: Any = matrix_table(design, *data)
        if table.whole.responses.shape[1] != len(design.formula.responses) or (len(data) == 3) != bool(
            design.weights
        ):
            raise OptionError(
                "The new arrays need the same number of responses as the model, and weights only if it has them."
            )
    else:
        table = table_for(design, data, outcomes=True, labels=[by] if by else [])
    with scanning(table, threads, scheduler) as scanner:
        new = table.retrying(
            lambda: scanner.run(Gathering(design, Subset(), (by,) if by else (), by).everything())
        )
    notes = [*table.notes, *[f"The older rows' weights were multiplied by {forget:g}."] * (forget != 1)]
    notes += [f"{table.name} added no rows."] * (new.moments is None)
    return _refitted([model], old + new, [_members(model)[0].trained_on, table.name], notes)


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
    check_number("The forgetting factor", forget, 0, np.nextafter(1, 2), strict=True)
    designs = [shared_design(model) for model in models]
    for place, (model, design) in enumerate(zip(models[1:], designs[1:]), 2):
        if difference := _difference(designs[0], design) or _other_options(models[0], model):
            raise OptionError(f"Models 1 and {place} cannot be merged: {difference}")
    parts = [
        _gathered(model, f"Merging model {i + 1}", forget ** (len(models) - 1 - i))
        for i, model in enumerate(models)
    ]
    notes = [f"Each model's rows have {forget:g} times the weight of the next one's."] * (forget != 1)
    return _refitted(list(models), summed(parts), [_members(model)[0].trained_on for model in models], notes)


def _members(model: Model | Models) -> list[Model]:
    return [model] if isinstance(model, Model) else list(model.values())


def _gathered(model: Model | Models, purpose: str, factor: float) -> Gathered:
    check_number("The forgetting factor", factor, 0, np.nextafter(1, 2), strict=True)
    design, members = shared_design(model), _members(model)
    first, found = members[0]._fit, [member._fit.moments for member in members]
    if any(moments is None for moments in found):
        raise OptionError(f"{purpose} needs the moments, and {first.why_no_moments()}.")
    if isinstance(model, Models) and model.by:
        moments, means = (
            _stacked([replace(m, groups=(label,)) for label, m in zip(model, found) if m]),
            [first.means],
        )
    else:
        moments, means = found[0], [member._fit.means for member in members]
        if len(members) == 1 and moments:  # one response of several becomes the first of its own
            own = [key for key in moments.keys if key[0] != RESPONSE_TERM or key[1] == first.response]
            moments = replace(
                moments.chosen(own),
                keys=tuple(response_key(0) if key[0] == RESPONSE_TERM else key for key in own),
            )
    assert moments is not None
    count = float(moments.counts.sum())
    low, high = (
        np.array([first.ranges.get(column, (np.nan, np.nan)) for column in design.ranged]).reshape(-1, 2).T
    )
    extent = Extent(low, high, np.array(means) * count, count, int(count))
    dropped = Dropped(
        members[0].n_dropped, 0, {"earlier data": members[0].n_dropped} if members[0].n_dropped else {}
    )
    return Gathered(design, dropped, moments if factor == 1 else moments.discounted(factor), None, extent)


def _stacked(groups: list[Moments]) -> Moments:
    while len(groups) > 1:
        groups = [reduce(Moments.__add__, groups[i : i + 2]) for i in range(0, len(groups), 2)]
    return groups[0]


def _difference(a: Design, b: Design) -> str | None:
    if a.formula != b.formula:
        odd = {term_label(term) for term in set(a.formula.terms) ^ set(b.formula.terms)}
        if odd and a.formula.text == b.formula.text:
            return f"only one has {listed(map(quoted, sorted(odd)))}. Fit the later one with --like, or use update."
        return f"their formulas differ: {quoted(a.formula.text, 200)} and {quoted(b.formula.text, 200)}."
    if (a.weights, a.frequency) != (b.weights, b.frequency):
        return f"their weights differ: {listed(d.weights.label if d.weights else 'none' for d in (a, b))}."
    if columns := [c for c in (*a.predictors, *a.outcomes) if a.kinds[c] != b.kinds[c]]:
        return f"{quoted(columns[0])} is {a.kinds[columns[0]]} in one and {b.kinds[columns[0]]} in the other. Fit the later one with --like."
    names = [call for call in a.learned_calls if a.state[call] != b.state[call]] + [
        "the fills for missing values"
    ] * (a.fills != b.fills)
    return (
        f"they learned {listed(names)} from different rows, so their bases differ. Fit the later one with --like, or use update."
        if names
        else None
    )


def _other_options(a: Model | Models, b: Model | Models) -> str | None:
    if getattr(a, "by", None) != getattr(b, "by", None):
        return "they are not grouped by the same column."
    first, second = (_members(model)[0]._record for model in (a, b))
    if (first.penalty, first.bounds) != (second.penalty, second.bounds):
        return f"their penalties or bounds differ: {first.penalty or 'none'} and {second.penalty or 'none'}."
    return None


def _refitted(
    models: list[Model | Models], gathered: Gathered, sources: list[str], notes: list[str]
) -> Model | Models:
    members = [member for model in models for member in _members(model)]
    latest, by = _members(models[-1])[0], getattr(models[0], "by", None)
    penalty, details = latest._record.penalty, latest._fit.solution.details
    if isinstance(penalty, Ridge | Lasso):
        held = (
            replace(penalty, strength=details["lasso"], ridge=details.get("ridge", 0.0))
            if isinstance(penalty, Lasso)
            else replace(penalty, strength=details["ridge"])
        )
        if held != penalty:
            if len({(m.details.get("ridge"), m.details.get("lasso")) for m in _members(models[-1])}) > 1:
                raise OptionError(
                    "Each of these models tuned its own penalty, which needs the old rows. Fit them with a given strength."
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
    source = (
        sources[0].removesuffix(" and later data") + " and later data"
        if len(sources) > 2 or len(sources[0]) > 80
        else listed(dict.fromkeys(sources))
    )
    if by:
        source = source.replace(f" where {by} is {quoted(_members(models[0])[0]._record.group[1])}", "")  # type: ignore[index]
    # A model whose only penalty is that of its smooths keeps its contrasts.
    recipe = Recipe(
        penalty=penalty,
        bounds=latest._record.bounds,
        by=by,
        smooths_only=penalty is not None and not latest._fit.layout.all_levels,
    )
    setting = Setting(recipe, None, source, notes=tuple(notes))
    return announced(
        without_passes(finishing_groups(gathered, setting))
        if by
        else collected(without_passes(finishing(gathered, setting)))
    )
