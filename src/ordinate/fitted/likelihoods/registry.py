"""Every likelihood, by the name that its option object and the model file know it by."""

from dataclasses import asdict

from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood, MixedLikelihood
from ordinate.fitted.likelihoods.huber import HuberLikelihood
from ordinate.fitted.likelihoods.instrumented import InstrumentedLikelihood
from ordinate.fitted.likelihoods.quantile import QuantileLikelihood
from ordinate.options import Loss

_ALL = GaussianLikelihood, MixedLikelihood, InstrumentedLikelihood, HuberLikelihood, QuantileLikelihood
LIKELIHOODS: dict[str, type[Likelihood]] = {each.kind: each for each in _ALL}


def likelihood_of(loss: Loss | None) -> Likelihood:
    """It takes the option's fields as its own."""
    return GaussianLikelihood() if loss is None else LIKELIHOODS[type(loss).__name__](**asdict(loss))
