"""A formula bound to the types of its columns and to what has been learned from them."""

import math
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from ordinate.design.bases.bumps import Joint
from ordinate.design.bases.hats import Hats
from ordinate.design.bases.smooth import HatSmooth, Side, Smooth
from ordinate.design.bases.trend import Trend
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.functions.calendar import DatePart
from ordinate.design.functions.cut import Cut, Intervals
from ordinate.design.functions.kinds import Basis, Discrete, Learner, State
from ordinate.formula.functions import Categorical, Function
from ordinate.formula.lags import Lagged, lags_in
from ordinate.formula.literals import items, literal
from ordinate.formula.nodes import Chain, Name, Node, children, columns_in, walk
from ordinate.formula.terms import (
    Factor,
    Formula,
    Grouping,
    PooledGrouping,
    Term,
    has,
    term_columns,
)
from ordinate.tables.columns.clocks import SEVERAL_ZONES
from ordinate.tables.columns.column_type import PACKED_DATE, TIME_OF_DAY, ColumnType, Kind, Need
from ordinate.tables.columns.padding import Padding
from ordinate.tables.time.timeline import Timeline
from ordinate.weighting import UNWEIGHTED, Weighting

MISSING_LEVEL = "(missing)"
_BATCH_CELLS = 1 << 21


@dataclass(frozen=True, eq=False)
class Design:
    formula: Formula
    kinds: Mapping[str, Kind]
    weights: Factor | None = None
    weighting: Weighting = UNWEIGHTED  # their kind
    orders: Mapping[str, tuple[str, ...]] = field(default_factory=dict)  # of ordered categories
    state: Mapping[str, State] = field(default_factory=dict)  # by each function's key
    fills: Mapping[str, float] | None = None  # None unless missing values are imputed
    zones: Mapping[str, str] = field(default_factory=dict)  # of the dates that have one
    packed_dates: frozenset[str] = frozenset()  # those that training had as 20220131
    own_clocks: frozenset[str] = frozenset()  # the dates that go by each cell's offset; see `ColumnType`
    paddings: Mapping[str, Padding] = field(default_factory=dict)  # of the labels that were numbers in text
    float32_columns: frozenset[str] = frozenset()
    noise: "Design | None" = None  # of log σ, where a formula gives it. It has no response
    # As formats 1 and 2 did: a 32-bit 0.2 is above 0.2, and data is opened as a `Format2Source`.
    reads_as_format_2: bool = False
    is_searched: bool = False  # whether `--auto` chose its terms and knots
    # The priors of formats 1 and 2: no straight part is free, and the strengths are taken as known.
    shrinks_trends: bool = False
    extends_curves: bool = True  # those of formats 1 and 2, and of learned noise, are flat beyond their knots
    # Of the time of the rows, and then of the dates that go in step with it.
    trends: Mapping[str, Trend] = field(default_factory=dict)
    parts: Mapping[str, DatePart] = field(default_factory=dict)  # the columns that `date_parts.split` made
    # The columns that tables compute for `by`, `cluster` and the like, such as shop:year(day).
    label_columns: Mapping[str, Grouping] = field(default_factory=dict)
    # A response that is text, and its two levels, of which the second counts as one.
    events: Mapping[str, tuple[str, str]] = field(default_factory=dict)
    timeline: Timeline | None = None
    target: str | None = None  # the column named in place of a formula; it is predicted in its own units

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.formula.terms for factor in term))

    @cached_property
    def all_factors(self) -> tuple[Factor, ...]:
        """With those of the groupings' slopes, which are not among the terms."""
        return tuple(dict.fromkeys((*self.factors, *self.formula.slope_factors)))

    @cached_property
    def lags(self) -> dict[str, Lagged]:
        """The columns that are computed from earlier rows, inner ones first."""
        names = self.timeline.lags if self.timeline else ()
        return lags_in(Factor.parse(name, FUNCTIONS, self.formula.constants).node for name in names)

    @cached_property
    def response_lags(self) -> set[int]:
        """How many steps back the terms take the columns of the response, or their changes."""

        def behind(names: Iterable[str], steps: int = 0) -> Iterator[tuple[str, int]]:
            for name in names:
                if lag := self.lags.get(name):
                    yield from behind(columns_in(lag.inner), steps + lag.steps * (not lag.is_difference))
                else:
                    yield name, steps

        own = dict(behind(term_columns(self.formula.responses)))
        return {steps for column, steps in behind(self.predictors) if column in own and steps}

    @cached_property
    def slope_designs(self) -> list[Self]:
        """For each grouping, the design whose terms are its slopes."""
        formulas = (Formula(own.source, (), own.slopes) for own in self.formula.groupings)
        return [replace(self, formula=formula, noise=None) for formula in formulas]

    @cached_property
    def has_smooth(self) -> bool:
        return has(self.factors, Smooth)

    @cached_property
    def ties_hats(self) -> bool:
        """Whether a penalty measures hats by their waves, rather than each height by itself."""
        return self.is_searched or any(factor.option("hats") for factor in self.factors)

    @cached_property
    def joints(self) -> list[Joint]:
        return [factor.node for factor in self.factors if isinstance(factor.node, Joint)]

    @cached_property
    def has_pooled(self) -> bool:
        return bool(self.formula.pooled or self.formula.pooled_terms)

    @cached_property
    def predictors(self) -> list[str]:
        """The columns that a prediction needs."""
        columns = term_columns((*self.all_factors, *self.formula.offsets))
        return list(dict.fromkeys([*columns, *self.formula.grouping_columns]))

    @cached_property
    def population_columns(self) -> list[str]:
        """A new row that lacks one is predicted for the population."""
        return [] if self.is_searched else self.random_columns

    @cached_property
    def random_columns(self) -> list[str]:
        """Those that only group random effects."""
        formula, random = self.formula, self.formula.pooled_terms.values()
        fixed = [factor for term in formula.terms if term not in random for factor in term]
        absorbed = [factor for grouping in formula.absorbed for factor in grouping.factors]
        needed = term_columns((*fixed, *absorbed, *formula.slope_factors, *formula.offsets))
        return [column for column in self.predictors if column not in needed]

    def takes_part(self, grouping: Grouping, asked: Collection[str]) -> bool:
        """Whether its effects count in a question about these columns. Random ones are otherwise zero.

        To ask about a treatment is not to ask about the plots of (1 | block:treatment), which are its noise.
        """
        named = set(grouping.columns).intersection(asked)
        is_named = named == set(grouping.columns) or not named.isdisjoint(self.random_columns)
        return is_named or not isinstance(grouping, PooledGrouping)

    @cached_property
    def outcomes(self) -> list[str]:
        """The columns of the responses and the weights, and then those that only the noise needs."""
        return list(dict.fromkeys([*self._measured, *self.noise_columns]))

    @cached_property
    def _measured(self) -> list[str]:
        return term_columns((*self.formula.responses, *filter(None, [self.weights])))

    @cached_property
    def noise_columns(self) -> list[str]:
        """Those that an interval needs, and a prediction does not."""
        return [c for c in self.noise.predictors if c not in self.predictors] if self.noise else []

    @cached_property
    def instrument_columns(self) -> list[str]:
        return term_columns(factor for term in self.formula.instruments for factor in term)

    @cached_property
    def imputed(self) -> list[str]:
        if self.fills is None:
            return []
        absorbed = (column for grouping in self.formula.absorbed for column in grouping.columns)
        offsets = (*self.formula.offsets, *(self.noise.formula.offsets if self.noise else ()))
        fixed = {*self._measured, *term_columns(offsets), *absorbed, *self.lags}
        return [column for column in (*self.predictors, *self.noise_columns) if column not in fixed]

    @cached_property
    def ranged(self) -> list[str]:
        """The columns whose training range is kept."""
        measured = [
            f for f in self.all_factors if not (isinstance(f.bare, Function) and f.bare.reads == "label")
        ]
        numeric = columns_in(*(factor.node for factor in measured), *self.derived.values())
        return [column for column in numeric if self.kinds[column] in ("number", "date")]

    @cached_property
    def learned_calls(self) -> dict[str, Learner]:
        """By their keys, inner calls first. A side that is a category has no knots."""
        others = (*self.formula.responses, *self.formula.offsets, *filter(None, [self.weights]))
        roots = (factor.bare if self.category(factor) else factor.node for factor in self.all_factors)
        nodes = (node for root in (*roots, *(factor.node for factor in others)) for node in walk(root))
        return {node.key: node for node in nodes if isinstance(node, Learner) and node.learns}

    def state_of(self, call: Function) -> State:
        return self.state.get(call.key, ())

    @cached_property
    def flat_ended(self) -> list[Smooth]:
        """The smooths that are flat beyond their `ends`."""
        smooths = (call for call in self.learned_calls.values() if isinstance(call, Smooth))
        return [call for call in smooths if not (call.period or isinstance(call, Joint))]

    def ends(self, call: Smooth) -> tuple[float, float]:
        knots = self.hats_of(call).unfolded.knots if isinstance(call, HatSmooth) else self.state_of(call)
        return knots[0], knots[-1]

    def hats(self, factor: Factor) -> Hats | None:
        """Those of a numeric factor that is made of hats."""
        if isinstance(factor.node, HatSmooth) and not self.category(factor):
            return self.hats_of(factor.node)
        return None

    def hats_of(self, call: HatSmooth) -> Hats:
        """A curve carries on beyond its knots. A cycle, a side of a pair and a date with no trend do not."""
        is_date = any(self.kinds[column] == "date" for column in columns_in(call))
        extends = self.extends_curves and not (call.period or isinstance(call, Side) or is_date)
        trends = (self.trends.get(column) for column, own in self.plain_curves.items() if own == call)
        trend = next(trends, None) if self.trends else None
        return replace(call.hats(self.state_of(call)), extends=extends, trend=trend)

    @cached_property
    def plain_curves(self) -> dict[str, HatSmooth]:
        """By column, the terms that are hats over that column as it stands."""
        nodes = (term[0].node for term in self.formula.terms if len(term) == 1)
        curves = (node for node in nodes if isinstance(node, HatSmooth) and not node.period)
        return {call.argument.name: call for call in curves if isinstance(call.argument, Name)}

    @cached_property
    def roles(self) -> list[tuple[str | None, Hats | None]]:
        """The `category` and the `hats` of each of `factors`, worked out once rather than for every batch."""
        return [(self.category(factor), self.hats(factor)) for factor in self.factors]

    @cached_property
    def term_roles(self) -> list[tuple[list[int], list[int], list[int] | None]]:
        """For each term, its numbers and its categories as places in `factors`; with hats, the widths too."""
        places, found = {factor: place for place, factor in enumerate(self.factors)}, []
        for term in self.formula.terms:
            numeric = [factor for factor in term if not self.category(factor)]
            categories = [places[factor] for factor in term if self.category(factor)]
            widths = list(map(self.width, numeric)) if has(numeric, HatSmooth) else None
            found.append(([places[factor] for factor in numeric], categories, widths))
        return found

    @cached_property
    def derived(self) -> dict[str, Discrete]:
        """Each category that is computed, by its name: a `cut`, or the calendar call inside a `C`."""
        sources = (f.bare.source for f in self.all_factors if isinstance(f.bare, Categorical))
        return {call.label or call.key: call for call in sources if isinstance(call, Discrete)}

    @cached_property
    def crossings(self) -> dict[str, Grouping]:
        """By name, the categories whose levels come from other columns: as (1 | a:b), or for `by`."""
        return {**self.label_columns, **self.crossed_terms}

    @cached_property
    def crossed_terms(self) -> dict[str, PooledGrouping]:
        """The random intercepts among the terms that no single column groups."""
        random = map(PooledGrouping.of_term, self.formula.pooled_terms.values())
        return {own.name: own for own in random if not own.is_column}

    def intervals(self, name: str) -> Intervals:
        cut = self.derived[name]
        assert isinstance(cut, Cut)
        return cut.intervals(self.state_of(cut))

    @property
    def has_intercept_column(self) -> bool:
        return self.formula.intercept and not self.formula.absorbed

    def category(self, factor: Factor) -> str | None:
        """The column whose levels this factor stands for, if it is a category; or its name in `derived`."""
        node = factor.bare
        if isinstance(node, Name):
            return node.name if self.kinds[node.name] == "text" else None
        if not isinstance(node, Categorical):
            return None
        source = node.source
        return source.label or source.key if isinstance(source, Function) else columns_in(source)[0]

    def width(self, factor: Factor) -> int:
        """How many columns a numeric factor gives."""
        return factor.node.width(self.state_of(factor.node)) if isinstance(factor.node, Basis) else 1

    def numeric_width(self, term: Term) -> int:
        return math.prod(self.width(factor) for factor in term if not self.category(factor))

    @cached_property
    def entries(self) -> int:
        """How many numbers each row gives, counting a category as one and a row of hats as two."""
        numeric = ([f for f in term if not self.category(f)] for term in self.formula.terms)
        widths = ([2 if isinstance(f.node, HatSmooth) else self.width(f) for f in term] for term in numeric)
        return 1 + sum(map(math.prod, widths))

    def batch_rows(self, many_groups: bool = False) -> int:
        """Enough rows that a batch's summary costs little beside them, and few enough to keep memory low."""
        cells, most = _BATCH_CELLS, 1 << 16
        if many_groups:
            cells, most = 4 * _BATCH_CELLS, 1 << 20
        elif self.formula.groupings:  # with more rows, the sums of their levels outgrow the cache
            cells, most = 4 * _BATCH_CELLS, 1 << 18
        return max(1 << 10, min(most, cells // (self.entries + 1)))

    def with_instruments(self) -> Self:
        """What is gathered: the instruments are the last of the terms."""
        return self._with_terms(tuple(dict.fromkeys(self.formula.terms + self.formula.instruments)))

    def without_instruments(self) -> Self:
        """What predicts."""
        return self._with_terms(tuple(t for t in self.formula.terms if t not in self.formula.instruments))

    def _with_terms(self, terms: tuple[Term, ...]) -> Self:
        return replace(self, formula=replace(self.formula, terms=terms)) if self.formula.instruments else self

    def needs(self, outcomes: bool) -> dict[str, Need]:
        """Later tables are read with the types of training."""
        columns = (*self.predictors, *self.outcomes) if outcomes else self.predictors
        return {column: self.need(column) for column in columns}

    def need(self, column: str) -> Need:
        kind = self.kinds.get(column)
        return self.reading(column) if kind == "date" or column in self.paddings else kind or "label"

    def reading(self, column: str) -> ColumnType:
        own_clock, padding = column in self.own_clocks, self.paddings.get(column)
        is_local = self.zones.get(column, "UTC") not in ("UTC", SEVERAL_ZONES)
        spelling = TIME_OF_DAY if column in self._hours_only else None
        spelling = PACKED_DATE if column in self.packed_dates else spelling
        return ColumnType(
            self.kinds[column], spelling, own_clock=own_clock, utc_is_lost=is_local, padding=padding
        )

    @cached_property
    def _hours_only(self) -> set[str]:
        """The dates without a zone of which only the hour is used, so that a time of day will do."""
        factors = (*self.all_factors, *self.formula.offsets)
        nodes = [node for factor in factors for node in walk(factor.node)]
        hours = Counter(n.column for n in nodes if isinstance(n, DatePart) and n.function == "hour")
        uses = Counter(node.name for node in nodes if isinstance(node, Name))
        uses.update([*self.formula.grouping_columns, *self.outcomes, *self.zones])
        uses.update(column for grouping in self.label_columns.values() for column in grouping.columns)
        uses.update(self.noise.predictors if self.noise else ())
        return {column for column in hours if hours[column] == uses[column]}

    def widened(self, kinds: Mapping[str, Kind]) -> Self:
        """Labels that were all numbers become text, once later rows bring one that is not its value."""
        texts = {column: kinds[column] for column in self.paddings if kinds.get(column) == "text"}
        return replace(self, kinds={**self.kinds, **texts}) if texts else self


def first_needs(formula: Formula, weights: Factor | None, others: Iterable[Grouping] = ()) -> dict[str, Need]:
    """What the formula and these other groupings ask of each column, before any type is known."""
    strength: dict[Need, int] = {"label": 0, "any": 1, "numeric": 2}
    needs: dict[str, Need] = {}

    def visit(node: Node, need: Need) -> None:
        if isinstance(node, Name):
            needs[node.name] = max(needs.get(node.name, need), need, key=strength.__getitem__)
            return
        inner: Need = node.reads if isinstance(node, Function) else "numeric"
        values = (value for child in children(node) for value in items(literal(child)))
        if isinstance(node, Chain) and any(isinstance(value, str) for value in values):
            inner = "label"
        for child in children(node):
            visit(child, inner)

    for factor in (*formula.responses, *formula.offsets, *filter(None, [weights])):
        visit(factor.node, "numeric")
    for term in (*formula.terms, formula.slope_factors):
        for factor in term:
            visit(factor.bare, "any")
    for grouping in (*formula.groupings, *others):
        for factor in grouping.factors:
            visit(factor.node, "label")
    return needs
