"""What one cluster or one row alone fixes has no error, and all else keeps the one that statsmodels gives."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import ordinate as od
from ordinate import plots
from ordinate.covariance import cluster_leverage
from ordinate.scan.scanner import Scanner

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def panel(count=40, periods=8, gaps=0.15):
    """Cluster 0 is `a`. In the later periods it alone has `d`, and it alone lacks `u`."""
    rng, n = np.random.default_rng(0), count * periods
    g, t = np.repeat(np.arange(count), periods), np.tile(np.arange(periods), count)
    data = pd.DataFrame(rng.normal(size=(n, 4)), columns=list("xyze")).assign(g=g, t=t, pair=g // 2)
    data = data.assign(y=data.y + rng.normal(size=count)[g], e=data.e + data.z, name=[f"s{k}" for k in g])
    late = t >= periods / 2
    flags = {"a": g == 0, "d": (g == 0) & late, "u": (g > 0) & late, "two": g < 2, "r": np.arange(n) == 3}
    data = data.assign(w=rng.integers(1, 4, n), **{name: 1.0 * flag for name, flag in flags.items()})
    return data[(rng.random(n) >= gaps) | (g == 0)].reset_index(drop=True)


PANEL = panel()


def lost(model):
    return [term for term, error in model.std_errors.items() if np.isnan(error)]


def noted(model, text):
    return [note for note in model.notes if text in note]


def peer(formula, data=PANEL):
    return smf.ols(formula, data).fit(cov_type="cluster", cov_kwds={"groups": data.g}).bse


def test_a_coefficient_that_one_cluster_fixes_has_no_error():
    """Its interval covers about 20%. The other coefficient keeps its error."""
    g, t = np.repeat(np.arange(40), 8), np.tile(np.arange(8), 40)
    x, own, noise = (np.random.default_rng(seed).normal(size=n) for seed, n in enumerate([320, 40, 320]))
    data = {"g": g, "t": t, "d": 1.0 * ((g == 0) & (t > 3)), "x": x, "y": own[g] + noise}
    model = od.fit(data, "y ~ d + x | g + t", cluster="g")
    assert model.coefficients["std_error"][0] is None and noted(model, "one cluster of g alone")
    assert model.std_errors["x"] == pytest.approx(0.06, rel=0.3)


@pytest.mark.parametrize(
    ("formula", "options", "terms"),
    [
        ("y ~ a + x", {"se": "HC0"}, ["a"]),
        ("y ~ I(3 - a) + x", {}, ["Intercept", "I(3 - a)"]),
        ("y ~ a * x + z", {}, ["a", "a:x"]),
        ("y ~ u + x | name + t", {"cluster": "name"}, ["u"]),
        ("y ~ d + x | t", {"weights": "I(1 + 300 * a)"}, ["d"]),
        ("y ~ d + x | g + pair:t", {}, ["d"]),
        ("y ~ d + x | g + t", {"se": "HC2"}, ["d"]),
        ("y ~ u + x | g + t", {"se": "HC3", "weights": "w"}, ["u"]),
        ("y ~ d + x | g + t", {"cluster": ["t", "g"], "frequency_weights": "w"}, ["d"]),
        ("y ~ d + x | g + t | e ~ z", {}, ["d"]),
        ("y ~ d + x | g + t", {"loss": od.Huber()}, ["d"]),
        ("y ~ a + x", {"loss": od.Quantile()}, ["a"]),
        ("y ~ a + x", {"penalty": od.Ridge(0.1)}, ["a"]),
        ("y ~ a + x + (1 | g)", {}, ["a"]),
        ("y ~ r + x", {"cluster": None, "se": "HC1", "weights": "w"}, ["r"]),
        ("y ~ r + x | g", {"cluster": None, "se": "HC0", "loss": od.Huber()}, ["r"]),
        ("y ~ r + x | t", {"cluster": None, "se": "HAC"}, ["r"]),
        ("y ~ x + (1 | g) + (1 | t)", {}, []),
        ("y ~ I(two * t) + x | g + t", {}, []),
        ("y ~ I(r + z / 100) + x", {"cluster": None, "se": "HC1"}, []),
    ],
)
def test_however_it_is_coded_or_fitted(formula, options, terms):
    model = od.fit(od.Source(PANEL, chunk_rows=100), formula, **{"cluster": "g", **options})
    assert lost(model) == terms and bool(noted(model, "gets no standard error")) == bool(terms)
    assert not terms or np.isnan(model.f_statistic)


@pytest.mark.parametrize("cells", [1 << 24, 100], ids=["sampled", "too wide to sample"])
def test_the_clusters_own_dummies_have_none_and_the_slope_keeps_its_error(cells, monkeypatch):
    monkeypatch.setattr(cluster_leverage, "_MOST_CELLS", cells)
    model = od.fit(PANEL, "y ~ C(g) + x", cluster="g")
    assert lost(model) == list(model.estimates)[:-1]
    assert model.std_errors["x"] == pytest.approx(peer("y ~ C(g) + x")["x"], rel=1e-9)


def test_fewer_clusters_than_columns_are_not_taken_for_lone_ones():
    data, formula = panel(3, 40), "y ~ x + z + e + w + t"
    errors = od.fit(data, formula, cluster="g").std_errors
    assert list(errors.values()) == pytest.approx(list(peer(formula, data)), rel=1e-9)


@pytest.mark.parametrize(
    ("formula", "terms", "is_sound"),
    [
        ("y ~ x + z | g + t", [], True),
        ("y ~ u + x | name + t", ["u"], False),
        ("y ~ r + x", ["r"], False),
        ("y ~ two + x", [], False),
    ],
)
def test_a_table_that_is_sampled_takes_more_passes_only_if_need_be(formula, terms, is_sound, monkeypatch):
    monkeypatch.setattr(cluster_leverage, "_LEAST_ROWS", 300)
    scanners, run, data = [], Scanner.run, panel(600)
    monkeypatch.setattr(Scanner, "run", lambda self, plan: scanners.append(self) or run(self, plan))
    model = od.fit(od.Source(data, chunk_rows=1500), formula, cluster="name")
    assert lost(model) == terms and (scanners[-1].passes == 2) == is_sound
    assert bool(noted(model, "effective for two (2)")) == ("two" in formula)


@pytest.mark.parametrize("is_loaded", [False, True])
def test_answers_that_rest_on_it_have_none(is_loaded, tmp_path):
    data = PANEL.assign(arm=np.where(PANEL.a == 1, "c", np.where(PANEL.g % 2, "a", "b")))
    model, errors = od.fit(data, "y ~ x + arm", cluster="g"), peer("y ~ x + arm", data)
    if is_loaded:
        model.save(tmp_path / "slim.json", slim=True)
        assert lost(od.load(tmp_path / "slim.json")) == ["arm[c]"]
        model.save(tmp_path / "full.json")
        model = od.load(tmp_path / "full.json")
    assert model.covariance["x"].is_null().to_list() == [False, False, False, True]
    with pytest.warns(od.OrdinateWarning, match="for c has no standard error, since it rests on one cluster"):
        assert model.means(data, "arm")["std_error"].is_null().to_list() == [False, False, True]
    assert model.estimate("arm[c] - arm[b]")["p_value"][0] is None
    assert model.estimate("x / 1000 / arm[c]")["std_error"][0] is None
    assert model.slopes(data, "x")["std_error"][0] == pytest.approx(errors["x"], rel=1e-9)
    assert model.estimate("arm[b]")["std_error"][0] == pytest.approx(errors["arm[T.b]"], rel=1e-9)
    assert model.estimate("arm[b] + arm[c] / 100")["std_error"][0] > 0  # a harmless share
    with pytest.warns(od.OrdinateWarning, match="what it tests rests on one cluster of g alone"):
        assert model.wald("arm")["p_value"][0] is None
    assert model.wald("x, arm[b]")["p_value"][0] > 0
    for kind in ("sequential", "drop-one", "II"):
        assert model.anova(kind)["p_value"].is_null().to_list() == [False, True, True]
    assert od.compare(od.fit(data, "y ~ x", cluster="g"), model)["p_value"][1] is None
    predicted = model.predict({"x": [0, 0], "arm": ["b", "c"]}, interval="confidence")
    assert predicted["lower"].is_null().to_list() == [False, True] and not predicted["prediction"].has_nulls()
    assert predicted["note"][1] == "no interval: it rests on one cluster of g alone"


def test_many_groups_predict_no_interval_either():
    data = pd.concat([PANEL[:80].assign(copy=k) for k in range(12)])
    models = od.fit(data, "y ~ a + x", by="copy", cluster="g")
    predicted = models.predict({"a": [0, 1], "x": [0, 0], "copy": [3, 3]}, interval="confidence")
    assert predicted["lower"].is_null().to_list() == [False, True]


def test_an_event_study_draws_no_interval_for_a_period_of_one_cluster():
    data = panel(gaps=0)
    since = np.where(data.g == 0, data.t - 5, np.where(data.g < 20, data.t - 4, -1))
    model = od.fit(data.assign(since=since), "y ~ C(since, ref=-1) | g + t", cluster="g")
    assert lost(model) == ["C(since)[-5]"]
    ax = plots.event_study(model)
    assert [len(bar) for bar in ax.collections[0].get_segments()] == [0] + [2] * 7
    assert "no interval can be had for -5" in ax.get_xlabel()


def test_an_instrument_of_one_cluster_has_no_test_of_its_strength():
    model = od.fit(PANEL, "y ~ 1 | e ~ a", cluster="g")
    assert "e" in lost(model) and noted(model, "too few rows or clusters to test the instruments")


@pytest.mark.parametrize("treated", [2, 3, 12])
def test_few_treated_clusters_are_named_with_a_remedy_that_works(treated):
    data = panel(gaps=0).assign(d=lambda rows: 1.0 * (rows.g < treated))
    model = od.fit(data, "y ~ d", cluster="g")
    assert list(model.std_errors.values()) == pytest.approx(list(peer("y ~ d", data)), rel=1e-9)
    shares = np.where(np.arange(40) < treated, 1 / treated, 1 / (40 - treated)) ** 2
    effective = shares.sum() ** 2 / (shares @ shares)
    assert (
        bool(noted(model, f"effective for d ({effective:.2g}),"))
        == bool(noted(model, "HC2"))
        == (treated < 12)
    )
    assert not od.fit(data, "y ~ d", cluster="g", se="HC2").notes


def test_a_few_clusters_that_hold_most_rows_are_noted():
    data = panel(200).assign(g=lambda rows: np.where(rows.g < 170, rows.g % 3, rows.g))
    assert "HC2" in noted(od.fit(data, "y ~ x", cluster="g"), "very few are effective")[0]
    assert (
        "HC2" not in noted(od.fit(data, "y ~ x", cluster="g", loss=od.Huber()), "very few are effective")[0]
    )


@pytest.mark.parametrize("se", ["HC0", "HC1", "HC3", "HAC"])
@pytest.mark.parametrize("formula", ["y ~ x + r", "y ~ x + r | g"])
def test_what_the_copies_of_one_row_fix_has_no_error(formula, se):
    repeated = PANEL.loc[[*PANEL.index, 3, 3]].reset_index(drop=True).sort_values("t")
    assert lost(od.fit(od.Source(repeated, chunk_rows=50), formula, se=se)) == ["r"]
    if se != "HAC":
        assert lost(od.fit(PANEL.assign(w=1 + 2 * PANEL.r), formula, se=se, frequency_weights="w")) == ["r"]
    repeated.loc[3, "y"] += 1e-4  # rows that differ, however little, show their noise
    assert not lost(od.fit(repeated, formula, se=se))


def test_a_residual_that_is_zero_by_chance_costs_no_error():
    data = {"y": [1.0, 2, 2, 3, 4, 6, 8], "g": list("aaaabbb")}
    assert not lost(od.fit(data, "y ~ g", se="HC1"))


@pytest.mark.parametrize("random", ["(1 | g)", "(1 | g) | h"])
def test_a_row_of_a_random_level_that_chance_fits_exactly_is_not_alone(random):
    """The middle level's rows are about the overall mean, which two of them hit. The last row has a dummy."""
    rows = [(g, h, 10 * g + e) for g in (-2, -1, 0, 1, 2) for h in "pq" for e in (-1, 0, 1)] + [(0, "p", 7)]
    data = pd.DataFrame(rows, columns=["g", "h", "y"]).assign(last=[0] * 30 + [1])
    found = od.fit(data, f"y ~ last + {random}", se="HC1").coefficients
    assert found.filter(found["std_error"].is_null())["term"].to_list() == ["last"]
