"""One whole-process contender: `processes.py NAME PATH`. Prints its answer and its peak memory (Linux)."""

import contextlib
import io
import json
import os
import resource
import sys

NUMBERS = [f"x{j}" for j in range(20)]
AMES_FORMULA = "log(Sale_Price) ~ log(Gr_Liv_Area) + Year_Built + Neighborhood"


def ordinate(*arguments):
    from ordinate.cli.main import main

    with contextlib.redirect_stdout(io.StringIO()) as printed, contextlib.suppress(SystemExit):
        sys.argv[1:] = arguments
        main()
    return printed.getvalue()


def ordinate_fit(path, *options):
    coefficients = json.loads(ordinate("fit", path, "y ~ .", "--json", *options))["coefficients"]
    return [row["estimate"] for row in coefficients[1:21]]


def ordinate_poisson(path):
    """The file's response is Gaussian, so its exponential stands in for an amount."""
    formula = f"exp(y / 5) ~ {' + '.join(NUMBERS)} + g"
    found = json.loads(ordinate("fit", path, formula, "--family", "poisson", "--json"))
    return [row["estimate"] for row in found["coefficients"][1:21]]


def ordinate_predict(model, path, output, *options):
    ordinate("predict", model, path, "-o", output, *options)


def ordinate_ames(path):
    return json.loads(ordinate("fit", path, AMES_FORMULA, "--json"))["r_squared"]


def statsmodels_ames(path):
    import numpy as np
    import pandas as pd
    from statsmodels.formula.api import ols

    result = ols(AMES_FORMULA.replace("log", "np.log"), pd.read_csv(path), eval_env=0).fit()
    str(result.summary())
    return float(np.asarray(result.rsquared))


def scan(path):
    import polars as pl

    return pl.scan_parquet(path) if path.endswith(".parquet") else pl.scan_csv(path)


def only_read(path):
    for _ in scan(path).collect_batches():
        pass


def polars_predict(path, output):
    """Scoring with no checks and no notes: the least that a prediction can cost."""
    import polars as pl

    levels = pl.col("g").replace_strict({f"g{i:02}": i / 50 for i in range(50)})
    result = scan(path).select(
        prediction=pl.sum_horizontal(levels, *(pl.col(name) * 0.5 for name in NUMBERS))
    )
    result.sink_parquet(output) if output.endswith(".parquet") else result.sink_csv(output)


def with_dummies(path):
    """Every peer gets the fastest reader."""
    import polars as pl

    table = scan(path).collect()
    dummies = [
        (pl.col("g") == level).cast(pl.Float64).alias(level) for level in table["g"].unique().sort()[1:]
    ]
    return table.select("y", *NUMBERS, *dummies)


def polars_ds(path):
    import polars_ds as pds

    table = with_dummies(path)
    # Its default check takes these fifty levels for a singular design, and gives no answer.
    query = pds.lin_reg(*table.columns[1:], target="y", add_bias=True, solver="choleskey", singular_x_tol=0)
    return table.select(query).item().to_list()[:20]


def slopes_of(estimator, path):
    table = with_dummies(path)
    estimator.fit(table.drop("y").to_numpy(writable=True), table["y"].to_numpy())
    return estimator.coef_[:20].tolist()


def ridge(path):
    from sklearn.linear_model import Ridge

    return slopes_of(Ridge(1e-9, solver="cholesky", copy_X=False), path)


def linear_regression(path):
    from sklearn.linear_model import LinearRegression

    return slopes_of(LinearRegression(copy_X=False), path)


def statsmodels(path):
    import polars as pl
    from statsmodels.regression.linear_model import OLS

    table = with_dummies(path)
    y, x = table["y"].to_numpy(), table.drop("y").with_columns(one=pl.lit(1.0)).to_numpy()
    del table
    return OLS(y, x, hasconst=True).fit(method="qr").params[:20].tolist()


def glum(path):
    import polars as pl
    from glum import GeneralizedLinearRegressor

    table = scan(path).with_columns(pl.col("g").cast(pl.Categorical)).collect().to_pandas()
    model = GeneralizedLinearRegressor(alpha=0, drop_first=True).fit(table[[*NUMBERS, "g"]], table["y"])
    return model.coef_[:20].tolist()


def glum_poisson(path):
    import polars as pl
    from glum import GeneralizedLinearRegressor

    table = scan(path).with_columns((pl.col("y") / 5).exp(), pl.col("g").cast(pl.Categorical)).collect()
    table, model = table.to_pandas(), GeneralizedLinearRegressor(family="poisson", alpha=0, drop_first=True)
    return model.fit(table[[*NUMBERS, "g"]], table["y"]).coef_[:20].tolist()


if __name__ == "__main__":
    # A peer that holds many copies of the table must not take the machine down with it.
    half = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2
    resource.setrlimit(resource.RLIMIT_DATA, (half, half))
    try:
        answer = globals()[sys.argv[1]](*sys.argv[2:])
        with open("/proc/self/status") as status:
            peak = next(int(line.split()[1]) for line in status if line.startswith("VmHWM")) * 1024 / 1e6
    except MemoryError:
        answer = peak = None
    print(json.dumps([answer, peak]))
