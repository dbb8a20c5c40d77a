"""Which of a grouping's slopes are random effects, and their names. Contrasts are those of any terms."""

from collections.abc import Sequence
from dataclasses import replace

from ordinate.design.design import Design
from ordinate.design.layout import Layout, levels_in
from ordinate.formula.terms import PooledGrouping
from ordinate.kernels.rows import INTERCEPT, Key


def slopes_by_block(design: Design, grouping: PooledGrouping, keys: Sequence[Key]) -> list[dict[str, int]]:
    """For each set of correlated effects, their names and their places among the ones and these keys."""
    if not grouping.slopes:
        return [{"Intercept": 0}]
    found = []
    for block in grouping.blocks:
        formula = replace(
            design.formula, terms=block.slopes, intercept=block.intercept, absorbed=(), pooled=()
        )
        own, terms = replace(design, formula=formula), [grouping.slopes.index(term) for term in block.slopes]
        places: dict[Key, int] = {INTERCEPT: 0}
        places |= {(terms.index(key[0]), *key[1:]): j for j, key in enumerate(keys, 1) if key[0] in terms}
        layout = Layout(own, levels_in(own, places))
        found.append({name: places[key] for name, key in zip(layout.names, layout.keys) if key in places})
    return found
