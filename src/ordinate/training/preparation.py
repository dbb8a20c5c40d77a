"""The passes that come before the moments, and that run only when the formula needs them."""

from dataclasses import replace
from functools import partial
from typing import Any

from ordinate.design.bases.hats import knots_for
from ordinate.design.bases.smooth import HatSmooth
from ordinate.design.design import MISSING_LEVEL, Design
from ordinate.design.functions.kinds import Learner
from ordinate.design.learned_state import Profile, ready_calls, summarise, with_fills
from ordinate.design.quantiles import Quantiles
from ordinate.design.sample import Sample
from ordinate.errors import DataError
from ordinate.estimators.priors.estimator import PriorForEachTerm
from ordinate.formula.nodes import Name, Node
from ordinate.formula.terms import term_label
from ordinate.moments.moments import TooWide
from ordinate.scan.lottery import RowSample, Stream
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import counted, listed, number, quoted
from ordinate.training.auto.interaction_search import LEAST_ROWS, with_interactions
from ordinate.training.auto.terms import with_auto_terms
from ordinate.training.auto.widths import Widths, level_count, with_largest_pooled, within_limit
from ordinate.training.request.spec import Spec

_SEARCH_ROWS, _SEARCH_CELLS = 40_000, 2_000_000


def learns(design: Design, spec: Spec) -> bool:
    return spec.impute or spec.auto or bool(design.learned_calls) or _must_choose_pooled(design)


def _must_choose_pooled(design: Design) -> bool:
    return bool(design.formula.pooled_terms) and not design.formula.groupings


def prepared(design: Design, spec: Spec, sample: Sample) -> Plan[tuple[Design, list[str]]]:
    """Return the design with its terms, fills, scales and knots, all from the sample's rows, and notes."""
    notes: list[str] = []
    if spec.impute or spec.auto or _must_choose_pooled(design):
        design = replace(design, fills={} if spec.impute else None)
        columns = design.predictors if spec.impute or spec.auto else list(design.formula.pooled_terms)
        columns = [*columns, spec.by] if spec.by and _uses_hats(spec) else columns
        survey = yield partial(_survey, design, sample, columns, spec)
        if survey and (profiles := survey[0]):
            design, notes = _with_profiles(design, spec, profiles)
            if _uses_hats(spec):
                design, found = yield from _with_knots_and_interactions(design, spec, sample, *survey)
                return design, notes + found
    return (yield from _learned(design, sample))[0], notes


def _uses_hats(spec: Spec) -> bool:
    """Whether `--auto` may use hats, calendar terms and interactions, which need a prior for each term."""
    return spec.auto and isinstance(spec.estimator, PriorForEachTerm)


def _learned(
    design: Design, sample: Sample, widths: Widths | None = None
) -> Plan[tuple[Design, dict[Node, Quantiles]]]:
    """The design with the state of each function, in one pass for each depth of nesting.

    Under `--auto`, `widths` sets the number of hats, and the quantiles of each argument with hats come back.
    """
    values = {}
    while calls := ready_calls(design):
        summaries = yield partial(_summaries, design, sample, calls)
        if summaries is None:  # the main pass will say why no row is left
            break
        state = dict(design.state)
        for name, call in calls.items():
            if widths and isinstance(call, HatSmooth):
                state[name] = knots_for(summaries[name], widths.knots(call), call.period)
                values[call.argument] = summaries[name]
            else:
                state[name] = call.learn(summaries[name])
        design = replace(design, state=state)
    return design, values


def _with_profiles(design: Design, spec: Spec, profiles: dict[str, Profile]) -> tuple[Design, list[str]]:
    notes: list[str] = []
    uses_hats, written = _uses_hats(spec), design.formula.pooled_terms
    if spec.auto:
        design, notes = with_auto_terms(design, profiles, spec.estimator.bounds, uses_hats=uses_hats)
    before, design = design.formula.grouping_name, with_largest_pooled(design, profiles, auto=uses_hats)
    if uses_hats:
        if design.formula.grouping_name not in (before, *written):
            notes.append(f"--auto pooled the many levels of {design.formula.grouping_name}.")
        design, left_out = within_limit(design, profiles)
        notes += left_out
    if spec.impute:
        design = with_fills(design, profiles)
        notes += _imputation_notes(design, profiles)
    return design, notes


def _with_knots_and_interactions(
    design: Design, spec: Spec, sample: Sample, profiles: dict[str, Profile], drawn: RowSample
) -> Plan[tuple[Design, list[str]]]:
    widths = Widths.of(design, profiles, level_count(profiles[spec.by]) if spec.by else 1)
    design, values = yield from _learned(design, sample, widths)
    if widths.rows < LEAST_ROWS or len(design.formula.terms) < 2:
        return design, []
    numbers = (c for c in design.predictors if design.kinds[c] != "text" and profiles[c].values.n)
    values = {Name(column): profiles[column].values for column in numbers} | values
    try:
        found = with_interactions(design, Sample().rows(design, drawn.batch()), widths, values, spec.by)
    except (DataError, TooWide):  # the main pass will meet it too, and can name the row or the term
        return design, []
    labels = [term_label(term) for term in found.formula.terms[len(design.formula.terms) :]]
    return found, [f"--auto found {counted(len(labels), 'pair')}: {listed(labels, 40)}."] if labels else []


def _survey(
    design: Design, sample: Sample, columns: list[str], spec: Spec, batch: Batch
) -> tuple[dict[str, Profile], RowSample | None] | None:
    """Each column's profile, and the rows in which to search for interactions."""
    rows = sample.rows(design, batch)
    if not rows:
        return None
    assert isinstance(rows.batch, Batch)
    size = min(_SEARCH_ROWS, _SEARCH_CELLS // max(len(columns), 1))
    seed = Stream.INTERACTION_SEARCH.seeded(spec.seed)
    drawn = RowSample.of(rows.batch, size, seed) if _uses_hats(spec) else None
    return {column: Profile.of(column, rows.batch, rows.repeats) for column in columns}, drawn


def _summaries(
    design: Design, sample: Sample, calls: dict[str, Learner], batch: Batch
) -> dict[str, Any] | None:
    rows = sample.rows(design, batch)
    if not rows:
        return None
    assert isinstance(rows.batch, Batch)
    return {name: summarise(call, design, rows.batch, rows.repeats) for name, call in calls.items()}


def _imputation_notes(design: Design, profiles: dict[str, Profile]) -> list[str]:
    fills = design.fills or {}
    gaps = {column: count for column in design.imputed if (count := profiles[column].missing)}
    numbers = [f"{c} ({count:,} with {number(fills[c], 6)})" for c, count in gaps.items() if c in fills]
    levels = [f"{c} ({count:,})" for c, count in gaps.items() if c not in fills]
    notes = []
    if numbers:
        how = "filled with the median, and flagged by a missing() term"
        notes.append(f"Missing numbers were {how}: {listed(numbers, 12)}.")
    if levels:
        notes.append(f"Missing categories became the level {quoted(MISSING_LEVEL)}: {listed(levels, 12)}.")
    return notes
