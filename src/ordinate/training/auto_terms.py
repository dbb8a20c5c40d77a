"""The recipe of `--auto`: which columns to leave out, and which to smooth."""

import re
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from ordinate.design.design import Design
from ordinate.design.learned_state import Profile
from ordinate.design.suspects import is_identifier
from ordinate.formula.nodes import Name
from ordinate.formula.terms import Factor, Term
from ordinate.text import listed

ENOUGH_VALUES = 4  # to smooth
_TIME_NAME = re.compile(r"year|month|week|day|time|period|^yr$|^t$", re.IGNORECASE)
_IDENTIFIER_NAME = re.compile(
    r"(?i:^(?:\w?id|index|key|order|rownames?|row)$|[\W_](?:id|key|no|number)$|^id[\W_])|[a-z]I[dD]$"
)


def rewritten(
    design: Design, profiles: dict[str, Profile], bounded: Collection[str]
) -> tuple[Design, list[str]]:
    """A column with a bound stays a straight line, so that the bound keeps its meaning."""
    constant, identifiers, smoothed = [], [], []
    terms: list[Term] = []
    for term in design.formula.terms:
        if len(term) == 1 and isinstance(node := term[0].node, Name):
            profile, is_text = profiles[node.name], design.kinds[node.name] == "text"
            distinct = len(profile.values.counts)
            if node.name in design.formula.from_dot and distinct + (profile.missing > 0) < 2:
                constant.append(node.name)
                continue
            if node.name in design.formula.from_dot and _names_rows(
                node.name, profile, design.kinds[node.name]
            ):
                identifiers.append(node.name)
                continue
            if not is_text and distinct >= ENOUGH_VALUES and node.name not in bounded:
                smoothed.append(node.name)
                term = (Factor.parse(f"smooth({term[0].source})", whole_factor=True),)
        terms.append(term)
    notes = [
        f"--auto {did}: {listed(columns, 40)}."
        for did, columns in (
            ("left out as constant", constant),
            ("left out as identifiers", identifiers),
            ("smoothed", smoothed),
        )
        if columns
    ]
    return replace(design, formula=replace(design.formula, terms=tuple(dict.fromkeys(terms)))), notes


def _names_rows(name: str, profile: Profile, kind: str) -> bool:
    """Text with nearly a level a row; or whole numbers that never repeat, named or packed like a counter."""
    values = profile.values
    if kind == "text":
        return values.shift > 0 or is_identifier(len(values.counts), values.n)
    whole = kind == "number" and bool((values.lows == np.floor(values.lows)).all())
    if (
        not whole
        or _TIME_NAME.search(name)
        or values.n < 10
        or (values.counts > values.highs - values.lows + 1).any()
    ):
        return False
    return bool(_IDENTIFIER_NAME.search(name)) or values.highs[-1] - values.lows[0] < 2 * values.n
