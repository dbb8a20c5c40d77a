"""A wide fit's file leaves out what loading can work out, or what nothing reads. No answer may show it."""

import base64
import json
import zlib

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import ordinate as od
from ordinate.model.file.packing import packed, unpacked
from ordinate.model.file.writer import canonical, checksum

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

FORMULA = "y ~ smooth(a) + smooth(b) + smooth(a, b, df=12) + I(far + 1) + g"
CASES = {
    "auto": (FORMULA, {"auto": True}),
    "free terms": (f"{FORMULA} + I(2 * far)", {}),
    "weights and robust errors": (FORMULA, {"auto": True, "weights": "w", "se": "HC1"}),
    "a family": (FORMULA, {"auto": True, "family": "poisson", "se": "classical"}),
    "three columns": ("y ~ smooth(a) + smooth(b) + smooth(a, b, w, df=150)", {"auto": True}),
    "groups": (FORMULA, {"auto": True, "by": "half"}),
    "absorbed": (f"{FORMULA} | shop", {"auto": True}),
    "pooled": (f"{FORMULA} + (1 | shop)", {"auto": True}),
}


def table(seed, count=400):
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(-1, 1, (3, count))
    columns = {"a": a, "b": a + b / 10, "far": 1e3 + c, "w": rng.uniform(0.5, 2, count)}
    labels = {
        name: rng.choice(list(own), count) for name, own in [("g", "pqr"), ("half", "uv"), ("shop", "stuvwx")]
    }
    return pl.DataFrame({"y": rng.poisson(np.exp(3 + a * b + c / 3)), **columns, **labels})


OLD, NEW = table(0), table(1)
ODD = pl.concat([NEW, NEW.with_columns(b=-pl.col("b"))])


def first(model):
    return next(iter(model.values())) if isinstance(model, od.Models) else model


@pytest.mark.parametrize("case", CASES)
def test_a_file_without_its_factor_gives_the_same_answers(case, tmp_path):
    formula, options = CASES[case]
    model = od.fit(OLD, formula, **options)
    model.save(path := tmp_path / "m.json")
    od.load(path).save(path)
    saved = json.loads(path.read_text())["model"]["fits"][0]
    assert saved["factor"] is None and saved["odd_rows"] is None
    loaded = od.load(path)
    wanted = model.predict(ODD, interval="prediction")
    assert wanted["note"].str.contains("unlike those in training").any()
    assert loaded.predict(ODD, interval="prediction").equals(wanted) and str(loaded) == str(model)
    for answer in (lambda m: m.covariance, od.Model.importance, od.Model.vif):
        assert answer(first(loaded)).equals(answer(first(model)))
    # Low halves are gone, so the sums differ by a rounding, which the solver magnifies.
    for later in (lambda m: od.update(m, NEW, se="classical"), lambda m: od.merge(m, m, se="classical")):
        one, other = later(loaded), later(model)
        both = (each.predict(NEW, interval="prediction") for each in (one, other))
        assert_frame_equal(*both, rel_tol=0, abs_tol=1e-9 * OLD["y"].mean())
        assert_frame_equal(first(one).importance(), first(other).importance(), rel_tol=1e-9, abs_tol=1e-12)


def test_a_factor_that_the_priors_do_not_give_is_kept(tmp_path):
    model = od.fit(OLD, FORMULA, loss=od.Huber())
    model.save(path := tmp_path / "m.json")
    assert json.loads(path.read_text())["model"]["fits"][0]["factor"] is not None
    assert od.load(path).covariance.equals(model.covariance)


def test_priors_that_do_not_suit_the_columns_are_refused(tmp_path):
    od.fit(OLD, FORMULA).save(path := tmp_path / "m.json")
    document = json.loads(path.read_text())
    document["model"]["fits"][0]["prior_roots"]["blocks"][-1][1] = 10**9
    document["checksums"]["model"] = checksum(canonical(document["model"]))
    path.write_text(json.dumps(document))
    with pytest.raises(od.ModelFileError, match="a prior does not fit the rest"):
        od.load(path)


@pytest.mark.parametrize(("share", "most_bytes"), [(0, 0.01), (0.1, 1.2), (1, 10)])
def test_packing_loses_nothing_and_zeros_take_little_room(share, most_bytes):
    rng = np.random.default_rng(0)
    values = rng.lognormal(size=20_001) * (rng.random(20_001) < share)
    text = packed(values)
    assert np.array_equal(unpacked(text, len(values)), values) and len(text) < most_bytes * len(values)


def test_a_matrix_as_format_2_packed_it_is_read():
    values = np.arange(30_000) / 7
    text = base64.b64encode(zlib.compress(values.astype("<f8").tobytes())).decode()
    assert np.array_equal(unpacked(text, len(values)), values)
