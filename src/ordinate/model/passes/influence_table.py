"""Streams each training row's residuals, leverage and Cook's distance."""

from functools import partial
from typing import Any

import polars as pl

from ordinate.checks.influence import COLUMNS, influence_rows, mismatch
from ordinate.design.rows.sample import Sample
from ordinate.errors import warn
from ordinate.fitted.fit import Fit
from ordinate.model.passes.inputs import table_for
from ordinate.model.passes.outputs import RowRequest, kept_columns, streamed

_SCHEMA = {"row": pl.Int64, **dict.fromkeys(COLUMNS, pl.Float64), "note": pl.String}


def influence_table(fit: Fit, sample: Sample, asked: RowRequest) -> Any:
    if not fit.likelihood.has_leverages:
        fit.require_squares("Leverage", "For the residuals, use predict.")
    fit.triangle("Leverage")
    data, keep = asked.data, kept_columns(asked.keep, list(_SCHEMA))
    table = table_for(fit.design, data, outcomes=True, labels=sample.columns, keep=keep, keep_empty=True)
    empty = pl.DataFrame(schema=dict.fromkeys(keep, pl.String) | _SCHEMA)
    frame, totals = streamed(table, partial(influence_rows, fit, sample), empty, asked)
    if message := mismatch(fit, *(totals or (0, 0))):
        warn(message)
    return frame
