"""A formula as a value: its factors, its terms and their names."""

import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace

from ordinate.formula.checking import checked
from ordinate.formula.functions import WRAPPERS, is_pair, is_part, part_name, sides_of
from ordinate.formula.nodes import Call, Name, Node, canonical, columns_in, written
from ordinate.formula.parser import parse_expression


@dataclass(frozen=True)
class Factor:
    """A column or an expression, with the text that the user wrote for it."""

    node: Node
    source: str = field(compare=False)

    @staticmethod
    def column(name: str) -> "Factor":
        return Factor(Name(name), written(name))

    @staticmethod
    def parse(source: str, whole_factor: bool = False, constants: Collection[str] = ()) -> "Factor":
        return Factor(checked(parse_expression(source, constants), source, whole_factor), source.strip())

    @property
    def function(self) -> str | None:
        return self.node.function if isinstance(self.node, Call) else None

    @property
    def bare(self) -> "Factor":
        """The column or expression inside one side of a pair, or inside (1 | g). Otherwise itself."""
        if isinstance(self.node, Call) and self.function in WRAPPERS:
            return Factor(self.node.arguments[0], canonical(self.node.arguments[0]))
        return self

    def parts(self) -> "Term":
        """The two sides of a pair. Any other factor is its only part."""
        if is_pair(self.node):
            return tuple(Factor(side, self.source) for side in sides_of(self.node))
        return (self,)

    @property
    def label(self) -> str:
        if self.function == "pooled":
            return pooled_label(columns_in(self.node)[0])
        if isinstance(self.node, Name):
            return self.node.name
        if is_part(self.node):
            return part_name(self.node)
        if isinstance(self.node, Call) and self.function == "C":
            return f"C({Factor(self.node.arguments[0], '').label})"
        return re.sub(r"`((?:[^`]|``)+)`", lambda match: match[1].replace("``", "`"), self.source)


Term = tuple[Factor, ...]
Category = tuple[str, ...]  # the columns that are crossed in an absorbed category; mostly just one


def pooled_label(column: str) -> str:
    return f"(1 | {column})"


def parse_term(*sources: str, constants: Collection[str] = ()) -> Term:
    """From the source of each factor. The two sides of a pair have one source between them."""
    factors = (Factor.parse(source, whole_factor=True, constants=constants) for source in sources)
    return tuple(dict.fromkeys(part for factor in factors for part in factor.parts()))


def term_label(term: Term) -> str:
    labels = [factor.label for factor in term]
    return ":".join(dict.fromkeys(labels) if any(f.function == "side" for f in term) else labels)


def term_columns(term: Term) -> list[str]:
    return columns_in(*(factor.node for factor in term))


@dataclass(frozen=True)
class Formula:
    text: str = field(compare=False)
    responses: tuple[Factor, ...]
    terms: tuple[Term, ...]
    intercept: bool = True
    offsets: tuple[Factor, ...] = ()
    categories: tuple[Category, ...] = ()  # those that are absorbed
    from_dot: frozenset[str] = field(default=frozenset(), compare=False)  # columns that only `.` named
    constants: frozenset[str] = field(default=frozenset(), compare=False)  # such as pi, where no column was
    nestings: tuple[tuple[str, Term], ...] = field(default=(), compare=False)  # each a/b, and its factors
    pools: bool = False  # whether the absorbed levels are pooled: they share a prior, beside an intercept
    endogenous: tuple[Term, ...] = ()  # these are among the terms
    instruments: tuple[Term, ...] = ()  # the last of the terms while rows are gathered, but not in a model

    @property
    def absorbs(self) -> bool:
        """Whether a category stands after the bar. A pooled one, though held alike, does not count."""
        return bool(self.categories) and not self.pools

    @property
    def absorbed_names(self) -> list[str]:
        return [":".join(category) for category in self.categories]

    @property
    def absorbed_columns(self) -> list[str]:
        return list(dict.fromkeys(column for category in self.categories for column in category))

    @property
    def absorbed(self) -> str | None:
        """All that is absorbed, in words. For a single plain category, that is its column."""
        return " + ".join(self.absorbed_names) if self.categories else None

    @property
    def absorbed_label(self) -> str:
        assert self.absorbed is not None
        return pooled_label(self.absorbed) if self.pools else self.absorbed

    @property
    def pooled_terms(self) -> dict[str, Term]:
        """Each (1 | g) that is among the terms, by its column."""
        return {columns_in(term[0].node)[0]: term for term in self.terms if term[0].function == "pooled"}

    def with_dummies(self) -> "Formula":
        """With the absorbed categories as the first of the terms."""
        if not self.absorbs:
            return self
        terms = (parse_term(*(f"C({written(column)})" for column in own)) for own in self.categories)
        return replace(self, terms=tuple(dict.fromkeys((*terms, *self.terms))), categories=())

    def pooling(self, column: str, term: Term) -> "Formula":
        """With the levels of this term absorbed, so that there may be millions of them."""
        return replace(
            self, terms=tuple(t for t in self.terms if t != term), categories=((column,),), pools=True
        )
