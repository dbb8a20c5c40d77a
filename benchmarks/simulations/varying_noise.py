"""How often the intervals of a fit with a formula for its noise cover, on simulated tables of few rows."""

import contextlib
import warnings

import numpy as np
import polars as pl

import ordinate as od

_TABLES, _NEW_ROWS = 500, 1_000
_SLOPES, _NOISE_SLOPES = np.array([2.0, -1.0]), np.array([0.5, 1.0])


def made(count, rng):
    """σ grows twentyfold from the calmest row to the wildest."""
    x, z, is_wild = rng.uniform(0, 4, count), rng.normal(size=count), rng.permutation(count) < 0.3 * count
    sigma = np.exp(-1 + _NOISE_SLOPES @ [x, is_wild])
    y = 1 + _SLOPES @ [x, z] + sigma * rng.normal(size=count)
    return pl.DataFrame({"x": x, "z": z, "site": np.where(is_wild, "wild", "calm"), "y": y, "sigma": sigma})


def predictions_covered(model, new):
    """Of all the rows, the calmest fifth and the wildest."""
    bounds = model.predict(new, interval="prediction", level=0.9)
    hits = new["y"].is_between(bounds["lower"], bounds["upper"]).to_numpy()
    fifths = np.array_split(hits[new["sigma"].arg_sort()], 5)
    return hits.mean(), fifths[0].mean(), fifths[-1].mean()


def slopes_covered(table, truth):
    low, high = table["conf_low"].to_numpy()[1:], table["conf_high"].to_numpy()[1:]
    return np.mean((low <= truth) & (truth <= high))


def figures(rows, new):
    model, even = od.fit(rows, "y ~ x + z", noise="x + site"), od.fit(rows, "y ~ x + z")
    slopes = slopes_covered(model.coefficients, _SLOPES), slopes_covered(model.noise, _NOISE_SLOPES)
    return *predictions_covered(model, new), *predictions_covered(even, new)[1:], *slopes


def varying_noise():
    print("\nA formula for the noise: 90% of new rows, the same without it, and 95% of slopes")
    titles = "rows", "no fit", "all", "calm", "wild", "calm", "wild", "of mean", "of noise"
    print("".join(f"{title:>9}" for title in titles))
    for count in (12, 20, 40, 100, 400):
        rng, found = np.random.default_rng(count), []
        for _ in range(_TABLES):
            with warnings.catch_warnings(), contextlib.suppress(od.DataError):
                warnings.simplefilter("ignore", od.OrdinateWarning)
                found.append(figures(made(count, rng), made(_NEW_ROWS, rng)))
        shares = 1 - len(found) / _TABLES, *np.mean(found, axis=0)
        print(f"{count:9}" + "".join(f"{share:9.1%}" for share in shares), flush=True)
