"""The terms that log σ may have: a curve in the prediction, and a curve or levels for each column."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from ordinate.design.bases.hats import knots_for
from ordinate.design.bases.smooth import HatSmooth, with_basis
from ordinate.design.design import Design
from ordinate.design.encoding import encode
from ordinate.design.expressions import Evaluator
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.functions.choices import Missing
from ordinate.design.gap_flags import flagged
from ordinate.design.layout import Layout, ordered
from ordinate.design.quantiles import Quantiles
from ordinate.design.questions.date_parts import parts_in
from ordinate.fitted.linear import sparse_matrix
from ordinate.fitted.predictive.noise import PREDICTION
from ordinate.formula.nodes import Name, written
from ordinate.formula.terms import Formula, Term, parse_term, term_columns, term_label
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch
from ordinate.training.noise.scale import ScaleTerm, curve_prior
from ordinate.weighting import UNWEIGHTED

_MOST_KNOTS, _MOST_LEVELS = 12, 200
_TRIMMED = 0.01  # the share of the rows that lie beyond each end knot, where the curve is flat
_RESOLUTION = 2.0  # the least step between knots of the prediction, in its standard errors


def _knots(x: Floats, counts: Floats) -> tuple[float, ...]:
    """Their number grows with the cube root of the rows. A column that barely varies has just one."""
    order = np.argsort(x)
    shares = np.cumsum(counts[order]) / counts.sum()
    low, high = x[order[np.searchsorted(shares, [_TRIMMED, 1 - _TRIMMED])]]
    if not low < high:
        return (float(low),)
    count = int(np.clip(0.75 * counts.sum() ** (1 / 3), 2, _MOST_KNOTS))
    return knots_for(Quantiles.of(x.clip(low, high), counts), count)


def prediction_knots(predictions: Floats, errors: Floats, counts: Floats) -> Floats:
    """Knots that are further apart than the predictions' own standard `errors`.

    Leaving a row out moves its prediction away from its response. A finer curve would read that.
    """
    first, *others = _knots(predictions, counts)
    knots = [first]
    for knot in others:
        near = errors[(predictions >= knots[-1]) & (predictions <= knot)]
        if knot - knots[-1] > _RESOLUTION * np.hypot.reduce(near) / np.sqrt(len(near)):
            knots.append(knot)
    return np.array(knots)


def every_term(design: Design, batch: Batch, counts: Floats, knots: Floats) -> Layout:
    """For the columns of the model that the batch has. `knots` are those of its column `PREDICTION`."""
    columns = [column for column in design.predictors if column in batch.column_types]
    labels = {*map(design.category, design.factors), *design.formula.grouping_columns}
    labels |= {column for column in columns if design.kinds[column] == "text"}
    categories = [column for column in columns if column in labels]
    numbers = [written(column) for column in columns if column not in labels]
    numbers += [*parts_in(design), *(f"missing({written(column)})" for column in flagged(design))]
    evaluator, levels, terms = Evaluator(design, batch), {}, []
    state: dict[str, tuple[float, ...]] = {}
    for source in (written(PREDICTION), *numbers):
        term = with_basis(HatSmooth, parse_term([f"smooth({source})"], FUNCTIONS))
        call = term[0].node
        assert isinstance(call, HatSmooth)
        is_prediction = call.argument == Name(PREDICTION)
        own = tuple(knots.tolist()) if is_prediction else _knots(evaluator.numbers(call.argument), counts)
        if call.accepts(own):
            state[call.key] = own
            terms.append(term)
    for column in categories:
        found = evaluator.levels(column).take(np.arange(batch.count)).labels
        if 1 < len(found) <= _MOST_LEVELS:
            levels[column] = ordered(design, column, found)
            terms.append(parse_term([f"C({written(column)})"], FUNCTIONS))
    kinds = {**design.kinds, PREDICTION: "number"}
    own_design = replace(
        design, kinds=kinds, state=state, weights=None, weighting=UNWEIGHTED, target=None, noise=None
    )
    own_design = replace(own_design, is_searched=True, extends_curves=False, trends={})
    return with_terms(Layout(own_design, levels, all_levels=True), terms)


def gap_terms(layout: Layout) -> list[Term]:
    terms = layout.design.formula.terms
    return [
        t for t in terms if isinstance(call := t[0].node, HatSmooth) and isinstance(call.argument, Missing)
    ]


def with_terms(layout: Layout, terms: Sequence[Term]) -> Layout:
    """With these terms and nothing that they do not need."""
    design = replace(
        layout.design, formula=Formula(" + ".join(map(term_label, terms)) or "1", (), tuple(terms))
    )
    used = set(term_columns(design.factors))
    design = replace(
        design,
        state={key: design.state[key] for key in design.learned_calls},
        orders={column: order for column, order in design.orders.items() if column in used},
    )
    return Layout(design, {column: own for column, own in layout.levels.items() if column in used}, True)


def candidates(layout: Layout, batch: Batch, counts: Floats) -> list[ScaleTerm]:
    """One for each term. The levels of a category are independent in their prior."""
    design, found = layout.design, []
    rows = encode(design, batch, predicting=True).rows
    matrix = sparse_matrix(rows, layout.positions(rows.keys), len(layout.keys)).tocsc()
    for place, (factor,) in enumerate(design.formula.terms):
        own = np.flatnonzero(layout.terms == place)
        prior = np.eye(len(own)) if design.category(factor) else curve_prior(len(own))
        found.append(ScaleTerm.of(matrix[:, own[0] : own[-1] + 1].tocsr(), prior, counts))
    return found
