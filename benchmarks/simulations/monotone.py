"""Whether the intervals of a monotone fit cover a known truth, and what the constraint does to the error."""

import numpy as np

import ordinate as od

TRUTHS = {
    "flat": lambda x, z: 0 * x + z,
    "gentle": lambda x, z: x + z,
    "step": lambda x, z: 3 * np.tanh(20 * x - 10) + z,
    "steep pair": lambda x, z: 12 * np.maximum(x - 0.4, 0) * z,
}
FITS = {"formula": {"formula": "y ~ smooth(x, 20) + z + smooth(x, z, df=6)"}, "target": {"target": "y"}}
_ROWS, _REPEATS = 200, 40


def _scores(truth, options, seed):
    rng = np.random.default_rng(seed)
    x, z = rng.uniform(0, 1, (2, _ROWS + 1000))
    mean = truth(x, z)
    y, old, new = mean + rng.normal(size=len(x)), slice(_ROWS), slice(_ROWS, None)
    model = od.fit({"x": x[old], "z": z[old], "y": y[old]}, conformal=True, **options)
    scores = []
    for kind, values in ("confidence", mean), ("prediction", y), ("conformal", y):
        found = model.predict({"x": x[new], "z": z[new]}, interval=kind, level=0.9)
        lower, upper = found["lower"].to_numpy(), found["upper"].to_numpy()
        scores.append(np.mean((lower <= values[new]) & (values[new] <= upper)))
    return [*scores, np.mean((found["prediction"].to_numpy() - mean[new]) ** 2)]


def monotone():
    print("\nCoverage of 90% intervals, and the RMSE of the mean: with x rising, then with x free")
    print(f"  {'':20}" + 2 * f"{'confidence':>12}{'prediction':>12}{'conformal':>12}{'RMSE':>8}")
    for name, truth in TRUTHS.items():
        for way, options in FITS.items():
            line = f"  {name:12}{way:8}"
            for given in {"x": "rising"}, None:
                each = [_scores(truth, options | {"monotone": given}, seed) for seed in range(_REPEATS)]
                *shares, squares = np.mean(each, axis=0)
                line += "".join(f"{share:12.1%}" for share in shares) + f"{squares**0.5:8.3f}"
            print(line, flush=True)
