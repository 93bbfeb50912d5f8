"""Writing a run's outputs to a .npz file."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from ...files.saving import storable, write_npz
from ...wording import counted
from .results import SetCheck


def save_outputs(scratch: Path, sets: Sequence[SetCheck]) -> str:
    """Write every output, under setN/ where there are several sets. Returns what was written."""
    arrays, widened = {}, {}
    for number, result in enumerate(sets, 1):
        prefix = f"set{number}/" if len(sets) > 1 else ""
        for output in result.outputs:
            if output.value is None:
                continue
            arrays[prefix + output.name] = array = storable(output.value)
            if array.dtype != output.value.dtype and array.dtype.kind != "U":
                widened[f", {output.dtype} as {array.dtype}"] = True
    write_npz(scratch, arrays)
    return counted(len(arrays), "output") + "".join(widened)
