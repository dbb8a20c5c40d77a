"""The arrays of PyTorch, JAX and their like, known by what they offer so that no library is imported."""

from typing import Any

import numpy as np


def is_tensor(array: Any) -> bool:
    """JAX's sparse arrays have no DLPack, and count their stored elements in `nse`."""
    return (hasattr(array, "__dlpack__") or hasattr(array, "nse")) and not isinstance(array, np.ndarray)


def plain(array: Any) -> Any:
    """A dense array on one device, with no gradient. One that is sparse or sharded comes to the host."""
    if hasattr(array, "detach"):  # PyTorch
        array = array.detach().resolve_neg()  # DLPack would lose a pending change of sign
        if "sparse" not in str(array.layout):
            return array
        if array.ndim != 2 or array.dense_dim():
            return array.to_dense()
        entries = array.to_sparse_coo().coalesce()
        return _sparse(entries.values(), to_numpy(entries.indices()), array.shape)
    if hasattr(array, "nse"):
        entries = array.to_bcoo() if hasattr(array, "to_bcoo") else array
        if array.ndim != 2 or not hasattr(entries, "update_layout"):
            return plain(array.todense())
        entries = entries.update_layout(n_batch=0, n_dense=0)
        return _sparse(entries.data, to_numpy(entries.indices).T, array.shape)
    is_sharded = hasattr(array, "sharding") and len(array.devices()) > 1
    return to_numpy(array) if is_sharded else array


def to_numpy(array: Any) -> Any:
    """A dense array, on the host. Floats that NumPy lacks, such as bfloat16, are widened."""
    if isinstance(array, np.ndarray) or hasattr(array, "sharding"):  # JAX's DLPack takes no sharded array
        array = np.asarray(array)
        return array if array.dtype.isbuiltin == 1 else array.astype(np.float64)
    if hasattr(array, "detach"):
        array = array.cpu().double() if array.is_floating_point() else array.cpu()
    return np.from_dlpack(array, device="cpu")


def _sparse(values: Any, places: Any, shape: tuple[int, int]) -> Any:
    from scipy.sparse import coo_array

    is_inside = (places[0] < shape[0]) & (places[1] < shape[1])  # JAX pads with places beyond the ends
    return coo_array((to_numpy(values)[is_inside], tuple(places[:, is_inside])), shape=tuple(shape))
