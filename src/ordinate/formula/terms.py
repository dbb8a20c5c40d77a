"""A formula as a value: its factors, its terms, their names, and the categories that get no columns."""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ordinate.formula.checking import Checker
from ordinate.formula.functions import AsCategory, Function, Functions, Pooled, Wrapper
from ordinate.formula.nodes import Constant, Name, Node, canonical, columns_in, written
from ordinate.formula.parser import parse_expression

_HATS = re.compile(r"(.*\S)\s*,\s*hats\s*=\s*(?:c\([^)]*\)|[^,)]+)", re.DOTALL)


@dataclass(frozen=True)
class Factor:
    """A column or an expression, with the text that the user wrote for it."""

    node: Node
    source: str = field(compare=False)

    @staticmethod
    def column(name: str) -> "Factor":
        return Factor(Name(name), written(name))

    @staticmethod
    def of(node: Node) -> "Factor":
        """Of a column or a checked call."""
        return Factor(node, canonical(node))

    @staticmethod
    def parse(
        source: str, functions: Functions, constants: Collection[str] = (), whole_factor: bool = False
    ) -> "Factor":
        node = Checker(source, functions)(parse_expression(source, constants), whole_factor)
        return Factor(node, source.strip())

    @property
    def bare(self) -> Node:
        """The column or expression inside a side of smooth(a, b), or inside (1 | g). Otherwise its node."""
        return self.node.argument if isinstance(self.node, Wrapper) else self.node

    @property
    def is_offset(self) -> bool:
        return isinstance(self.node, Function) and self.node.is_offset

    def option(self, name: str) -> Any:
        return self.node.option(name) if isinstance(self.node, Function) else None

    def parts(self) -> "Term":
        """The sides of smooth(a, b). Any other factor is its only part."""
        if isinstance(self.node, Function):
            return tuple(Factor(part, self.source) for part in self.node.parts())
        return (self,)

    @property
    def label(self) -> str:
        if isinstance(self.node, Pooled):
            return PooledGrouping.of_term((self,)).label
        if isinstance(self.node, Name):
            return self.node.name
        if isinstance(self.node, Function) and self.node.label:
            return self.node.label
        # As with the reference of C(), the number of hats is no part of a name.
        source = _HATS.sub(r"\1", self.source) if self.option("hats") else self.source
        return re.sub(r"`((?:[^`]|``)+)`", lambda match: match[1].replace("``", "`"), source)


Term = tuple[Factor, ...]


def parse_term(sources: Iterable[str], functions: Functions, constants: Collection[str] = ()) -> Term:
    """From the source of each factor. The sides of smooth(a, b) have one source between them."""
    factors = (Factor.parse(source, functions, constants, whole_factor=True) for source in sources)
    return tuple(dict.fromkeys(part for factor in factors for part in factor.parts()))


def has(factors: Iterable[Factor], kind: type[Function]) -> bool:
    return any(isinstance(factor.node, kind) for factor in factors)


def term_label(term: Term) -> str:
    labels = [factor.label for factor in term]
    return ":".join(dict.fromkeys(labels) if has(term, Wrapper) else labels)


def term_columns(factors: Iterable[Factor]) -> list[str]:
    return columns_in(*(factor.node for factor in factors))


def term_source(term: Term) -> str:
    return ":".join(dict.fromkeys(factor.source for factor in term))


@dataclass(frozen=True)
class Grouping:
    """A way to put rows into levels. After the bar they are absorbed: each has effects that are free."""

    factors: tuple[Factor, ...]  # the columns and calendar terms that are crossed; mostly just one column
    slopes: tuple[Term, ...] = ()  # each level has its own
    intercept: bool = True

    @classmethod
    def of(cls, columns: Iterable[str]) -> Self:
        return cls(tuple(map(Factor.column, columns)))

    @property
    def columns(self) -> tuple[str, ...]:
        """Those of the table that give the levels."""
        return tuple(term_columns(self.factors))

    @property
    def part_names(self) -> tuple[str, ...]:
        """The names of what is crossed, in the order that a level's label has them."""
        return tuple(factor.label for factor in self.factors)

    @property
    def is_column(self) -> bool:
        return len(self.factors) == 1 and isinstance(self.factors[0].node, Name)

    @property
    def slope_factors(self) -> tuple[Factor, ...]:
        return tuple(dict.fromkeys(factor for term in self.slopes for factor in term))

    @property
    def used_columns(self) -> list[str]:
        """With those of its slopes."""
        return term_columns((*self.factors, *self.slope_factors))

    @property
    def name(self) -> str:
        """Of the levels, whatever varies between them."""
        return ":".join(self.part_names)

    @property
    def label(self) -> str:
        """What heads it among the terms."""
        return self._spelled(term_label)

    @property
    def source(self) -> str:
        """As a formula must spell it."""
        return self._spelled(term_source)

    def _spelled(self, spell: Callable[[Term], str]) -> str:
        return spell(self.factors) + (f"[{', '.join(map(spell, self.slopes))}]" if self.slopes else "")


@dataclass(frozen=True)
class PooledGrouping(Grouping):
    """Random effects, as (1 | g) or (x | g): the levels' effects share a prior with one covariance."""

    # If it joins several terms, which are uncorrelated: each one's intercept, and the places of its slopes.
    parts: tuple[tuple[bool, tuple[int, ...]], ...] = ()

    @classmethod
    def joined(cls, terms: Sequence[Self]) -> Self:
        """Terms of the same levels, so that each level has one block of effects."""
        if len(terms) == 1:
            return terms[0]
        slopes = tuple(dict.fromkeys(slope for term in terms for slope in term.slopes))
        parts = tuple((term.intercept, tuple(map(slopes.index, term.slopes))) for term in terms)
        return cls(terms[0].factors, slopes, any(term.intercept for term in terms), parts)

    @property
    def blocks(self) -> tuple[Self, ...]:
        """The terms that it joins."""
        each = ((tuple(self.slopes[j] for j in own), intercept) for intercept, own in self.parts)
        return tuple(type(self)(self.factors, *own) for own in each) or (self,)

    @classmethod
    def of_term(cls, term: Term) -> Self:
        """Of a (1 | g), or of a column that is a category."""
        node = term[0].node
        if isinstance(node, Pooled):
            return cls(tuple(map(Factor.of, node.crossed)))
        return cls.of(term_columns(term))

    @property
    def term(self) -> Term:
        """What stands for it among the terms."""
        levels = Pooled.over([factor.node for factor in self.factors])
        effects = () if self.intercept and not self.slopes else (("effects", Constant(self.source)),)
        return (Factor(replace(levels, options=effects), self.source),)

    def _spelled(self, spell: Callable[[Term], str]) -> str:
        if self.parts:
            return " + ".join(block._spelled(spell) for block in self.blocks)
        effects = " + ".join([str(int(self.intercept)), *map(spell, self.slopes)])
        return f"({effects} | {spell(self.factors)})"


def pooled_label(name: str) -> str:
    return f"(1 | {name})"


@dataclass(frozen=True)
class Formula:
    text: str = field(compare=False)
    responses: tuple[Factor, ...]
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()
    absorbed: tuple[Grouping, ...] = ()  # after the bar
    pooled: tuple[PooledGrouping, ...] = ()  # the random effects that are not among the terms
    from_dot: frozenset[str] = field(default=frozenset(), compare=False)  # columns that only `.` named
    constants: frozenset[str] = field(default=frozenset(), compare=False)  # such as pi, where no column was
    nestings: tuple[tuple[str, Term], ...] = field(default=(), compare=False)  # each a/b, and its factors
    endogenous: tuple[Term, ...] = ()  # these are among the terms
    instruments: tuple[Term, ...] = ()  # the last of the terms while rows are gathered, but not in a model

    @property
    def groupings(self) -> tuple[Grouping, ...]:
        """The categories whose levels get no columns, so that there may be millions of them."""
        return self.absorbed + self.pooled

    @property
    def grouping_columns(self) -> list[str]:
        return list(dict.fromkeys(column for grouping in self.groupings for column in grouping.columns))

    @property
    def slope_factors(self) -> tuple[Factor, ...]:
        """Those in which the levels of a grouping have slopes of their own."""
        return tuple(dict.fromkeys(f for grouping in self.groupings for f in grouping.slope_factors))

    @property
    def grouping_name(self) -> str:
        """All of them, in words. For a single plain category, that is its column."""
        return " + ".join(grouping.name for grouping in self.groupings)

    @property
    def pooled_terms(self) -> dict[str, Term]:
        """Each (1 | g) that is among the terms, by the name of its grouping."""
        return {PooledGrouping.of_term(term).name: term for term in self.terms if has(term, Pooled)}

    def with_dummies(self) -> "Formula":
        """With the absorbed categories as the first of the terms."""
        if not self.absorbed:
            return self
        terms = (
            (*(Factor.of(AsCategory("C", (f.node,))) for f in own.factors), *slope)
            for own in self.absorbed
            for slope in ((), *own.slopes)
        )
        return replace(self, terms=tuple(dict.fromkeys((*terms, *self.terms))), absorbed=())

    def with_pooled_terms(self) -> "Formula":
        """With several random intercepts as the last of the terms, since `--auto` eliminates only one."""
        if not self.pooled[1:]:
            return self
        return replace(self, terms=(*self.terms, *(own.term for own in self.pooled)), pooled=())

    def pooling(self, term: Term) -> "Formula":
        """With this term's levels given no columns, so that there may be millions of them."""
        others = tuple(other for other in self.terms if other != term)
        return replace(self, terms=others, pooled=(PooledGrouping.of_term(term),))
