"""A 32-bit cell equals the number that was rounded to make it: 0.2 is stored as 0.20000000298.

So wherever such a cell meets a boundary, in a comparison or in `cut`, a cell that is the boundary's nearest
32-bit float is taken for the boundary itself. No other 32-bit float lies between the two.
"""

import numpy as np

from ordinate.formula.nodes import Call, Chain, Name, Node, children, walk
from ordinate.formula.parser import COMPARISONS
from ordinate.kernels.pair import Floats

SIZES = 1e-37, 1e38  # beyond these, rounding to 32 bits may do more than drop digits


def cell_column(node: Node) -> str | None:
    """The column whose cells an expression gives unchanged, but for their sign."""
    if isinstance(node, Call) and node.function in ("I", "-", "abs"):
        return cell_column(node.arguments[0])
    return node.name if isinstance(node, Name) else None


def compared_columns(root: Node) -> set[str | None]:
    """Those whose cells meet a boundary somewhere in an expression."""

    def has_boundary(node: Node) -> bool:
        if isinstance(node, Chain):
            return node.rest[0][0] in (*COMPARISONS, "%in%")
        return isinstance(node, Call) and node.function == "cut"

    return {cell_column(side) for node in walk(root) if has_boundary(node) for side in children(node)}


def nearest_float32(x: Floats | float) -> Floats:
    is_held = (np.abs(x) > SIZES[0]) & (np.abs(x) < SIZES[1])
    return np.where(is_held, np.where(is_held, x, 0).astype(np.float32), np.float64(x))


def snapped(cells: Floats, boundary: Floats | float) -> Floats:
    return np.where(cells == nearest_float32(boundary), boundary, cells)
