"""The design in a model file."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import polars as pl

from ordinate import limits
from ordinate.design.bases.smooth import HatSmooth, TrendSmooth, with_basis
from ordinate.design.bases.trend import Trend
from ordinate.design.design import Design, first_needs
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.functions.calendar import zone_named
from ordinate.design.questions.date_parts import parts_in
from ordinate.design.rows.label_columns import label_kind
from ordinate.design.rows.time_order import needs_behind
from ordinate.formula.groupings import grouping_named
from ordinate.formula.nodes import Call, Name
from ordinate.formula.terms import Factor, Formula, Grouping, PooledGrouping, Term, parse_term
from ordinate.model.file import schema
from ordinate.model.file.matrices import require
from ordinate.model.file.twins import restored_as, stored_as
from ordinate.tables.columns.padding import Padding
from ordinate.tables.time.step import Step
from ordinate.tables.time.timeline import SPANS, Timeline
from ordinate.weighting import UNWEIGHTED, WEIGHTINGS


def stored_design(design: Design) -> schema.Design:
    formula = design.formula
    return stored_as(
        schema.Design,
        design,
        formula=formula.text,
        terms=_sources(formula.terms),
        slopes=[_sources(own.slopes) for own in formula.groupings] if formula.slope_factors else [],
        blocks=[_blocks(own) for own in formula.pooled] if formula.slope_factors else [],
        intercept=formula.intercept,
        offsets=[factor.source for factor in formula.offsets],
        absorbed=[list(map(_stored_part, grouping.factors)) for grouping in formula.groupings],
        label_columns=list(design.label_columns),
        weights=design.weights.source if design.weights else None,
        weighting=design.weighting.name,
        state={call: list(map(float, state)) for call, state in design.state.items()},
        constants=sorted(formula.constants),
        own_clocks=sorted(design.own_clocks),
        paddings={column: stored_as(schema.Padding, each) for column, each in design.paddings.items()},
        singles=sorted(design.float32_columns),
        packed_dates=sorted(design.packed_dates),
        pools=bool(formula.pooled),
        endogenous=len(formula.endogenous),
        instruments=len(formula.instruments),
        all_hats=design.is_searched,
        trends=[(column, stored_as(schema.Trend, each)) for column, each in design.trends.items()],
        timeline=design.timeline and _stored_timeline(design.timeline),
    )


def _stored_timeline(timeline: Timeline) -> schema.Timeline:
    step = timeline.step and stored_as(schema.Step, timeline.step)
    spans = None if timeline.spans is None else timeline.spans.rows()
    return stored_as(schema.Timeline, timeline, step=step, spans=spans)


def _restored_timeline(saved: schema.Timeline) -> Timeline:
    spans = None if saved.spans is None else pl.DataFrame(saved.spans, SPANS, orient="row")
    require(spans is None or spans["series"].is_unique().all(), "the series")
    return restored_as(Timeline, saved, step=saved.step and restored_as(Step, saved.step), spans=spans)


def _sources(terms: Sequence[Term]) -> list[list[str]]:
    return [list(dict.fromkeys(factor.source for factor in term)) for term in terms]


def _blocks(grouping: PooledGrouping) -> list[tuple[bool, list[int]]]:
    return [(block.intercept, list(map(grouping.slopes.index, block.slopes))) for block in grouping.blocks]


def _with_slopes(formula: Formula, saved: schema.Design) -> Formula:
    count = sum(map(len, saved.slopes))
    require(
        len(saved.slopes) == len(formula.groupings) and count <= limits.MOMENT_COLUMNS, "the list of slopes"
    )
    slopes = [tuple(parse_term(term, FUNCTIONS, formula.constants) for term in own) for own in saved.slopes]
    absorbed = tuple(replace(grouping, slopes=own) for grouping, own in zip(formula.absorbed, slopes))
    require(len(saved.blocks) == len(formula.pooled) and all(saved.blocks), "the list of random slopes")
    pooled = []
    for grouping, own, blocks in zip(formula.pooled, slopes, saved.blocks):
        terms = [replace(grouping, slopes=tuple(own[j] for j in at), intercept=ones) for ones, at in blocks]
        pooled.append(PooledGrouping.joined(terms))
        require(pooled[-1].slopes == own, "the list of random slopes")
    return replace(formula, absorbed=absorbed, pooled=tuple(pooled))


def _stored_part(factor: Factor) -> str:
    """A column goes by its plain name."""
    return factor.label if isinstance(factor.node, Name) else factor.source


def _restored_parts(saved: schema.Design, names: list[str]) -> tuple[Factor, ...]:
    def is_column(name: str) -> bool:
        return name in saved.kinds and name not in saved.label_columns

    return tuple(factor for name in names for factor in grouping_named(name, FUNCTIONS, is_column).factors)


def restored_design(saved: schema.Design) -> Design:
    parts = [_restored_parts(saved, names) for names in saved.absorbed]
    require(len(saved.terms) <= limits.DESIGN_COLUMNS and all(saved.terms), "the list of terms")
    constants = frozenset(saved.constants)
    parse = partial(Factor.parse, functions=FUNCTIONS, constants=constants)
    terms = tuple(parse_term(term, FUNCTIONS, constants) for term in saved.terms)
    if saved.all_hats or saved.shrinks_trends:
        terms = tuple(with_basis(HatSmooth if saved.all_hats else TrendSmooth, term) for term in terms)
    offsets = tuple(parse(source, whole_factor=True) for source in saved.offsets)
    require(all(offset.is_offset for offset in offsets), "an offset")
    own = len(terms) - saved.instruments
    require(saved.endogenous <= own and bool(saved.endogenous) == bool(saved.instruments), "the instruments")
    most = limits.RANDOM_GROUPINGS if saved.pools else limits.ABSORBED_CATEGORIES
    require(len(saved.absorbed) <= most and all(saved.absorbed), "what is absorbed")
    formula = Formula(
        saved.formula,
        (),
        terms,
        saved.intercept,
        offsets,
        absorbed=() if saved.pools else tuple(map(Grouping, parts)),
        constants=constants,
        pooled=tuple(map(PooledGrouping, parts)) if saved.pools else (),
        endogenous=terms[own - saved.endogenous : own],
        instruments=terms[own:],
    )
    require((saved.weights is None) == (saved.weighting == UNWEIGHTED.name), "the kind of weights")
    for zone in saved.zones.values():
        zone_named(zone)  # raises for one that is unknown
    return restored_as(
        Design,
        saved,
        formula=_with_slopes(formula, saved) if saved.slopes else formula,
        weights=None if saved.weights is None else parse(saved.weights),
        weighting=WEIGHTINGS[saved.weighting],
        orders={column: tuple(order) for column, order in saved.orders.items()},
        state={call: tuple(values) for call, values in saved.state.items()},
        own_clocks=frozenset(saved.own_clocks),
        paddings={column: restored_as(Padding, each) for column, each in saved.paddings.items()},
        float32_columns=frozenset(saved.singles),
        packed_dates=frozenset(saved.packed_dates),
        is_searched=saved.all_hats,
        trends={column: restored_as(Trend, each) for column, each in saved.trends},
        timeline=saved.timeline and _restored_timeline(saved.timeline),
        label_columns={name: Grouping(_restored_parts(saved, [name])) for name in saved.label_columns},
    )


def check_design(design: Design) -> None:
    """Whether the types and the learned state suit the formula. It needs the response, which a fit names."""
    if design.target is not None:
        plain = Name(design.target)
        require(design.formula.responses[0].node in (plain, Call("log", (plain,))), "the target")
    for column, need in first_needs(design.formula, design.weights, design.label_columns.values()).items():
        is_number = design.kinds[column] != "text" or column in design.events
        require(is_number or need != "numeric", f"the type of {column!r}")
    if timeline := design.timeline:
        columns = needs_behind(dict.fromkeys([*timeline.columns, *timeline.lags], "any"), design.lags)
        require(set(design.lags) == set(timeline.lags) and columns.keys() <= design.kinds.keys(), "the lags")
        require(
            design.kinds[timeline.time] != "text" and bool(timeline.step or not timeline.lags), "the time"
        )
    for name, grouping in design.label_columns.items():
        require(
            not grouping.is_column and design.kinds[name] == label_kind(grouping), f"the grouping {name!r}"
        )
    require(all(design.kinds[column] == "text" for column in design.events), "the response's levels")
    require(all(design.kinds[column] == "date" for column in design.packed_dates), "the packed dates")
    require(all(design.kinds[column] == "date" for column in design.own_clocks), "a clock")
    for column, padding in design.paddings.items():
        are_numbers = all(math.isfinite(float(name)) for name in padding.lone)
        require(are_numbers and design.kinds[column] in ("number", "text"), f"the padding of {column!r}")
    for name, part in parts_in(design).items():
        require(design.kinds[part.column] == "date", f"the type of the column in {name}")
    for name, call in design.learned_calls.items():
        require(call.accepts(design.state[name]), f"the state of {name}")
    for column, trend in design.trends.items():
        knots = design.state_of(design.plain_curves[column])
        require(len(knots) > 2 and knots[-2] < trend.end <= knots[-1], f"the trend in {column!r}")
