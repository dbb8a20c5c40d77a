"""What the checks of a model's assumptions found."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from functools import partial
from typing import Any

import polars as pl

from ordinate.checks.assumptions import run_checks
from ordinate.checks.check import NO_TEST, TOO_FEW, UNCLEAR, Check
from ordinate.checks.influence import mismatch
from ordinate.checks.residual_pass import ResidualSums, residual_sums
from ordinate.design.rows.sample import Sample
from ordinate.errors import DataError, warn
from ordinate.fitted.fit import Fit
from ordinate.keywords import in_callers_terms
from ordinate.model.frames import strict_object
from ordinate.model.passes.inputs import table_for
from ordinate.model.text.blocks import Block, Bullets, Medium, Paragraph, TextTable, frame_table
from ordinate.model.text.shown import Shown
from ordinate.scan.backends import scanned
from ordinate.scan.plans import Plan
from ordinate.text import listed, number, p_value

_FIGURES = dict.fromkeys(("statistic", "p_value", "effect"), float)
_CHECKS = {"name": str, "test": str, **_FIGURES, "finding": str, "verdict": str}


@dataclass(frozen=True, eq=False, repr=False)
class Diagnosis(Shown):
    """`findings` are sentences, one for each check that fired. `checks` has every check's numbers.

    `influential` lists the rows with the largest Cook's distance, numbered from 1.

    >>> import ordinate as od
    >>> data = {"x": [float(i) for i in range(40)], "y": [float(i * i + i % 3) for i in range(40)]}
    >>> any("bend" in finding for finding in od.fit(data, "y ~ x").diagnose(data).findings)
    True
    """

    findings: tuple[str, ...]
    checks: pl.DataFrame
    influential: pl.DataFrame
    loo_rmse: float
    loo_rmse_weighted: float
    _sums: ResidualSums
    _fit: Fit
    _n_rows: float  # with the copies that the fit's own count leaves out

    def to_dict(self) -> dict[str, Any]:
        """The diagnosis as strict JSON data."""
        tables = {"checks": self.checks.to_dicts(), "influential": self.influential.to_dicts()}
        errors = {"loo_rmse": self.loo_rmse, "loo_rmse_weighted": self.loo_rmse_weighted}
        return strict_object({"findings": self.findings, **tables, **errors})

    def _all_clear(self) -> str:
        """What stands in place of findings."""
        if not self._fit.design.weighting.has_likelihood:
            return (
                "No check found anything, but most have no valid test under sampling weights. "
                "To test for a curve, add one such as ns(x, df=4), and compare the two fits."
            )
        if unclear := self.checks.filter(pl.col("verdict") == UNCLEAR)["check"].to_list():
            return (
                f"No check is sure of a fault, but these are unclear: {listed(unclear)}. Plot the residuals."
            )
        if unsure := [row["check"] for row in self.checks.to_dicts() if row["verdict"] == TOO_FEW]:
            return f"No check found anything, but there are {TOO_FEW} for these: {listed(unsure, 6)}."
        if untested := self.checks.filter(pl.col("verdict") == NO_TEST)["check"].to_list():
            return f"No check found anything, but this model has {NO_TEST} of {listed(untested)}."
        return "No check found anything large enough to matter."

    def _leave_one_out(self) -> str:
        return "" if math.isnan(self.loo_rmse) else f"Leave-one-out RMSE {number(self.loo_rmse)}"

    def _blocks(self, medium: Medium) -> list[Block]:
        checks = [
            [name, test, number(statistic), p_value(p), verdict]
            for name, test, statistic, p, _, _, verdict in self.checks.iter_rows()
        ]
        shown = ["row", "residual", "studentized_residual", "leverage", "cooks_distance"]
        influential = frame_table("Most influential rows", self.influential.select(shown).head(5))
        return [
            Bullets("Findings", self.findings, if_none=self._all_clear()),
            TextTable("Checks", ["Check", "Test", "Statistic", "p", "Verdict"], checks),
            replace(influential, corner=influential.title),
            Paragraph(self._leave_one_out()),
        ]


def _checked(fit: Fit, sample: Sample) -> Plan[tuple[ResidualSums | None, list[Check]]]:
    sums = yield partial(residual_sums, fit, sample)
    return sums, (yield from run_checks(fit, sample, sums)) if sums else []


def diagnosis(
    fit: Fit, sample: Sample, data: Any, threads: int | None, scheduler: Any, labels: Sequence[str] = ()
) -> Diagnosis:
    """`labels` are further columns that the sample needs in order to find its rows."""
    table = table_for(fit.design, data, outcomes=True, labels=[*sample.columns, *labels], in_time_order=True)
    found, checks = scanned(table, lambda scanner: scanner.run(_checked(fit, sample)), threads, scheduler)
    if found is None:
        raise DataError(f"{table.name} has no complete rows to check the model on. Give the training data.")
    if message := mismatch(fit, *found.totals):
        warn(message)
    checks = [replace(check, finding=check.finding and in_callers_terms(check.finding)) for check in checks]
    rows = [asdict(check) | {"verdict": check.verdict(fit)} for check in checks]
    count, squares, weight, weighted = found.left_out.tolist()
    top = found.kept["cooks"].frame
    return Diagnosis(
        tuple(check.finding for check in checks if check.finding),
        pl.DataFrame(rows, schema=_CHECKS).fill_nan(None).rename({"name": "check"}),
        top.select([name for name in top.columns if not name.startswith("data:")]).head(10),
        fit.sigma * math.sqrt(squares / count) if count else math.nan,
        fit.sigma * math.sqrt(weighted / weight) if count else math.nan,
        found,
        fit,
        round(found.totals[0] / sample.share),
    )
