"""Notes on coding, groups' own levels, counts, and advice that works when it is followed."""

import re

import numpy as np
import polars as pl
import pytest
from panels import panel, reloaded

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
DATA = panel().with_columns(wet=pl.col("c") > 3, east=(pl.col("region") == "east").cast(float))


def notes(*arguments, **options):
    return " ".join(od.fit(*arguments, **options).notes)


def test_the_summary_names_each_reference_level(tmp_path):
    model = reloaded(od.fit(DATA, "y ~ region + C(fold, ref=2) + a:shop"), tmp_path)
    assert re.search(r"Reference +region = east; C\(fold\) = 2\n", str(model))
    assert "Reference" not in str(od.fit(DATA, "y ~ region", penalty=od.Ridge(1)))


def test_a_reference_that_is_lost_is_noted():
    assert "not all differences from 'west'" in notes(DATA, "y ~ east + C(region, ref='west')")
    assert "ref= has no effect" in notes(DATA, "y ~ 0 + C(region, ref='west')")
    assert "keeps every level" in notes(DATA, "y ~ C(region, ref='west')", penalty=od.Ridge(1))
    assert notes(DATA, "y ~ a + C(region, ref='west')") == ""


@pytest.mark.parametrize(
    ("terms", "differs"),
    [
        ("a:wet", True),
        ("0 + wet", True),
        ("a:I(c > 3)", True),
        ("a * wet", False),
        ("wet", False),
        ("a + a:wet", False),
    ],
)
def test_a_truth_value_that_r_would_code_otherwise(terms, differs):
    assert ("R gives them one" in notes(DATA, f"y ~ {terms}")) == differs
    as_in_r = od.fit(DATA, "y ~ " + re.sub(r"wet|I\(c > 3\)", "C(wet)", terms))
    assert as_in_r.rank == od.fit(DATA, f"y ~ {terms}").rank + differs


@pytest.mark.parametrize("options", [{}, {"penalty": od.Ridge(0.5)}, {"weights": "w", "se": "HC1"}])
@pytest.mark.parametrize("terms", ["c:shop", "c + c:shop", "c:shop:wet", "c * shop"])
def test_each_group_has_only_its_own_levels(options, terms, tmp_path):
    """In the east s1 never comes, and s2 comes only with c at zero."""
    data = DATA.filter((pl.col("region") != "east") | (pl.col("shop") != "s1")).with_columns(
        pl.when((pl.col("region") == "east") & (pl.col("shop") == "s2")).then(0).otherwise("c").alias("c")
    )
    new, formula = DATA.filter(region="east"), f"y ~ {terms}"
    expected = od.fit(data.filter(region="east"), formula, **options).predict(new)
    grouped = reloaded(od.fit(od.Source(data, chunk_rows=50), formula, by="region", **options), tmp_path)
    updated = od.update(od.fit(data[:150], formula, by="region", **options), data[150:])
    for found in (grouped.predict(new), updated.predict(new)):
        assert found["prediction"].to_numpy() == pytest.approx(expected["prediction"].to_numpy(), nan_ok=True)
        assert found["note"].equals(expected["note"])


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "firm", "frequency_weights": "count"}])
def test_standardised_coefficients_are_those_with_dummies(options, tmp_path):
    absorbed = reloaded(od.fit(DATA, "y ~ a + b | shop", **options), tmp_path).standardized()
    with_dummies = od.fit(DATA, "y ~ a + b + shop", **options).standardized().head(2)
    for column in ("estimate", "std_error"):
        assert absorbed[column].to_list() == pytest.approx(with_dummies[column].to_list())


def test_unpredicted_rows_count_their_repeats():
    model = od.fit(DATA.filter(pl.col("region") != "east"), "log(y) ~ a + region", frequency_weights="count")
    score, lost = model.score(od.Source(DATA, chunk_rows=3)), DATA.filter(region="east")["count"].sum()
    assert (score.n + lost, score.n_unpredicted, score.original.n_unpredicted) == (
        DATA["count"].sum(),
        lost,
        lost,
    )


@pytest.mark.parametrize("terms", ["smooth(c)", "smooth(log(c + 1))", "smooth(c):wet"])
def test_a_smooth_is_flat_beyond_its_first_knots_and_says_so(terms, tmp_path):
    early, late = DATA.filter(pl.col("c") < 4), DATA.filter(pl.col("c") >= 4)
    first = od.fit(early, f"y ~ {terms}")
    for model in (od.update(first, late), od.merge(first, od.fit(late, f"y ~ {terms}", like=first))):
        assert ("reach beyond the knots" in " ".join(model.notes)) == ("log" not in terms)  # no range is kept
        found = reloaded(model, tmp_path).predict({"c": [2.0, 5.0, 9.0], "wet": [True] * 3})["note"]
        assert (
            found[0] is None and "is flat here" in found[1] and found[2] == "c is outside the training range"
        )


def with_gaps(**rows):
    return DATA.with_columns(
        pl.when(~pl.int_range(300).is_in(list(at))).then(name) for name, at in rows.items()
    )


@pytest.mark.parametrize(
    ("gaps", "options", "advice", "kept"),
    [
        ({"a": range(40)}, {}, "would keep them.", 300),
        ({"a": range(40), "y": range(40, 45)}, {}, "would keep those that lack only a.", 295),
        ({"a": range(40), "y": range(40)}, {}, None, 260),
        ({"shop": range(40)}, {}, None, 260),
        ({"a": range(40)}, {"cluster": "a"}, None, 260),
        ({"w": range(40)}, {"weights": "w"}, None, 260),
    ],
)
def test_imputing_is_advised_only_where_it_keeps_rows(gaps, options, advice, kept):
    text = notes(with_gaps(**gaps), "y ~ a | shop", **options)
    assert advice in text if advice else "impute" not in text
    assert ("spoils their tests" in text) == bool(advice)
    assert od.fit(with_gaps(**gaps), "y ~ a | shop", missing="impute", **options).n == kept


def test_imputing_is_not_advised_where_there_is_no_such_option():
    data = with_gaps(a=range(200))
    assert "impute" not in od.fit_arrays(data["a"].to_numpy(), data["y"].to_numpy()).notes[0]
    assert "impute" not in " ".join(od.update(od.fit(DATA, "y ~ a"), data).notes)


def troubled(n=600):
    """Skewed, uneven, bent and serially correlated, all at once."""
    rng = np.random.default_rng(0)
    x, drift = rng.uniform(1, 9, n), np.convolve(rng.normal(size=n + 7), np.ones(8), "valid") / 6
    y = np.exp(1 + x / 2 + drift + rng.normal(0, 0.2, n))
    return pl.DataFrame(
        {"y": y, "less": y - 50, "x": x, "z": x - 5, "g": np.arange(n) // 20, "w": rng.uniform(1, 2, n)}
    )


FOLLOWED = {
    "--se HC3": {"se": "HC3"},
    "--se HAC": {"se": "HAC"},
    "--cluster": {"cluster": "g"},
    "cluster the errors": {"cluster": "g"},
    "--conformal": {"conformal": True},
    "use weights": {"weights": "w"},
    ", weights": {"weights": "w"},
    "or weights": {"weights": "w"},
}


@pytest.mark.parametrize("formula", ["y ~ x", "log(y) ~ log(x)", "less ~ z", "y ~ smooth(x)", "y ~ x | g"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"se": "HC3"},
        {"cluster": "g"},
        {"penalty": od.Lasso(1)},
        {"bounds": "positive", "conformal": True},
        {"frequency_weights": "g"},
    ],
)
def test_the_checks_advise_only_what_can_be_followed_and_is_not_yet_done(formula, options):
    data = troubled()
    advice = " ".join(od.fit(data, formula, **options).diagnose(data).findings)
    assert advice
    kept = {name: value for name, value in options.items() if f"in place of --{name} " not in advice}
    for words, change in FOLLOWED.items():
        if words in advice.replace("in place of --se HC3", ""):
            assert not change.items() <= options.items()
            od.fit(data, formula, **(kept | change))
    left, right = formula.split(" ~ ")
    if "log of the response" in advice:
        assert left == "y"
    if "its log" in advice:
        assert right.startswith("x")
    if "smooth" in right:
        assert "try smooth(x)" not in advice


def test_advice_on_too_many_levels_suits_the_model():
    data = {"y": np.arange(9000.0), "id": np.arange(9000) // 2, "g": np.arange(9000) % 2}
    for formula, options, absorb, sgd in (
        ("y ~ C(id)", {}, True, True),
        ("y ~ C(id)", {"se": "HC1"}, True, False),
        ("y ~ C(id) | g", {}, False, False),
    ):
        with pytest.raises(od.LimitError) as caught:
            od.fit(data, formula, **options)
        assert ("absorb it" in str(caught.value), "SGD()" in str(caught.value)) == (absorb, sgd)


@pytest.mark.usefixtures("with_flags")
def test_conformal_is_advised_as_a_fit_option_only_if_it_is_lacking():
    for conformal in (False, True):
        with pytest.raises(od.OptionError, match="--interval conformal") as caught:
            od.fit(DATA, "y ~ a", penalty=od.Lasso(1), conformal=conformal).predict(
                DATA, interval="prediction"
            )
        assert ("fit with --conformal" in str(caught.value)) != conformal


def test_membership_is_a_truth_value_like_any_other():
    data = {"g": list("abcabcab"), "x": [1.0, 3, 2, 5, 4, 7, 9, 6], "y": [2.0, 5, 1, 9, 8, 2, 17, 13]}
    assert "is the number 0 or 1" in " ".join(od.fit(data, "y ~ x:I(g %in% c('a', 'b'))").notes)
