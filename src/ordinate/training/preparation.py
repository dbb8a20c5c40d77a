"""The passes that come before the moments, and that run only when the formula needs them."""

from dataclasses import replace
from functools import partial

from ordinate.design.design import Design
from ordinate.design.learned_state import Profile, Summary, ready_calls, state_of, summarise, with_fills
from ordinate.design.sample import screen
from ordinate.formula.nodes import Call
from ordinate.scan.partitions import Subset
from ordinate.scan.plans import Plan
from ordinate.tables.batch import Batch
from ordinate.text import listed, number, quoted
from ordinate.training.auto_terms import rewritten
from ordinate.training.request import Recipe


def learns(design: Design, recipe: Recipe) -> bool:
    return recipe.impute or recipe.auto or bool(design.learned_calls)


def learned(design: Design, recipe: Recipe, subset: Subset) -> Plan[tuple[Design, list[str]]]:
    """Return the design with its fills, scales and knots, all from the subset's usable rows, and notes."""
    notes: list[str] = []
    if recipe.impute or recipe.auto:
        design = replace(design, fills={} if recipe.impute else None)
        profiles = yield partial(_profiles, design, subset, recipe.also)
        if profiles and recipe.auto:
            design, notes = rewritten(design, profiles)
        if profiles and recipe.impute:
            design = with_fills(design, profiles)
            notes += _imputation_notes(design, profiles)
    while calls := ready_calls(design):
        summaries = yield partial(_summaries, design, subset, recipe.also, calls)
        if summaries is None:  # the main pass will say why no row is left
            break
        design = replace(
            design,
            state={
                **design.state,
                **{name: state_of(call, summaries[name], design) for name, call in calls.items()},
            },
        )
    return design, notes


def _profiles(
    design: Design, subset: Subset, also: tuple[str, ...], batch: Batch
) -> dict[str, Profile] | None:
    rows = screen(design, subset(batch), also)
    if not rows.batch.count:
        return None
    assert isinstance(rows.batch, Batch)
    return {
        column: Profile.of(column, rows.batch, rows.weights if design.frequency else None)
        for column in design.predictors
    }


def _summaries(
    design: Design, subset: Subset, also: tuple[str, ...], calls: dict[str, Call], batch: Batch
) -> dict[str, Summary] | None:
    rows = screen(design, subset(batch), also)
    if not rows.batch.count:
        return None
    assert isinstance(rows.batch, Batch)
    return {
        name: summarise(call, design, rows.batch, rows.weights if design.frequency else None)
        for name, call in calls.items()
    }


def _imputation_notes(design: Design, profiles: dict[str, Profile]) -> list[str]:
    fills, gaps = design.fills or {}, [column for column in design.imputed if profiles[column].missing]
    numbers = [
        f"{column} ({profiles[column].missing:,} with {number(fills[column], 6)})"
        for column in gaps
        if column in fills
    ]
    levels = [f"{column} ({profiles[column].missing:,})" for column in gaps if column not in fills]
    notes = [
        f"Missing numbers were filled with the median, and flagged by a missing() term: {listed(numbers, 12)}."
    ] * bool(numbers)
    return notes + [
        f"Missing categories became the level {quoted('(missing)')}: {listed(levels, 12)}."
    ] * bool(levels)
