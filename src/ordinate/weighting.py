"""The kinds of weights. All give the same θ, and they differ in what a row stands for and how noisy it is."""

from dataclasses import dataclass, field
from typing import ClassVar, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from ordinate.errors import OptionError
from ordinate.text import as_typed

T = TypeVar("T")
Weights = NDArray[np.float64] | None
"""Of some rows. None stands for one each."""


@dataclass(frozen=True)
class Weighting:
    """No weights. The fields are what a fit found of its own rows' weights, and are one for most kinds."""

    mean: float = field(default=1.0, compare=False)  # by which the fit divides them
    # Kish's n·Σw²/(Σw)²: how many times fewer rows of equal weight would tell as much.
    design_effect: float = field(default=1.0, compare=False)

    name: ClassVar[str] = "none"  # in the model file, and in the table of refusals
    keyword: ClassVar[str] = ""
    are_precisions: ClassVar[bool] = False  # so that a new row's noise depends on its weight
    are_repeats: ClassVar[bool] = False  # so that they are whole, and their sum is the number of observations
    # Whether the rows are draws from the model. If not, a likelihood, classical errors and the tests of
    # residuals are all false, and only a sandwich tells how θ varies.
    has_likelihood: ClassVar[bool] = True

    @property
    def typed(self) -> str:
        return as_typed("--" + self.keyword.replace("_", "-"), f"{self.keyword}=")

    def labelled(self, label: str) -> str:
        """The weights' expression, with their kind."""
        return f"{label} ({self.name})"

    def described(self, label: str) -> str:
        """What a summary says of its rows."""
        return f"weighted by {label}"

    def repeats(self, weights: Weights) -> Weights:
        """How many observations each row is."""
        return None

    def sampling(self, weights: Weights) -> Weights:
        """How many members of the population each observation stands for, up to a factor."""
        return None

    def represented(self, weights: Weights) -> Weights:
        """What each row counts for in an average over the population."""
        return None

    def scaled(self, weights: Weights) -> Weights:
        """As the fit takes them."""
        return weights

    def measured(self, count: float, total: float, squares: float) -> Self:
        """From the count, Σw and Σw² of a fit's `sampling` weights, which were `scaled` by this one."""
        return type(self)(self.mean * total / count, max(count / total * (squares / total), 1.0))

    def unmeasured(self) -> Self:
        return type(self)()


class PrecisionWeights(Weighting):
    """A row's noise has the variance σ²/w."""

    name, keyword, are_precisions = "precision", "weights", True

    def labelled(self, label: str) -> str:
        return label


class FrequencyWeights(Weighting):
    """A row was observed w times."""

    name, keyword, are_repeats = "frequency", "frequency_weights", True

    def described(self, label: str) -> str:
        return f"each counted by {label}"

    def repeats(self, weights: Weights) -> Weights:
        return weights

    def represented(self, weights: Weights) -> Weights:
        return weights


class SamplingWeights(Weighting):
    """A row was drawn with a chance in proportion to 1/w. It is one observation, as noisy as any other.

    Each fit scales its weights to a mean of one, so its sums of squares and σ are those of the population.
    """

    name, keyword, has_likelihood = "sampling", "sampling_weights", False

    def described(self, label: str) -> str:
        return f"with sampling weights {label}"

    def sampling(self, weights: Weights) -> Weights:
        return weights

    def represented(self, weights: Weights) -> Weights:
        return weights

    def scaled(self, weights: Weights) -> Weights:
        return None if weights is None else weights / self.mean


UNWEIGHTED, PRECISION = Weighting(), PrecisionWeights()
FREQUENCY, SAMPLING = FrequencyWeights(), SamplingWeights()
WEIGHTINGS = {kind.name: kind for kind in (UNWEIGHTED, PRECISION, FREQUENCY, SAMPLING)}


def given_weights(precision: T | None, frequency: T | None, sampling: T | None) -> tuple[T | None, Weighting]:
    """The one keyword that was given, if any, and its kind."""
    kinds = zip((precision, frequency, sampling), (PRECISION, FREQUENCY, SAMPLING))
    given = [(weights, kind) for weights, kind in kinds if weights is not None]
    if len(given) > 1:
        first, second = (kind.typed.rstrip("=") for _, kind in given[:2])
        raise OptionError(f"Give {first} or {second}, not both.")
    return given[0] if given else (None, UNWEIGHTED)
