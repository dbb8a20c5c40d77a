"""Recognises the notation of R's `ivreg`, which would otherwise be fitted as absorbed categories."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from ordinate.formula.functions import AsCategory, Function
from ordinate.formula.nodes import Chain, Dot, Name, Node
from ordinate.formula.terms import Term, term_label, term_source
from ordinate.text import listed


def with_dot_as(regressors: Node, node: Node) -> Node:
    """After ivreg's bar a dot stands for the regressors, as in `. - educ + near`."""
    if isinstance(node, Chain):
        rest = tuple((sign, with_dot_as(regressors, operand)) for sign, operand in node.rest)
        return replace(node, first=with_dot_as(regressors, node.first), rest=rest)
    return regressors if isinstance(node, Dot) else node


def on_both_sides(
    left: str,
    before: Sequence[Term],
    after: Sequence[Term],
    spelled: Iterable[Term],
    *,
    intercept: bool,
    has_dot: bool,
) -> str | None:
    """The refusal of a formula that has a regressor on both sides of the bar, if this one has.

    `spelled` are the terms before the bar that no `*` brought along. In `treated * post | unit + post` the
    main effect is merely absorbed. But nobody absorbs `near + post + near:post`, so that is ivreg's.
    """
    regressors, others = set(map(_identity, before)), set(map(_identity, after))
    shared = [term for term in before if _identity(term) in others]
    offsets = [term for term in before if term[0].is_offset and term not in shared]
    own = [term for term in before if term not in shared and term not in offsets]
    instruments = [term for term in after if _identity(term) not in regressors]
    crosses = any(len(term) > 1 and all(_identity((f,)) in others for f in term) for term in after)
    is_spelled = not others.isdisjoint(map(_identity, spelled))
    can_absorb = all(_can_group(node) for term in after for node in _bare(term))
    if not (
        has_dot or is_spelled or (shared and (not can_absorb or (crosses and len(instruments) >= len(own))))
    ):
        return None
    names, verb = listed(map(term_label, shared)), "are" if shared[1:] else "is"
    found = f"{names} {verb} on both sides of the bar" if shared else "A dot follows the bar"
    found += ", as in R's ivreg. Here a bar absorbs categories."
    absorbing = f"{left} ~ {_sum([*own, *offsets])} | {_sum(after)}"
    plain = f"{left} ~ {'' if intercept else '0 + '}"
    if own and instruments:
        found += (
            f" For instruments, write {plain}{_sum([*shared, *offsets])} | {_sum(own)} ~ {_sum(instruments)}"
        )
    elif has_dot or not can_absorb:
        found += " Instruments follow a second ~, as in y ~ x | educ ~ near."
    return f"{found}\nTo absorb them, write {absorbing}" if can_absorb and not has_dot else found


def _can_group(node: Node) -> bool:
    return isinstance(node, Name) or (isinstance(node, Function) and node.is_calendar)


def _bare(term: Term) -> list[Node]:
    return [f.node.argument if isinstance(f.node, AsCategory) else f.node for f in term]


def _identity(term: Term) -> frozenset[Node]:
    """Neither C() nor the order of the factors makes a difference."""
    return frozenset(_bare(term))


def _sum(terms: Sequence[Term]) -> str:
    return " + ".join(map(term_source, terms)) or "1"
