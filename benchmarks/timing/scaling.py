"""How each feature's time and memory grow with ten times the rows, the columns and the levels (Linux).

Work that is linear grows at most tenfold. Moments are square in the columns, so there a hundredfold is fair.
"""

import ctypes
import json
import subprocess
import sys
import tempfile
import time
import warnings
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
from common import HERE, RESULTS

import ordinate as od

ROWS, COLUMNS = 20_000, 4
FAIR = {"rows": 15, "columns": 100, "levels": 15}
SERIES = {"time": "t", "series": "g"}
FEW_MEGABYTES = 5  # less than this is the allocator's noise


@cache
def table(rows, columns, levels):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((columns, rows)) + rng.standard_normal(rows) + 3
    g, h = rng.integers(0, levels, (2, rows))
    z, w = rng.standard_normal(rows), rng.uniform(0.5, 2, rows)
    d = z + rng.standard_normal(rows)
    y = x[::2].sum(axis=0) + d + np.sin(g) + np.cos(h) + rng.standard_normal(rows)
    numbers = {f"x{j}": column for j, column in enumerate(x)}
    mean = np.exp(1 + (x[0] - 3 + np.sin(g)) / 4)
    others = {
        "yes": rng.binomial(1, mean / (3 + mean)),
        "count": rng.poisson(mean),
        "amount": rng.gamma(4, mean),
    }
    data = pl.DataFrame({"y": y, "d": d, "z": z, "w": w, "g": g, "h": h} | others | numbers)
    return data.with_columns(t=pl.int_range(pl.len()).over("g")), list(numbers)


def fit(rest="", each="{}", response="y", **options):
    """A feature takes a table and its columns, and returns the work to measure."""

    def prepared(data, names):
        return partial(fitted, data, f"{response} ~ {' + '.join(map(each.format, names))} {rest}", **options)

    return prepared


def fitted(data, formula, **options):
    model = od.fit(data, formula, **options)
    model.coefficients  # noqa: B018  the errors are part of the work
    return model


def folds(data, names):
    return partial(od.evaluate, data, f"y ~ {' + '.join(names)} + C(g)", folds=5)


def rolling(data, names):
    return partial(od.rolling, data, f"y ~ {' + '.join(names)}", window=60, **SERIES)


def then(use, feature):
    return lambda data, names: partial(use, feature(data, names)(), data)


def saved_and_loaded(model, _):
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, "model.json"))
        return od.load(Path(folder, "model.json"))


# Each feature, and the levels of its small case, if it has any.
FEATURES = {
    "plain": (fit(), None),
    "weights": (fit(weights="w"), None),
    "categories": (fit("+ C(g)"), 100),
    "splines": (fit(each="bs({}, df=5)"), None),
    "smooth": (fit("+ smooth(d) + smooth(z)"), None),
    "absorbed": (fit("| g"), 300),
    "absorbed, two": (fit("| g + h"), 300),
    "pooled": (fit("+ (1 | g)"), 300),
    "instruments": (fit("| d ~ z"), None),
    "HC3": (fit("+ C(g)", se="HC3"), 300),
    "clusters": (fit(cluster="g"), 300),
    "by": (fit(by="g"), 100),
    "ridge": (fit("+ C(g)", penalty=od.Ridge()), 300),
    "lasso": (fit("+ C(g)", penalty=od.Lasso()), 50),
    "Bayes": (fit("+ C(g)", penalty=od.Bayes()), 300),
    "Huber": (fit("+ C(g)", loss=od.Huber()), 300),
    "Huber, HC1": (fit("+ C(g)", loss=od.Huber(), se="HC1"), 300),
    "quantile": (fit("+ C(g)", loss=od.Quantile(0.9)), 20),
    "quantile, many": (fit("+ C(g)", loss=od.Quantile(0.9)), 300),
    "binomial": (fit("+ C(g)", response="yes", family="binomial"), 300),
    "Poisson": (fit("+ C(g)", response="count", family="poisson"), 300),
    "gamma": (fit("+ C(g)", response="amount", family="gamma"), 300),
    "noise": (fit("+ C(g)", noise="d + z"), 300),
    "noise, auto": (fit("+ C(g)", noise="auto"), 300),
    "random slopes": (fit("+ d + (d | g)"), 300),
    "absorbed slopes": (fit("| g[d]"), 300),
    "lags": (fit("+ lag(y) + lag(d, 2)", **SERIES), 100),
    "rolling": (rolling, 100),
    "forecast": (then(lambda model, data: model.forecast(data, 10), fit(each="lag({}, 10)", **SERIES)), 100),
    "forecast, auto": (
        lambda data, _: lambda: od.fit(data["y", "t", "g"], target="y", **SERIES).forecast(data, 10),
        30,
    ),
    "folds": (folds, 100),
    "predict": (then(lambda model, data: model.predict(data), fit("+ C(g)")), 100),
    "intervals": (then(lambda model, data: model.predict(data, interval="prediction"), fit("+ C(g)")), 300),
    "predict, by": (then(lambda model, data: model.predict(data), fit(by="g")), 100),
    "explain": (then(lambda model, data: model.explain(data), fit("+ C(g)")), 100),
    "save and load": (then(saved_and_loaded, fit("+ C(g)")), 100),
}


def megabytes(field):
    with open("/proc/self/status") as status:
        return next(int(line.split()[1]) for line in status if line.startswith(field)) * 1024 / 1e6


def measured(work):
    """Seconds of processor time, and the peak of memory above what the process held before."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # starts the peak afresh
    held, start = megabytes("VmRSS"), time.process_time()
    work()
    return time.process_time() - start, megabytes("VmHWM") - held


def measure_all(names):
    warnings.simplefilter("ignore")
    for name in names or FEATURES:
        feature, levels = FEATURES[name]
        small = {"rows": ROWS, "columns": COLUMNS, "levels": levels or 1}
        ways = [way for way in small if levels or way != "levels"]
        sizes = {"small": small} | {way: small | {way: 10 * small[way]} for way in ways}
        feature(*table(**small))()  # imports are not what grows
        found = {way: measured(feature(*table(**size))) for way, size in sizes.items()}
        print(json.dumps([name, found]), flush=True)


def growth(way, small, large):
    slower, larger = large[0] / small[0], max(large[1], FEW_MEGABYTES) / max(small[1], FEW_MEGABYTES)
    return f"{slower:9.1f}×{larger:6.1f}× {'!' if max(slower, larger) > FAIR[way] else ' '}"


def scaling():
    print(
        f"\nGrowth of processor time and peak memory from {ROWS:,} rows and {COLUMNS} columns; ! is a cliff"
    )
    print(f"  {'':16}{'levels':>7}{'small':>10}{'':8}" + "".join(f"{'10× ' + way:>17}  " for way in FAIR))
    # A process of its own, whose BLAS has no idle threads to spin and be counted.
    command = ["env", "OPENBLAS_NUM_THREADS=1", sys.executable, "-m", __name__]
    with subprocess.Popen(command, cwd=HERE, stdout=subprocess.PIPE) as process:
        for name, found in map(json.loads, process.stdout):
            small = found["small"]
            grown = "".join(growth(way, small, found[way]) for way in FAIR if way in found)
            print(
                f"  {name:16}{FEATURES[name][1] or '':7}{small[0]:8.3f} s{small[1]:5.0f} MB{grown}",
                flush=True,
            )
            seconds, peaks = ({way: pair[i] for way, pair in found.items()} for i in (0, 1))
            RESULTS[f"Scaling, {name}"] = {"seconds": seconds, "megabytes": peaks}
    if process.returncode:
        raise SystemExit("The scaling benchmark failed.")


if __name__ == "__main__":
    measure_all(sys.argv[1:])
