"""The passes that come before the moments, and that run only when the formula needs them."""

from dataclasses import replace
from functools import partial

from ordinate.design.design import Design
from ordinate.design.learned_state import Profile, Summary, ready_calls, state_of, summarise, with_fills
from ordinate.design.quantiles import Quantiles
from ordinate.design.sample import Sample
from ordinate.errors import DataError
from ordinate.estimators.evidence import PriorForEachTerm
from ordinate.formula.nodes import Call, Name, Node
from ordinate.formula.terms import term_label
from ordinate.moments.moments import TooWide
from ordinate.scan.drawn import Drawn
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import counted, listed, number, quoted
from ordinate.training.auto_terms import rewritten
from ordinate.training.pair_search import LEAST_ROWS, with_pairs
from ordinate.training.spec import Spec
from ordinate.training.widths import Widths, level_count, with_largest_pooled, within_limit

_SEARCH_ROWS, _SEARCH_CELLS = 40_000, 2_000_000


def learns(design: Design, spec: Spec) -> bool:
    return spec.impute or spec.auto or bool(design.learned_calls) or _must_choose_pooled(design)


def _must_choose_pooled(design: Design) -> bool:
    return bool(design.formula.pooled_terms) and not design.formula.absorbed


def prepared(design: Design, spec: Spec, sample: Sample) -> Plan[tuple[Design, list[str]]]:
    """Return the design with its terms, fills, scales and knots, all from the sample's rows, and notes."""
    notes: list[str] = []
    profiles, widths = None, None
    if spec.impute or spec.auto or _must_choose_pooled(design):
        design = replace(design, fills={} if spec.impute else None)
        columns = design.predictors if spec.impute or spec.auto else list(design.formula.pooled_terms)
        profiles = yield partial(_profiles, design, sample, [*columns, *filter(None, [spec.by])])
    if profiles:
        design, notes = _with_profiles(design, spec, profiles)
        if design.all_hats:
            widths = Widths.of(design, profiles, level_count(profiles[spec.by]) if spec.by else 1)
    values: dict[Node, Quantiles] = {}
    while calls := ready_calls(design):
        summaries = yield partial(_summaries, design, sample, calls)
        if summaries is None:  # the main pass will say why no row is left
            return design, notes
        state = {}
        for name, call in calls.items():
            is_hats = design.is_hats(call) and (quantiles := summaries[name][1])
            state[name] = state_of(
                call, summaries[name], design, widths.knots(call) if widths and is_hats else None
            )
            if is_hats:
                values[call.arguments[0]] = quantiles
        design = replace(design, state={**design.state, **state})
    if widths and profiles and widths.rows >= LEAST_ROWS:
        numbers = (column for column in design.predictors if design.kinds[column] != "text")
        values = {
            Name(column): profiles[column].values for column in numbers if profiles[column].values.n
        } | values
        design, found = yield from _searched(design, spec, sample, widths, values)
        notes += found
    return design, notes


def _with_profiles(design: Design, spec: Spec, profiles: dict[str, Profile]) -> tuple[Design, list[str]]:
    notes: list[str] = []
    rich = spec.auto and isinstance(spec.estimator, PriorForEachTerm)
    if spec.auto:
        design, notes = rewritten(design, profiles, spec.estimator.bounds, rich=rich)
    absorbed, design = design.formula.absorbed, with_largest_pooled(design, profiles, auto=rich)
    if rich:
        if design.formula.absorbed != absorbed:
            notes.append(f"--auto pooled the many levels of {design.formula.absorbed}.")
        design, left_out = within_limit(design, profiles)
        notes += left_out
    if spec.impute:
        design = with_fills(design, profiles)
        notes += _imputation_notes(design, profiles)
    return design, notes


def _searched(
    design: Design, spec: Spec, sample: Sample, widths: Widths, values: dict[Node, Quantiles]
) -> Plan[tuple[Design, list[str]]]:
    if len(design.formula.terms) < 2 or len(design.formula.responses) > 1:
        return design, []
    size = min(_SEARCH_ROWS, _SEARCH_CELLS // len(design.predictors))
    drawn = yield partial(_drawn, design, sample, size, spec.seed + 6)
    try:
        found = with_pairs(design, Sample().rows(design, drawn.batch()), widths, values, spec.by)
    except (DataError, TooWide):  # the main pass will meet it too, and can name the row or the term
        return design, []
    pairs = [term_label(term) for term in found.formula.terms[len(design.formula.terms) :]]
    return found, [f"--auto found {counted(len(pairs), 'pair')}: {listed(pairs, 40)}."] if pairs else []


def _drawn(design: Design, sample: Sample, size: int, seed: int, batch: Batch) -> Drawn | None:
    rows = sample.rows(design, batch).batch
    assert isinstance(rows, Batch)
    return Drawn.of(rows, size, seed) if rows.count else None


def _profiles(design: Design, sample: Sample, columns: list[str], batch: Batch) -> dict[str, Profile] | None:
    rows = sample.rows(design, batch)
    if not rows:
        return None
    assert isinstance(rows.batch, Batch)
    return {column: Profile.of(column, rows.batch, rows.repeats) for column in columns}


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
