"""What a summary says of random effects: their spreads and correlations, and their share of the variance."""

import math

from ordinate.fitted.fit import Fit
from ordinate.fitted.likelihoods.base import Facts
from ordinate.fitted.variance_shares import VarianceShares
from ordinate.model.text.blocks import TextTable
from ordinate.text import number, share


def random_effects_table(fit: Fit) -> TextTable:
    """As in lme4, a row has the correlations with the rows of its grouping above it."""
    rows = []
    for category in fit.pooled:
        correlations = {(a, b): _correlation(r) for a, b, r in category.correlations()}
        for k, (slope, spread) in enumerate(zip(category.slopes, category.spreads(fit.sigma))):
            name, count = ("", "") if k else (category.name, f"{len(category.labels):,}")
            above = [correlations.get((other, slope), "") for other in category.slopes[:k]]
            rows.append([name, slope, count, number(spread), *above])
    width = max((j + 1 for row in rows for j, cell in enumerate(row) if cell), default=0)
    header = ["Grouping", "Term", "Levels", "Std. dev.", "Correlation", *[""] * width][:width]
    cells = [[*row, *[""] * width][:width] for row in rows]
    return TextTable("Random effects", header, cells, name_columns=2, corner="Random effects")


def _correlation(r: float) -> str:
    """One that is only near ±1, as with a slope of a raw year, must not look like that of a singular fit."""
    if math.isnan(r):
        return ""
    return f"{r:.{next((places for places in range(2, 12) if abs(round(r, places)) < 1), 2)}f}"


def share_facts(fit: Fit) -> Facts:
    """Any R² here takes the place of the one that counts the levels' estimated effects as explained."""
    if not (shares := VarianceShares.of(fit)):
        return {}
    found, iccs = {}, shares.iccs
    if shares.has_r_squared:
        found["R²"] = (
            f"{share(shares.marginal_r_squared)} without the random effects, "
            f"{share(shares.conditional_r_squared)} with them"
        )
    parts = ": " + ", ".join(f"{name} {share(icc)}" for name, icc in iccs.items()) if len(iccs) > 1 else ""
    return found | {"ICC": f"{share(shares.icc)} (intraclass correlation){parts}"}
