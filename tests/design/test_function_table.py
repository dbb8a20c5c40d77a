"""Each formula function has its twin in SQL, and a new one needs no other file."""

import sqlite3

import numpy as np
import pytest

import ordinate as od
from ordinate.design.bases.smooth import CubicSmooth
from ordinate.design.function_table import FUNCTIONS
from ordinate.design.functions.kinds import Basis, Discrete, Transform, rounded
from ordinate.formula.functions import AsCategory
from ordinate.formula.nodes import Name
from ordinate.model.sql.values import BASES, INVERSES, LEVELS, TRANSFORMS


@pytest.mark.parametrize(("kind", "table"), [(Transform, TRANSFORMS), (Basis, BASES), (Discrete, LEVELS)])
def test_sql_has_the_same_keys(kind, table):
    functions = {**FUNCTIONS, "smooth": CubicSmooth}  # its other forms are whole terms of a query
    assert {name for name, function in functions.items() if issubclass(function, kind)} == set(table)


def test_only_the_markers_of_a_category_need_no_sql():
    others = FUNCTIONS.keys() - {*TRANSFORMS, *BASES, *LEVELS}
    assert others == {name for name, function in FUNCTIONS.items() if issubclass(function, AsCategory)}


def test_sql_undoes_what_predict_undoes():
    calls = [FUNCTIONS[name](name, (Name("y"),)) for name in TRANSFORMS]
    assert {call.function for call in calls if call.inverse((0.0, 1.0))} - {"offset"} == set(INVERSES)


class Cube(Transform):
    def value(self, scope):
        return rounded(scope.value(self.argument)) ** 3

    def derivative(self, scope, rate):
        return 3 * scope.numbers(self.argument) ** 2 * rate(self.argument)


def test_a_new_function_is_a_class_and_two_entries(monkeypatch, tmp_path):
    monkeypatch.setitem(FUNCTIONS, "cube", Cube)
    monkeypatch.setitem(TRANSFORMS, "cube", lambda v, call: v.s.joined("*", [v.argument(call)] * 3))
    x = np.arange(1.0, 9.0)
    od.fit({"x": x, "y": 1 + 2 * x**3}, "y ~ cube(x)").save(tmp_path / "cube.json")
    model = od.load(tmp_path / "cube.json")

    assert model.predict({"x": [3.0]})["prediction"][0] == pytest.approx(55)
    assert model.slopes({"x": [3.0]}, "x")["estimate"][0] == pytest.approx(54)
    query = model.to_sql("houses", dialect="sqlite")
    database = sqlite3.connect(":memory:")
    database.execute("CREATE TABLE houses AS SELECT 3.0 AS x")
    assert database.execute(query).fetchone()[0] == pytest.approx(55)
    database.close()
