"""Many doubles as text: which of them are not zero, and the bytes of those, each compressed."""

import base64
import zlib

import numpy as np

from ordinate.kernels.pair import Floats

_DOUBLES = np.dtype("<f8")
_MOST_SEARCHED = 1 << 21  # bytes. In more, only runs are worth the time


def packed(values: Floats) -> str:
    """All the first bytes come first, and so on, since exponents and the ends of whole numbers repeat."""
    if not np.isfinite(values).all():
        raise ValueError("a number is not finite")
    is_filled = values != 0
    planes = values[is_filled].astype(_DOUBLES).view(np.uint8).reshape(-1, _DOUBLES.itemsize).T
    return f"{_deflated(np.packbits(is_filled).tobytes())}:{_deflated(planes.tobytes())}"


def unpacked(text: str, size: int) -> Floats:
    """Raises ValueError unless the text holds this many finite numbers."""
    mask, has_mask, rest = text.partition(":")
    if has_mask:
        bits = np.frombuffer(_inflated(mask, -(-size // 8)), np.uint8)
        is_filled, values = np.unpackbits(bits, count=size).view(np.bool_), np.zeros(size)
        planes = np.frombuffer(_inflated(rest, int(is_filled.sum()) * _DOUBLES.itemsize), np.uint8)
        values[is_filled] = np.frombuffer(planes.reshape(_DOUBLES.itemsize, -1).T.tobytes(), _DOUBLES)
    else:  # format 2 has the doubles as they lie
        values = np.frombuffer(_inflated(text, size * _DOUBLES.itemsize), _DOUBLES).astype(np.float64)
    if not np.isfinite(values).all():
        raise ValueError("a matrix holds a number that is not finite")
    return values


def _deflated(content: bytes) -> str:
    packer = zlib.compressobj(
        1, strategy=zlib.Z_RLE if len(content) > _MOST_SEARCHED else zlib.Z_DEFAULT_STRATEGY
    )
    return base64.b64encode(packer.compress(content) + packer.flush()).decode()


def _inflated(text: str, length: int) -> bytes:
    try:
        content = zlib.decompressobj().decompress(base64.b64decode(text), length + 1)
    except (zlib.error, ValueError) as error:
        raise ValueError("a matrix cannot be unpacked") from error
    if len(content) != length:
        raise ValueError("the size of a matrix does not fit the rest")
    return content
