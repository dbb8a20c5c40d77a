"""Matrices in a model file: rows of numbers, or for a large one, compressed bytes as text."""

import base64
import zlib

import numpy as np

from ordinate.kernels.pair import Floats
from ordinate.model.file.schema import Matrix

_MOST_SPELLED = 20_000  # numbers
_DOUBLES = np.dtype("<f8")


def stored(matrix: Floats, *, lower: bool = False) -> Matrix:
    """With `lower`, only the lower triangle of a square matrix is kept."""
    rows = [row[: i + 1] for i, row in enumerate(matrix)] if lower else matrix
    if matrix.size <= _MOST_SPELLED:
        return [row.tolist() for row in rows]
    values = np.ascontiguousarray(np.concatenate(rows) if lower else matrix, dtype=_DOUBLES)
    if not np.isfinite(values).all():
        raise ValueError("a number is not finite")
    packer = zlib.compressobj(1, strategy=zlib.Z_RLE)  # only runs of zeros are worth the time
    return base64.b64encode(packer.compress(values.data) + packer.flush()).decode()


def restored(saved: Matrix | None, count: int, width: int, *, lower: bool = False) -> Floats:
    """Raises ValueError if it does not hold `count` rows of this width."""
    size = count * (count + 1) // 2 if lower else count * width
    if isinstance(saved, str):
        try:
            content = zlib.decompressobj().decompress(base64.b64decode(saved), size * _DOUBLES.itemsize + 1)
        except zlib.error as error:
            raise ValueError("a matrix cannot be unpacked") from error
        values = np.frombuffer(content, _DOUBLES).astype(np.float64)
        fits = len(values) == size and bool(np.isfinite(values).all())
    else:
        lengths = list(range(1, count + 1)) if lower else [width] * count
        fits = saved is not None and list(map(len, saved)) == lengths
        values = np.concatenate([[], *(saved or ())])
    if not fits:
        raise ValueError("the size of a matrix does not fit the rest")
    if not lower:
        return values.reshape(count, width)
    matrix = np.zeros((count, count))
    matrix[np.tri(count, dtype=bool)] = values
    return matrix
