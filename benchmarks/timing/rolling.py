"""Rolling fits. Ours and statsmodels' give errors, and polars-ds gives none."""

import polars as pl
from common import arrays, race

import ordinate as od


def rolling(count=500_000, width=5, window=250):
    import polars_ds
    import statsmodels.api as sm
    from statsmodels.regression.rolling import RollingOLS

    x, y = arrays(count, width)
    names = [f"x{j}" for j in range(width)]
    table = pl.DataFrame({"day": range(count), "y": y, **dict(zip(names, x.T))})

    def ours():
        fits = od.rolling(table, "y ~ " + " + ".join(names), time="day", window=window)
        return fits["x0"][window:].to_numpy()

    def with_polars_ds():
        fits = table.select(polars_ds.rolling_lin_reg(*names, target="y", window_size=window, add_bias=True))
        return fits.to_series().struct.field("coeffs")[window:].list.first().to_numpy()

    def with_statsmodels():
        fits = RollingOLS(y, sm.add_constant(x), window).fit()
        return (fits.params[window:, 1], fits.bse)[0]

    contenders = {"Ordinate": ours, "polars-ds, no errors": with_polars_ds, "statsmodels": with_statsmodels}
    race(f"Rolling fits of {count:,}×{width}, windows of {window}", contenders, tolerance=1e-4)
