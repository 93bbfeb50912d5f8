"""Writing a run's outputs to a .npz file."""

from __future__ import annotations

import zipfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ...tensors.dtypes import is_float
from ...wording import counted
from .results import SetCheck


def save_outputs(scratch: Path, sets: Sequence[SetCheck]) -> str:
    """Write every output, under setN/ where there are several sets. Returns what was written."""
    widened: dict[str, None] = {}
    count = 0
    # Not np.savez, which takes names as keywords and so cannot write an output called "file".
    with zipfile.ZipFile(scratch, "w") as archive:
        for number, result in enumerate(sets, 1):
            prefix = f"set{number}/" if len(sets) > 1 else ""
            for output in result.outputs:
                if output.value is None:
                    continue
                array = _storable(output.value)
                if array.dtype != output.value.dtype and array.dtype.kind != "U":
                    widened[f", {output.dtype} as {array.dtype}"] = None
                with archive.open(f"{prefix}{output.name}.npy", "w", force_zip64=True) as member:
                    np.lib.format.write_array(member, array, allow_pickle=False)
                count += 1
    return counted(count, "output") + "".join(widened)


def _storable(array: NDArray[Any]) -> NDArray[Any]:
    """The format has no name for bfloat16 and its like, so they are widened, without loss."""
    if array.dtype == object:
        return array.astype(str)
    if array.dtype.type.__module__ == "numpy":
        return array
    return array.astype(np.float32 if is_float(array.dtype) else np.int8)
