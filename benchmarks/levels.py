"""How time and memory grow with the levels of a category. Each fit is a process of its own (Linux)."""

import json
import subprocess
import sys
import time

import numpy as np
import polars as pl
from common import DATA, report

import ordinate as od

FORMULA = "y ~ x1 + x2 + x3"


def table_file(count, kind):
    """Shuffled rows: ten for each level of g, and one for each pair of a and b."""
    path = DATA / f"levels-{kind}-{count}.parquet"
    if not path.exists():
        rng = np.random.default_rng(0)
        row, side = rng.permutation(count), int(count**0.5)
        numbers = {name: rng.standard_normal(count) for name in ("y", "x1", "x2", "x3")}
        table = pl.DataFrame(numbers | {"g": row // 10, "a": row // side, "b": row % side})
        if kind == "text":
            table = table.with_columns(pl.format("id-{}", name).alias(name) for name in "gab")
        DATA.mkdir(exist_ok=True)
        table.write_parquet(path)
    return path


def tenfold(work, count, kind, formula, *clusters):
    files = {rows: table_file(rows, kind) for rows in (count, 10 * count)}
    measured(f"{work}, {kind} labels", files, formula, *clusters)


def measured(work, files, formula, *clusters):
    """`files` has a path for each number of rows."""
    seconds, megabytes = {}, {}
    for rows, path in files.items():
        command = [sys.executable, __file__, path, formula, *clusters]
        runs = [json.loads(subprocess.check_output(command)) for _ in range(3)]
        seconds[f"{rows:,} rows"], megabytes[f"{rows:,} rows"] = np.median(runs, axis=0).tolist()
    report(work, seconds, megabytes)


def levels():
    for kind in ("integer", "text"):
        tenfold("Absorbing a level for every ten rows", 1_000_000, kind, f"{FORMULA} | g")
        tenfold("Two-way clusters, one row a pair", 300_000, kind, FORMULA, "a", "b")


def measure(path, formula, *clusters):
    """Return the seconds of one fit, and the peak megabytes of the process."""
    options = {"cluster": list(clusters)} if clusters else {}
    od.fit(pl.read_parquet(path, n_rows=20_000), formula, **options)  # imports are not what grows
    start = time.perf_counter()
    od.fit(path, formula, **options)
    seconds = time.perf_counter() - start
    with open("/proc/self/status") as status:
        return seconds, next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6


if __name__ == "__main__":
    print(json.dumps(measure(*sys.argv[1:])))
