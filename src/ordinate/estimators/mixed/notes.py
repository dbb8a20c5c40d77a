"""What a reader must know about the random effects of a fit."""

from collections.abc import Iterator

import numpy as np

from ordinate.design.design import Design
from ordinate.design.random_slopes import slopes_by_block
from ordinate.fitted.fit import Fit
from ordinate.fitted.levels.categories import PooledCategory
from ordinate.fitted.levels.pooled import PooledLevels
from ordinate.notes import Note
from ordinate.text import listed

NO_NOISE_LEFT = (
    "Almost no noise is left beside the random effects, so σ, the spreads and the errors are not "
    "to be trusted. If the response is constant within each level, fit one row for each."
)
UNCONVERGED = Note(
    "unconverged", "The spreads of the random effects did not converge. Use fewer random or smooth terms."
)
_FAR = 3  # standard deviations


def mixed_notes(fit: Fit) -> list[str]:
    notes = [note for category in fit.pooled if fit.sigma > 0 for note in _of_category(category, fit)]
    if fit.layout.smooth.any() and fit.design.shrinks_trends:
        notes.append("A smooth has no p-values. The other terms' tests take its strength as known.")
    return notes


def _of_category(category: PooledCategory, fit: Fit) -> Iterator[str]:
    name, count, rows = category.name, len(category.labels), fit.n
    if not category.matters:
        yield (
            f"The other terms and the noise explain all that the levels of {name} differ by, so their "
            f"spread is zero. The estimates and tests are the same without {category.label}."
        )
    elif count == rows and category.slopes[0] == "Intercept":
        yield (
            f"Each level of {name} has one row, so their spread cannot be told from the noise. "
            f"Leave out {category.label}."
        )
    elif count * max(map(len, category.blocks)) >= rows:
        yield (
            f"The levels of {name} have as many random effects as there are rows, or more, so their spreads "
            "may not be told from the noise. Let fewer slopes vary."
        )
    elif category.grouping is not None and _repeats_intercept(fit.design, category.grouping):
        yield (
            f"Between the levels of {name}, a category's effects add up to the intercept, so their spreads "
            "are just one of the equally good choices. The estimates and tests still hold."
        )
    elif far := _far_from_origin(category, fit):
        yield (
            f"The intercepts of {name} are uncorrelated with the slopes where {far} is 0, which is far "
            "outside the data. That restricts how the slopes can vary, so the errors may be too small. "
            f"Centre {far}, or let the two be correlated, with | in place of ||."
        )
        yield from _at_the_boundary(category, "")
    elif not _is_identified(category, fit):
        yield (
            f"The rows do not determine the spreads and correlations of {name}, as when a slope's column is "
            "constant within each level. Those shown are just one of the equally good choices. "
            "The estimates and tests still hold."
        )
    elif category.is_singular:
        yield from _at_the_boundary(category, " The estimates and tests still hold.")


def _far_from_origin(category: PooledCategory, fit: Fit) -> str | None:
    """A slope that is not correlated with the intercept, and whose column never comes near zero."""
    levels, place = fit.levels, category.grouping
    if place is None or len(category.blocks) < 2 or "Intercept" not in category.slopes:
        return None
    assert isinstance(levels, PooledLevels)
    products = levels.factor.products
    squares = np.einsum("ljj->j", products.blocks[place])
    deviations, centres = np.sqrt(squares[1:] / squares[0]), np.abs(products.centres[place])
    is_far = (deviations > 0) & (centres > _FAR * deviations)
    blocks = slopes_by_block(fit.design, fit.design.formula.pooled[place], levels.slope_keys[place])
    apart = (item for block in blocks if "Intercept" not in block for item in block.items())
    return next((slope for slope, j in apart if is_far[j - 1]), None)


def _is_identified(category: PooledCategory, fit: Fit) -> bool:
    """Whether every change to the covariance Σ changes ZΣZ' in some level."""
    levels, place = fit.levels, category.grouping
    if place is None or len(category.slopes) < 2:
        return True
    assert isinstance(levels, PooledLevels)
    products = levels.factor.products
    axes = products.about_centres(place, levels.axes(place)[0])
    width = axes.shape[1]
    each = (axes.T @ products.blocks[place] @ axes).reshape(-1, width * width)
    sums = (each.T @ each).reshape((width,) * 4)
    owners = np.repeat(range(len(category.covariances)), [len(own.variances) for own in category.covariances])
    a, b = np.nonzero(np.triu(owners[:, None] == owners))
    gram = sums[a[:, None], a, b[:, None], b] + sums[a[:, None], b, b[:, None], a]
    sizes = np.linalg.eigvalsh(gram)
    return bool(sizes[0] > 1e-12 * sizes[-1])


def _repeats_intercept(design: Design, place: int) -> bool:
    """As in (1 | g) + (0 + f | g), where the category f has an effect for each of its levels."""
    grouping = design.formula.pooled[place]
    terms = (term for block in grouping.blocks if not block.intercept for term in block.slopes)
    return grouping.intercept and any(all(map(design.category, term)) for term in terms)


def _at_the_boundary(category: PooledCategory, close: str) -> Iterator[str]:
    name, spreads = category.name, category.spreads(1.0)
    lead = f"The fit is singular: between the levels of {name},"
    if zeros := [slope for slope, spread in zip(category.slopes, spreads) if not spread]:
        yield f"{lead} the spread of {listed(zeros)} is estimated as zero.{close}"
    for block in category.blocks:
        varying = [j for j in block if spreads[j]]
        correlations = category.covariance(1.0)[np.ix_(varying, varying)] / np.outer(*[spreads[varying]] * 2)
        if len(varying) < 2 or np.linalg.eigvalsh(correlations)[0] > 1e-12:
            continue
        slopes = listed(category.slopes[j] for j in varying)
        how = (
            f"have the correlation {correlations[0, 1]:.0f}" if len(varying) == 2 else "determine one another"
        )
        yield f"{lead} the effects of {slopes} {how}.{close} The data may support fewer random slopes."
