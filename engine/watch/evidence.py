"""The files of `nanscope watch --save`."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from ..analysis.trace.command import TraceCommand
from ..files.saving import write_npz
from ..writing import atomic_folder, check_empty_folder
from .report import WatchReport
from .results import Captured


def save_evidence(report: WatchReport, folder: Path) -> None:
    """Write `origin.npz` and `inputs.npz`; for a session, its inputs and a model held in memory."""
    source = report.source
    with atomic_folder(check_empty_folder(folder, "the evidence")) as scratch:
        if isinstance(source, TraceCommand):
            inputs = source.job.inputs[0]
            assert isinstance(inputs, Mapping)
            if isinstance(source.job.model, bytes):
                (scratch / "model.onnx").write_bytes(source.job.model)
        else:
            assert isinstance(source, Captured)
            inputs = source.inputs
            if tensors := report.primary and source.tensors(report.primary.address):
                write_npz(scratch / "origin.npz", {x.name: np.asarray(x.value) for x in tensors})
        if arrays := {name: x for name, x in inputs.items() if isinstance(x, np.ndarray)}:
            write_npz(scratch / "inputs.npz", arrays)
