"""The coverage of forecasts from written formulas, on one simulated series at a time."""

import numpy as np
from scipy.signal import lfilter

import ordinate as od

_STEPS, _RUNS = 12, 100


def _noise(rng, periods, persistence):
    return lfilter([1], [1, -persistence], rng.normal(size=periods + 100))[100:]


def _counts(rng, periods):
    counts = [20]
    for _ in range(periods):
        counts.append(rng.poisson(np.exp(1.5 + 0.5 * np.log(counts[-1] + 1))))
    return np.array(counts[1:], float)


CASES = [
    ("autoregression", "y ~ lag(y)", lambda rng, n: _noise(rng, n, 0.7), None),
    ("logged", "log(y) ~ lag(log(y))", lambda rng, n: np.exp(0.4 * _noise(rng, n, 0.7)), None),
    ("counts", "y ~ log(lag(y) + 1)", _counts, "poisson"),
    ("random walk", "diff(y) ~ 1", lambda rng, n: _noise(rng, n, 1), None),
    ("random walk", "y ~ lag(y)", lambda rng, n: _noise(rng, n, 1), None),
    ("trend with streaks", "y ~ t", lambda rng, n: np.arange(n) + _noise(rng, n, 0.8), None),
]


def formula_forecasts():
    print(f"\nCoverage of 90% intervals over {_STEPS} steps, from 40 and from 200 periods")
    for name, formula, simulate, family in CASES:
        shares = []
        for periods in (40, 200):
            hits = []
            for seed in range(_RUNS):
                past, later = np.split(simulate(np.random.default_rng(seed), periods + _STEPS), [periods])
                data = {"t": np.arange(periods), "y": past}
                found = od.fit(data, formula, time="t", family=family).forecast(data, _STEPS, level=0.9)
                hits.append((found["lower"].to_numpy() <= later) & (later <= found["upper"].to_numpy()))
            shares.append(np.mean(hits))
        print(f"  {name:20}{formula:22}" + "".join(f"{share:7.1%}" for share in shares), flush=True)
