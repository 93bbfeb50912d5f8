"""What to run, on what and where. Light to import, and small enough to send to the worker."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from ..access import ANY_FILE, AccessPolicy, PathLike
from ..errors import FileError, ShapeError, UsageError
from .signature import Signature, read_signature

if TYPE_CHECKING:
    from onnx import ModelProto

ModelSource: TypeAlias = "PathLike | bytes | ModelProto"


@dataclass(frozen=True, slots=True)
class Job:
    """A model and its inputs, as the user named them; nothing is read yet."""

    model: ModelSource
    inputs: tuple[Path | Mapping[str, Any], ...] = ()  # one entry for each input set
    feeds: Mapping[str, Path] = field(default_factory=dict)  # single tensors, added to every set
    dims: Mapping[str, int] = field(default_factory=dict)
    seed: int = 0
    provider: str = "cpu"
    policy: AccessPolicy = ANY_FILE
    loose_dims: bool = False  # a dimension name that takes two sizes only warns
    tf32: bool = False
    generates: bool = True  # whether a missing input is made up, or an error
    outputs: tuple[str, ...] = ()  # patterns of those to judge; none means all
    steps: int | None = None  # how often the model runs on its own outputs
    carry: Mapping[str, str] = field(default_factory=dict)  # the input that an output goes back to

    def arguments(self) -> list[str] | None:
        """The words after a command that run this job again; None if some of it is in memory."""
        files = [item for item in (self.model, *self.inputs) if isinstance(item, str | os.PathLike)]
        if len(files) <= len(self.inputs):
            return None
        model, *inputs = (re.sub("^-", "./-", os.fspath(file)) for file in files)
        words = [model, *(word for file in inputs for word in ("--inputs", file))]
        for flag, given in (("--feed", self.feeds), ("--dim", self.dims), ("--carry", self.carry)):
            words += [word for name, value in given.items() for word in (flag, f"{name}={value}")]
        words += ["--loose-dims"] * self.loose_dims + ["--tf32"] * self.tf32
        words += ["--steps", str(self.steps)] if self.steps else []
        words += [word for pattern in self.outputs for word in ("--outputs", pattern)]
        words += [] if self.generates else ["--no-generate"]
        words += ["--seed", str(self.seed)] if self.seed else []
        return words + (["--provider", self.provider] if self.provider != "cpu" else [])

    def takes_its_inputs(self) -> bool:
        """Whether the inputs fit the model. It loads both, so call it in the worker."""
        from ..onnx.model import load_model
        from .inputs import input_sets

        model = load_model(self.model, self.policy)
        try:
            input_sets(model, self)
        except (ShapeError, UsageError, FileError):
            return False
        return True

    def signature(self) -> Signature:
        """What the model takes and gives. It loads the model, so call it in the worker."""
        from ..onnx.model import load_model

        return read_signature(load_model(self.model, self.policy).proto.graph)
