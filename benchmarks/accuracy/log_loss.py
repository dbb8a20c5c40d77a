"""Held-out log loss on the UCI suite of probabilistic regression, with and without `noise="auto"`."""

import json
import time

import numpy as np
import pandas as pd

import ordinate as od
from accuracy.quality import REFERENCE

_PEERS = ("ngboost", "wasserstein_boosting", "deep_ensemble")


def splits(count):
    """Those of Hernández-Lobato and Adams (2015): twenty, or two for a large table."""
    state, cut = np.random.RandomState(1), round(0.9 * count)
    return [
        np.split(state.choice(count, count, replace=False), [cut]) for _ in range(20 if count < 2_000 else 2)
    ]


def figures(training, held, noise):
    start = time.process_time()
    model = od.fit(training, "y ~ .", auto=True, noise=noise)
    seconds = time.process_time() - start
    score, bounds = model.score(held), model.predict(held, interval="prediction", level=0.9)
    return score.log_loss, score.rmse, held["y"].between(bounds["lower"], bounds["upper"]).mean(), seconds


def uci():
    if not (folder := REFERENCE / "uci").is_dir():
        print("\nUCI: skipped. Set ORDINATE_REFERENCE_DATA to a folder that holds uci/.")
        return
    print("\nUCI: --auto, then with --noise auto; and the published log loss of three peers")
    titles = ["log loss", "RMSE", "in 90%", "CPU s"] * 2 + ["NGBoost", "WGBoost", "ensemble"]
    print(f"  {'':10}" + "".join(f"{title:>9}" for title in titles))
    rows = {}
    for name, published in json.loads((folder / "published.json").read_text()).items():
        table = pd.read_parquet(folder / f"{name}.parquet")
        found = [
            [figures(table.iloc[training], table.iloc[held], noise) for noise in (None, "auto")]
            for training, held in splits(len(table))
        ]
        rows[name] = [*np.mean(found, axis=0).ravel(), *map(published.get, _PEERS)]
        print(f"  {name:10}" + "".join(f"{figure:9.3f}" for figure in rows[name]), flush=True)
    print(f"  {'mean':10}" + "".join(f"{figure:9.3f}" for figure in np.mean(list(rows.values()), axis=0)))
