"""The meat of the sandwiches that take the rows to be independent."""

from dataclasses import replace
from typing import Any

import numpy as np

from ordinate.covariance.meat import Meat, sums_at, without_empty
from ordinate.covariance.scores import ScoredRows, Scores
from ordinate.fitted.levels.absorbed import SlopedLevels
from ordinate.fitted.leverage import LEVERAGE_ONE, leverages, sparse_axes, sparse_whitened, whitened_rows
from ordinate.fitted.robust import Sandwich, Unmeasured
from ordinate.kernels.dispatch import matmul
from ordinate.kernels.pair import Floats, Ints, Mask, Pair
from ordinate.moments.gather import moments_of
from ordinate.moments.keyed import KeyColumn, KeyedSums, Run
from ordinate.moments.moments import Moments
from ordinate.scan.plans import Plan, add
from ordinate.solvers.arrow import Arrow
from ordinate.solvers.factor import SparseAxes
from ordinate.solvers.problem import Problem
from ordinate.text import counted

_COLUMNS_FOR_EACH_OTHER = 20  # with more columns outside the large category, dense products are faster
_MANY_ROWS, _FEW_COLUMNS = 20_000, 100  # where whitening one sum is faster than whitening every row
_NO_SCORE = 1e-3
_SLIGHT = 0.01  # a leverage in the columns, beside that in the absorbed levels
_FAINT = 1e-4  # a row of less leverage is not kept, which bounds the memory

ExactRows = dict[bytes, Floats]  # the leverage in the columns, and in all


def row_by_row(scores: Scores, sandwich: Sandwich) -> Plan[Meat]:
    """White's Σs·s', with MacKinnon and White's corrections for HC1 to HC3."""
    if power := sandwich.leverage_power:
        scores.levels.require_leverages(sandwich.kind, "Use HC1, or cluster the errors.")
    is_long = scores.n >= _MANY_ROWS and len(scores.linear.layout.keys) <= _FEW_COLUMNS
    by_moments = is_long and not (power or scores.levels)
    job = scores.job(_score_moments) if by_moments else scores.job(_row_scores, power)
    matrix, level_sums, count, rows, exact = yield job
    if by_moments:
        matrix = _whitened_moments(scores, matrix)
    elif axes := summing_axes(scores):
        matrix = Arrow.of(axes, matrix)
    factor = scores.n / scores.df_resid if sandwich.kind == "HC1" else 1
    levels = factor * in_level_order(scores, level_sums) if level_sums else None
    rule = "it is given the classical variance σ²" if power else "it shows nothing of its noise"
    named = ", ".join(map(str, rows[:5])) + (", …" if count > 5 else "")
    note = (
        f"Leverage is one in {counted(count, 'row')} (data row {named}). "
        f"Such a row is fitted exactly and has no residual, so {rule}."
    )
    notes = [note] if count else []
    unmeasured = fixed_by_one_row(scores, exact)
    return Meat(factor * matrix, levels, sandwich.kind, scores.df_resid, notes, unmeasured=unmeasured)


def exact_rows(scores: Scores, rows: ScoredRows, skipped: Mask | bool = False) -> ExactRows:
    """The rows without a residual. Copies have one key, so that their leverages add across batches."""
    sizes, found = np.sqrt(rows.precisions) * rows.scores, ExactRows()
    for at, z in scores.whitened_whole(rows, np.flatnonzero((np.abs(sizes) < _NO_SCORE) > skipped)):
        squares = np.einsum("ij,ij->i", z, z)
        if (matters := rows.weights[at] * squares > _FAINT).any():
            at, z, squares = at[matters], z[matters], squares[matters]
            levels = rows.applied.levels.take(at)
            # Rounding hides what the batch does to the last bits, and adding zero makes −0 into 0.
            keys = np.column_stack([z / np.sqrt(squares)[:, None], sizes[at], *levels.places]).round(6) + 0.0
            each = rows.weights[at, None] * np.column_stack([squares, squares + levels.variances()])
            for key, own in zip(map(bytes, keys), each):
                found[key] = found.get(key, 0) + own
    return found


def fixed_by_one_row(scores: Scores, exact: ExactRows) -> Unmeasured | None:
    """From √w·z of each row that, with its copies, alone fixes a direction."""
    # A reweighted fit takes its levels' means under other weights than its factor, so it needs some slack.
    bar = LEVERAGE_ONE if scores.likelihood.has_leverages else 0.9
    lone = [
        np.frombuffer(key)[: scores.triangle.rank] * own**0.5
        for key, (own, leverage) in exact.items()
        if (own > 0.1 if np.isnan(leverage) else own > _SLIGHT and leverage > bar)  # NaN with too many levels
    ]
    return Unmeasured.of(np.array(lone), "one row or its copies alone")


def by_level(levels: Ints, rows: Floats) -> KeyedSums[Floats]:
    key = KeyColumn.of_integers(levels)
    count = len(key.labels)
    present = KeyColumn(np.arange(count, dtype=np.int32), key.labels)
    return KeyedSums.of(Run((present,), sums_at(key.codes.astype(np.int64), count, rows)))


def in_level_order(scores: Scores, sums: KeyedSums[Floats]) -> Floats:
    run = sums.merged()
    levels, (width,) = scores.levels, scores.levels.widths
    terms = np.zeros((len(levels.labels[0]), run.sums.shape[1]))
    terms[run.keys[0].integers()] = run.sums
    terms = terms.reshape(len(levels.effects), -1)
    if not isinstance(levels, SlopedLevels):
        return without_empty(levels, terms, terms[:, 0])
    own, unfixed = terms[:, :width].copy(), levels.relations[0][0]
    own[unfixed, unfixed % width] = 1 / levels.weights[unfixed]  # no row moves them, and none needs them
    least = np.asarray(np.linalg.eigvalsh(own.reshape(-1, width, width))[:, 0], np.float64)
    return without_empty(levels, terms, least.repeat(width))


def summing_axes(scores: Scores) -> SparseAxes | None:
    """The sparse axes, if it is faster to sum the scores' products in them."""
    axes = sparse_axes(scores.triangle, scores.linear)
    return axes if axes and scores.triangle.rank >= _COLUMNS_FOR_EACH_OTHER * axes.n_dense else None


def _row_scores(scores: Scores, rows: ScoredRows, power: float) -> tuple[Any, ...]:
    """The scores' products, the levels' sums, how many rows have leverage one, a few, and the exact rows."""
    triangle = scores.triangle
    matrix, places, level_sums, q = None, rows.applied.levels.single, None, np.ones((len(rows.weights), 1))
    if isinstance(scores.levels, SlopedLevels) and len(scores.levels.groupings) == 1:
        (places,), (q,) = rows.applied.levels.places, rows.applied.levels.orthogonal()
    alone = np.zeros(len(rows.weights), bool)
    scaled, roots = np.sqrt(rows.precisions) * rows.scores, np.sqrt(rows.weights)
    if axes := summing_axes(scores):
        whitened = sparse_whitened(triangle, axes, rows.applied)
        parts = iter([(slice(None), whitened, leverages(triangle, rows))])
    else:
        parts = whitened_rows(triangle, rows, with_leverages=power > 0)
    for part, z, leverage in parts:
        sizes, alone[part] = scaled[part], leverage == 1
        if power:
            sizes = np.where(alone[part], 1.0, sizes / np.where(alone[part], 1, 1 - leverage) ** power)
        sizes = sizes * roots[part]
        s = z * sizes[:, None]
        matrix = add(matrix, s.T @ s)
        if places is not None:
            u = q[part] * (sizes / scores.levels.weights[places[part] * q.shape[1]])[:, None]
            products = u[:, :, None] * np.hstack([u, s])[:, None]
            level_sums = add(level_sums, by_level(places[part], products.reshape(len(u), -1)))
    ones = rows.batch.row_numbers[alone].tolist() if alone.any() else []
    return matrix, level_sums, len(ones), ones[:5], exact_rows(scores, rows, alone if power else False)


def _score_moments(scores: Scores, rows: ScoredRows) -> tuple[Any, ...]:
    """As `_row_scores`, with moments for the products. A row of leverage one has no residual."""
    squares = rows.precisions * np.square(rows.scores)
    weighted = replace(rows.applied.encoded.rows, weights=rows.weights * squares)
    moments = moments_of(weighted, with_logs=False)[0]
    parts = scores.whitened_whole(rows, np.flatnonzero(squares < _NO_SCORE**2))
    alone = [at[rows.precisions[at] * np.einsum("ij,ij->i", z, z) > LEVERAGE_ONE] for at, z in parts]
    ones = rows.batch.row_numbers[np.concatenate(alone)].tolist()
    return moments, None, len(ones), ones[:5], exact_rows(scores, rows)


def _whitened_moments(scores: Scores, moments: Moments) -> Floats:
    """L⁻¹·moments·L⁻ᵀ. It is taken in pairs, since its terms cancel by the condition of X'WX."""
    problem = Problem.of(moments, scores.linear.layout.keys, ())
    inverse = Pair.of(np.ldexp(scores.triangle.whitened(np.eye(problem.size)), problem.exponents[:, None]))
    matrix = matmul(matmul(problem.products[0], inverse).transposed(), inverse).hi
    return (matrix + matrix.T) / 2
