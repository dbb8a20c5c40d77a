"""A panel with shops, firms and regions, and textbook linear algebra to check fits of it against."""

import numpy as np
import polars as pl

import ordinate as od


def panel(n=300, seed=0, shops=12):
    rng = np.random.default_rng(seed)
    shop = rng.integers(0, shops, n)
    a, b, c = 50 + 3 * shop + rng.normal(size=n), rng.normal(0, 20, n), rng.uniform(0, 6, n)
    noise = rng.normal(size=n) * (0.5 + c / 4)
    return pl.DataFrame(
        {
            "y": 2 * a - 0.05 * b + np.sin(c) + rng.normal(0, 5, shops)[shop] + noise,
            "a": a,
            "b": b,
            "c": c,
            "shop": [f"s{i}" for i in shop],
            "firm": rng.integers(0, 25, n),
            "region": rng.choice(["east", "north", "west"], n),
            "w": rng.uniform(0.3, 3, n),
            "count": rng.integers(1, 4, n),
            "fold": np.arange(n) % 4,
        }
    )


def dummies(column):
    return (column.to_numpy()[:, None] == np.unique(column)).astype(float)


def demeaned(values, levels, weights):
    d = dummies(levels)
    return values - d @ (((d.T * weights) @ values).T / (weights @ d)).T


def ridge(x, y, weights, penalty):
    """θ, A⁻¹ and each row's leverage, where A = X'WX + diag(penalty)."""
    inverse = np.linalg.inv((x.T * weights) @ x + np.diag(penalty))
    return inverse @ (x.T * weights) @ y, inverse, weights * np.einsum("ij,jk,ik->i", x, inverse, x)


def reloaded(model, folder):
    model.save(folder / "model.json")
    return od.load(folder / "model.json")
