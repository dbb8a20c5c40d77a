"""Says why two models cannot be merged."""

from ordinate.design.design import Design
from ordinate.design.float32 import compared_columns
from ordinate.estimators.base import Estimator
from ordinate.formula.terms import term_label
from ordinate.model.model import Model
from ordinate.model.models import Models
from ordinate.tables.columns.padding import Padding
from ordinate.text import as_typed, listed, quoted
from ordinate.training.results import members, shared_design
from ordinate.training.updates.recovery import recovered_estimator


def merge_conflict(a: Model | Models, b: Model | Models) -> str | None:
    first, second = shared_design(a), shared_design(b)
    return _other_options(a, b) or _other_design(first, second, getattr(a, "by", None))


def _other_design(a: Design, b: Design, by: str | None) -> str | None:
    advice = "Fit the later one with --like, or use update."
    if (a.target is None) != (b.target is None):
        return f"only one was fitted with {as_typed('--target', 'target')}. Fit both in the same way."
    if a.target and a.target == b.target and a.formula.responses != b.formula.responses:
        return f"only one took the log of {quoted(a.target)}. {advice}"
    if a.formula != b.formula:
        odd = {term_label(term) for term in set(a.formula.terms) ^ set(b.formula.terms)}
        if odd and a.formula.text.split() == b.formula.text.split():
            return f"only one has {listed(map(quoted, sorted(odd)))}. {advice}"
        return f"their formulas differ: {quoted(a.formula.text, 200)} and {quoted(b.formula.text, 200)}."
    if (a.weights, a.frequency) != (b.weights, b.frequency):
        return f"their weights differ: {_weights_label(a)} and {_weights_label(b)}."
    columns = (*a.predictors, *a.outcomes, *filter(None, [by]))
    paddings = {c: {a.paddings[c], b.paddings[c]} for c in columns if c in a.paddings and c in b.paddings}
    if column := next((c for c, both in paddings.items() if len(both - {Padding()}) > 1), None):
        return f"the levels of {quoted(column)} are padded with zeros in different ways. {advice}"
    unlike = (c for c in columns if len(paddings.get(c, ())) != 1)  # one padding gives the same labels
    if column := next((c for c in unlike if a.kinds[c] != b.kinds[c]), None):
        return f"{quoted(column)} is {a.kinds[column]} in one and {b.kinds[column]} in the other. {advice}"
    zoned = (c for c in columns if c not in a.own_clocks & b.own_clocks)
    if column := next((c for c in zoned if a.zones.get(c) != b.zones.get(c)), None):
        return f"{quoted(column)} has different time zones in them. {advice}"
    if a.reads_as_format_2 != b.reads_as_format_2:
        compared = set().union(*(compared_columns(f.node) for f in (*a.factors, *a.formula.responses)))
        if column := min(a.float32_columns & b.float32_columns & compared, default=None):
            return (
                f"another release fitted one, and it compared the 32-bit {quoted(column)} exactly. {advice}"
            )
    if a.flat_ended and (a.is_searched, a.shrinks_trends) != (b.is_searched, b.shrinks_trends):
        cause = f"another release or {as_typed('--auto', 'auto=True')} fitted one"
        return f"their smooths have different bases or priors, since {cause}. {advice}"
    names = [call for call in a.learned_calls if a.state[call] != b.state[call]]
    if a.fills != b.fills:
        names.append("the fills for missing values")
    if names:
        return f"they learned {listed(names)} from different rows, so their bases differ. {advice}"
    return None


def _weights_label(design: Design) -> str:
    if design.weights is None:
        return "none"
    return f"{design.weights.label} as counts" if design.frequency else design.weights.label


def _other_options(a: Model | Models, b: Model | Models) -> str | None:
    if getattr(a, "by", None) != getattr(b, "by", None):
        return "they are not grouped by the same column."
    first, second = (members(model)[0]._record for model in (a, b))
    if first.where != second.where:
        filters = listed(record.where.text if record.where else "none" for record in (first, second))
        return f"their filters differ: {filters}."
    estimators = [recovered_estimator(members(model)[0]) for model in (a, b)]
    # Strengths that were tuned are bound to differ, as are those of smooths. The last one is used.
    ignored = {name for each in estimators for name in (("strength",) if each.smooths_only else each.tuned)}

    def settings(estimator: Estimator) -> tuple[object, ...]:
        penalty = estimator.penalty and {k: v for k, v in vars(estimator.penalty).items() if k not in ignored}
        return type(estimator), estimator.bounds, penalty

    if settings(estimators[0]) != settings(estimators[1]):
        return f"their penalties or bounds differ: {first.penalty or 'none'} and {second.penalty or 'none'}."
    return None
