"""Scores and evaluations of the families."""

import datetime as dt

import numpy as np
import polars as pl
import pytest
from helpers import AMES, run
from sklearn import metrics

import ordinate as od

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")


def table(n, seed=0):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=n), rng.integers(1, 6, n)
    columns = {
        "poisson": rng.poisson(w * np.exp(x)) / w,
        "gamma": rng.gamma(2, np.exp(x)),
        "share": rng.binomial(w, 1 / (1 + np.exp(-x))) / w,
        "left": np.where(rng.logistic(size=n) < x, "yes", "no"),
        "day": [dt.date(2023, 1, 1) + dt.timedelta(int(days)) for days in rng.integers(0, 90, n)],
    }
    return pl.DataFrame({"x": x, "z": rng.normal(size=n), "w": w, "fold": np.arange(n) % 3, **columns})


@pytest.mark.parametrize(("family", "power"), [("poisson", 1), ("gamma", 2)])
def test_deviance_and_totals_count_an_exposure(family, power):
    train, new = table(200), table(150, 1)
    model = od.fit(train, f"{family} ~ x", family=family, weights="w")
    score, means = model.score(new, by="month(day)"), model.predict(new)["prediction"]
    for found, guesses in (
        (score.deviance, means),
        (score.baseline_deviance, means * 0 + train[family].mean()),
    ):
        assert found == pytest.approx(
            metrics.mean_tweedie_deviance(new[family], guesses, sample_weight=new["w"], power=power)
        )
    assert score.total_ratio == pytest.approx(means.dot(new["w"]) / new[family].dot(new["w"]))
    march = model.score(new.filter(pl.col("day").dt.month() == 3))
    names = "deviance", "total_ratio", "log_loss", "crps", "coverage"
    assert score.groups.select(names).row(2) == pytest.approx([getattr(march, name) for name in names])


def test_the_command_scores_text_levels_as_scikit_learn_does(tmp_path):
    formula = "Central_Air ~ Year_Built + log(Gr_Liv_Area)"
    assert run("fit", AMES, formula, "--family", "binomial", "--save", tmp_path / "m.json").code == 0
    found, yes = (
        run("score", tmp_path / "m.json", AMES, "--json").json(),
        pl.read_csv(AMES)["Central_Air"] == "Y",
    )
    chances = od.load(tmp_path / "m.json").predict(AMES)["prediction"]
    peers = {"brier": metrics.brier_score_loss, "auc": metrics.roc_auc_score, "log_loss": metrics.log_loss}
    assert {name: found[name] for name in peers} == pytest.approx(
        {n: f(yes, chances) for n, f in peers.items()}
    )
    assert found["deviance"] == pytest.approx(2 * found["log_loss"])
    shown = run("score", tmp_path / "m.json", AMES, "--by", "Bldg_Type").out
    assert shown.count("AUC") == 2 and "CRPS" not in shown


def test_shares_are_ranked_as_their_trials_are():
    rows = table(200)
    model = od.fit(rows, "share ~ x", family="binomial", weights="w")
    score, chances = model.score(rows), np.tile(model.predict(rows)["prediction"], 2)
    yes, counts = (
        np.repeat([1, 0], 200),
        np.append(rows["w"] * rows["share"], rows["w"] * (1 - rows["share"])),
    )
    assert score.auc == pytest.approx(metrics.roc_auc_score(yes, chances, sample_weight=counts))
    assert score.brier == pytest.approx(metrics.brier_score_loss(yes, chances, sample_weight=counts))
    assert score.total_ratio == pytest.approx(1)


@pytest.mark.parametrize("scheme", [{"fold_column": "fold"}, {"folds": "loo"}])
def test_folds_and_leaving_one_out_are_statsmodels_refits(scheme):
    import statsmodels.api as sm

    rows = table(18)
    x, y = sm.add_constant(rows["x"].to_numpy()), rows["gamma"].to_numpy()
    folds, means = rows["fold"].to_numpy() if "fold_column" in scheme else np.arange(18), np.zeros(18)
    for held in np.unique(folds)[:, None] == folds:
        means[held] = sm.GLM(y[~held], x[~held], sm.families.Poisson()).fit(tol=1e-12).predict(x[held])
    found = od.evaluate(rows, "gamma ~ x", family="poisson", **scheme).cv
    assert found.deviance == pytest.approx(metrics.mean_poisson_deviance(y, means))
    assert found.total_ratio == pytest.approx(means.sum() / y.sum())


def test_formulas_are_chosen_by_deviance_where_one_large_row_rules_the_rmse():
    train = table(300)
    wild = pl.concat([table(300, 1), table(1).with_columns(x=5.0, gamma=100.0 / 9)])
    result = od.evaluate(train, ["gamma ~ z", "gamma ~ x"], family="gamma", validation=wild, curve=True)
    assert result.model.formula == "gamma ~ x" and result.validation.rmse > result.validation.baseline_rmse
    assert result.candidates["validation_deviance"][1] == pytest.approx(
        result.curve["validation_deviance"][-1]
    )


def test_groups_pool_the_deviance_of_their_own_models():
    models, new = od.fit(table(300), "left ~ x", family="binomial", by="fold"), table(90, 1)
    each = [models[str(k)].score(new.filter(fold=k)).log_loss for k in range(3)]
    score = models.score(new, by="fold")
    assert score.groups["log_loss"].to_list() == pytest.approx(each) and score.deviance == pytest.approx(
        2 * np.mean(each)
    )


def test_rows_like_separated_ones_are_counted_and_the_advice_scores_them():
    rows = {"v": [0, 0, 0, 2, 1, 4, 3, 6, 5, 0, 0, 3], "c": list("aaabbbcccddd"), "fold": [1, 2, 3] * 4}
    result = od.evaluate(rows, "v ~ c", family="poisson", fold_column="fold")
    assert result.cv.n_unpredicted == 4 and any("worst misses" in note for note in result.notes)
    assert od.evaluate(rows, "v ~ c", family="poisson", fold_column="fold", penalty=od.Ridge()).cv.n == 12


def test_a_fold_with_complete_separation_is_named():
    rows = {"y": list("nnnnnynyyyyy"), "x": list(range(12)), "fold": list("aabbacbabbcc")}
    with pytest.raises(od.DataError, match=r"without fold b: .*complete separation.*Ridge"):
        od.evaluate(rows, "y ~ x", family="binomial", fold_column="fold")


def test_an_impossible_value_gets_a_note_and_a_far_total_advice_that_fits():
    rows = table(300)
    model = od.fit(rows, "gamma ~ x", family="gamma")
    assert not model.score(table(300, 1)).notes
    assert "log loss is infinite" in model.score({"x": [0.0, 1], "gamma": [0.0, 1]}).notes[0]
    note = model.score(rows.with_columns(gamma=2 * pl.col("gamma"))).notes[-1]
    assert "of the actual total" in note and "poisson" in note and "far rows" not in note
