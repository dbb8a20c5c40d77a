"""Ordinary jobs whose shape could make them far slower or larger than they need be."""

import numpy as np
import polars as pl
from common import DATA, race, race_processes
from scipy import sparse
from sklearn import linear_model
from sklearn.preprocessing import OneHotEncoder

import ordinate as od
from ordinate import sklearn as ours


def sparse_ridge(kind, x, rng):
    y = x @ rng.standard_normal(x.shape[1]) + rng.standard_normal(x.shape[0])
    contenders = {
        "Ordinate": lambda: ours.Ridge().fit(x, y).coef_,
        "scikit-learn": lambda: linear_model.Ridge().fit(x, y).coef_,
    }
    # scikit-learn stops at its default tol, which leaves two or three digits.
    race(f"Ridge, {kind} {x.shape[0]:,}×{x.shape[1]:,}", contenders, rounds=3, tolerance=0.05)


def long_cells():
    """100,000 cells of 8 kB: a CSV of 800 MB, and a Parquet file with row groups of 16 MB."""
    DATA.mkdir(exist_ok=True)
    csv, parquet, model = (DATA / f"long-cells.{ending}" for ending in ("csv", "parquet", "json"))
    if not model.exists():
        rng, count = np.random.default_rng(0), 100_000
        letters = rng.integers(97, 123, count + 8000, dtype=np.uint8).tobytes().decode()
        x, noise = rng.standard_normal((2, count))
        table = pl.DataFrame({"x": x, "y": x + noise, "text": [letters[i : i + 8000] for i in range(count)]})
        table.write_csv(csv)
        table.write_parquet(parquet, row_group_size=2000)
        od.fit(table, "y ~ x").save(model)
    return model, csv, parquet


def cliffs():
    rng = np.random.default_rng(0)
    sparse_ridge(
        "sparse", sparse.random_array((20_000, 3_900), density=10 / 3_900, format="csr", rng=rng), rng
    )
    levels = rng.integers(0, [2000, 1000, 500, 373, 20, 5, 2], (20_000, 7))
    sparse_ridge("one-hot", OneHotEncoder().fit_transform(levels), rng)
    model, *paths = long_cells()
    for path in paths:
        output = DATA / f"long-cells-predicted{path.suffix}"
        commands = {"Ordinate": ("ordinate_predict", model, path, output, "--keep", "text")}
        race_processes(f"Predict, keeping 800 MB of text, {path.suffix[1:]}", commands, 1, tolerance=None)
        output.unlink()
