"""Says why models cannot be merged, and finds the design that they share."""

from collections.abc import Sequence
from dataclasses import replace

from ordinate.design.design import Design
from ordinate.design.float32 import compared_columns
from ordinate.design.gap_flags import flagged, flags_of, with_flags
from ordinate.design.rows.label_columns import columns_behind
from ordinate.errors import OptionError
from ordinate.estimators.base import Estimator
from ordinate.formula.terms import term_label
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.tables.columns.padding import Padding
from ordinate.text import as_typed, listed, quoted
from ordinate.training.results import members, shared_design
from ordinate.training.trend.later_rows import with_knots_of
from ordinate.training.updates.recovery import recovered_estimator
from ordinate.training.updates.spans import lags_conflict, with_all_spans

_ADVICE = "Fit the later one with --like, or use update."


def merge_conflict(a: Model | Models, b: Model | Models) -> str | None:
    first, second = (_without_flags(shared_design(model)) for model in (a, b))
    first, second = with_knots_of(first, [second]), with_knots_of(second, [first])
    return (
        _other_options(a, b)
        or _other_design(first, second, getattr(a, "by", None))
        or lags_conflict(first, second)
    )


def _without_flags(design: Design) -> Design:
    """So that it makes no difference which columns had gaps."""
    flags = set(flags_of(design).values())
    terms = tuple(term for term in design.formula.terms if term not in flags)
    return replace(design, formula=replace(design.formula, terms=terms))


def joint_design(designs: Sequence[Design]) -> Design:
    """The first, with the missing() terms of all. A fill counts only in a part that had gaps to fill."""
    fills: dict[str, tuple[int, float]] = {}
    for place, design in enumerate(designs, 1):
        for column in flagged(design):
            assert design.fills is not None
            first, fill = fills.setdefault(column, (place, design.fills[column]))
            if fill != design.fills[column]:
                raise OptionError(
                    f"Models {first} and {place} cannot be merged: they learned different fills for "
                    f"the missing values of {quoted(column)}. {_ADVICE}"
                )
    joint = with_all_spans(with_knots_of(designs[0], designs[1:]), designs)
    if not fills:
        return joint
    used = {column: fill for column, (_, fill) in fills.items()}
    return with_flags(replace(joint, fills={**(joint.fills or {}), **used}), used)


def _other_design(a: Design, b: Design, by: str | None) -> str | None:
    if (a.fills is None) != (b.fills is None) and (a.target is None) == (b.target is None):
        return f"only one imputes missing values. {_ADVICE}"
    if (a.target is None) != (b.target is None):
        return f"only one was fitted with {as_typed('--target', 'target')}. Fit both in the same way."
    if a.target and a.target == b.target and a.formula.responses != b.formula.responses:
        return f"only one took the log of {quoted(a.target)}. {_ADVICE}"
    if a.formula != b.formula:
        odd = {term_label(term) for term in set(a.formula.terms) ^ set(b.formula.terms)}
        if odd and a.formula.text.split() == b.formula.text.split():
            return f"only one has {listed(map(quoted, sorted(odd)))}. {_ADVICE}"
        return f"their formulas differ: {quoted(a.formula.text, 200)} and {quoted(b.formula.text, 200)}."
    if a.events != b.events:
        return f"their responses have different levels. {_ADVICE}"
    if (a.weights, a.weighting) != (b.weights, b.weighting):
        return f"their weights differ: {_weights_label(a)} and {_weights_label(b)}."
    if by and a.label_columns.get(by) != b.label_columns.get(by):
        return f"{quoted(by)} is a column in only one of them."
    columns = (*a.predictors, *a.outcomes, *columns_behind(filter(None, [by]), a.label_columns))
    twinned = (c for c in columns if "text" in (a.kinds[c], b.kinds[c]))  # other labels are their values
    paddings = {c: {a.paddings[c], b.paddings[c]} for c in twinned if c in a.paddings and c in b.paddings}
    if column := next((c for c, both in paddings.items() if len(both - {Padding()}) > 1), None):
        return f"the levels of {quoted(column)} are padded with zeros in different ways. {_ADVICE}"
    alike = {c for c, both in paddings.items() if len(both) == 1 and not a.paddings[c].is_mixed}
    unlike = (c for c in columns if c not in alike)  # one padding gives the same labels
    if column := next((c for c in unlike if a.kinds[c] != b.kinds[c]), None):
        return f"{quoted(column)} is {a.kinds[column]} in one and {b.kinds[column]} in the other. {_ADVICE}"
    zoned = (c for c in columns if c not in a.own_clocks & b.own_clocks)
    if column := next((c for c in zoned if a.zones.get(c) != b.zones.get(c)), None):
        return f"{quoted(column)} has different time zones in them. {_ADVICE}"
    if a.reads_as_format_2 != b.reads_as_format_2:
        compared = set().union(*(compared_columns(f.node) for f in (*a.factors, *a.formula.responses)))
        if column := min(a.float32_columns & b.float32_columns & compared, default=None):
            return (
                f"another release fitted one, and it compared the 32-bit {quoted(column)} exactly. {_ADVICE}"
            )
    if a.flat_ended and (a.is_searched, a.shrinks_trends) != (b.is_searched, b.shrinks_trends):
        cause = f"another release or {as_typed('--auto', 'auto=True')} fitted one"
        return f"their smooths have different bases or priors, since {cause}. {_ADVICE}"
    names = [call for call in a.learned_calls if a.state[call] != b.state[call]]
    if names:
        return f"they learned {listed(names)} from different rows, so their bases differ. {_ADVICE}"
    return None


def _weights_label(design: Design) -> str:
    if design.weights is None:
        return "none"
    return design.weighting.labelled(design.weights.label)


def _other_options(a: Model | Models, b: Model | Models) -> str | None:
    if getattr(a, "by", None) != getattr(b, "by", None):
        return "they are not grouped by the same column."
    likelihoods = [members(model)[0]._fit.likelihood for model in (a, b)]
    if likelihoods[0].kind != likelihoods[1].kind and any(each.link_name for each in likelihoods):
        methods = listed(members(model)[0].method for model in (a, b))
        return f"their families differ: {methods}. {_ADVICE}"
    first, second = (members(model)[0]._record for model in (a, b))
    if first.where != second.where:
        filters = listed(record.where.text if record.where else "none" for record in (first, second))
        return f"their filters differ: {filters}."
    if first.monotone != second.monotone:
        each = (", ".join(map(" ".join, own.monotone.items())) or "none" for own in (first, second))
        return f"their monotone columns differ: {' against '.join(each)}. Fit both with the same ones."
    estimators = [recovered_estimator(members(model)[0]) for model in (a, b)]
    # Strengths that were tuned are bound to differ, as are those of smooths. The last one is used.
    ignored = {name for each in estimators for name in (("strength",) if each.smooths_only else each.tuned)}

    def settings(estimator: Estimator) -> tuple[object, ...]:
        penalty = estimator.penalty and {k: v for k, v in vars(estimator.penalty).items() if k not in ignored}
        return list(map(type, estimator.steps)), estimator.bounds, penalty

    if settings(estimators[0]) != settings(estimators[1]):
        return f"their penalties or bounds differ: {first.penalty or 'none'} and {second.penalty or 'none'}."
    return None
