"""Gaps in later rows, in a column that had none when the design was learned."""

from collections.abc import Sequence
from functools import partial

from ordinate.design.design import Design
from ordinate.design.encoding import AnyBatch
from ordinate.design.gap_flags import flagged, flags_of, with_flags
from ordinate.design.rows.sample import Sample, array_gaps
from ordinate.errors import DataError
from ordinate.scan.plans import Plan
from ordinate.tables.arrays import ArrayBatch
from ordinate.text import listed, number


def with_new_flags(design: Design, sample: Sample) -> Plan[tuple[Design, list[str]]]:
    """The design with the missing() terms that these rows call for, and a note. It may take no pass."""
    known = flagged(design)
    columns = [column for column in flags_of(design) if column not in known]
    gaps = (yield partial(_gaps, design, sample, columns)) if columns else None
    if not gaps or design.fills is None:
        return design, []
    told = listed((f"{c} ({gaps[c]:,} with {number(design.fills[c], 6)})" for c in columns if c in gaps), 12)
    how = "filled with the earlier median, and flagged by a new missing() term"
    return with_flags(design, gaps), [f"Missing numbers were {how}: {told}."]


def _gaps(design: Design, sample: Sample, columns: Sequence[str], batch: AnyBatch) -> dict[str, int]:
    """Only the rows that are used count."""
    if isinstance(batch, ArrayBatch):
        if lacking := [column for column in array_gaps(design, batch) if column in columns]:
            raise DataError(
                f"X has gaps in {listed(lacking)}. To impute them, give a table with named columns."
            )
        return {}
    if not (suspects := [column for column in columns if not batch.is_finite(column)]):
        return {}
    used = sample.rows(design, batch).batch
    assert not isinstance(used, ArrayBatch)
    return {column: count for column in suspects if (count := int(used.missing(column).sum()))}
