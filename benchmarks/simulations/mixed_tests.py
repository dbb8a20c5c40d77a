"""The size of the tests between mixed models, and how often `diagnose` finds a slope that varies."""

import numpy as np

import ordinate as od

_RUNS = 300
_COMPARISONS = {  # the spread of the intercepts, and two formulas of which the first is true
    "A term that varies within levels": (1, "y ~ x + (1 | g)", "y ~ x + v + (1 | g)"),
    "A term that is constant within levels": (1, "y ~ x + (1 | g)", "y ~ x + z + (1 | g)"),
    "A random intercept": (0, "y ~ x", "y ~ x + (1 | g)"),
    "A random slope": (1, "y ~ x + (1 | g)", "y ~ x + (x | g)"),
}
_NOISES = {
    "Gaussian": lambda rng, x, g: rng.normal(size=len(x)),
    "Student's t on 3 df": lambda rng, x, g: rng.standard_t(3, len(x)) / 3**0.5,
    "Growing with |x|": lambda rng, x, g: rng.normal(size=len(x)) * (0.2 + np.abs(x)) / 1.17,
}


def rows(rng, levels, size, intercepts=1.0, slopes=0.0, noise="Gaussian"):
    g = np.repeat(np.arange(levels), size)
    (x, v), (z, own_intercepts, own_slopes) = rng.normal(size=(2, len(g))), rng.normal(size=(3, levels))[:, g]
    y = intercepts * own_intercepts + (1 + slopes * own_slopes) * x + _NOISES[noise](rng, x, g)
    return {"g": g, "x": x, "v": v, "z": z, "y": y}


def rejects(data, small, large):
    return od.compare(od.fit(data, small), od.fit(data, large))["p_value"][1] < 0.05


def is_found(data):
    return any("The slope of x" in each for each in od.fit(data, "y ~ x + (1 | g)").diagnose(data).findings)


def coverage(rng, levels):
    """Of the 95% intervals of rows that have no group, each from a new level."""
    model, new = od.fit(rows(rng, levels, 8, slopes=0.7), "y ~ x + (x | g)"), rows(rng, 300, 1, slopes=0.7)
    found = model.predict({"x": new["x"]}, interval="prediction")
    return np.mean((found["lower"].to_numpy() < new["y"]) & (new["y"] < found["upper"].to_numpy()))


def mixed_tests():
    rng = np.random.default_rng(0)
    print(f"\nTrue nulls that compare rejects at 5%, in {_RUNS} tables of 8 and of 40 levels of ten rows")
    for name, (spread, *formulas) in _COMPARISONS.items():
        found = [[rejects(rows(rng, n, 10, spread), *formulas) for _ in range(_RUNS)] for n in (8, 40)]
        print(f"  {name:40}" + "".join(f"{share:8.1%}" for share in np.mean(found, axis=1)), flush=True)
    print("\nTables in which diagnose finds a varying slope, where the slopes' spread is 0, σ/4 and σ/2")
    for levels, size, noise in [*((30, 20, noise) for noise in _NOISES), (200, 5, "Gaussian")]:
        shares = (
            np.mean([is_found(rows(rng, levels, size, 1, slopes, noise)) for _ in range(runs)])
            for slopes, runs in ((0, _RUNS), (0.25, _RUNS // 3), (0.5, _RUNS // 3))
        )
        print(f"  {f'{levels} × {size} rows, {noise}':40}" + "".join(f"{s:8.1%}" for s in shares), flush=True)
    print("\nNew levels' rows within the population's 95% interval")
    rng = np.random.default_rng(0)
    for levels in (6, 25):
        print(f"  {f'{levels} levels':40}{np.mean([coverage(rng, levels) for _ in range(_RUNS // 3)]):8.1%}")
