"""Held-out scores of the whole distribution, and tables of counts."""

import numpy as np
import polars as pl
import pytest

import ordinate as od

NAMES = ("n", "rmse", "total_ratio", "log_loss", "crps", "coverage")
# UCBAdmissions, from R's datasets: the admitted and the rejected men and women of six departments.
COUNTS = [
    512,
    313,
    89,
    19,
    353,
    207,
    17,
    8,
    120,
    205,
    202,
    391,
    138,
    279,
    131,
    244,
    53,
    138,
    94,
    299,
    22,
    351,
    24,
    317,
]
UCB = pl.DataFrame(
    {"admitted": [1, 0] * 12, "sex": list("mmff") * 6, "dept": np.repeat(list("ABCDEF"), 4), "count": COUNTS}
)


def figures(score):
    return [getattr(score, name) for name in NAMES]


def small(seed=0):
    rng = np.random.default_rng(seed)
    x, w = rng.normal(size=14), rng.integers(1, 4, 14)
    return pl.DataFrame(
        {"x": x, "w": w, "g": list("ab") * 7, "y": 9 + x + rng.normal(size=14), "row": range(14)}
    )


@pytest.mark.parametrize(
    ("formula", "options", "copies"),
    [
        ("y ~ x", {}, 1),
        ("y ~ x | g", {"weights": "w"}, 1),
        ("log(y) ~ x", {"by": "g"}, 1),
        ("y ~ x", {"se": "HC1"}, 3),
    ],
)
def test_leaving_one_out_scores_the_distributions_of_refits(formula, options, copies):
    rows = pl.concat([small()] * copies)
    quick = od.evaluate(rows, formula, folds="loo", level=0.6, **options).cv
    refits = od.evaluate(rows, formula, fold_column="row", level=0.6, **options).cv
    assert figures(quick) == pytest.approx(figures(refits))


def test_folds_pool_the_scores_of_their_own_fits():
    rows = small()
    result = od.evaluate(rows, "y ~ x", fold_column="g")
    each = [od.fit(rows.filter(g=other), "y ~ x").score(rows.filter(g=g)) for g, other in ("ab", "ba")]
    assert result.folds["log_loss"].to_list() == pytest.approx([score.log_loss for score in each])
    assert result.cv.crps == pytest.approx(np.mean([score.crps for score in each]))


@pytest.mark.parametrize(
    "scheme",
    [{}, {"folds": 5}, {"folds": "loo"}, {"folds": "loo", "curve": True}, {"folds": 3, "auto": True}],
)
def test_a_table_of_counts_has_the_error_of_a_new_observation(scheme):
    formulas = ["admitted ~ dept + sex", "admitted ~ sex"][: 2 if scheme.get("folds") == 5 else 1]
    result = od.evaluate(UCB, formulas, frequency_weights="count", **scheme)
    score, cells = result.cv or result.test, UCB["count"].to_numpy().reshape(6, 2, 2).sum(axis=1)
    within_departments = np.sqrt((cells.prod(axis=1) / cells.sum(axis=1)).sum() / cells.sum())
    assert score.rmse == pytest.approx(within_departments, abs=0.002 if result.cv else 0.02)
    assert sum(each.n for each in result._scores().values()) == sum(COUNTS)
    assert not any("zero" in note for note in result.notes)


def test_one_repeat_is_left_out_with_or_without_a_refit():
    quick, refits = (
        od.evaluate(UCB, "admitted ~ dept", frequency_weights="count", folds="loo", curve=curve).cv
        for curve in (False, True)
    )
    assert figures(quick) == pytest.approx(figures(refits))
