"""Whether `--auto` adds a term of many columns, and the bumps of any such term that a formula has."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np

from ordinate import limits
from ordinate.design.bases.bumps import Joint
from ordinate.design.design import Design
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.rows.sample import SampleRows
from ordinate.errors import DataError
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.formula.nodes import Node, canonical
from ordinate.formula.terms import Term, has, parse_term
from ordinate.kernels.pair import Floats
from ordinate.training.auto.metric import cross_fitted, explains
from ordinate.training.auto.placement import NEIGHBOURS, distinct, first_rows, placed, scaled, standardised
from ordinate.training.auto.sample_fit import SampleFit, TermsFit

MOST_COLUMNS = 12
_LEAST_ROWS, _LEAST_BUMPS = 200, 50
_LIKELY = 1.65  # standard errors, once it is sure that the terms do not simply add
_LEAST_GAIN = 0.005  # the share of the squared error that it must remove
_FULL_GAIN = 0.05  # below which it gets fewer bumps
_BUMPS_A_ROW = 0.6
_IDLE = 0.03  # a column's reach in the metric, over the largest


Fitted = tuple[TermsFit, Floats]  # with its scaled residuals


def joint_term(
    nodes: Sequence[Node], fit: SampleFit, additive: Fitted, paired: Fitted, room: int
) -> Term | None:
    """Of those of the columns that matter, if rows left out gain by it.

    A Gaussian process on the additive fit's residuals stands in for the term. It must add to what the pairs
    predict, by a test of forecast encompassing. Each half of the rows is judged under the other's metric.
    """
    if len(nodes) < 3 or room < _LEAST_BUMPS or fit.rows.batch.count < _LEAST_ROWS:
        return None
    every = scaled(nodes, fit.rows)[1]
    if len(few := first_rows(every)) < _LEAST_ROWS or not (size := additive[1][few].std()):
        return None
    predictions, reaches = cross_fitted(every[few], standardised(additive[1][few]))
    if not explains(predictions, of_additive := fit.left_out(*additive, few)):
        return None
    errors = fit.left_out(*paired, few)
    changes = errors - (of_additive - size * predictions)
    if not explains(changes, errors, _LIKELY):
        return None
    if (gain := (errors @ changes) ** 2 / (changes @ changes) / (errors @ errors)) < _LEAST_GAIN:
        return None
    reaches *= every.std(axis=0) > 0
    bar = min(_IDLE * reaches.max(), np.sort(reaches)[-3])
    columns = ", ".join(canonical(node) for node, reach in zip(nodes, reaches) if reach >= bar)
    wanted = limits.BUMPS * min(math.sqrt(gain / _FULL_GAIN), 1)
    count = int(min(wanted, _BUMPS_A_ROW * len(distinct(every)), room)) // 10 * 10
    return parse_term([f"smooth({columns}, df={count})"], FUNCTIONS)


def with_bumps(
    design: Design, rows: SampleRows, by: str | None, likelihood: Likelihood, written: Collection[str]
) -> Design:
    """They are placed by what the terms of one factor leave of the first response.

    `written` has the keys of the terms that the user wrote, rather than `--auto`.
    """
    lone = tuple(term for term in design.formula.terms if len(term) == 1 and not has(term, Joint))
    base = replace(design, formula=replace(design.formula, terms=lone))
    fit = SampleFit(base, design.formula.responses[0], rows, by, likelihood)
    residuals, state = standardised(fit.scaled(fit.additive()[1])), dict(design.state)
    for call in design.joints:
        scales, x = scaled(call.arguments, fit.rows)
        if (count := len(distinct(x))) < 2 * NEIGHBOURS:
            raise DataError(
                f"{call.key} has only {count} distinct rows to place its bumps by. Cross the columns with *."
            )
        wanted = call.count or min(limits.BUMPS, int(_BUMPS_A_ROW * count))
        few = first_rows(x)
        # Chasing mere noise would flatter the term's test and σ. `--auto` has made sure of its own term.
        is_real = call.key not in written or explains(cross_fitted(x[few], residuals[few])[0], residuals[few])
        state[call.key] = call.learn(placed(scales, x, residuals if is_real else None, wanted))
    return replace(design, state=state)
