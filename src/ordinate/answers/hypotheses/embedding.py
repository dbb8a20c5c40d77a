"""Writes the columns of a small model in terms of a large model's, without the rows of either."""

import numpy as np

from ordinate.design.encoding import encode
from ordinate.design.questions.counterfactuals import batch_of, cell_of
from ordinate.errors import OptionError
from ordinate.fitted.fit import Fit
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch


def both_formulas(small: Fit, large: Fit) -> str:
    return f"{small.design.formula.text!r} and {large.design.formula.text!r}"


def embedding(small: Fit, large: Fit) -> Floats:
    """T, where X_small = X_large·T over the columns that each model kept.

    A column that both have is found by name. Any other, such as x beside poly(x, 2), is regressed on the
    large model's columns over made-up rows, where it must fit exactly.
    """
    a, b, names = small.design.formula, large.design.formula, both_formulas(small, large)
    if (set(a.groupings), set(a.offsets)) != (set(b.groupings), set(b.offsets)):
        raise OptionError(
            f"With robust errors, {names} must have the same absorbed category and the same offsets. "
            "To test a category, write it as a term, in C()."
        )
    places = {name: place for place, name in enumerate(large.layout.names)}
    kept = np.flatnonzero(small.triangle("A comparison with robust errors").kept)
    found = np.array([places.get(small.layout.names[j], -1) for j in kept], dtype=np.int64)
    mapping = np.zeros((len(places), len(kept)))
    mapping[found[found >= 0], np.flatnonzero(found >= 0)] = 1
    if (found < 0).any():
        batch = _made_up_rows(large)
        lacking = _matrix(small, batch)[:, kept[found < 0]]
        slopes = _exact_slopes(_matrix(large, batch), lacking, centred=bool(b.groupings))
        if slopes is None:
            raise OptionError(
                f"The formulas {names} do not show which coefficients of the second to test. "
                "Write the second as the first plus more terms, or use wald."
            )
        mapping[:, found < 0] = slopes
    for j, relation in large.solution.relations.items():
        mapping += np.outer(relation, mapping[j])
    return np.asarray(mapping[large.triangle("A comparison with robust errors").kept])


def _made_up_rows(fit: Fit) -> Batch:
    """Numbers drawn from their training ranges, and levels from those of training."""
    design, rng, count = fit.design, np.random.default_rng(0), 200 + 20 * len(fit.layout.keys)
    columns = {}
    for column in design.predictors:
        kind, levels = design.kinds[column], fit.layout.levels.get(column)
        if kind == "text" or levels:
            cells = [cell_of(design, column, level) for level in levels or ["level"]]
            columns[column] = rng.choice(cells, count)
        elif column in fit.training.ranges:
            columns[column] = rng.uniform(*fit.training.ranges[column], count)
        else:
            columns[column] = rng.choice([0.0, 1.0], count)
    return batch_of(design, {column: cells.tolist() for column, cells in columns.items()}, count)


def _matrix(fit: Fit, batch: Batch) -> Floats:
    rows = encode(fit.design, batch, predicting=True).rows
    return rows.arranged(fit.layout.positions(rows.keys), len(fit.layout.keys))


def _exact_slopes(x: Floats, y: Floats, centred: bool) -> Floats | None:
    """None unless y is a sum of x's columns, in just one way. Absorbed levels supply any constant."""
    usable = np.isfinite(x).all(axis=1) & np.isfinite(y).all(axis=1)
    x, y = x[usable], y[usable]
    if centred:
        x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    norms = np.linalg.norm(x, axis=0)
    if not norms.all():
        return None
    slopes, _, rank, _ = np.linalg.lstsq(x / norms, y, rcond=1e-13)
    exact = (np.linalg.norm(y - x / norms @ slopes, axis=0) <= 1e-9 * np.linalg.norm(y, axis=0)).all()
    return slopes / norms[:, None] if exact and rank == len(norms) else None
