"""Predictions whose time is mostly set-up: one row at a time, and many small groups."""

import time
import warnings

import numpy as np
import polars as pl
from common import DATA, HERE, agree, arrays, medians, race, report
from sklearn.linear_model import LinearRegression

import ordinate as od

AMES = HERE.parent / "examples" / "ames.csv"
CALLS = 200


def many_groups(count=1_000_000, groups=10_000):
    """Each round predicts from a new fit, so that nothing is left over from an earlier prediction."""
    x, y = arrays(count, 3)
    labels = np.random.default_rng(1).integers(groups, size=count)
    table = pl.DataFrame(x, schema=["a", "b", "c"]).with_columns(y=y, g=labels)
    times = {"fit": [], "predict": [], "predict, with intervals": []}

    def timed(name, call, *arguments, **options):
        start = time.perf_counter()
        result = call(*arguments, **options)
        times[name].append(time.perf_counter() - start)
        return result

    for _ in range(3):
        for name, interval in (("predict", None), ("predict, with intervals", "prediction")):
            models = timed("fit", od.fit, table, "y ~ a + b + c", by="g")
            predicted = timed(name, models.predict, table, interval=interval)
    work, own = f"{count:,} rows in {groups:,} groups", labels == labels[0]
    peer = LinearRegression().fit(x[own], y[own]).predict(x[own])
    agree(work, {"Ordinate": predicted["prediction"].to_numpy()[own], "scikit-learn": peer}, 1e-9)
    report(work, medians(times))


def ames_model():
    """Fitting it takes longer than all the rest, so it is kept with the data."""
    path = DATA / "ames-auto.json"
    if not path.exists():
        DATA.mkdir(exist_ok=True)
        od.fit(AMES, "log(Sale_Price) ~ .", auto=True).save(path)
    return od.load(path)


def one_row():
    x, y = arrays(1_000, 3)
    model = od.fit({"y": y, **dict(zip("abc", x.T))}, "y ~ a + b + c")
    peer, row = LinearRegression().fit(x, y), {name: [value] for name, value in zip("abc", x[0].tolist())}
    auto, house = ames_model(), pl.read_csv(AMES, n_rows=1).to_dict(as_series=False)

    def repeated(call, compared=True):
        def run():
            for _ in range(CALLS):
                answer = call()
            return answer if compared else None

        return run

    contenders = {
        "Ordinate": repeated(lambda: model.predict(row)["prediction"][0]),
        "scikit-learn, a bare array": repeated(lambda: peer.predict(x[:1])[0]),
        "Ordinate, the --auto model of Ames": repeated(lambda: auto.predict(house), compared=False),
    }
    race(f"Predicting one row, {CALLS} times", contenders, rounds=3)


def latency():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        many_groups()
        one_row()
