"""How the time grows with the levels of a category that is not absorbed."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
from common import race, realistic

import ordinate as od

FORMULA = "y ~ x1 + x2 + x3 + C(g)"


def table(levels, count=20_000):
    """Shuffled text labels, of which some are far commoner than others."""
    rng = np.random.default_rng(0)
    uneven = (levels * rng.random(count - levels) ** 2).astype(int)
    g, x = rng.permutation(np.append(np.arange(levels), uneven)), realistic(rng, count, 3)
    y = x @ (1 / x.std(axis=0)) + rng.standard_normal(levels)[g] + rng.standard_normal(count)
    labels = [f"shop-{name}" for name in rng.permutation(levels)[g]]
    return pl.DataFrame({"y": y, "x1": x[:, 0], "x2": x[:, 1], "x3": x[:, 2], "g": labels})


def timed(work, calls, rounds):
    """Their answers differ by design, so none is compared."""

    def run(call):
        call()
        return 0.0

    race(work, {name: partial(run, call) for name, call in calls.items()}, rounds)


def categories():
    with tempfile.TemporaryDirectory() as folder:
        works = {"Fitting": {}, "Saving": {}, "Loading": {}, "Ten folds of": {}}
        for levels in (300, 3_000):
            data, path = table(levels), Path(folder) / f"{levels}.json"
            calls = (
                partial(od.fit, data, FORMULA),
                partial(od.fit(data, FORMULA).save, path),
                partial(od.load, path),
                partial(od.evaluate, data, FORMULA, folds=10),
            )
            for work, call in zip(works.values(), calls):
                work[f"{levels:,} levels"] = call
        for name, calls in works.items():
            timed(f"{name} C(g) on 20,000 rows", calls, rounds=1 if "folds" in name else 3)
    fit = partial(od.fit, table(1_000), FORMULA)
    penalties = {"--ridge auto": od.Ridge(), "--lasso auto": od.Lasso()}
    calls = {name: partial(fit, penalty=penalty) for name, penalty in penalties.items()}
    timed("Tuning a penalty with 1,000 levels", calls, rounds=3)
