"""What a design must learn from the training rows before it can be encoded: fills, scales and knots."""

from __future__ import annotations

from dataclasses import dataclass, replace
from zlib import crc32

import numpy as np

from ordinate.design.design import SMOOTH_COLUMNS, Design
from ordinate.design.encoding import not_finite
from ordinate.design.expressions import Evaluator, rounded
from ordinate.design.hats import knots_for
from ordinate.design.intervals import even_breaks
from ordinate.design.powers import PowerSums
from ordinate.design.quantiles import Quantiles
from ordinate.errors import DataError
from ordinate.formula.functions import knots_of, option
from ordinate.formula.nodes import Call, canonical, walk
from ordinate.formula.terms import Factor
from ordinate.kernels.pair import Floats
from ordinate.tables.batch import Batch

Summary = tuple[PowerSums | None, Quantiles | None]


def ready_calls(design: Design) -> dict[str, Call]:
    """The calls whose state can be learned next: they have none yet, but the calls inside them do."""
    lacking = {name: call for name, call in design.learned_calls.items() if name not in design.state}
    inner = {
        name: {canonical(n) for n in walk(call.arguments[0]) if isinstance(n, Call)}
        for name, call in lacking.items()
    }
    return {name: call for name, call in lacking.items() if not inner[name] & lacking.keys()}


@np.errstate(all="ignore")
def summarise(call: Call, design: Design, batch: Batch, counts: Floats | None) -> Summary:
    values = rounded(Evaluator(design, batch).column(call.arguments[0]))
    if not np.isfinite(values).all():
        argument = Factor(call.arguments[0], canonical(call.arguments[0]))
        raise not_finite(argument, batch, int(np.isfinite(values).argmin()))
    if period := option(call, "period"):
        values = np.mod(np.mod(values, period), period)  # once may round up to the period itself
    highest = {"scale": 2, "center": 2, "poly": 2 * design.width(Factor(call, ""))}.get(call.function)
    return (
        PowerSums.of(values, highest, counts) if highest else None,
        None if call.function in ("scale", "center") else Quantiles.of(values, counts),
    )


def state_of(call: Call, summary: Summary, design: Design, hats: int | None = None) -> tuple[float, ...]:
    """`hats` is their number, where `--auto` has chosen it."""
    powers, quantiles = summary
    name = canonical(call)
    if powers and not quantiles:
        mean, deviation = powers.mean_and_deviation()
        if call.function == "scale" and deviation == 0:
            raise DataError(
                f"{name} cannot be formed: its argument is {mean:g} in every row used. Remove the term."
            )
        return mean, deviation if call.function == "scale" else 1.0
    assert quantiles
    distinct = len(quantiles.counts)
    if powers:
        recurrence = powers.recurrence() if distinct > option(call, "degree") else None
        if recurrence is None:
            raise DataError(
                f"{name} needs more distinct values than its degree; the {distinct} in the rows used "
                "cannot carry it. Lower the degree."
            )
        return recurrence
    if call.function == "cut":
        return even_breaks(float(quantiles.lows[0]), float(quantiles.highs[-1]), int(option(call, "breaks")))
    if design.is_hats(call):
        return knots_for(quantiles, hats or design.width(Factor(call, "")), option(call, "period") or 0.0)
    if call.function == "smooth":
        return _smooth_state(quantiles, int(option(call, "df") or SMOOTH_COLUMNS))
    low, high = option(call, "bounds") or (float(quantiles.lows[0]), float(quantiles.highs[-1]))
    inside = (quantiles.highs >= low) & (quantiles.lows <= high)
    if low == high or not inside.any():
        raise DataError(
            f"{name} cannot be formed: its argument does not vary within the bounds. Remove the term."
        )
    knots = knots_of(call)
    if knots is None:
        count = design.width(Factor(call, "")) - (int(option(call, "degree")) if call.function == "bs" else 1)
        within = Quantiles(quantiles.lows[inside], quantiles.highs[inside], quantiles.counts[inside])
        knots = tuple(np.clip(within.at(np.arange(1, count + 1) / (count + 1)), low, high).tolist())
    if knots and not low <= knots[0] <= knots[-1] <= high:
        raise DataError(
            f"{name} has a knot outside the range of its argument, {low:g} to {high:g}. "
            "Move it, or give bounds=[…]."
        )
    return (low, *knots, high)


def _smooth_state(quantiles: Quantiles, columns: int) -> tuple[float, ...]:
    """Knots at quantiles of the distinct values, so that a pile of equal ones does not draw them all."""
    counts = np.where(quantiles.lows == quantiles.highs, 1.0, quantiles.counts)
    knots = np.unique(replace(quantiles, counts=counts).at(np.linspace(0, 1, columns - 2))).tolist()
    return tuple(knots) if len(knots) > 1 else (knots[0], knots[0] + max(1.0, abs(knots[0])))


@dataclass(frozen=True, eq=False)
class Profile:
    """What imputing and `--auto` need to know of one column."""

    missing: int
    values: Quantiles  # of a number, or of hashes of text

    @staticmethod
    def of(column: str, batch: Batch, counts: Floats | None) -> Profile:
        present = ~batch.missing(column)
        if batch.is_text(column):
            codes, labels = batch.levels(column)
            values = np.array([crc32(label.encode()) for label in labels], dtype=np.float64)[codes[present]]
        else:
            values = batch.numbers(column)[present]
            if np.isinf(values).any():
                raise not_finite(Factor.column(column), batch, int(np.isinf(batch.numbers(column)).argmax()))
        quantiles = Quantiles.of(values, None if counts is None else counts[present])
        return Profile(batch.count - len(values), quantiles)

    def __add__(self, other: Profile) -> Profile:
        return Profile(self.missing + other.missing, self.values + other.values)


def with_fills(design: Design, profiles: dict[str, Profile]) -> Design:
    """Fill each number with its median, and flag the columns that had gaps with a term of their own."""
    numeric = [column for column in design.ranged if column in design.imputed]
    numeric += [column for column in design.imputed if design.kinds[column] == "boolean"]
    fills = {c: float(profiles[c].values.at(0.5)) if profiles[c].values.n else 0.0 for c in numeric}
    flags = [(Factor.parse(f"missing({Factor.column(c).source})"),) for c in numeric if profiles[c].missing]
    terms = tuple(dict.fromkeys([*design.formula.terms, *flags]))
    return replace(design, formula=replace(design.formula, terms=terms), fills=fills)
