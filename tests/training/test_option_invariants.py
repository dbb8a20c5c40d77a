"""Every pair of options is refused by a stated rule, or agrees with a second way to ask for the same fit.

Nothing here is Ordinate's recorded output. The second way makes all the `CHANGES` that should not matter to
the pair at once, so one more fit tests them all. To see which one fails, leave the others out of that table.
"""

import re
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations
from unittest import mock

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from panels import reloaded

import ordinate as od
from ordinate.scan.scanner import Scanner

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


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
    }
    return pl.DataFrame(columns, nan_to_null=True)


DATA = table()
NEW = DATA.filter(region="west").drop_nulls().head(12)


@dataclass(frozen=True)
class Option:
    given: dict  # keywords, and parts of the formula. Two options that give the same one exclude each other
    named: str = ""  # what a refusal calls it
    passes: int = 0  # the most that it adds to the one pass of a plain fit
    columns: tuple[str, ...] = ()  # those that it reads, outside the formula


FORMULA = {"left": "y", "x": "x", "origin": "", "offset": "", "pooled": "", "absorbed": "", "instruments": ""}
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
    "target": Option({"target": "y", "auto": None, **dict.fromkeys(FORMULA)}, "target=", 4),
    "conformal": Option({"conformal": True}),
    "by": Option({"by": "region"}, "by=", columns=("region",)),
    "where": Option({"where": "age > 15"}, columns=("age",)),
    "like": Option({"like": True, "folds": None}),  # `evaluate` has no such keyword
    "evaluate": Option({"folds": 3}, "Evaluation"),
    "responses": Option({"left": "other, y"}, "several responses|one response"),
    "log": Option({"left": "log(y)"}),
    "smooth": Option({"x": "smooth(x, 5)"}, "smooth", 2),
    "spline": Option({"x": "ns(x, df=3)"}, passes=1),
    "no intercept": Option({"origin": " - 1"}),
    "offset": Option({"offset": " + offset(base)"}),
    "pooled": Option({"pooled": " + (1 | firm)"}, "random effect"),
    "absorbed": Option({"absorbed": " | shop"}, "absorbed categor"),
    "panel": Option({"absorbed": " | shop + year"}, "absorbed categor"),
    "instruments": Option({"instruments": " | price ~ v"}, "instruments", 1),
}
PAIRS = [(a, b) for a, b in combinations(OPTIONS, 2) if OPTIONS[a].given.keys().isdisjoint(OPTIONS[b].given)]

DESCENTS, ABSORBED, AUTOMATIC = {"gd", "sgd"}, {"absorbed", "panel"}, {"auto", "target"}
RIDGES, LASSOS, LOSSES = (
    {"ridge", "tuned ridge"},
    {"lasso", "tuned lasso"},
    {"huber", "tuned huber", "quantile"},
)
OTHER_PENALTIES = LASSOS | {"bayes", "min norm"}
NEWEY_WEST, CLUSTERS = {"HAC", "lags"}, {"cluster", "two-way", "CR2"}
ROBUST = {"HC1", "HC3"} | NEWEY_WEST | CLUSTERS
SHRINKING = RIDGES | AUTOMATIC | {"smooth", "pooled"}
# No option of the first set goes with any of the second.
REFUSED = [
    ({"weights"}, {"frequency"}),
    ({"sampling"}, {"weights", "frequency", "bayes", "noise", "pooled"}),
    ({"responses"}, {"by", "evaluate"}),
    (DESCENTS, OTHER_PENALTIES | {"bounds"}),
    ({"sgd"}, ABSORBED | {"by"}),
    ({"sgd", "min norm"}, AUTOMATIC),
    ({"bounds"}, {"bayes", "min norm"}),
    ({"monotone"}, DESCENTS | OTHER_PENALTIES - {"bayes"} | {"bounds", "quantile", "instruments", "CR2"}),
    ({"tuned lasso"}, {"panel"}),
    (LOSSES, DESCENTS | OTHER_PENALTIES | {"bounds", "pooled", "instruments", "HC3", "CR2"}),
    ({"quantile"}, SHRINKING),
    ({"noise"}, DESCENTS | LOSSES | {"gamma", "target", "instruments"}),
    ({"gamma"}, DESCENTS | LOSSES | {"bayes", "min norm", "instruments"}),
    ({"pooled"}, DESCENTS | RIDGES | OTHER_PENALTIES | {"bounds", "panel"}),
    ({"instruments"}, DESCENTS | SHRINKING | OTHER_PENALTIES | {"bounds", "impute"}),
    (ROBUST, LASSOS | {"sgd", "bayes", "bounds"}),
    (NEWEY_WEST, CLUSTERS | {"frequency", "HC1", "HC3"}),
    ({"HC3"}, {"two-way"}),
    ({"CR2"}, SHRINKING),
]


def joins(pair, first, second):
    a, b = pair
    return (a in first and b in second) or (b in first and a in second)


def most_passes(pair):
    """Options add their passes, and those that fit again add whole fits. Folds and groups share passes."""
    one_fit = 1 + sum(OPTIONS[name].passes for name in pair)
    one_fit += SEARCH_PASSES * joins(pair, {"gamma", "target"}, {"tuned ridge", "bounds"})
    if "sgd" in pair:  # it shares none: conformal has five folds, and a target has two trials
        return one_fit * sum([1, *({"conformal": 5, "evaluate": 3, "target": 2}.get(n, 1) for n in pair)])
    more = {"conformal": one_fit + 1, "target": one_fit + FAMILY_PASSES, "like": one_fit, "evaluate": 1}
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
        if "target" in names:  # it takes every column that it is given
            used = [column for name in names for column in OPTIONS[name].columns]
            return Case(names, given, DATA.select("y", "x", "z", "soil", *used))
        return Case(names, given, DATA)

    def without(self, keyword, **changes):
        return replace(self, given={k: v for k, v in self.given.items() if k != keyword}, **changes)

    def giving(self, **given):
        return replace(self, given=self.given | given)

    def run(self):
        options = dict(self.given)
        formula = "{} ~ {} + z + soil{}{}{}{}{}".format(*(options.pop(*part) for part in FORMULA.items()))
        if "like" in options:
            options["like"] = self.without("like").run()
        source = od.Source(self.data, chunk_rows=self.chunk_rows) if self.chunk_rows else self.data
        if "folds" in options:
            evaluation = od.evaluate(source, None if "target" in options else formula, **options)
            assert 0 < evaluation.cv.rmse < np.inf
            return evaluation.model
        return od.fit(source, None if "target" in options else formula, **options)

    def answers(self, fitted):
        """Predictions of y in the west in its first units, their intervals, and z over its standard error."""
        model = fitted["west" if fitted.by else "y"] if isinstance(fitted, od.Models) else fitted
        has_errors = not {"sgd", "bounds", *LASSOS} & set(self.names)
        lacks_levels_errors = joins(self.names, {"panel"}, ROBUST | {"gamma", "sampling"}) or joins(
            self.names, {"CR2"}, ABSORBED
        )
        interval = "confidence" if has_errors and not lacks_levels_errors else None
        interval = "conformal" if "conformal" in self.names else interval
        found = model.predict(NEW.with_columns(pl.col("base") * self.unit), interval=interval)
        ending = "_original" if "prediction_original" in found.columns else ""
        parts = ("prediction", "lower", "upper") if interval else ("prediction",)
        answers = {part: found[part + ending].to_numpy() / self.unit for part in parts}
        if has_errors and "z" in model.estimates:
            answers["t"] = np.array([model.estimates["z"] / model.std_errors["z"]])
        assert all(np.isfinite(values).all() for values in answers.values())
        return answers


def in_other_units(case):
    case = replace(case, data=case.data.with_columns(pl.col("^(y|other|base)$") * 37), unit=37)
    if isinstance(lasso := case.given.get("penalty"), od.Lasso):  # its strength has the response's units
        return case.giving(penalty=replace(lasso, strength=(np.array(lasso.strength) * 37).tolist()))
    return case


def with_repeated_rows(case):
    repeats = np.repeat(np.arange(len(case.data)), case.data["count"])
    return case.without("frequency_weights", data=case.data[repeats].drop("count"))


def with_weights_in_other_units(case):
    return replace(case, data=case.data.with_columns(pl.col("w") * 4321))


def with_dummies(case):
    terms = case.given.get("offset", "") + case.given["absorbed"].replace("|", "+")
    return case.without("absorbed").giving(offset=terms)


def on_a_filtered_copy(case):
    return case.without("where", data=case.data.filter(pl.col("age") > 15))


def on_one_group(case):
    return case.without("by", data=case.data.filter(region="west").drop("region"))


ALL = set(OPTIONS)
# A change, the options that it is made for, and those beside which it rightly gives another fit.
CHANGES = [
    (lambda case: replace(case, chunk_rows=90), ALL, set()),
    # Newey–West errors are the same backwards. A descent's steps and conformal folds go by row number.
    (lambda case: replace(case, data=case.data.reverse()), ALL, {"sgd", "conformal"}),
    (in_other_units, ALL, {"log", "gamma"}),
    (with_repeated_rows, {"frequency"}, {"sgd"}),
    (with_weights_in_other_units, {"sampling"}, set()),
    (on_a_filtered_copy, {"where"}, set()),
    (on_one_group, {"by"}, AUTOMATIC | {"smooth", "spline"}),  # knots are learned from all the groups' rows
    (lambda case: case.without("left"), {"responses"}, set()),
    # A penalty spares absorbed levels, and with them two-way clusters take fixest's small-sample factor.
    (with_dummies, ABSORBED, RIDGES | LASSOS | {"bayes", "tuned huber", "auto", "two-way"}),
    (lambda case: case.without("solver"), {"gd"}, {"target"}),  # which tries no family under a descent
    (lambda case: case.without("like"), {"like"}, set()),
    (lambda case: case.without("folds"), {"evaluate"}, set()),
]
# These leave the answers as they are, on this table. Every other option must show in them.
NEUTRAL = {"plain", "gd", "min norm", "like", "evaluate", "responses", "no intercept"}
IMPLIED = [({"impute"}, AUTOMATIC), ({"HAC"}, {"lags"}), ({"HC1"}, CLUSTERS | {"gamma", "sampling"})]


def twin(case):
    for change, wanted, barred in CHANGES:
        if wanted & set(case.names) and not barred & set(case.names):
            case = change(case)
    return case


@cache
def answers_alone(name):
    case = Case.of("plain", name)
    return case.answers(case.run())


@pytest.fixture
def passes():
    with mock.patch.object(Scanner, "each", autospec=True, side_effect=Scanner.each) as each:
        yield each


def cases(*, refused):
    pairs = [pair for pair in PAIRS if any(joins(pair, *rule) for rule in REFUSED) == refused]
    return [pytest.param(pair, id=" + ".join(pair)) for pair in pairs]


@pytest.mark.parametrize("pair", cases(refused=True))
def test_a_clash_is_refused_before_any_pass_and_names_both_sides(pair, passes):
    with pytest.raises(od.OptionError) as caught:
        Case.of(*pair).run()
    problem = str(caught.value).partition(". ")[0]
    for name in pair:
        assert OPTIONS[name].named and re.search(OPTIONS[name].named, problem), problem
    assert passes.call_count == 0


@pytest.mark.parametrize("pair", cases(refused=False))
def test_any_other_pair_keeps_the_invariants(pair, passes, tmp_path):
    case = Case.of(*pair)
    fitted = case.run()
    assert 1 <= passes.call_count <= most_passes(pair)
    answers = case.answers(fitted)

    other = twin(case)
    expected = other.answers(other.run())
    assert answers.keys() == expected.keys()
    for part, values in answers.items():
        assert_allclose(values, expected[part], rtol=1e-7, err_msg=part)  # Huber's fit stops near 1e-9

    loaded = reloaded(fitted, tmp_path)
    assert str(loaded) == str(fitted)
    assert all(np.array_equal(values, answers[part]) for part, values in case.answers(loaded).items())

    for name, rest in (pair, pair[::-1]):
        if name not in NEUTRAL and not any(name in first and rest in second for first, second in IMPLIED):
            alone = answers_alone(rest)
            is_same = (part in alone and np.allclose(answers[part], alone[part], 1e-7, 0) for part in answers)
            assert not all(is_same), f"{name} has no effect"


def test_frequency_weights_repeat_rows_for_a_tuned_huber_fit_of_few_and_wild_rows():
    noise = 10 * np.random.default_rng(0).standard_t(2, 40)
    case = replace(Case.of("frequency", "tuned huber"), data=DATA[:40].with_columns(pl.col("y") + noise))
    assert case.run().details["ridge"] == pytest.approx(
        with_repeated_rows(case).run().details["ridge"], rel=1e-6
    )
