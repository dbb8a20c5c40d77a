"""The rows of the weighted least-squares problem that stands for another likelihood near some θ."""

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Self

import numpy as np

from ordinate.design.encoding import Encoded
from ordinate.design.rows.sample import SampleRows
from ordinate.kernels.pair import Floats, Pair
from ordinate.kernels.rows import response_key
from ordinate.moments.gather import moments_of
from ordinate.moments.moments import Moments


@dataclass(frozen=True, kw_only=True, eq=False)
class WorkingRows(SampleRows):
    """They have working weights, and may have a working response."""

    given: SampleRows  # the same rows, as they came
    index: int  # of the response, among those of the moments
    target: Pair  # the working response, less the offset
    # The deviance of some rows at each column of linear predictors, where it is not the squared error.
    deviances: Callable[[Floats, slice], Floats] | None = None

    @classmethod
    def of(cls, rows: SampleRows, index: int, factors: Floats, target: Pair | None = None) -> Self:
        """Each row's own weight is multiplied by its factor."""
        own = {field.name: getattr(rows, field.name) for field in fields(SampleRows)}
        own["weights"] = factors if rows.weights is None else rows.weights * factors
        return cls(**own, given=rows, index=index, target=rows.response(index) if target is None else target)

    @cached_property
    def encoded(self) -> Encoded:
        given = self.given.encoded
        rows = given.rows.with_response(response_key(self.index), self.target)
        return replace(given, rows=replace(rows, weights=self.weights))

    def response(self, index: int) -> Pair:
        return self.target

    def observed(self, index: int) -> Floats:
        return self.given.observed(index)

    def losses(self, errors: Floats, weights: Floats, part: slice) -> tuple[Floats, float]:
        if self.deviances is None:
            return super().losses(errors, weights, part)
        offset = self.given.encoded.offset
        targets = (self.target if offset is None else self.target + offset).hi[part]
        given = self.given.weights_or_ones()[part] * (weights > 0)
        return given[:, None] * self.deviances(targets[:, None] - errors, part), float(given.sum())

    def moments(self) -> Moments:
        moments = moments_of(self.encoded.rows, None, self.encoded.groupings, with_logs=False)[0]
        count = self.batch.count if self.repeats is None and self.shares is None else self.counts.sum()
        return replace(moments, counts=np.array([float(count)]))
