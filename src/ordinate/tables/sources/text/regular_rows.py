"""Decides whether a chunk of delimited text is regular enough for the fast parser.

That parser pads short rows and, when it reads only some columns, trims long ones. Neither may pass unseen.
"""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]


def regular_rows(chunk: bytes, separator: str, width: int) -> int | None:
    """Count the rows, if each has `width` cells, none is empty, and quotes stand only around cells.

    Separators are counted by rank on a bit vector: a running popcount of its words, and the bits in the last.
    """
    data = np.frombuffer(chunk, np.uint8)
    ends = np.flatnonzero(data == ord("\n"))
    if not chunk.endswith(b"\n"):
        ends = np.append(ends, len(data))
    bits = np.packbits(data == ord(separator), bitorder="little")
    words = np.concatenate([bits, np.zeros(16 - len(bits) % 8, np.uint8)]).view("<u8")
    earlier = np.concatenate([[0], np.cumsum(np.bitwise_count(words), dtype=np.int64)])

    def separators_before(places: Ints) -> Ints:
        below = (np.uint64(1) << (places & 63).astype(np.uint64)) - np.uint64(1)
        return np.asarray(earlier[places >> 6] + np.bitwise_count(words[places >> 6] & below))

    in_quotes: Ints | int = 0
    if b'"' in chunk:
        quotes = np.flatnonzero(data == ord('"'))
        if (np.diff(quotes) == 1).any() and separator.join(['""'] * width).encode() in chunk:
            return None
        opens, closes = quotes[::2], quotes[1::2]
        beside = np.concatenate([data[opens[opens > 0] - 1], data[closes[closes < len(data) - 1] + 1]])
        if len(quotes) % 2 or not np.isin(beside, list(f'{separator}"\r\n'.encode())).all():
            return None
        passed = np.searchsorted(quotes, ends)
        ends, passed = ends[passed % 2 == 0], passed[passed % 2 == 0]
        in_each_cell = separators_before(closes) - separators_before(opens)
        in_quotes = np.concatenate([[0], np.cumsum(in_each_cell)])[passed // 2]
    cells = np.diff(separators_before(ends) - in_quotes, prepend=0) + 1
    lengths = np.diff(ends, prepend=-1) - 1 - (data[ends - 1] == ord("\r"))
    return len(ends) if (cells == width).all() and (lengths >= width).all() else None
