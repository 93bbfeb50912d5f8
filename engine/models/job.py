"""What to run, on what and where. Light to import, and small enough to send to the worker."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeAlias

from nanscope.engine.access import ANY_FILE, AccessPolicy, PathLike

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
