"""Every likelihood, by the name that its option object and the model file know it by."""

from dataclasses import asdict

from ordinate.errors import OptionError
from ordinate.fitted.likelihoods.base import Likelihood
from ordinate.fitted.likelihoods.binomial import BinomialLikelihood
from ordinate.fitted.likelihoods.gamma import GammaLikelihood
from ordinate.fitted.likelihoods.gaussian import GaussianLikelihood, MixedLikelihood
from ordinate.fitted.likelihoods.huber import HuberLikelihood
from ordinate.fitted.likelihoods.instrumented import InstrumentedLikelihood
from ordinate.fitted.likelihoods.poisson import PoissonLikelihood
from ordinate.fitted.likelihoods.quantile import QuantileLikelihood
from ordinate.fitted.likelihoods.varying import VaryingLikelihood, VaryingMixedLikelihood
from ordinate.options import Loss, check_choice
from ordinate.text import as_typed

_ALL = GaussianLikelihood, MixedLikelihood, InstrumentedLikelihood, HuberLikelihood, QuantileLikelihood
_VARYING = VaryingLikelihood, VaryingMixedLikelihood
_FAMILIES = PoissonLikelihood, GammaLikelihood, BinomialLikelihood
LIKELIHOODS: dict[str, type[Likelihood]] = {each.kind: each for each in (*_ALL, *_VARYING, *_FAMILIES)}
FAMILIES = tuple(each.kind.lower() for each in (GaussianLikelihood, *_FAMILIES))


def likelihood_of(loss: Loss | None, family: str | None = None) -> Likelihood:
    """That of a loss takes the option's fields as its own."""
    check_choice(as_typed("--family", "family"), family, (*FAMILIES, None))
    chosen = LIKELIHOODS[(family or "gaussian").capitalize()]()
    if loss is None:
        return chosen
    of_loss = LIKELIHOODS[type(loss).__name__](**asdict(loss))
    if chosen.option:
        first, second = as_typed(*chosen.typed_as), as_typed(*of_loss.typed_as)
        raise OptionError(f"{first} does not go with {second}. Each is a likelihood, so leave one out.")
    return of_loss
