"""Columns that a table computes for `by`, `cluster` and the like: the levels of `a:b` or `month(day)`."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import polars as pl

from ordinate.design.design import Design
from ordinate.design.expressions import Evaluator
from ordinate.formula.terms import Formula, Grouping
from ordinate.kernels.labels import Labels
from ordinate.kernels.rows import Codes
from ordinate.tables.batch import Batch
from ordinate.tables.columns.column_type import ColumnType, Kind


@dataclass(frozen=True, eq=False)
class LabelColumns:
    groupings: Mapping[str, Grouping]  # by the name of the column
    trained: Design | None = None  # whose clocks the dates go by

    def __call__(self, batch: Batch) -> Batch:
        """With these columns."""
        evaluator = evaluator_for(batch, self.trained)
        for name, grouping in self.groupings.items():
            batch = with_labels(batch, name, evaluator.levels_of(grouping), label_kind(grouping))
        return batch


def label_kind(grouping: Grouping) -> Kind:
    """A calendar term by itself is a number."""
    return "text" if grouping.factors[1:] else "number"


def evaluator_for(batch: Batch, trained: Design | None) -> Evaluator:
    """Of any of the batch's columns, with no gap filled. Those that a design knows are read as it says."""
    design = trained or Design(Formula("", (), ()), {})
    unknown = {name: reading for name, reading in batch.column_types.items() if name not in design.kinds}
    kinds = {name: reading.kind for name, reading in unknown.items()}
    zones = {name: reading.zone for name, reading in unknown.items() if reading.zone}
    known = replace(design, kinds={**design.kinds, **kinds}, zones={**design.zones, **zones}, fills=None)
    return Evaluator(known, batch)


def with_labels(batch: Batch, name: str, levels: Codes[str], kind: Kind = "text") -> Batch:
    """`levels` are those of all the frame's rows."""
    labels = Labels.of(levels.labels).values.cast(pl.String if kind == "text" else pl.Float64, strict=False)
    frame = batch.frame.with_columns(labels[levels.codes].alias(name))
    return replace(batch, frame=frame, column_types={**batch.column_types, name: ColumnType(kind)})


def columns_behind(names: Iterable[str], groupings: Mapping[str, Grouping]) -> list[str]:
    """The table's own columns that give these."""
    each = (groupings[name].columns if name in groupings else (name,) for name in names)
    return list(dict.fromkeys(column for columns in each for column in columns))
