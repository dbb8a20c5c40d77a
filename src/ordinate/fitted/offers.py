"""What a model can offer. Its estimator declares this, and the model file keeps it."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Offers:
    tests: bool = False  # p-values, ANOVA and Wald tests: nothing shrinks θ or bounds it
    shrinks: bool = False  # θ is penalised, so its errors are those of a posterior
    free_tests: bool = False  # some terms are shrunk, and the others still have tests
    robust_errors: bool = False
    lost_errors: bool = False  # it had robust errors, which an update or a merge could not carry on
    path: Literal["ridge", "lasso"] | None = None  # the penalty that `Model.path` varies
    no_moments: str | None = None  # why it keeps none, and so cannot be updated; the end of a sentence


TESTS_AND_SANDWICH = Offers(tests=True, robust_errors=True)
