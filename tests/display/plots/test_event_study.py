"""An event study's picture shows each period against the reference, however the formula spells it."""

import numpy as np
import polars as pl
import pytest
from helpers import run
from matplotlib.figure import Figure

import ordinate as od
from ordinate import plots
from ordinate.display.report import gallery

pytestmark = pytest.mark.filterwarnings("ignore::ordinate.OrdinateWarning")

YEARS = list(range(2008, 2013))
PANEL = (
    pl.DataFrame({"firm": np.repeat(np.arange(12), 5), "year": YEARS * 12})
    .with_columns(treated=(pl.col("firm") < 6).cast(int), y=np.random.default_rng(0).normal(size=60))
    .with_columns(
        since=pl.when(treated=1).then(pl.col("year") - 2010 - pl.col("firm") % 2),
        arm=pl.when(treated=1).then(pl.lit("yes")).otherwise(pl.lit("no")),
        period=pl.format("FY{}", "year"),
    )
)


def drawn(model, **options):
    """The axes, the periods with their estimates, the ends of the intervals, and the reference."""
    ax = plots.event_study(model, ax=Figure().add_subplot(), **options)
    ends = np.array([segment[:, 1] for segment in ax.collections[0].get_segments()])
    return ax, ax.lines[-2].get_xydata(), ends, ax.lines[-1].get_xydata().tolist()


@pytest.mark.parametrize(
    "terms",
    [
        "treated + treated:C(year, ref=2010) + C(year) | firm",
        "treated:C(year, ref=2010) + C(year) | firm",
        "C(year, ref=2010):treated | year",
        "treated * C(year, ref=2010)",
        "arm * C(year, ref=2010) | firm",
    ],
)
def test_one_date_gives_differences_in_differences(terms):
    means = PANEL["y"].to_numpy().reshape(2, 6, 5).mean(axis=1)
    gaps = means[0] - means[1]
    _, dots, ends, reference = drawn(od.fit(PANEL, f"y ~ {terms}"))
    assert dots[:, 0].tolist() == [2008, 2009, 2011, 2012]
    assert dots[:, 1] == pytest.approx(np.delete(gaps - gaps[2], 2))
    assert ends.mean(axis=1) == pytest.approx(dots[:, 1])
    assert reference == [[2010, 0]]


@pytest.mark.parametrize("stand_in", [-1, -1000])
def test_staggered_dates_show_the_coefficients_even_when_slim(stand_in, tmp_path):
    formula, options = "y ~ C(since, ref=-1) + C(year) | firm", {"cluster": "firm", "se": "HC2"}
    expected = od.fit(PANEL.fill_null(-1), formula, **options).coefficients[:5]
    model = od.fit(PANEL.fill_null(stand_in), formula, **options)
    assert not any("not all differences" in note for note in model.notes)
    model.save(tmp_path / "slim.json", slim=True)
    for each in (model, od.load(tmp_path / "slim.json")):
        ax, dots, ends, reference = drawn(each)
        assert dots[:, 0].tolist() == [-3, -2, 0, 1, 2]
        assert ends == pytest.approx(expected.select("conf_low", "conf_high").to_numpy())
        assert reference == [[-1, 0]]
        assert ("left out: -1000" in ax.get_xlabel()) == (stand_in == -1000)


def test_without_untreated_units_the_error_says_what_to_do():
    with pytest.raises(od.OptionError, match="never treated, and give them the reference period, -1"):
        drawn(od.fit(PANEL, "y ~ C(since, ref=-1) + C(year) | firm"))


def test_periods_that_are_text_keep_their_order():
    ax, *_, reference = drawn(od.fit(PANEL, "y ~ treated * C(period, ref='FY2009') | firm"))
    assert [label.get_text() for label in ax.get_xticklabels()] == [f"FY{year}" for year in YEARS]
    assert reference == [[1, 0]]


def test_the_term_must_be_clear():
    with pytest.raises(od.OptionError, match="names its reference"):
        drawn(od.fit(PANEL, "y ~ C(year)"))
    model = od.fit(PANEL.fill_null(-1), "y ~ C(since, ref=-1) + C(year, ref=2010) | firm")
    with pytest.raises(od.OptionError, match="Name the term"):
        drawn(model)
    assert drawn(model, term="since")[3] == [[-1, 0]]


def test_the_command_and_the_report_draw_it(tmp_path):
    def titles(model):
        return [picture.title for picture in next(gallery.of_model(model, None, None)).pictures]

    model = od.fit(PANEL.fill_null(-1), "y ~ C(since, ref=-1) + C(year) | firm")
    model.save(tmp_path / "m.json")
    assert (
        run("plot", str(tmp_path / "m.json"), "--kind", "event-study", "-o", str(tmp_path / "e.svg")).code
        == 0
    )
    assert "Event study" in titles(model)
    assert "Event study" not in titles(od.fit(PANEL, "y ~ C(year, ref=2010) | firm"))
