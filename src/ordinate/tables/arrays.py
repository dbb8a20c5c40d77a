"""A matrix of predictors with its responses, served in slices without a copy."""

import math
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from ordinate.errors import DataError, warn
from ordinate.tables.batch import Batch, Floats, Ints
from ordinate.tables.columns.column_type import ColumnType
from ordinate.tables.sources import tensors
from ordinate.tables.sources.frames.memory import is_dask
from ordinate.tables.sources.frames.streams import FrameReader
from ordinate.tables.sources.series import library_of
from ordinate.tables.spool import array_on_disk, room

T = TypeVar("T")


def is_sparse(matrix: Any) -> bool:
    return hasattr(matrix, "tocsr")


def is_on_device(array: Any) -> bool:
    """Whether this belongs to another array library, whose moments are taken where it lies."""
    return tensors.is_tensor(array) and library_of(array) != "pyarrow"


def on_host(array: Any) -> Any:
    """A NumPy array, or SciPy's sparse one, of a type that the kernels read."""
    if is_dask(array):
        array = array.compute()
    if is_sparse(array):
        return array
    if is_on_device(array):
        array = tensors.to_numpy(array)
    if array.dtype in (np.float64, np.float32) and array.flags.aligned:
        return array
    return np.array(array, dtype=np.float64)


def dense_on_host(values: Any) -> Any:
    """Any array or sequence as NumPy's, with whole numbers and labels left as they are."""
    values = tensors.plain(values) if is_on_device(values) else values
    if is_sparse(values):
        return values.toarray()
    return tensors.to_numpy(values) if is_on_device(values) else np.asarray(values)


def checked_array(values: Any, name: str) -> Any:
    if is_on_device(values):
        values = tensors.plain(values)
    if is_dask(values):
        values = values if hasattr(values, "chunks") else values.to_dask_array(lengths=True)
        if np.isnan(values.shape).any():
            values = values.copy().compute_chunk_sizes()
    elif is_sparse(values):
        values = values.tocsr()
        if not values.has_canonical_format:
            values = values.copy()
            values.sum_duplicates()
    elif np.ma.isMaskedArray(values):
        values = np.ma.filled(values.astype(np.float64), np.nan)
    elif not is_on_device(values):
        try:
            values = np.asarray(values)
            values = values.astype(np.float64) if values.dtype == object else values
        except (TypeError, ValueError) as error:
            advice = "For text columns, use fit."
            raise DataError(f"{name} is not an array of numbers: {error}. {advice}") from None
    if isinstance(values.dtype, np.dtype):
        is_real = np.can_cast(values.dtype, np.float64, "same_kind")
    else:
        is_real = "complex" not in str(values.dtype)
    if not is_real:
        raise DataError(f"{name} has the type {values.dtype}. Give real numbers; for text or dates, use fit.")
    if values.ndim not in (1, 2):
        raise DataError(f"{name} has {values.ndim} dimensions. Give one row for each observation.")
    return values


def _in_one_run(*given: Any) -> list[Any]:
    """X, y, weights and clusters, with those that were cut from one Dask frame computed as one.

    Dask would run a merge behind them once for each, and pair the rows of X with other rows of y.
    """
    result = list(given)
    places = [i for i, each in enumerate(given) if is_dask(each) and hasattr(each, "divisions")]
    if len(places) < 2:
        return result
    from dask.dataframe import concat
    from dask.dataframe.dask_expr._expr import are_co_aligned

    if not are_co_aligned(*(given[i].expr for i in places)):
        return result
    frames = [given[i] if given[i].ndim == 2 else given[i].to_frame() for i in places]
    named = [frame.rename(columns={c: f"{i} {c}" for c in frame.columns}) for i, frame in enumerate(frames)]
    joined = concat(named, axis=1, ignore_unknown_divisions=True)
    if is_dask(given[-1]):  # the clusters' labels are read at once, so the rest must be too
        values = joined.compute().iloc
    elif all(dtype.kind in "fiub" for dtype in joined.dtypes):
        values = joined.astype(np.float64).to_dask_array(lengths=True)
    else:
        return result
    ends = accumulate((len(frame.columns) for frame in frames), initial=0)
    for i, (start, stop) in zip(places, pairwise(ends)):
        result[i] = values[:, start:stop] if given[i].ndim == 2 else values[:, start]
    return result


def _cluster_codes(given: Any, rows: int) -> Floats:
    """From one array of labels, a frame or matrix of them, or a list of such arrays."""
    given = given.compute() if is_dask(given) else given
    given = dense_on_host(given) if is_on_device(given) else given
    if hasattr(given, "columns"):
        ways = [given[name] for name in given.columns]
    elif isinstance(given, list | tuple) and 0 < len(given) < rows and np.ndim(given[0]):
        ways = list(given)
    else:
        ways = list(np.asarray(given).T) if np.ndim(given) == 2 else [given]
    if any(np.shape(way) != (rows,) for way in ways):
        raise DataError(f"cluster needs one label for each of the {rows:,} rows of X, or two such arrays.")
    frame = next(FrameReader(range(len(ways)), ways).frames(range(len(ways)), ()))
    labels = frame.with_columns(pl.col(pl.Float64).fill_nan(None))
    return labels.select(pl.all().rank("dense").cast(pl.Float64)).to_numpy()


@dataclass(frozen=True, eq=False)
class ArrayBatch:
    predictors: Any
    responses: Any | None
    weights: Any | None
    clusters: Any | None = None  # a column of codes for each way of clustering; NaN is missing
    first_row: int = 0
    chosen: Ints | None = None  # the rows that the arrays have been cut down to

    @property
    def count(self) -> int:
        return int(self.predictors.shape[0])

    @property
    def rows(self) -> Ints:
        return self.first_row + (np.arange(self.count) if self.chosen is None else self.chosen)

    @property
    def row_numbers(self) -> NDArray[np.int64]:
        return self.rows + 1

    @property
    def arrays(self) -> tuple[Any, ...]:
        return self.predictors, self.responses, self.weights, self.clusters

    @property
    def cluster_names(self) -> list[str]:
        ways = 0 if self.clusters is None else self.clusters.shape[1]
        return ["cluster"] if ways == 1 else [f"cluster {way + 1}" for way in range(ways)]

    def labels(self) -> Batch:
        """The clusters, as a table's batch would hold them."""
        frame = pl.DataFrame(self.clusters, schema=self.cluster_names, orient="row")
        column_types = dict.fromkeys(self.cluster_names, ColumnType("number"))
        return Batch(frame, column_types, (), ArrayTable.name, 0, 0)

    def named(self, names: Sequence[str]) -> Batch:
        """The predictors, as a table's batch would hold them."""
        columns = dict(zip(names, np.asarray(dense_on_host(self.predictors), np.float64).T))
        column_types = dict.fromkeys(columns, ColumnType("number"))
        return Batch(pl.DataFrame(columns), column_types, (), "X", self.first_row, self.first_row)

    def mapped(self, change: Callable[[Any], Any]) -> Self:
        x, y, w, c = (None if array is None else change(array) for array in self.arrays)
        return replace(self, predictors=x, responses=y, weights=w, clusters=c)

    def take(self, mask: NDArray[np.bool_]) -> Self:
        if mask.all():
            return self
        taken = self.mapped(lambda array: on_host(array)[mask])
        return replace(taken, chosen=self.rows[mask] - self.first_row)

    def place(self, row: int) -> str:
        return f"the arrays, row {self.rows[row]} (from 0)"

    def host_weights(self) -> Floats | None:
        return None if self.weights is None else np.ascontiguousarray(on_host(self.weights), dtype=np.float64)


_WIDE = 512  # columns


class ArrayTable:
    name = "the arrays"
    notes: tuple[str, ...] = ()
    kept: tuple[str, ...] = ()

    def __init__(
        self,
        predictors: Any,
        responses: Any,
        weights: Any,
        clusters: Any = None,
        weights_name: str = "weights",
    ) -> None:
        """All but the predictors may be None."""
        predictors, responses, weights, clusters = _in_one_run(predictors, responses, weights, clusters)
        x = checked_array(predictors, "X")
        y = None if responses is None else checked_array(responses, "y")
        w = None if weights is None else checked_array(weights, weights_name)
        if w is not None and w.ndim != 1:
            raise DataError(f"{weights_name} has the shape {tuple(w.shape)}. Give one weight for each row.")
        count = int(x.shape[0])
        codes = None if clusters is None else _cluster_codes(clusters, count)
        for name, other in (("y", y), (weights_name, w)):
            if other is not None and other.shape[0] != count:
                raise DataError(f"X has {count} rows but {name} has {other.shape[0]}. They must be as long.")
        if not is_dask(x) and (is_dask(y) or is_dask(w)):
            y, w = sys.modules["dask"].compute(y, w)
        if y is not None and is_sparse(y):
            y = y.toarray()
        if y is not None and y.ndim == 1:
            y = y[:, None]
        self.whole = ArrayBatch(x if x.ndim == 2 else x[:, None], y, w, codes)
        self.width = int(self.whole.predictors.shape[1])
        self.batch_rows = max(1 << 12, (1 << 22) // (self.width + 2))
        if self.width > _WIDE and count > self.batch_rows and not is_sparse(x):
            # Adding such moments is slow, so the batches are few, and even in number to share out well.
            self.batch_rows = math.ceil(count / (2 * math.ceil(count / (32 * self.width))))
        self.share_read = 0.0

    def retrying(self, work: Callable[[], T]) -> T:
        return work()

    def expect_many_passes(self) -> None:
        """Such passes do several things to each row, so a batch should stay in the cache."""
        self.batch_rows = min(self.batch_rows, 1 << 16)

    def batches(self) -> Iterator[ArrayBatch]:
        x, count = self.whole.predictors, self.whole.count
        starts = accumulate(x.chunks[0], initial=0) if is_dask(x) else range(0, count, self.batch_rows)
        for start, stop in pairwise([*starts, count]):
            if stop > start:
                self.share_read = stop / count
                yield self._sliced(start, stop)

    def _sliced(self, start: int, stop: int) -> ArrayBatch:
        batch = (self._spool or self.whole) if is_dask(self.whole.predictors) else self.whole
        if stop - start < batch.count:
            cut = batch.mapped(lambda a: a[start:stop] if a.ndim == 1 else a[start:stop, :])
            batch = replace(cut, first_row=start)
        if is_dask(batch.predictors):
            x, y, w, c = sys.modules["dask"].compute(*batch.arrays)
            return ArrayBatch(x, y, w, c, start)
        return batch

    @cached_property
    def _spool(self) -> ArrayBatch | None:
        """Dask's arrays, computed once and together: another run may give the rows in another order."""
        from dask.array import store

        lazy = [array for array in self.whole.arrays if is_dask(array)]
        if any(type(array._meta) is not np.ndarray or not array.size for array in lazy):
            return None
        if sum(array.nbytes for array in lazy) > room():
            warn(
                "The Dask arrays are too large to spool, so each pass computes them again and must get the "
                "rows in the same order. If that is in doubt, set TMPDIR to a larger disk."
            )
            return None
        targets = [array_on_disk(array.shape, array.dtype) for array in lazy]
        store(lazy, targets, lock=False, scheduler="threads")
        stored = iter(targets)
        return self.whole.mapped(lambda array: next(stored) if is_dask(array) else array)
