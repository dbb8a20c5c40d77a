"""Speed and memory beside the peers. Each gets its own layout, untimed; we also give standard errors."""

import os
from types import SimpleNamespace
from unittest import mock

import numpy as np
import polars as pl
from common import DATA, HERE, arrays, race, race_processes, slopes
from sklearn import linear_model
from sklearn.model_selection import PredefinedSplit

import ordinate as od
from ordinate.kernels import dispatch
from ordinate.scan.partitions import Shuffled


def ours(x, y, kernel=None, **options):
    def call():
        with mock.patch.dict(os.environ, ORDINATE_KERNEL=kernel or dispatch.name()):
            model = od.fit_arrays(x, y, **options)
        return model.std_errors and slopes(model)

    return call


def peers(x, y):
    import polars_ds as pds
    from glum import GeneralizedLinearRegressor
    from polars_ds.linear_models import LR
    from statsmodels.regression.linear_model import OLS

    table, columns = pl.DataFrame(x).with_columns(y=y), np.asfortranarray(x)
    with_ones = np.asfortranarray(np.column_stack([x, np.ones(len(y))]))
    query = pds.lin_reg(*table.columns[:-1], target="y", add_bias=True, solver="choleskey", singular_x_tol=0)
    return {
        "polars-ds, frame": lambda: table.select(query).item().to_numpy()[:-1],
        "polars-ds, arrays": lambda: LR(has_bias=True, solver="choleskey").fit(columns, y[:, None]).coeffs(),
        "scikit-learn Ridge (Cholesky)": lambda: linear_model.Ridge(1e-9, solver="cholesky").fit(x, y).coef_,
        "glum": lambda: GeneralizedLinearRegressor(alpha=0).fit(columns, y).coef_,
        "scikit-learn LinearRegression": lambda: linear_model.LinearRegression().fit(columns, y).coef_,
        "statsmodels": lambda: OLS(y, with_ones, hasconst=True).fit(method="qr").params[:-1],
    }


def dense():
    for count, width in ((5_000_000, 10), (1_000_000, 100), (50_000, 1_000)):
        x, y = arrays(count, width)
        own = {"Ordinate": ours(x, y), "Ordinate, Fortran order": ours(np.asfortranarray(x), y)}
        if width < 500:
            own["Ordinate, portable kernel"] = ours(x, y, "portable")
        race(f"Arrays {count:,}×{width:,}", own | peers(x, y), rounds=3)


def tiny():
    x, y = arrays(100, 5)

    def fit():
        model = od.fit_arrays(x, y)
        return model.std_errors and slopes(model)

    def repeated(call):
        return lambda: [call() for _ in range(1000)][-1]

    contenders = {name: repeated(call) for name, call in {"Ordinate": fit, **peers(x, y)}.items()}
    race("Arrays 100×5, a thousand times", contenders, rounds=3)


def standardised(count, width):
    """As anyone would give them to a penalty or to SGD. They stay correlated."""
    x, y = arrays(count, width)
    return (x - x.mean(axis=0)) / x.std(axis=0), y


def tuning():
    x, y = standardised(500_000, 100)
    ridges = np.geomspace(1e-2, 1e6, 100)
    contenders = {"Ordinate": ours(x, y, penalty=od.Ridge(ridges, standardize=False))}
    contenders["scikit-learn RidgeCV"] = lambda: linear_model.RidgeCV(ridges).fit(x, y).coef_
    race("Ridge, 100 penalties by leave-one-out", contenders, rounds=3)
    columns = np.asfortranarray(x)
    contenders = {"Ordinate": ours(x, y, penalty=od.Lasso(standardize=False))}
    # With other folds, or its usual tolerance, the peer chooses a neighbouring penalty and is no faster.
    folds = Shuffled(tuple(range(10)), seed=1)(SimpleNamespace(rows=np.arange(len(y))))
    peer = linear_model.LassoCV(
        cv=PredefinedSplit(folds), eps=1e-4, precompute=True, tol=1e-7, max_iter=100_000, n_jobs=-1
    )
    contenders["scikit-learn LassoCV"] = lambda: peer.fit(columns, y).coef_
    race("Lasso, 100 penalties by 10 folds", contenders, rounds=3, tolerance=1e-5)
    contenders = {"Ordinate": ours(x, y, penalty=od.Bayes(standardize=False))}
    contenders["scikit-learn BayesianRidge"] = lambda: linear_model.BayesianRidge().fit(columns, y).coef_
    race("Bayes", contenders, rounds=3)


def sgd():
    x, y = standardised(500_000, 100)
    peer = linear_model.SGDRegressor(penalty=None, max_iter=5, tol=None, random_state=0)
    solver = od.SGD(epochs=5, tol=0)
    contenders = {"Ordinate": ours(x, y, solver=solver)}
    contenders["scikit-learn SGDRegressor"] = lambda: peer.fit(x, y).coef_
    race("Five epochs of SGD", contenders, rounds=3, tolerance=0.05)
    least = od.fit_arrays(x, y).sigma_ml ** 2
    excess = (
        od.fit_arrays(x, y, solver=solver).sigma_ml ** 2 / least - 1,
        np.mean((peer.predict(x) - y) ** 2) / least - 1,
    )
    print("  loss above the least: ours {:.1e}, scikit-learn {:.1e}".format(*excess))


def large_files():
    DATA.mkdir(exist_ok=True)
    csv, parquet = DATA / "large.csv", DATA / "large.parquet"
    if not parquet.exists():
        rng = np.random.default_rng(0)
        # Reading sets the pace here, and depends on the digits alone.
        x = rng.standard_normal((5_000_000, 20))
        y = x @ (rng.standard_normal(20) * (np.arange(20) % 2 == 0)) + 3 * rng.standard_normal(len(x)) + 1
        level = np.random.default_rng(1).integers(0, 50, len(y))
        names = pl.Series([f"g{i:02}" for i in range(50)]).gather(level)
        decimals = [5] * 11 + [4] * 9
        numbers = {f"x{j}": (3 * x[:, j] + 10 * (j % 2)).round(decimals[j]) for j in range(20)}
        table = pl.DataFrame({"y": (y + level / 50).round(4), **numbers, "g": names})
        table.write_csv(csv)
        table.write_parquet(parquet)
    return csv, parquet


def files():
    for path in large_files():
        form = "CSV" if path.suffix == ".csv" else "Parquet"
        kind = f"{form}, 5,000,000 rows ({path.stat().st_size / 1e6:.0f} MB)"
        names = {
            "Ordinate": "ordinate_fit",
            "Polars, only reading": "only_read",
            "Polars + polars-ds": "polars_ds",
            "Polars + glum": "glum",
            "Polars + Ridge (Cholesky)": "ridge",
        }
        if path.suffix == ".csv":
            names |= {"Polars + LinearRegression": "linear_regression", "Polars + statsmodels": "statsmodels"}
        race_processes(kind, {name: (call, path) for name, call in names.items()})


def predict():
    model = DATA / "large.json"
    od.fit(large_files()[1], "y ~ .").save(model)
    for path in large_files():
        output = DATA / f"predicted{path.suffix}"
        commands = {
            "Ordinate": ("ordinate_predict", model, path, output),
            "Polars, a bare sum": ("polars_predict", path, output),
        }
        commands["Ordinate, with intervals"] = (*commands["Ordinate"], "--interval", "prediction")
        race_processes(f"Predict, {path.suffix[1:]} to {path.suffix[1:]}", commands, 2, tolerance=None)


def startup():
    ames = HERE.parent / "examples" / "ames.csv"
    commands = {"Ordinate": ("ordinate_ames", ames), "statsmodels": ("statsmodels_ames", ames)}
    race_processes("Ames, whole process", commands, rounds=7)


def tenfold():
    """The Parquet file, and a folder that holds it ten times."""
    parquet, folder = large_files()[1], DATA / "tenfold"
    folder.mkdir(exist_ok=True)
    for copy in range(10):
        if not (folder / f"{copy}.parquet").exists():
            os.link(parquet, folder / f"{copy}.parquet")
    return parquet, folder


def explain():
    model, (parquet, folder) = DATA / "large.json", tenfold()
    od.fit(parquet, "y ~ .").save(model)
    output = DATA / "explained.parquet"
    commands = {
        name: ("ordinate_predict", model, path, output, "--explain")
        for name, path in (("5,000,000 rows", parquet), ("50,000,000 rows", folder))
    }
    race_processes("Explain", commands, 1, tolerance=None, patience=200)
    output.unlink()


def growth():
    parquet, folder = tenfold()
    commands = {"5,000,000 rows": ("ordinate_fit", parquet), "50,000,000 rows": ("ordinate_fit", folder)}
    race_processes("Growth", commands, patience=40)


def panel(count, width, levels):
    x, y = arrays(count, width)
    level = np.random.default_rng(1).permutation(np.arange(count) % levels)
    table = pl.DataFrame({"y": y + np.sin(level), **{f"x{j}": x[:, j] for j in range(width)}, "g": level})
    return table, "y ~ " + " + ".join(table.columns[1:-1])


def groups():
    table, formula = panel(5_000_000, 5, 10_000)
    parts = [(part[:, 1:-1].to_numpy(), part["y"].to_numpy()) for part in table.sort("g").partition_by("g")]

    def by_group():
        return od.fit(table, formula, by="g").coefficients.filter(term="x0")["estimate"].to_numpy()

    def loop():
        return [linear_model.LinearRegression().fit(x, y).coef_[0] for x, y in parts]

    race("10,000 groups of 500 rows", {"Ordinate": by_group, "a loop over scikit-learn": loop}, rounds=3)


def errors():
    import pyfixest

    def feols(formula, frame, vcov):
        return lambda: pyfixest.feols(formula, frame, vcov=vcov, lean=True, copy_data=False).se().to_numpy()

    def fit(formula, table, **options):
        return lambda: list(od.fit(table, formula, **options).std_errors.values())

    table, formula = panel(5_000_000, 5, 100_000)
    absorbed = {
        "Ordinate": fit(f"{formula} | g", table),
        "pyfixest": feols(f"{formula} | g", table.to_pandas(), "iid"),
    }
    race("Absorbing 100,000 levels in 5,000,000 rows", absorbed, 3)
    table, formula = panel(5_000_000, 10, 1_000)
    frame = table.to_pandas()
    robust = {"Ordinate": fit(formula, table, se="HC3"), "pyfixest": feols(formula, frame, "HC3")}
    race("HC3 errors, 5,000,000×10", robust, rounds=3, tolerance=1e-5)
    clustered = {
        "Ordinate": fit(formula, table, cluster="g"),
        "pyfixest": feols(formula, frame, {"CRV1": "g"}),
    }
    race("Clustered errors, 5,000,000×10", clustered, rounds=3)
