"""The kinds of weights. All give the same θ, and they differ in what a row stands for and how noisy it is."""

from dataclasses import dataclass
from typing import ClassVar, TypeVar

from ordinate.errors import OptionError
from ordinate.text import as_typed

T = TypeVar("T")


@dataclass(frozen=True)
class Weighting:
    """No weights. Each method that is given some rows' weights returns None for "one each"."""

    name: ClassVar[str] = "none"  # in the model file, and in the table of refusals
    keyword: ClassVar[str] = ""
    verb: ClassVar[str] = "weighted"  # as in "weighted by w"
    are_precisions: ClassVar[bool] = False  # so that a new row's noise depends on its weight
    are_repeats: ClassVar[bool] = False  # so that they are whole, and their sum is the number of observations

    @property
    def typed(self) -> str:
        return as_typed("--" + self.keyword.replace("_", "-"), f"{self.keyword}=")

    def labelled(self, label: str) -> str:
        """The weights' expression, with their kind."""
        return f"{label} ({self.name})"

    def repeats(self, weights: T | None) -> T | None:
        """How many observations each row is."""
        return None

    def represented(self, weights: T | None) -> T | None:
        """What each row counts for in an average over the population."""
        return None


class PrecisionWeights(Weighting):
    """A row's noise has the variance σ²/w."""

    name, keyword, are_precisions = "precision", "weights", True

    def labelled(self, label: str) -> str:
        return label


class FrequencyWeights(Weighting):
    """A row was observed w times."""

    name, keyword, verb, are_repeats = "frequency", "frequency_weights", "each counted", True

    def repeats(self, weights: T | None) -> T | None:
        return weights

    def represented(self, weights: T | None) -> T | None:
        return weights


UNWEIGHTED, PRECISION, FREQUENCY = Weighting(), PrecisionWeights(), FrequencyWeights()
WEIGHTINGS = {kind.name: kind for kind in (UNWEIGHTED, PRECISION, FREQUENCY)}


def given_weights(precision: T | None, frequency: T | None) -> tuple[T | None, Weighting]:
    """The one keyword that was given, if any, and its kind."""
    kinds = zip((precision, frequency), (PRECISION, FREQUENCY))
    given = [(weights, kind) for weights, kind in kinds if weights is not None]
    if len(given) > 1:
        first, second = (kind.typed.rstrip("=") for _, kind in given[:2])
        raise OptionError(f"Give {first} or {second}, not both.")
    return given[0] if given else (None, UNWEIGHTED)
