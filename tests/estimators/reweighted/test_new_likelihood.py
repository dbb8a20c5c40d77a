"""CONTRIBUTING's likelihood, against statsmodels' RLM and a sandwich written out in NumPy."""

import re
from dataclasses import fields
from typing import get_args

import numpy as np
import pytest
import statsmodels.api as sm
from helpers import ROOT, close, errors, estimates

import ordinate as od
from ordinate.fitted.likelihoods.registry import LIKELIHOODS
from ordinate.model.file import schema

THRESHOLD = 1.205
RANDOM = np.random.default_rng(0)
X, SHOP = RANDOM.normal(size=300), RANDOM.integers(0, 6, 300)
DATA = {
    "x": X,
    "shop": SHOP,
    "y": 1 + 2 * X + SHOP + RANDOM.standard_t(3, 300),
    "n": RANDOM.integers(1, 4, 300),
}


@pytest.fixture(scope="module")
def loss():
    namespace = {}
    for block in re.findall(r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.DOTALL):
        exec(block.partition("\nformula = ")[0], namespace)  # noqa: S102
    yield namespace["LogCosh"]()
    del LIKELIHOODS["LogCosh"]


class LogCoshNorm(sm.robust.norms.RobustNorm):
    def rho(self, z):
        return THRESHOLD**2 * np.log(np.cosh(z / THRESHOLD))

    def psi(self, z):
        return THRESHOLD * np.tanh(z / THRESHOLD)

    def weights(self, z):
        return self.psi(z) / z

    def psi_deriv(self, z):
        return 1 - np.tanh(z / THRESHOLD) ** 2


def test_it_matches_statsmodels(loss):
    model = od.fit(DATA, "y ~ x", loss=loss)
    peer = sm.RLM(DATA["y"], sm.add_constant(X), LogCoshNorm()).fit(conv="coefs", tol=1e-12, maxiter=500)
    # statsmodels divides the median by 0.67449 where MASS has 0.6745, and the variance of ψ′ by n, not n − 1.
    assert list(estimates(model)) == close(list(peer.params), 1e-5)
    assert [model.sigma, *errors(model)] == close([peer.scale, *peer.bse], 1e-4)


def test_its_sandwich_has_its_own_scores_and_bread(loss):
    model, x = od.fit(DATA, "y ~ x", loss=loss, se="HC0"), sm.add_constant(X)
    u = (DATA["y"] - x @ estimates(model)) / model.sigma
    inverse = np.linalg.inv(x.T * LogCoshNorm().psi_deriv(u) @ x)
    covariance = model.sigma**2 * inverse @ (x.T * LogCoshNorm().psi(u) ** 2 @ x) @ inverse
    assert list(errors(model)) == close(list(np.sqrt(covariance.diagonal())), 1e-8)


def test_absorbed_levels_and_counts_need_nothing_more(loss):
    model = od.fit(DATA, "y ~ x | shop", loss=loss, frequency_weights="n")
    repeated = {name: np.repeat(values, DATA["n"]) for name, values in DATA.items()}
    long_way = od.fit(repeated, "y ~ x + C(shop)", loss=loss)
    assert model.estimates["x"] == close(long_way.estimates["x"], 1e-7)
    assert model.std_errors["x"] == close(long_way.std_errors["x"], 1e-7)


def test_every_likelihood_has_its_fields_in_the_schema():
    own = {kind: each for kind, each in LIKELIHOODS.items() if each.__module__.startswith("ordinate.")}
    live = {kind: {field.name for field in fields(each)} for kind, each in own.items()}
    assert live == {each.__name__: set(each.__struct_fields__) for each in get_args(schema.Likelihood)}
