"""Every pair of options is refused, as docs/options.md says, or agrees with a second way to ask for it.

Nothing here is Ordinate's recorded output. The second way makes all the `CHANGES` that should not matter to
the pair at once, so one more fit tests them all. To see which one fails, leave the others out of that table.
"""

import os
import re
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, filterfalse
from pathlib import Path
from unittest import mock
from zlib import crc32

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from panels import reloaded

import ordinate as od
from ordinate.scan.scanner import Scanner

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


PERIODS = 40


def table(n=160):
    rng = np.random.default_rng(0)
    x, z, v, shock = rng.uniform(1, 9, n), rng.normal(5, 2, n), rng.normal(size=n), rng.normal(size=n)
    shop, year, firm = rng.integers(0, 6, n), rng.integers(0, 3, n), rng.integers(0, 20, n)
    soil, price, base = rng.choice(["clay", "loam", "sand"], n), 2 * v + shock, rng.normal(size=n)
    y = 30 + 2 * x + np.sin(x) - z + shop + year + rng.normal(size=20)[firm] + 2 * (soil == "sand")
    z[::17] = np.nan
    columns = {
        "y": y + shock + rng.normal(size=n),
        "other": 5 + x + rng.normal(size=n),
        "x": x,
        "z": z,
        "soil": soil,
        "price": price,
        "v": v,
        "base": base,
        "shop": [f"s{i}" for i in shop],
        "year": [f"y{i}" for i in year],
        "firm": [f"f{i}" for i in firm],
        "town": rng.integers(0, 22, n),
        "week": rng.integers(0, 24, n),
        "region": rng.choice(["east", "west"], n),
        "w": rng.uniform(0.5, 2, n),
        "count": rng.integers(1, 4, n),
        "age": rng.uniform(0, 100, n),
        "u": rng.normal(size=n),
        "yes": (y + rng.logistic(0, 6, n) > 40).astype(float),
        "site": np.arange(n) // PERIODS,
        "t": np.arange(n) % PERIODS,
        "day": np.datetime64("2020-01-01") + 9 * rng.permutation(n),
        "all": ["all"] * n,
    }
    return pl.DataFrame(columns, nan_to_null=True).with_columns(
        cell=pl.col("shop") + pl.col("year"), u_before=before("u"), age_change=pl.col("age") - before("age")
    )


def before(column):
    return pl.col(column).shift().over("site")


DATA = table()
NEW = DATA.filter(region="west").drop_nulls().head(12)
NEW = NEW.with_columns(pl.col("u_before").alias("lag(u)"), pl.col("age_change").alias("diff(age)"))
NEXT = NEW.head(4).select(DATA.columns).with_columns(site=pl.int_range(4), t=PERIODS)


@dataclass(frozen=True)
class Option:
    given: dict  # keywords, and parts of the formula. Two options that give the same one exclude each other
    named: str = ""  # what a refusal calls it
    passes: int = 0  # the most that it adds to the one pass of a plain fit
    columns: tuple[str, ...] = ()  # those that it reads, outside the formula


FORMULA = {"left": "y", "x": "x"}
FORMULA |= dict.fromkeys(["origin", "lagged", "offset", "pooled", "absorbed", "instruments"], "")
TARGET = {"target": "y", "auto": None, **dict.fromkeys(FORMULA)}
PANEL = {"time": "t", "series": "site"}  # options may share these two
HUBER_PASSES = 20  # at about two for each digit
FAMILY_PASSES, SEARCH_PASSES = 15, 35  # for θ, and to choose a penalty
OPTIONS = {
    "plain": Option({}),
    "weights": Option({"weights": "w"}, " weights or", columns=("w",)),
    "frequency": Option({"frequency_weights": "count"}, "frequency.weights", columns=("count",)),
    "sampling": Option({"sampling_weights": "w"}, "sampling.weights", 1, ("w",)),
    "gd": Option({"solver": od.GradientDescent(tol=1e-12)}, "solver="),
    "sgd": Option({"solver": od.SGD(epochs=3)}, "solver=", 1),  # its epochs are not counted as passes
    "ridge": Option({"penalty": od.Ridge(3.0)}, "penalty"),
    "tuned ridge": Option({"penalty": od.Ridge()}, "penalty", 1),
    "lasso": Option({"penalty": od.Lasso(3.0)}, "penalty"),
    # Folds go by row number, so the best strength must be clear in any of them.
    "tuned lasso": Option({"penalty": od.Lasso([3.0, 300.0, 3000.0], folds=3)}, "penalty", 1),
    "bayes": Option({"penalty": od.Bayes()}, "penalty"),
    "min norm": Option({"penalty": od.MinNorm()}, "penalty"),
    "huber": Option({"loss": od.Huber()}, "loss=Huber", HUBER_PASSES),
    "tuned huber": Option(
        {"loss": od.Huber(), "penalty": od.Ridge()}, "loss=Huber|penalty", HUBER_PASSES + 3
    ),
    "quantile": Option({"loss": od.Quantile(0.7137)}, "loss=Quantile", 4),  # a round share can have ties
    "gamma": Option({"family": "gamma"}, "family=", FAMILY_PASSES),
    "noise": Option({"noise": "x"}, "for the noise", HUBER_PASSES),
    "bounds": Option({"bounds": {"z": (0, None)}}, "bounds="),
    "monotone": Option({"monotone": {"z": "rising"}}, "monotone="),
    "HC1": Option({"se": "HC1"}, "se='HC1'", 1),
    "HC3": Option({"se": "HC3"}, "se='HC3'", 1),
    "HAC": Option({"se": "HAC"}, "se='HAC'", 1),
    "lags": Option({"lags": 2}, "lags=", 1),
    "cluster": Option({"cluster": "town"}, "cluster", 2, ("town",)),
    "two-way": Option({"cluster": ["town", "week"]}, "cluster", 2, ("town", "week")),
    "CR2": Option({"se": "HC2", "cluster": "town"}, "se='HC2'|cluster=", 2, ("town",)),
    "impute": Option({"missing": "impute"}, "missing='impute'", 1),
    "auto": Option({"auto": True}, "auto=True", 4),
    "target": Option(TARGET, "target=", 4),
    "conformal": Option({"conformal": True}),
    "by": Option({"by": "region"}, "by=", columns=("region",)),
    "where": Option({"where": "age > 15"}, columns=("age",)),
    "like": Option({"like": True, "folds": None}),  # `evaluate` has no such keyword
    "evaluate": Option({"folds": 3}, "Evaluation"),
    "responses": Option({"left": "other, y"}, "several responses|one response"),
    "log": Option({"left": "log(y)", "zeros": None}),
    "smooth": Option({"x": "smooth(x, 5)"}, "smooth", 2),
    "spline": Option({"x": "ns(x, df=3)"}, passes=1),
    "no intercept": Option({"origin": " - 1"}),
    "offset": Option({"offset": " + offset(base)"}),
    "pooled": Option({"pooled": " + (1 | firm)"}, "random effect"),
    "absorbed": Option({"absorbed": " | shop"}, "absorbed categor"),
    "panel": Option({"absorbed": " | shop + year"}, "absorbed categor"),
    "instruments": Option({"instruments": " | price ~ v"}, "instruments", 1),
}
# Unless ORDINATE_ALL_PAIRS is set, few of the pairs that these make are fitted, and half of the others.
SAMPLED = {
    "poisson": Option({"family": "poisson"}, "family=", FAMILY_PASSES),
    "binomial": Option({"family": "binomial", "zeros": None}, "family=", FAMILY_PASSES),
    "auto noise": Option({"noise": "auto"}, "noise='auto'", 4),
    "quantiles": Option({"loss": od.Quantile([0.3137, 0.7137])}, "loss=Quantile|quantile", 4),
    "bumps": Option({"x": "smooth(x, u, age)"}, "smooth", 3),
    "hats": Option({"x": "smooth(x, hats=6)"}, "smooth", 2),
    "order": Option({"auto": True, "order": 1}, "auto=True", 4),
    "random slopes": Option({"pooled": " + (1 + u | firm)"}, "random (effect|slope)"),
    "crossed effects": Option({"pooled": " + (1 | firm) + (1 | shop:year)"}, "random effect"),
    "absorbed slopes": Option({"absorbed": " | shop[u]"}, "absorbed (categor|slopes)"),
    "absorbed cells": Option({"absorbed": " | shop:year"}, "absorbed categor"),
    "cluster cells": Option({"cluster": "shop:year"}, "cluster", 2, ("shop", "year")),
    "by list": Option({"by": ["region", "all"]}, "by=", columns=("region", "all")),
    "time": Option(PANEL | {"target": None}, passes=1),
    "lag": Option(PANEL | {"lagged": " + lag(u) + diff(age)"}, passes=1),
    "Driscoll–Kraay": Option(PANEL | {"se": "HAC", "target": None}, "se='HAC'", 2),
    "dated target": Option(TARGET, "target=", 7, ("day",)),
    "horizon": Option(TARGET | PANEL | {"horizon": 2, "folds": None}, "target", 4, ("t", "site")),
    "forecast": Option(PANEL | {"lagged": " + lag(y)", "horizon": None}, "forecast", 1),
    "backtest": Option(PANEL | {"lagged": " + lag(y)", "horizon": 2, "folds": 1}, "backtest|forecast", 1),
    "rolling": Option(PANEL | {"window": "30i", "horizon": None, "folds": None}, "rolling", 2),
}
OPTIONS |= SAMPLED
ALL = set(OPTIONS)
PAIRS = [
    (a, b) for a, b in combinations(OPTIONS, 2) if OPTIONS[a].given.keys() & OPTIONS[b].given <= {*PANEL}
]

DESCENTS, RIDGES, LASSOS = {"gd", "sgd"}, {"ridge", "tuned ridge"}, {"lasso", "tuned lasso"}
SEVERAL_ABSORBED = {"panel", "absorbed slopes"}
ABSORBED = SEVERAL_ABSORBED | {"absorbed", "absorbed cells"}
POOLED, SMOOTHS = {"pooled", "random slopes", "crossed effects"}, {"smooth", "bumps", "hats"}
TARGETS, BY, FORECASTS = {"target", "dated target"}, {"by", "by list"}, {"forecast", "backtest"}
AUTOMATIC = TARGETS | {"auto", "order"}
QUANTILES, FAMILIES = {"quantile", "quantiles"}, {"gamma", "poisson", "binomial"}
LOSSES = QUANTILES | {"huber", "tuned huber"}
OTHER_PENALTIES = LASSOS | {"bayes", "min norm"}
NEWEY_WEST, CLUSTERS = {"HAC", "lags", "Driscoll–Kraay"}, {"cluster", "two-way", "CR2", "cluster cells"}
ROBUST = {"HC1", "HC3"} | NEWEY_WEST | CLUSTERS
# The words of the table in docs/options.md. Any other is the name of one option.
WORDS = {
    "frequency_weights": {"frequency"},
    "sampling_weights": {"sampling"},
    "a descent": DESCENTS,
    "penalty": RIDGES | OTHER_PENALTIES,
    "ridge": RIDGES,
    "lasso": LASSOS,
    "a tuned lasso": {"tuned lasso"},
    "minnorm": {"min norm"},
    "loss": LOSSES,
    "quantile": QUANTILES,
    "several quantiles": {"quantiles"},
    "family": FAMILIES,
    "noise": {"noise", "auto noise"},
    "a noise formula": {"noise"},
    "smooth": SMOOTHS,
    "hats=": {"hats"},
    "auto": AUTOMATIC,
    "target": TARGETS,
    "a target that chooses lags": {"horizon"},
    "imputing": {"impute"},
    "random effects": POOLED,
    "absorbing": ABSORBED,
    "several absorbed categories": {"panel"},
    "robust errors": ROBUST,
    "newey–west errors": NEWEY_WEST,
    "hc0 to hc3": {"HC1", "HC3"},
    "hc2 or hc3": {"HC3", "CR2"},
    "hc2 or hc3 with clusters": {"CR2"},
    "cluster": CLUSTERS,
    "two-way clusters": {"two-way"},
    "by": BY,
    "several responses": {"responses"},
    "evaluate": {"evaluate", "backtest"},
    "forecasts": FORECASTS,
    "terms that learn nothing": {"log", "no intercept", "offset", "lag", "time"},
}


def options_in(cell):
    if cell.startswith("all but "):
        return ALL - {"plain"} - options_in(cell.removeprefix("all but "))
    found = set().union(*(WORDS.get(word, {word}) for word in cell.replace("`", "").lower().split(", ")))
    assert found <= ALL
    return found


def clashes_in_the_manual():
    """No option of a row's first set goes with any of its second."""
    page = (Path(__file__).parents[2] / "docs" / "options.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| (.*) \| (.*) \|$", page.partition("\n## ")[0], re.MULTILINE)
    return [tuple(map(options_in, row)) for row in rows[1:]]


def joins(pair, first, second):
    a, b = pair
    return (a in first and b in second) or (b in first and a in second)


def most_passes(pair):
    """Options add their passes, and those that fit again add whole fits. Folds and groups share passes."""
    one_fit = 1 + sum(OPTIONS[name].passes for name in pair)
    one_fit += SEARCH_PASSES * joins(pair, FAMILIES | TARGETS, {"tuned ridge", "bounds"})
    one_fit += HUBER_PASSES * joins(pair, {"noise"}, {"crossed effects", "random slopes"})  # they take turns
    one_fit += FAMILY_PASSES * joins(pair, {"binomial"}, POOLED | SMOOTHS)
    if "sgd" in pair:  # it shares none: conformal has five folds
        return one_fit * sum(
            [1, *({"conformal": 5, "auto noise": 5, "evaluate": 3, "backtest": 2}.get(n, 1) for n in pair)]
        )
    more = {"conformal": one_fit + 1, "target": one_fit + FAMILY_PASSES, "like": one_fit, "evaluate": 1}
    more |= {"dated target": 2 * more["target"], "backtest": one_fit + 2, "auto noise": one_fit + 1}
    more["frequency"] = 2  # its repeats are copies, so the work starts again and surveys the rows anew
    return one_fit + sum(more.get(name, 0) for name in pair)


@dataclass(frozen=True)
class Case:
    """A way to ask for the fit of two options."""

    names: tuple[str, ...]
    given: dict
    data: pl.DataFrame
    chunk_rows: int | None = None
    unit: float = 1.0  # what the response has been multiplied by

    @staticmethod
    def of(*names):
        given = {key: value for name in names for key, value in OPTIONS[name].given.items() if value}
        data = DATA.with_columns(y="yes", other=pl.col("u") > 0) if "binomial" in names else DATA
        if "target" in given:  # it takes every column that it is given
            used = [column for name in names for column in OPTIONS[name].columns]
            return Case(names, given, data.select("y", "x", "z", "soil", *used))
        return Case(names, given, data)

    def has(self, *names):
        return not set(names).isdisjoint(self.names)

    @property
    def history(self):
        return in_units(Case.of(*self.names).data, self.unit)

    def without(self, keyword, **changes):
        return replace(self, given={k: v for k, v in self.given.items() if k != keyword}, **changes)

    def giving(self, **given):
        return replace(self, given=self.given | given)

    def run(self):
        options = dict(self.given)
        formula = "{} ~ {} + z + soil{}{}{}{}{}{}".format(*(options.pop(*part) for part in FORMULA.items()))
        if "like" in options:
            options["like"] = self.without("like").run()
        source = od.Source(self.data, chunk_rows=self.chunk_rows) if self.chunk_rows else self.data
        formula = None if "target" in options else formula
        if "window" in options:
            return od.rolling(source, formula, **options)
        if "folds" in options:
            evaluation = od.evaluate(source, formula, **options)
            rmse = evaluation.scores["rmse"][0] if "horizon" in options else evaluation.cv.rmse
            assert 0 < rmse < np.inf
            return evaluation.model
        return od.fit(source, formula, **options)

    def answers(self, fitted):
        """Predictions of y in the west in its first units, their intervals, and z over its standard error."""
        if self.has("rolling"):
            return self.last_window(fitted)
        model = fitted
        if isinstance(fitted, od.Models):
            model = fitted[next(key for key in ("west", "west:all", "y", "0.7137") if key in list(fitted))]
        has_errors = not self.has("sgd", "bounds", "horizon", *LASSOS)
        answers = (
            self.next_step(model) if self.has("horizon", *FORECASTS) else self.new_rows(model, has_errors)
        )
        if has_errors and "z" in model.estimates:
            answers["t"] = np.array([model.estimates["z"] / model.std_errors["z"]])
        assert all(np.isfinite(values).all() for values in answers.values())
        return answers

    def last_window(self, fitted):
        if "window" not in self.given:
            return {"z": fitted.estimates["z"] / self.unit, "error": fitted.std_errors["z"] / self.unit}
        last = fitted.drop_nulls("z").sort("site", "t").row(-1, named=True)
        return {"z": last["z"] / self.unit, "error": last["std_error[z]"] / self.unit}

    def next_step(self, model):
        future = in_units(NEXT, self.unit)
        if self.given.get("lagged") != " + y_before":
            found = model.forecast(self.history, 1, future=future.drop("y", "other"))
            assert self.has("binomial") or (found["lower"] < found["upper"]).sum() == 4
        else:
            found = model.predict(future.with_columns(y_before=self.history.filter(t=PERIODS - 1)["y"]))
        return {"prediction": found["prediction"].to_numpy() / self.unit}

    def new_rows(self, model, has_errors):
        lacks_levels_errors = joins(self.names, SEVERAL_ABSORBED, ROBUST | {"gamma", "poisson", "sampling"})
        lacks_levels_errors |= joins(self.names, {"CR2"}, ABSORBED)
        lacks_levels_errors |= joins(self.names, {"cluster cells"}, {"absorbed cells"})
        interval = "confidence" if has_errors and not lacks_levels_errors else None
        interval = "prediction" if self.has("auto noise") and not lacks_levels_errors else interval
        interval = "conformal" if self.has("conformal") else interval
        found = model.predict(in_units(NEW, self.unit), interval=interval)
        ending = "_original" if "prediction_original" in found.columns else ""
        parts = ("prediction", "lower", "upper") if interval else ("prediction",)
        return {part: found[part + ending].to_numpy() / self.unit for part in parts}


def in_units(data, unit):
    return data.with_columns(pl.col("^(y|other|base|y_before)$") * unit)


def in_other_units(case):
    case = replace(case, data=in_units(case.data, 37), unit=37)
    if isinstance(lasso := case.given.get("penalty"), od.Lasso):  # its strength has the response's units
        return case.giving(penalty=replace(lasso, strength=(np.array(lasso.strength) * 37).tolist()))
    return case


def backwards(case):
    return replace(case, data=case.data.reverse())


def with_repeated_rows(case):
    repeats = np.repeat(np.arange(len(case.data)), case.data["count"])
    return case.without("frequency_weights", data=case.data[repeats].drop("count"))


def with_weights_in_other_units(case):
    return replace(case, data=case.data.with_columns(pl.col("w") * 4321))


def with_lags_by_hand(case):
    terms = {" + lag(y)": " + y_before", " + lag(u) + diff(age)": " + u_before + age_change"}
    data = case.data.with_columns(y_before=before("y")).filter(pl.col("t") > 0)
    case = replace(case.giving(lagged=terms[case.given["lagged"]]), data=data)
    return case if case.has("rolling", *NEWEY_WEST) else without_time(case)


def without_time(case):
    return case.without("time").without("series")


def on_the_last_window(case):
    rows = case.data.filter(pl.col("site") == 3, *[pl.col("age") > 15] * case.has("where"))
    return without_time(case).without("window", data=rows.filter(pl.col("t") > pl.col("t").max() - 30))


def with_a_column_of_cells(case):
    """Only a target would take the new column for a term."""
    spelled = {key: value for key, value in case.given.items() if isinstance(value, str)}
    return case.giving(**{key: value.replace("shop:year", "cell") for key, value in spelled.items()})


def with_dummies(case):
    terms = case.given["absorbed"].replace("|", "+").replace("shop[u]", "shop + shop:u")
    terms = case.given.get("offset", "") + terms
    return case.without("absorbed").giving(offset=terms)


def on_a_filtered_copy(case):
    return case.without("where", data=case.data.filter(pl.col("age") > 15))


def on_one_group(case):
    return case.without("by", data=case.data.filter(region="west").drop("region", "all", strict=False))


# A change, the options that it is made for, and those beside which it rightly gives another fit.
CHANGES = [
    (lambda case: case.without("folds").without("horizon"), {"evaluate", "backtest"}, set()),
    (with_lags_by_hand, {"lag"}, {"bumps"}),
    (with_lags_by_hand, FORECASTS, {"log", "bumps"}),  # a forecast is a mean, and not a median
    (without_time, {"time"}, FORECASTS | NEWEY_WEST | {"rolling"}),
    (on_the_last_window, {"rolling"}, set()),
    (lambda case: replace(case, chunk_rows=90), ALL, set()),
    # Newey–West errors are the same backwards. A descent's steps, folds and bumps go by row number.
    (backwards, ALL, {"sgd", "conformal", "bumps"}),
    (in_other_units, ALL, FAMILIES | {"log"}),
    (with_repeated_rows, {"frequency"}, {"sgd", "bumps"}),
    (with_weights_in_other_units, {"sampling"}, set()),
    (on_a_filtered_copy, {"where"}, {"bumps"}),
    (on_one_group, BY, AUTOMATIC | SMOOTHS | {"spline"}),  # knots are learned from all the groups' rows
    (lambda case: case.without("left"), {"responses"}, {"bumps"}),  # which the first response places
    (lambda case: case.giving(loss=od.Quantile(0.7137)), {"quantiles"}, set()),
    (with_a_column_of_cells, {"crossed effects", "absorbed cells", "cluster cells"}, TARGETS),
    # A penalty spares absorbed levels, and with them two-way clusters take fixest's small-sample factor.
    # Bumps are placed by a rough fit, which differs.
    (with_dummies, ABSORBED, RIDGES | LASSOS | AUTOMATIC | {"bayes", "tuned huber", "two-way", "bumps"}),
    # Under a descent a target tries no family, and hats take one ridge penalty.
    (lambda case: case.without("solver"), {"gd"}, TARGETS | {"hats"}),
    (lambda case: case.without("like"), {"like"}, set()),
]
# Changes that rightly give another fit for a few pairs alone.
SPARED = [
    ({backwards}, {"auto noise"}, LASSOS | {"bounds"}),  # without leverages, the noise is learned on folds
    # Two families nearly tie, and a strength has the units of the link.
    ({backwards, in_other_units}, {"dated target"}, {"tuned lasso"}),
    ({with_dummies}, {"absorbed cells"}, {"cluster cells"}),  # nested levels cost no degrees of freedom
]
# These leave the answers as they are, on this table. Every other option must show in them.
NEUTRAL = {"plain", "gd", "min norm", "like", "evaluate", "responses", "no intercept", "time"}
IMPLIED = [
    ({"impute"}, AUTOMATIC),
    ({"HAC"}, {"lags"}),
    ({"HC1"}, CLUSTERS | {"gamma", "poisson", "sampling"}),
    ({"auto noise"}, TARGETS),
    ({"Driscoll–Kraay"}, {"HAC"}),
    ({"conformal", "auto noise"}, FORECASTS),  # whose intervals come from backtests
]


def twin(case):
    spared = [change for changes, *sides in SPARED if joins(case.names, *sides) for change in changes]
    for change, wanted, barred in CHANGES:
        if case.has(*wanted) and not case.has(*barred) and change not in spared:
            case = change(case)
    return case


def agrees(values, others):
    return (
        others is not None and np.shape(values) == np.shape(others) and np.allclose(values, others, 1e-7, 0)
    )


ALONE = {}  # the test of an option beside a plain fit leaves its answers here


def answers_alone(name):
    if name not in ALONE:
        case = Case.of("plain", name)
        ALONE[name] = case.answers(case.run())
    return ALONE[name]


@pytest.fixture
def passes():
    with mock.patch.object(Scanner, "each", autospec=True, side_effect=Scanner.each) as each:
        yield each


def is_fitted(pair):
    one_in = 2 if SAMPLED.keys().isdisjoint(pair) else 80
    is_drawn = crc32(" + ".join(pair).encode()) % one_in == 0
    return is_drawn or "plain" in pair or "ORDINATE_ALL_PAIRS" in os.environ


CLASHES = clashes_in_the_manual()
REFUSED = [pair for pair in PAIRS if any(joins(pair, *clash) for clash in CLASHES)]
ALLOWED = [pair for pair in PAIRS if pair not in REFUSED]


@pytest.mark.parametrize("pair", REFUSED, ids=" + ".join)
def test_a_clash_is_refused_before_any_pass_and_names_both_sides(pair, passes):
    case = Case.of(*pair)
    ask = partial(case.answers, case.run()) if case.has("forecast") else case.run
    passes.reset_mock()
    with pytest.raises((od.OptionError, od.FormulaError)) as caught:
        ask()
    assert passes.call_count == 0
    message = str(caught.value)
    if case.has("horizon", "rolling", *FORECASTS):  # these name a keyword, or a kind of term
        own = OPTIONS[pair[0] if pair[1] in ("horizon", "rolling", *FORECASTS) else pair[1]]
        assert re.search("|".join([*own.given, own.named or "ns", "absorbed or random"]), message), message
        return
    for name in pair:
        assert OPTIONS[name].named and re.search(OPTIONS[name].named, message.partition(". ")[0]), message


def test_the_manual_lacks_no_clash():
    """Of the pairs that the table cannot tell apart, one is fitted below or gets as far as a pass here."""
    places = {name: tuple(name in side for clash in CLASHES for side in clash) for name in OPTIONS}
    kinds = {frozenset(map(places.get, pair)): pair for pair in sorted(ALLOWED, key=is_fitted)}
    with mock.patch.object(Scanner, "each", side_effect=InterruptedError):
        for pair in filterfalse(is_fitted, kinds.values()):
            with pytest.raises(InterruptedError):
                Case.of(*pair).run()


@pytest.mark.parametrize("pair", list(filter(is_fitted, ALLOWED)), ids=" + ".join)
def test_any_other_pair_keeps_the_invariants(pair, passes, tmp_path):
    case = Case.of(*pair)
    fitted = case.run()
    assert 1 <= passes.call_count <= most_passes(pair)
    answers = case.answers(fitted)
    if pair[0] == "plain":
        ALONE[pair[1]] = answers

    other = twin(case)
    expected = other.answers(other.run())
    assert answers.keys() == expected.keys()
    for part, values in answers.items():
        assert_allclose(values, expected[part], rtol=1e-7, err_msg=part)  # Huber's fit stops near 1e-9

    if "rolling" not in pair:  # which gives a table
        loaded = reloaded(fitted, tmp_path)
        assert str(loaded) == str(fitted)
        assert all(np.array_equal(values, answers[part]) for part, values in case.answers(loaded).items())

    for name, rest in (pair, pair[::-1]):
        if name not in NEUTRAL and not any(name in first and rest in second for first, second in IMPLIED):
            alone = answers_alone(rest)
            is_same = (agrees(answers[part], alone.get(part)) for part in answers)
            assert not all(is_same), f"{name} has no effect"


def test_frequency_weights_repeat_rows_for_a_tuned_huber_fit_of_few_and_wild_rows():
    noise = 10 * np.random.default_rng(0).standard_t(2, 40)
    case = replace(Case.of("frequency", "tuned huber"), data=DATA[:40].with_columns(pl.col("y") + noise))
    assert case.run().details["ridge"] == pytest.approx(
        with_repeated_rows(case).run().details["ridge"], rel=1e-6
    )
