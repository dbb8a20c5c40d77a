"""Several absorbed categories, with errors clustered by worker."""

import numpy as np
import polars as pl
from common import DATA, race

import ordinate as od
from timing.levels import measured

FIRMS = 4_347
CASES = (
    ("worker + year", "random"),
    ("worker + firm + year", "random"),
    ("worker + firm + year", "thin"),
)


def table(count, firms):
    """Ten years for each worker. The firms are drawn at random, or form a ring that is thinly connected."""
    rng, row = np.random.default_rng(0), np.arange(count)
    worker, year = row // 10, row % 10
    firm = rng.integers(FIRMS, size=count) if firms == "random" else row % FIRMS
    effects = sum(rng.standard_normal(levels.max() + 1)[levels] for levels in (worker, firm, year))
    x = {f"x{j}": rng.standard_normal(count) + effects / j for j in (1, 2, 3)}
    y = x["x1"] - 2 * x["x2"] + x["x3"] / 2 + effects + rng.standard_normal(count)
    return pl.DataFrame({"y": y, **x, "worker": worker, "firm": firm, "year": year})


def table_file(count, firms):
    path = DATA / f"panel-{firms}-{count}.parquet"
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        table(count, firms).write_parquet(path)
    return path


def against_pyfixest(absorbed, firms, rounds=3):
    import pyfixest as pf

    data, formula = table(1_000_000, firms), f"y ~ x1 + x2 + x3 | {absorbed}"
    frame = data.to_pandas()

    def ours():
        return od.fit(data, formula, cluster="worker").coefficients["estimate"].to_list()

    def theirs(demeaner):
        options = {"vcov": {"CRV1": "worker"}, "fixef_rm": "none", "demeaner": demeaner}
        return lambda: pf.feols(formula, frame, **options).coef().tolist()

    contenders = {"Ordinate": ours, "pyfixest, LSMR": theirs(pf.LsmrDemeaner())}
    if firms == "random":  # on the ring, alternating projections crawl
        contenders["pyfixest, projections"] = theirs(pf.MapDemeaner())
    race(f"Absorbing {absorbed}, {firms} firms", contenders, rounds)


def panels():
    for absorbed, firms in CASES:
        against_pyfixest(absorbed, firms)
    for absorbed, firms in CASES:
        files = {rows: table_file(rows, firms) for rows in (1_000_000, 10_000_000)}
        measured(
            f"Absorbing {absorbed}, {firms} firms, from Parquet",
            files,
            f"y ~ x1 + x2 + x3 | {absorbed}",
            "worker",
        )
