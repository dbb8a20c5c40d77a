"""Predictions: their rows, notes, frames and units."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from helpers import AMES, run

import ordinate as od

FORMULA = "log(Sale_Price) ~ log(Gr_Liv_Area) + Bldg_Type"
NEW = {
    "id": ["007", "008", "009", "010", "011"],
    "Bldg_Type": ["OneFam", "Castle", "OneFam", "Duplex", "Duplex"],
    "Gr_Liv_Area": [1500, 1500, None, 90_000, 0],
}


@pytest.fixture(scope="module")
def model():
    return od.fit(AMES, FORMULA)


def test_every_row_gets_a_row_and_one_warning_sums_up(model):
    with pytest.warns(od.OrdinateWarning, match="3 of 5 rows got no prediction") as caught:
        predicted = model.predict(NEW, interval="prediction", keep="id")
    assert len(caught) == 1 and caught[0].filename == __file__
    assert predicted.columns == [
        "id",
        "prediction",
        "lower",
        "upper",
        "prediction_original",
        "lower_original",
        "upper_original",
        "note",
    ]
    assert predicted["prediction"].is_null().to_list() == [False, True, True, False, True]
    assert predicted["note"].to_list() == [
        None,
        "unseen level of Bldg_Type: Castle",
        "Gr_Liv_Area is missing",
        "Gr_Liv_Area is outside the training range",
        "log(Gr_Liv_Area) is infinite or undefined",
    ]
    assert predicted["upper_original"][0] == pytest.approx(np.exp(predicted["upper"][0]))


@pytest.mark.parametrize(
    ("make", "kind"),
    [
        (dict, pl.DataFrame),
        (pl.DataFrame, pl.DataFrame),
        (pa.table, pa.Table),
        (lambda d: pd.DataFrame(d, index=[7]), pd.DataFrame),
    ],
)
def test_predictions_come_in_the_callers_kind_of_frame(model, make, kind):
    predicted = model.predict(make({"Gr_Liv_Area": [1500], "Bldg_Type": ["Twnhs"]}))
    theta = model.estimates
    assert isinstance(predicted, kind) and list(getattr(predicted, "index", [7])) == [7]
    assert np.asarray(predicted["prediction"]) == pytest.approx(
        theta["Intercept"] + theta["log(Gr_Liv_Area)"] * np.log(1500) + theta["Bldg_Type[Twnhs]"]
    )


@pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")
@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_the_command_streams_at_full_precision(model, ending, tmp_path):
    model.save(tmp_path / "m.json")
    pl.DataFrame(NEW).write_csv(tmp_path / "new.csv")
    result = run(
        "predict",
        tmp_path / "m.json",
        tmp_path / "new.csv",
        "--keep",
        "id",
        "--chunk-rows",
        2,
        "-o",
        tmp_path / f"out.{ending}",
    )
    written = (
        pl.read_csv(tmp_path / "out.csv", schema_overrides={"id": pl.String})
        if ending == "csv"
        else pl.read_parquet(tmp_path / "out.parquet")
    )
    assert (result.code, result.out, result.err.count("Warning")) == (0, "", 1) and written.equals(
        model.predict(NEW, keep="id")
    )


@pytest.mark.parametrize(
    "left", ["log1p(y)", "sqrt(y)", "I(y / 1000)", "log10(y + 2)", "scale(log(y))", "I(-y)"]
)
def test_the_original_units_undo_the_transform(left):
    data = {"y": [3.0, 5, 40, 50], "g": list("abcc")}
    predicted = od.fit(data, f"{left} ~ g").predict(data, interval="confidence")
    assert predicted["prediction_original"][:2].to_list() == pytest.approx([3, 5])
    assert (predicted["lower_original"] < predicted["upper_original"]).all()


def test_a_row_that_leans_on_an_aliased_term_is_noted():
    model = od.fit({"y": [1.0, 2, 4, 3], "a": [1.0, 2, 3, 4], "b": [2.0, 4, 6, 8]}, "y ~ a + b")
    with pytest.warns(od.OrdinateWarning, match="aliased"):
        assert model.predict({"a": [2.5, 2.5], "b": [5.0, 3]})["note"].is_null().to_list() == [True, False]
    assert model.aliased == {"b": "2·a"}


def test_prediction_intervals_need_the_new_rows_weights():
    model = od.fit(AMES, "Sale_Price ~ Year_Built", weights="1/Gr_Liv_Area")
    assert model.predict({"Year_Built": [2000]}, interval="confidence")["lower"][0] > 0
    with pytest.raises(od.FormulaError, match="Gr_Liv_Area"):
        model.predict({"Year_Built": [2000]}, interval="prediction")


@pytest.mark.parametrize("loss", [od.Huber(), od.Quantile(0.7)])
@pytest.mark.usefixtures("with_flags")
def test_a_loss_has_no_gaussian_interval_and_says_what_does(loss):
    with pytest.raises(od.OptionError, match=r"Fit by least squares\. Or fit with --conformal"):
        od.fit(AMES, FORMULA, loss=loss).predict(AMES, interval="prediction")
    predicted = od.fit(AMES, FORMULA, loss=loss, conformal=True).predict(AMES, interval="conformal")
    assert (predicted["lower"] < predicted["upper"]).all()
