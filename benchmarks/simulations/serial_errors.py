"""How often errors that follow a time column cover, and the size and power of Breusch–Godfrey's test."""

import numpy as np
import polars as pl
from scipy.signal import lfilter

import ordinate as od

_RUNS = 300
_SETTLING = 50  # periods that are thrown away


def table(**columns):
    shop, t = np.indices(columns["y"].shape)
    columns |= {"shop": shop, "t": t}
    return pl.DataFrame({name: values[:, _SETTLING:].ravel() for name, values in columns.items()})


def covers(rng, shops, periods, correlation):
    """Half of the variance of x and of the noise is shared by the shops."""
    size = periods + _SETTLING
    x, y = lfilter([1], [1, -correlation], rng.normal(size=(2, shops, size)) + rng.normal(size=(2, 1, size)))
    model = od.fit(table(x=x, y=y), "y ~ x" + " | shop" * (shops > 1), time="t", se="HAC")
    row = model.coefficients.row(-1, named=True)
    return row["conf_low"] < 0 < row["conf_high"]


def rejects(rng, shops, periods, shared, correlation):
    """Whether p is under 0.05, and whether there is a finding."""
    x, noise = rng.normal(size=(2, shops, periods + _SETTLING))
    noise = lfilter([1], [1, -correlation], noise + shared * rng.normal(size=periods + _SETTLING))
    data = table(x=x, y=lfilter([1], [1, -0.5], x + noise + rng.normal(size=(shops, 1))))
    model = od.fit(data, "y ~ x + lag(y)" + " | shop" * (shops > 1), time="t", series="shop")
    row = model.diagnose(data).checks.filter(check="serial correlation").row(0, named=True)
    return row["p_value"] < 0.05, row["finding"] is not None


def serial_errors():
    coverage()
    size_and_power()


def coverage():
    rng, lengths = np.random.default_rng(0), (10, 30, 200)
    print(f"\nHAC intervals of 95% that cover, in {_RUNS} tables of each of {lengths} periods")
    for shops in (1, 15):
        for correlation in (0, 0.5, 0.8):
            found = [[covers(rng, shops, n, correlation) for _ in range(_RUNS)] for n in lengths]
            label = f"{shops} series, correlation {correlation}"
            print(f"  {label:40}" + "".join(f"{share:8.1%}" for share in np.mean(found, axis=1)), flush=True)


def size_and_power():
    rng = np.random.default_rng(0)
    print("\nBeside lag(y): p < 0.05 and findings, with independent errors and with a correlation of 0.3")
    for shops, periods, shared in ((1, 30, 0), (1, 500, 0), (200, 6, 0), (50, 30, 0), (50, 30, 1)):
        shares = [
            np.mean([rejects(rng, shops, periods, shared, correlation) for _ in range(runs)], axis=0)
            for correlation, runs in ((0, _RUNS), (0.3, _RUNS // 3))
        ]
        label = f"{shops} × {periods} rows" + ", shared shocks" * shared
        print(f"  {label:40}" + "".join(f"{share:8.1%}" for share in np.ravel(shares)), flush=True)
