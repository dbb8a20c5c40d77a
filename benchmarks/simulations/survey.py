"""How often intervals cover a known population's figures, in samples drawn with unequal chances."""

import numpy as np
import polars as pl

import ordinate as od

_POPULATION, _SAMPLES = 200_000, 400
_FITS = {
    "Least squares": ("y ~ x * arm", {}),
    "Poisson": ("count ~ x * arm", {"family": "poisson"}),
    "Binomial": ("yes ~ x * arm", {"family": "binomial"}),
}


def population(rng):
    """A row's chance of being drawn rises with its x and with its error."""
    x, noise, chance = rng.normal(size=(3, _POPULATION))
    arm = rng.random(_POPULATION) < 0.4
    y = 1 + 0.5 * x + arm * (0.3 + 0.3 * x) + noise
    sizes = np.exp(0.4 * noise + 0.3 * x + 0.3 * chance)
    columns = {"x": x, "arm": np.where(arm, "b", "a"), "y": y, "yes": y > 1, "w": sizes.sum() / sizes}
    return pl.DataFrame({**columns, "count": rng.poisson(np.exp(y / 2))})


def answers(model, rows):
    """The coefficient of x, its average slope, and the mean of one arm."""
    tables = model.coefficients[1], model.slopes(rows, "x"), model.means(rows, "arm")[1]
    return np.array([table.select("estimate", "conf_low", "conf_high").row(0) for table in tables]).T


def survey(rows=1000):
    rng = np.random.default_rng(0)
    everyone = population(rng)
    chances, new = rows / everyone["w"].to_numpy(), everyone[:2000].drop("w")
    samples = [everyone.filter(rng.random(_POPULATION) < chances) for _ in range(_SAMPLES)]
    print(f"\nCoverage of 95% intervals in {_SAMPLES} samples of about {rows:,} rows")
    print(f"  {'':32}{'coefficient':>12}{'slope':>12}{'mean':>12}{'new rows':>12}")
    for name, (formula, options) in _FITS.items():
        truth, response = answers(od.fit(everyone, formula, **options), everyone)[0], formula.split()[0]
        for keyword in ("sampling_weights", "weights") if not options else ("sampling_weights",):
            hits = []
            for sample in samples:
                model = od.fit(sample, formula, **options, **{keyword: "w"})
                _, low, high = answers(model, sample)
                inside = np.nan
                if keyword == "sampling_weights" and response != "yes":
                    found = model.predict(new, interval="prediction")
                    inside = new[response].is_between(found["lower"], found["upper"]).mean()
                hits.append([*((low <= truth) & (truth <= high)), inside])
            print(
                f"  {f'{name}, {keyword}':32}" + "".join(f"{share:12.1%}" for share in np.mean(hits, axis=0))
            )
