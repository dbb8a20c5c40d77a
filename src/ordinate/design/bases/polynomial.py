"""`poly`: orthonormal polynomials as in R, or with `raw`, plain powers."""

from typing import ClassVar

import numpy as np

from ordinate import limits
from ordinate.design.functions.kinds import Basis, State, Value, count_option, rounded
from ordinate.design.functions.power_sums import PowerSums
from ordinate.design.quantiles import Quantiles
from ordinate.errors import DataError
from ordinate.formula.functions import switch
from ordinate.kernels.pair import Floats, Pair


class Polynomial(Basis):
    """The state holds the centres, then the norms, of the three-term recurrence

    p[k+1] = ((x − centre[k])·p[k] − norm[k]·p[k−1]) / norm[k+1], from p[0] = 1 / norm[0].
    """

    takes: ClassVar = {"degree": count_option(1, limits.POLYNOMIAL_DEGREE), "raw": switch(0)}

    @property
    def learns(self) -> bool:
        return not self.option("raw")

    def summary(self, x: Floats, counts: Floats | None) -> tuple[PowerSums, Quantiles]:
        return PowerSums.of(x, 2 * self.degree, counts), Quantiles.of(x, counts)

    def learn(self, summary: tuple[PowerSums, Quantiles]) -> State:
        distinct = len(summary[1].counts)
        if distinct <= self.degree or not (recurrence := summary[0].recurrence()):
            raise DataError(
                f"{self.key} needs more distinct values than its degree; the {distinct} in the rows used "
                "cannot carry it. Lower the degree."
            )
        return recurrence

    def accepts(self, state: State) -> bool:
        return len(state) == 2 * self.degree + 1 and min(state[self.degree :]) > 0

    def width(self, state: State) -> int:
        return self.degree

    def columns(self, x: Value, state: State) -> list[Value]:
        if self.learns:
            return list(self._orthonormal(rounded(x), state)[1:])
        powers = [x]
        while len(powers) < self.degree:
            powers.append(Pair.of(powers[-1]) * x)
        return powers

    def derivatives(self, x: Floats, state: State) -> list[Floats]:
        if not self.learns:
            return [k * x ** (k - 1) for k in range(1, self.degree + 1)]
        values, norms, rates = self._orthonormal(x, state), state[self.degree :], [np.zeros(len(x))] * 2
        for k, centre in enumerate(state[: self.degree]):
            rates.append((values[k] + (x - centre) * rates[-1] - norms[k] * rates[-2]) / norms[k + 1])
        return rates[2:]

    def _orthonormal(self, x: Floats, state: State) -> list[Floats]:
        norms = state[self.degree :]
        values = [np.zeros(len(x)), np.full(len(x), 1 / norms[0])]
        for k, centre in enumerate(state[: self.degree]):
            values.append(((x - centre) * values[-1] - norms[k] * values[-2]) / norms[k + 1])
        return values[1:]
