"""What a reader must know about the random effects of a fit."""

from collections.abc import Iterator

import numpy as np

from ordinate.design.design import Design
from ordinate.fitted.fit import Fit
from ordinate.fitted.pooled import PooledCategory
from ordinate.notes import Note
from ordinate.text import listed

NO_NOISE_LEFT = (
    "Almost no noise is left beside the random effects, so σ, the spreads and the errors are not "
    "to be trusted. If the response is constant within each level, fit one row for each."
)
UNCONVERGED = Note(
    "unconverged", "The spreads of the random effects did not converge. Use fewer random or smooth terms."
)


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
    elif category.is_singular:
        yield from _at_the_boundary(category)


def _repeats_intercept(design: Design, place: int) -> bool:
    """As in (1 | g) + (0 + f | g), where the category f has an effect for each of its levels."""
    grouping = design.formula.pooled[place]
    terms = (term for block in grouping.blocks if not block.intercept for term in block.slopes)
    return grouping.intercept and any(all(map(design.category, term)) for term in terms)


def _at_the_boundary(category: PooledCategory) -> Iterator[str]:
    name, spreads = category.name, category.spreads(1.0)
    lead, close = f"The fit is singular: between the levels of {name},", "The estimates and tests still hold."
    if zeros := [slope for slope, spread in zip(category.slopes, spreads) if not spread]:
        yield f"{lead} the spread of {listed(zeros)} is estimated as zero. {close}"
    for block in category.blocks:
        varying = [j for j in block if spreads[j]]
        correlations = category.covariance(1.0)[np.ix_(varying, varying)] / np.outer(*[spreads[varying]] * 2)
        if len(varying) < 2 or np.linalg.eigvalsh(correlations)[0] > 1e-12:
            continue
        slopes = listed(category.slopes[j] for j in varying)
        how = (
            f"have the correlation {correlations[0, 1]:.0f}" if len(varying) == 2 else "determine one another"
        )
        yield f"{lead} the effects of {slopes} {how}. {close} The data may support fewer random slopes."
