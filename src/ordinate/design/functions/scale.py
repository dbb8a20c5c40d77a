"""`center` and `scale`. The state is what they subtract, and what they divide by."""

from typing import Any

import numpy as np

from ordinate.design.functions.kinds import Inverse, Learner, Rate, Scope, State, Transform, Value, rounded
from ordinate.design.functions.power_sums import PowerSums
from ordinate.errors import DataError
from ordinate.kernels.pair import Floats


class Center(Transform, Learner):
    def summary(self, x: Floats, counts: Floats | None) -> PowerSums:
        return PowerSums.of(x, 2, counts)

    def learn(self, summary: PowerSums) -> State:
        return summary.mean_and_deviation()[0], 1.0

    def accepts(self, state: State) -> bool:
        return len(state) == 2 and state[1] > 0

    def value(self, scope: Scope) -> Value:
        mean, deviation = scope.state(self)
        return np.asarray((rounded(scope.value(self.argument)) - mean) / deviation)

    def derivative(self, scope: Scope, rate: Rate) -> Any:
        return rate(self.argument) / scope.state(self)[1]

    def inverse(self, state: State) -> Inverse:
        return lambda v: v * state[1] + state[0]


class Scale(Center):
    def learn(self, summary: PowerSums) -> State:
        mean, deviation = summary.mean_and_deviation()
        if deviation == 0:
            raise DataError(
                f"{self.key} cannot be formed: its argument is {mean:g} in every row used. Remove the term."
            )
        return mean, deviation
