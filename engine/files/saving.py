"""Writing arrays to a .npz file."""

from __future__ import annotations

import zipfile
from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..tensors.dtypes import Array, is_float


def write_npz(path: Path, arrays: Mapping[str, Array]) -> None:
    # Not np.savez, which takes names as keywords and so cannot write an array called "file".
    with zipfile.ZipFile(path, "w") as archive:
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, storable(array), allow_pickle=False)


def storable(array: Array) -> Array:
    """The format has no name for bfloat16 and its like, so they are widened, without loss."""
    if array.dtype == object:
        return array.astype(str)
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.float32 if is_float(array.dtype) else np.int8)
