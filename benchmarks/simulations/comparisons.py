"""The error of Dunnett's p-values, and how often some interval of a family misses where nothing differs."""

import numpy as np
from scipy.special import ndtr

import ordinate as od
from ordinate.answers.comparisons.max_t import MaxT

_TRIALS = 500
_ARMS = np.repeat(np.arange(4), [8, 12, 16, 24])


def _tiny(rng):
    arms = np.repeat(np.arange(4), [2, 3, 3, 4])
    return {"arm": arms, "y": rng.normal(size=12)}, "", {}


def _unequal_noise(rng):
    return {"arm": _ARMS, "y": rng.normal(0, 3 / (1 + _ARMS))}, "", {"se": "HC3"}


def _clustered(rng):
    site = np.repeat(np.arange(20), 6)
    data = {"arm": site % 4, "site": site, "y": rng.normal(size=20)[site] + rng.normal(size=120)}
    return data, "", {"cluster": "site", "se": "HC2"}


def _random_sites(rng):
    return _clustered(rng)[0], " + (1 | site)", {}


def _counts(rng):
    return {"arm": _ARMS, "y": rng.poisson(5, len(_ARMS))}, "", {"family": "poisson"}


def _counts_classical(rng):
    return _counts(rng)[0], "", {"family": "poisson", "se": "classical"}


DESIGNS = {
    "12 rows": _tiny,
    "unequal noise, HC3": _unequal_noise,
    "20 clusters, HC2": _clustered,
    "20 random sites": _random_sites,
    "60 counts, HC1": _counts,
    "60 counts, classical": _counts_classical,
}
QUESTIONS = {
    "pairs, Tukey": {"pairwise": True},
    "control, Dunnett": {"contrasts": "control"},
}


def _exact(loadings, bound):
    """Correlations that are products of loadings leave one normal variable to integrate over."""
    z, rest = np.linspace(-9, 9, 1201), np.sqrt(1 - loadings**2)
    centres, weights = loadings * z[:, None], np.exp(-(z**2) / 2)
    inside = (ndtr((bound - centres) / rest) - ndtr((-bound - centres) / rest)).prod(axis=1)
    return 1 - weights @ inside / weights.sum()


def comparisons():
    print("\nThe largest error of Dunnett's p-values: of all, and of those below 0.1")
    bounds = np.arange(0.25, 6, 0.25)
    for count in (3, 10, 30, 100, 500):
        loadings = np.full(count, 0.5**0.5)
        largest = MaxT.of(np.maximum(np.outer(loadings, loadings), np.eye(count)))
        exact = np.array([_exact(loadings, bound) for bound in bounds])
        errors = np.abs([largest.exceeds(bound, np.inf) for bound in bounds] - exact)
        print(f"  {count:3} equal arms against a control {errors.max():9.0e}{errors[exact < 0.1].max():9.0e}")
    print(f"\nThe share of {_TRIALS:,} trials of four equal arms with some p-value below 0.05")
    print(f"  {'':20}" + "".join(f"{name:>18}" for name in QUESTIONS))
    for name, design in DESIGNS.items():
        rng, wrong = np.random.default_rng(0), []
        for _ in range(_TRIALS):
            data, more, options = design(rng)
            model = od.fit(data, f"y ~ C(arm){more}", **options)
            wrong.append(
                [model.means(data, "arm", **asked)["p_value"].min() < 0.05 for asked in QUESTIONS.values()]
            )
        print(f"  {name:20}" + "".join(f"{share:18.1%}" for share in np.mean(wrong, axis=0)), flush=True)
