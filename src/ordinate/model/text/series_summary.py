"""The summary of a target with a time column."""

from ordinate.fitted.autoregression.autoregression import Autoregression
from ordinate.forecasting.histories import TimeAxis
from ordinate.model.record import SeriesRecord
from ordinate.model.text.blocks import Block, Bullets, Footnote, Heading, TextTable
from ordinate.text import counted, number


def series_summary(found: Autoregression, axis: TimeAxis, record: SeriesRecord) -> list[Block]:
    accuracy, form = record.accuracy, found.form
    series = f" in {record.n_series:,} series" if axis.series else ""
    lead = (
        f"A model of {found.response}, from its own past. It was fitted to {counted(record.n, 'row')}{series}"
    )
    rows = [("This model", accuracy.rmse), ("Repeating the last value", accuracy.last_value_rmse)]
    rows += [("Repeating the last season", accuracy.last_season_rmse)] if form.season > 1 else []
    ahead = f"1 to {accuracy.steps:,} steps" if accuracy.steps > 1 else "1 step"
    if accuracy.average_rmse < min(error for _, error in rows[1:]):  # as for sales that are mostly zero
        rows.append(("Guessing the series' average", accuracy.average_rmse))
    rival, least = min(rows[1:], key=lambda row: row[1])
    how = "worse" if accuracy.rmse > 1.05 * least else "no better"
    verdict = "" if accuracy.rmse < least else f"It did {how} than {rival.lower()}. "
    last = f"At step {accuracy.steps:,} its RMSE is {number(accuracy.last_step_rmse)}. "
    basis = (
        f"{verdict}Its average miss is {number(accuracy.mae)}. {last if accuracy.steps > 1 else ''}"
        f"Measured on {counted(accuracy.forecasts, 'forecast')} from "
        f"{counted(accuracy.origins, 'origin')}, of values that did not fit them or choose their lags."
    )
    changes = "the whole series" if form.memory >= record.periods else "the latest periods"
    pattern = ", with each series' mean pattern" if form.pattern else ""
    facts = {
        "Step": f"{axis.step} in {axis.time}",
        "Season": counted(form.season, "step") + pattern if form.season > 1 else "none found",
        "Lags": str(found.coefficients.lags + 1),
        "Scale": f"{'logged; ' * form.logged}by the changes of {changes}",
    }
    if record.n_series > 1:
        is_shared = found.coefficients.precision is None
        facts["Coefficients"] = "shared by all series" if is_shared else "each series' own, near shared ones"
    unit = "share of" if form.logged or form.proportional else "units of"
    return [
        Heading([], f"{lead} of {record.trained_on}."),
        TextTable(
            "", [f"Error in {found.response}, {ahead} ahead", "RMSE"], [[a, number(b)] for a, b in rows]
        ),
        Footnote(basis),
        TextTable("What backtests chose", (), list(facts.items())),
        TextTable(
            "",
            ["Column", f"Effect, in {unit} {found.response}"],
            [[feature.name, number(slope, 3)] for feature, slope in found.slopes.items()],
        ),
        Bullets("Notes", record.notes),
    ]
