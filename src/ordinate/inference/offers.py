"""What a model can offer. Its estimator declares this, and the model file keeps it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Offers:
    tests: bool = False  # p-values, ANOVA and Wald tests: nothing shrinks θ or bounds it
    shrinks: bool = False  # θ is penalised, so its errors are those of a posterior
    mixed: bool = False  # a mixed model: it shrinks pooled levels, and its free terms still have tests
    robust_errors: bool = False
    squares: bool = True  # θ minimises squared error, so leverages and the Gaussian likelihood apply
    path: Literal["ridge", "lasso"] | None = None  # the penalty that `Model.path` varies
    no_moments: str | None = None  # why it keeps none, and so cannot be updated; the end of a sentence


LEAST_SQUARES = Offers(tests=True, robust_errors=True)
