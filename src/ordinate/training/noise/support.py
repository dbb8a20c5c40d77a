"""The values that a response takes in all its rows, and so the forms that its noise may have."""

from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.rows.sample import Sample
from ordinate.fitted.fit import Fit
from ordinate.fitted.predictive.shape import Form
from ordinate.kernels.pair import Floats
from ordinate.scan.plans import Plan
from ordinate.training.gathering.extent import has_bare_target

_POWERS = (1.0, 0.5, 0.0)


@dataclass(frozen=True)
class Support:
    is_never_negative: bool
    is_whole: bool

    @classmethod
    def of(cls, design: Design, response: int, sample: Sample, batch: AnyBatch) -> Self | None:
        if not (rows := sample.rows(design, batch)):
            return None
        y = rows.observed(response)
        return cls(bool(y.min() >= 0), bool((np.rint(y) == y).all()))

    def __add__(self, other: Self) -> Self:
        return type(self)(
            self.is_never_negative and other.is_never_negative, self.is_whole and other.is_whole
        )

    def forms(self, fit: Fit, y: Floats, means: Floats) -> list[Form]:
        """Only a target or a log link has a floor. A formula's own straight line may well pass zero."""
        has_floor, is_target = fit.likelihood.ends[0] == 0, has_bare_target(fit.design)
        if not (self.is_never_negative and (has_floor or is_target) and y.any()):
            return [Form(is_whole=self.is_whole)]
        lowest = y[np.argsort(means)[: max(len(y) // 10, 3)]]
        least = np.finfo(float).tiny if has_floor else max(lowest.mean(), 0.05 * y.mean()) / 2
        return [
            Form(is_floored=True, is_whole=self.is_whole, power=p, least_mean=float(least)) for p in _POWERS
        ]


def support_of(fit: Fit, sample: Sample) -> Plan[Support | None]:
    support: Support | None = yield partial(Support.of, fit.design, fit.response, sample)
    return support
