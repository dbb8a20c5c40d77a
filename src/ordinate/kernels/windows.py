"""Least squares for each of a run of windows of rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ordinate.kernels import dispatch
from ordinate.kernels.pair import Floats, Ints, Mask

CARRIED = -1  # as a window's start: it also holds the rows of the last window of the call before


@dataclass(frozen=True, eq=False)
class WindowFits:
    """Each window's sums are a suffix of one block of rows plus a prefix of the next, in pairs of doubles.

    With a `half_life`, a row's weight w is multiplied by f = 2^(−age / half_life), which says nothing of
    its noise. So with A = Σwf·xx' and B = Σwf²·xx', θ has the covariance σ²·A⁻¹BA⁻¹, and σ² is
    Σwf·e² / (Σf − tr A⁻¹B), which is unbiased. If weights are repeats, Σwf stands in for Σf.
    """

    optional: Mask  # for each column, whether a window in which it is all zero is fitted without it
    has_intercept: bool = True  # as the first column
    are_repeats: bool = False
    half_life: float | None = None
    carries: bool = False  # whether windows may start at CARRIED. Calls must then come in order

    def _nothing_carried(self) -> Floats:
        width = len(self.optional) + 1
        stride = -(-width // 8) * 8
        return np.zeros(2 * ((2 if self.half_life else 1) * width + 1) * stride + stride + 1)

    @cached_property
    def _carried(self) -> Floats:
        return self._nothing_carried()

    def of(
        self,
        hi: Floats,
        lo: Floats | None,
        weights: Floats | None,
        clock: Floats | None,
        starts: Ints,
        ends: Ints,
        out: Floats,
    ) -> None:
        """Fill `out` with rows of estimates, then of errors, then σ and R². NaN is undetermined.

        `hi` + `lo` has a row for each column, and last the response. `starts` and `ends` must not decrease.
        """
        # Columns are shifted by one of the window's rows, but not by one that will fade and never leave.
        shifts = self.has_intercept and not (self.carries and self.half_life)
        optional = self.optional.view(np.uint8)
        options = self.half_life or 1.0, self.are_repeats, self.has_intercept, shifts, optional
        carried = self._carried if self.carries else self._nothing_carried()
        dispatch.active().windows(hi, lo, weights, clock, *options, starts, ends, carried, out)
