"""`--target` on the regression tables of TabArena, against the errors that its maintainers published."""

import json
import time

import numpy as np
import polars as pl

import ordinate as od
from accuracy.quality import REFERENCE

PEERS = {"lightgbm": "LightGBM", "catboost": "CatBoost", "ebm": "EBM"}  # each with its defaults


def tabarena():
    folder = REFERENCE / "tabarena"
    if not folder.exists():
        print("\nTabArena: skipped. Set ORDINATE_REFERENCE_DATA to a folder that has tabarena/.")
        return
    print("\nTabArena: held-out RMSE over tuned CatBoost's, and the seconds of --target")
    print(f"  {'':16}" + "".join(f"{title:>10}" for title in ("--target", "--auto", *PEERS.values())))
    rows = []
    for name, published in json.loads((folder / "published.json").read_text()).items():
        table, target = pl.read_parquet(folder / f"{name}.parquet"), published["target"]
        training, held = (table.filter(held_out=is_held).drop("held_out") for is_held in (False, True))
        start = time.perf_counter()
        models = [od.fit(training, target=target)]
        seconds = time.perf_counter() - start
        models.append(od.fit(training, f"`{target}` ~ .", auto=True))
        errors = [model.score(held).rmse for model in models] + [published[peer] for peer in PEERS]
        rows.append(np.divide(errors, published["catboost_tuned"]))
        print(
            f"  {name:16}" + "".join(f"{ratio:10.3f}" for ratio in rows[-1]) + f"{seconds:8.1f} s", flush=True
        )
    print(
        f"  {'geometric mean':16}" + "".join(f"{ratio:10.3f}" for ratio in np.exp(np.log(rows).mean(axis=0)))
    )
