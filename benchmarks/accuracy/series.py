"""Forecasts of the tourism and M4 competitions' series by a target with a time column."""

import os
import time
from pathlib import Path

import numpy as np
import polars as pl

import ordinate as od

# The horizon, the season of MASE, and the published MASE of exponential smoothing or of M4's winner.
SETS = {
    "tourism_monthly": (24, 12, 1.54),
    "tourism_quarterly": (8, 4, 1.59),
    "m4_hourly": (48, 24, 0.893),
    "m4_weekly": (13, 1, 2.356),
}


def scores(table, horizon, season):
    """Of a table of series, t, y and held_out: MASE, the last season's, coverage, and RMSE over stated."""
    past = table.filter(~pl.col("held_out")).drop("held_out").sort("series", "t")
    model = od.fit(past, target="y", time="t", series="series", horizon=horizon)
    found = model.forecast(past, horizon, level=0.9).join(table, on=["series", "t"])
    assert len(found) == table["held_out"].sum()
    y, t = pl.col("y"), pl.col("t")
    each = past.group_by("series").agg(scale=y.diff(season).abs().mean(), end=t.max(), last=y.tail(season))
    found = found.join(each, on="series").with_columns(
        naive=pl.col("last").list.get((t - pl.col("end") - 1) % season)
    )
    mase, naive = ((found[name] - found["y"]).abs() / found["scale"] for name in ("prediction", "naive"))
    covered = found.select(y.is_between("lower", "upper").fill_null(False).mean()).item()
    rmse = np.sqrt(((found["prediction"] - found["y"]) ** 2).mean())
    return mase.mean(), naive.mean(), covered, rmse / model.details["held_out_rmse"]


def series():
    print("\nMASE on the competitions' own test periods, and the coverage of 90% intervals")
    folder = Path(os.environ.get("ORDINATE_REFERENCE_DATA", "")) / "series"
    if not folder.is_dir():
        print("  Skipped: ORDINATE_REFERENCE_DATA must name a folder that has series/.")
        return
    print(
        f"  {'':18}{'MASE':>7}{'Published':>11}{'Naive':>7}{'Covered':>9}{'RMSE / stated':>15}{'Seconds':>9}"
    )
    for name, (horizon, season, published) in SETS.items():
        start = time.perf_counter()
        mase, naive, covered, ratio = scores(pl.read_parquet(folder / f"{name}.parquet"), horizon, season)
        figures = f"{mase:7.3f}{published:11.3f}{naive:7.3f}{covered:9.1%}{ratio:15.2f}"
        print(f"  {name:18}{figures}{time.perf_counter() - start:9.1f}", flush=True)
