"""Tells copies of rows from the repeats that discrete or rounded data has by chance.

Rows with the same predictors share a cell. New observations in a cell differ in their response, unless it
has few values to take; copies never do. Each test here looks for agreement that chance cannot explain.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.kernels.pair import Floats, Ints, Mask

_RARE = 0.1  # a row that would meet its like less often than this is not repeated by chance
_LEAST_WITNESSES, _FEW_TIMES = 5, 5
_LEAST_FOR_FEW_VALUES = 12  # cells that would differ by chance, if the response has few values
_CROWDED = 15  # distinct rows in a cell
_LEAST_ROWS = 12  # distinct ones, to judge by the pattern of their counts
_MANY_ROWS = 50  # distinct ones. Fewer, unevenly repeated, are as likely to be a rule on a small grid


@dataclass(frozen=True, eq=False)
class DistinctRows:
    """In order of their cells, and within a cell of their responses."""

    cells: Ints  # numbered from 0
    responses: Floats
    counts: Floats

    def copies(self, *, is_lookup: bool, are_expected: bool) -> Floats | None:
        """The size of each row's sets of copies. It is below the count where the row also repeats by chance.

        One category may well fix the response, as a product does its price: the table `is_lookup`.
        """
        all_agree = are_expected and (self._sizes == 1).all()
        if not is_lookup and (all_agree or self._cells_agree() or self._few_rows_stand_out()):
            return self.counts
        is_lookup &= bool(np.mean(self._sizes == 1) > 0.5)
        can_judge = len(self.counts) >= _LEAST_ROWS and not is_lookup
        if can_judge and self._measurements_repeat():
            return self.counts
        if (copies := self._of_rare_rows()) is not None:
            return copies
        # A sparse table with each row twice has only even counts, which chance never gives.
        factor = np.gcd.reduce(self.counts.astype(np.int64))
        is_sparse = np.mean(self.counts == factor) >= 1 / 3
        return np.full(len(self.counts), float(factor)) if can_judge and is_sparse else None

    @cached_property
    def _sizes(self) -> Ints:
        """How many distinct rows each row's cell has."""
        return np.bincount(self.cells)[self.cells]

    @cached_property
    def _holders(self) -> Ints:
        """How many distinct rows have each row's response."""
        _, places, found = np.unique(self.responses, return_inverse=True, return_counts=True)
        return np.asarray(found[places])

    @cached_property
    def _is_shared(self) -> Mask:
        """Whether anything else is in the row's cell. Otherwise it says nothing either way."""
        return np.asarray((self._sizes > 1) | (self.counts > 1))

    @cached_property
    def _closeness(self) -> Floats:
        """One over the steps of rounding to the next response in the cell, added up over both sides."""
        values, places = np.unique(self.responses, return_inverse=True)
        gaps = np.where(np.diff(self.cells) == 0, np.diff(self.responses), np.inf)
        steps = np.maximum(_steps(values), _roundness(values))[places]
        with np.errstate(divide="ignore"):
            return np.asarray(steps * (np.append(1 / gaps, 0) + np.append(0, 1 / gaps)))

    @cached_property
    def _chances(self) -> Floats:
        """About how many rows just like it chance would put beside each row.

        That is high for a response that other cells have too, such as zero; and for one whose neighbours in
        the cell are only a few steps of rounding away.
        """
        common = self._sizes * (self._holders - 1) / np.maximum(len(self.counts) - self._sizes, 1)
        return np.asarray(np.maximum(common, self._closeness))

    def _cells_agree(self) -> bool:
        """Whether rows with the same predictors nearly always have the same response, as copies do."""
        shared = self._is_shared
        cells, responses = self.cells[shared], self.responses[shared]
        frequencies = np.unique(responses, return_counts=True)[1] / max(len(responses), 1)
        n_cells = len(np.unique(cells))
        expected = n_cells * (1 - frequencies @ frequencies)  # to differ, were each a random pair of these
        differ = self._sizes > 1
        narrowly = differ & (self._chances >= _RARE)
        n_differ, n_narrowly = (len(np.unique(self.cells[each])) for each in (differ, narrowly))
        # If responses that do differ are several steps apart, the noise is too wide for exact agreement.
        is_wide = n_differ and frequencies.max() < 0.2 and np.median(self._closeness[differ]) < 0.4
        if n_differ > expected / (2 if is_wide else 3) or (n_narrowly > expected / 20 and not is_wide):
            return False
        is_plausible = len(self.counts) >= _MANY_ROWS or self.counts.min() == self.counts.max()
        if 2 * len(frequencies) > n_cells:
            is_plausible |= bool(np.median(self.counts) < _FEW_TIMES)
            return bool(expected - n_differ >= _LEAST_WITNESSES - 1 and is_plausible)
        sizes = np.bincount(cells, self.counts[shared])
        would_differ = 1 - frequencies @ frequencies * frequencies.max(initial=0) ** (sizes[sizes > 0] - 2)
        return bool(
            would_differ.sum() >= _LEAST_FOR_FEW_VALUES and is_plausible and self._repeats_are_broad()
        )

    def _repeats_are_broad(self) -> bool:
        """Whether rows with the less usual responses are repeated too. Natural ties gather on the usual."""
        is_usual, surplus = self._holders >= np.median(self._holders), self.counts - 1
        return bool(is_usual.all() or surplus[~is_usual].mean() >= surplus[is_usual].mean() / 2)

    def _measurements_repeat(self) -> bool:
        """Whether many rows repeat, as evenly as in a resample, though most have a response of their own.

        Rounding does that only if it also crowds the cells, or puts their responses on neighbouring steps.
        """
        n, repeated = len(self.counts), np.mean(self.counts > 1)
        if repeated < max(0.3, 0.7 * -np.expm1(1 - self.counts.mean())) or self._sizes.mean() > _CROWDED:
            return False
        values, places = np.unique(self.responses, return_inverse=True)
        steps = (np.diff(self.responses) / _steps(values)[places[1:]])[np.diff(self.cells) == 0]
        return bool(len(values) >= 0.6 * n and (steps < 1.5).sum() <= max(len(steps) / 3, n / 15))

    def _few_rows_stand_out(self) -> bool:
        """Whether the predictors hardly ever repeat, except in a few rows that do so many times, exactly.

        A response of zero is no witness, since rows in which nothing happened are alike by nature.
        """
        is_unlikely = (self.counts - 1) * np.log(self._holders / len(self.counts)) < np.log(1e-4)
        witnesses = is_unlikely & (self._sizes == 1) & (self.responses != 0)
        against = (self.counts > 1) & (self._sizes > 1)
        surplus = (self.counts - 1) * (self.responses != 0)
        stand_out = witnesses.sum() > against.sum() and surplus[witnesses].sum() > surplus[~witnesses].sum()
        return bool(self._is_shared.mean() <= 0.25 and stand_out)

    def _of_rare_rows(self) -> Floats | None:
        """From the rows whose response is measured too finely to come twice in a cell.

        The most frequent row of a cell may be its own floor, cap or list price. So it is a witness only if
        it comes just a few times, far from the cell's other rows.
        """
        rare, repeated = self._chances < _RARE, self.counts > 1
        tops = np.lexsort((self.counts, self.cells))[np.append(np.diff(self.cells) > 0, True)]
        is_asked = rare.copy()
        is_asked[tops] = ((self._chances < _RARE / 10) & (self._sizes > 1) & (self.counts < _FEW_TIMES))[tops]
        expected = self._chances[is_asked].sum()
        if (is_asked & repeated).sum() < max(4 * expected + _LEAST_WITNESSES, 0.02 * is_asked.sum()):
            return None
        # Where responses heap on favourite values, those that other cells have too are repeated the most.
        popular = (self._holders > 1) & (self._sizes > 1) & (self.responses != 0)
        if popular.sum() >= _LEAST_WITNESSES:
            rate, usual = repeated[popular].mean(), repeated[is_asked].mean()
            if rate > usual + 2 * np.sqrt(usual * (1 - usual) / popular.sum()) + 0.05:
                return None
        counts = self.counts[rare]
        is_copied = rare | (self.counts <= np.quantile(self.counts[is_asked], 0.99))
        typical = min(counts @ counts / counts.sum(), self.counts[is_asked].max())
        return np.where(is_copied, self.counts, typical)


def _steps(values: Floats) -> Floats:
    """The step of rounding at each of these rising values.

    Where the gaps change smoothly they fill a grid, even or not, as counts and their logs do. Random gaps
    differ from the next by a factor of three, and then the step is at most the smallest.
    """
    gaps = np.diff(values)
    if len(gaps) < 2:
        return np.full(len(values), gaps.max(initial=1.0))
    if np.median(np.abs(np.diff(np.log(gaps)))) < 0.4:
        return np.asarray(np.minimum(np.append(gaps, np.inf), np.append(np.inf, gaps)))
    beyond_rounding = gaps[gaps > 1e-12 * np.abs(values[1:])]
    return np.full(len(values), beyond_rounding.min(initial=gaps.max()))


def _roundness(values: Floats) -> Floats:
    """The greatest power of ten, or half of one, that divides each value. People round to different ones."""
    leading = 10.0 ** np.floor(np.log10(np.abs(values), where=values != 0, out=np.zeros(len(values))))
    units = leading[:, None] * np.outer(10.0 ** -np.arange(6), [1, 0.5]).reshape(-1)
    multiples = values[:, None] / units
    return np.asarray((units * (np.abs(multiples - np.rint(multiples)) < 1e-6)).max(axis=1))
