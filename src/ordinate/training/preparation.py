"""The passes that come before the moments, and that run only when the formula needs them."""

from dataclasses import replace
from functools import partial

from ordinate.design.design import Design
from ordinate.design.learned_state import Profile, Summary, ready_calls, state_of, summarise, with_fills
from ordinate.design.sample import Sample
from ordinate.formula.nodes import Call
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import listed, number, quoted
from ordinate.training.auto_terms import rewritten
from ordinate.training.spec import Spec


def learns(design: Design, spec: Spec) -> bool:
    return spec.impute or spec.auto or bool(design.learned_calls)


def prepared(design: Design, spec: Spec, sample: Sample) -> Plan[tuple[Design, list[str]]]:
    """Return the design with its fills, scales and knots, all from the sample's rows, and notes."""
    notes: list[str] = []
    if spec.impute or spec.auto:
        design = replace(design, fills={} if spec.impute else None)
        profiles = yield partial(_profiles, design, sample)
        if profiles and spec.auto:
            design, notes = rewritten(design, profiles, spec.estimator.bounds)
        if profiles and spec.impute:
            design = with_fills(design, profiles)
            notes += _imputation_notes(design, profiles)
    while calls := ready_calls(design):
        summaries = yield partial(_summaries, design, sample, calls)
        if summaries is None:  # the main pass will say why no row is left
            break
        state = {name: state_of(call, summaries[name], design) for name, call in calls.items()}
        design = replace(design, state={**design.state, **state})
    return design, notes


def _profiles(design: Design, sample: Sample, batch: Batch) -> dict[str, Profile] | None:
    rows = sample.rows(design, batch)
    if not rows:
        return None
    assert isinstance(rows.batch, Batch)
    return {column: Profile.of(column, rows.batch, rows.repeats) for column in design.predictors}


def _summaries(
    design: Design, sample: Sample, calls: dict[str, Call], batch: Batch
) -> dict[str, Summary] | None:
    rows = sample.rows(design, batch)
    if not rows:
        return None
    assert isinstance(rows.batch, Batch)
    return {name: summarise(call, design, rows.batch, rows.repeats) for name, call in calls.items()}


def _imputation_notes(design: Design, profiles: dict[str, Profile]) -> list[str]:
    fills, gaps = design.fills or {}, [column for column in design.imputed if profiles[column].missing]
    numbers = [
        f"{column} ({profiles[column].missing:,} with {number(fills[column], 6)})"
        for column in gaps
        if column in fills
    ]
    levels = [f"{column} ({profiles[column].missing:,})" for column in gaps if column not in fills]
    notes = []
    if numbers:
        notes.append(
            "Missing numbers were filled with the median, and flagged by a missing() term: "
            f"{listed(numbers, 12)}."
        )
    if levels:
        notes.append(f"Missing categories became the level {quoted('(missing)')}: {listed(levels, 12)}.")
    return notes
