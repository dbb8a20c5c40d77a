"""An argument of the wrong type gets our own error, which names its keyword."""

import inspect

import numpy as np
import pytest

import ordinate as od

X = np.random.default_rng(0).normal(size=(20, 2))
DATA = {"x": X[:, 0], "y": X[:, 1], "g": list("ab") * 10}
MODEL, MODELS = od.fit(DATA, "y ~ x"), od.fit(DATA, "y ~ x", by="g")
CALLS = [
    (od.fit, {"data": DATA, "formula": "y ~ x"}),
    (od.evaluate, {"data": DATA, "formula": "y ~ x"}),
    (od.fit_arrays, {"X": X[:, :1], "y": X[:, 1]}),
    (od.update, {"model": MODEL, "data": DATA}),
    (od.load, {"path": "m.json"}),
    (od.table, {"models": MODEL}),
    (od.report, {"result": MODEL, "path": "r.html", "data": DATA}),
    *((getattr(MODEL, name), {"data": DATA}) for name in ("predict", "score", "influence", "diagnose")),
    (MODELS.predict, {"data": DATA}),
    *((each.save, {"path": "m.json"}) for each in (MODEL, MODELS)),
    *((each.to_sql, {"table": "t"}) for each in (MODEL, MODELS)),
    (MODEL.wald, {"hypothesis": "x = 0"}),
    *((each, {}) for each in (MODEL.intervals, MODEL.anova, MODEL.sample)),
    *((each, {}) for each in (od.Ridge, od.Lasso, od.Bayes, od.SGD, od.GradientDescent)),
]
TABLES = {"data", "validation", "test", "X", "y"}  # their errors describe what a table may be


@pytest.mark.parametrize(("function", "given"), CALLS, ids=[call[0].__qualname__ for call in CALLS])
def test_every_keyword_refuses_a_wrong_type(function, given, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    faults = []
    for name in inspect.signature(function).parameters:
        for wrong in (object(), 2j, [None]):
            if name == "names" and wrong == [None]:  # anything can be spelled as a name
                continue
            try:
                function(**given | {name: wrong})
                faults.append((name, wrong, "accepted"))
            except Exception as error:
                is_named = name in TABLES or (name in str(error) and f"--{name}" not in str(error))
                if not (isinstance(error, od.OrdinateError) and is_named):
                    faults.append((name, wrong, repr(error)))
    assert not faults, "\n".join(map(str, faults))


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("cluster", 5),
        ("cluster", False),
        ("auto", "no"),
        ("conformal", "false"),
        ("se", 1),
        ("lags", "2"),
        ("where", 3),
        ("threads", "x"),
    ],
)
def test_likely_mistakes(name, value):
    with pytest.raises(od.OrdinateError, match=f"^{name} is"):
        od.fit(DATA, "y ~ x", **{name: value})


def test_near_types_are_accepted():
    model = od.fit(
        DATA, "y ~ x", auto=np.False_, conformal=0, seed=np.int8(1), cluster=iter("g"), threads="1"
    )
    assert model.std_errors == od.fit(DATA, "y ~ x", cluster="g").std_errors
    assert model.predict(DATA, keep=(name for name in "gy"), level=np.float32(0.5)).columns[:2] == ["g", "y"]
    assert list(od.fit_arrays(X, X[:, 0], names=range(2), intercept=0).estimates) == ["0", "1"]
    assert od.Ridge(np.array([1, 2]), standardize=np.True_).strength == (2, 1)
