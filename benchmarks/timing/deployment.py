"""The size of a model's file, and the time that its query takes in each database."""

import sys
import time

import polars as pl
from common import DATA, HERE, agree

import ordinate as od

ROWS = 60_000


def deployment():
    sys.path.append(str(HERE.parent / "tests"))
    from databases import OPENERS, Database

    houses = pl.read_csv(HERE.parent / "examples" / "ames.csv")
    joint = f"Sale_Price ~ . + smooth({', '.join(houses.columns[1:13])}, df=1000)"
    models = {
        "Ames, --target at --order 2": od.fit(houses, target="Sale_Price", order=2),
        "Ames, --auto and 1,000 centres in 12 columns": od.fit(houses, joint, auto=True),
    }
    rows = houses.sample(ROWS, with_replacement=True, seed=0).with_columns(row=pl.int_range(ROWS))
    DATA.mkdir(exist_ok=True)
    for work, model in models.items():
        model.save(path := DATA / "model.json", slim=True)
        found = {"slim file, MB": path.stat().st_size / 1e6}
        model.save(path)
        found["file, MB"] = path.stat().st_size / 1e6
        loaded, found["loading, s"] = timed(od.load, path)
        for dialect, opener in OPENERS.items():
            query = loaded.to_sql("houses", dialect, keep="row")
            with opener() as connection:
                Database(dialect, connection).load(rows, "houses")
                connection.execute("ANALYZE")
                scores, found[f"{dialect}, s"] = timed(fetched, connection, query)
            answers = {"predict": model.predict(rows)["prediction"], dialect: [y for _, y in sorted(scores)]}
            agree(work, answers, 1e-10)
        print(f"\n{work}: {len(model.estimates):,} coefficients, {ROWS:,} rows")
        for name, value in found.items():
            print(f"  {name:38}{value:10.3g}", flush=True)


def fetched(connection, query):
    return connection.execute(query).fetchall()


def timed(call, *arguments):
    start = time.perf_counter()
    return call(*arguments), time.perf_counter() - start
