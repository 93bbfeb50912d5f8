"""An ordinary onnxruntime session on a whole model, with its inputs checked first."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import ModelError, ShapeError, UsageError
from ..onnx.model import Model, load_model
from ..tensors.values import Value
from ..wording import and_more, some
from .choosing import resolve_provider
from .job import Job, ModelSource
from .providers import Optimisation, Provider, ResourceError, make_session
from .runtime import run_session
from .signature import read_signature
from .validation import check_inputs, output_warnings

if TYPE_CHECKING:
    from onnxruntime import InferenceSession, SessionOptions


class Session:
    """An ONNX model on onnxruntime that checks names, dtypes and shapes before every run.

    `provider` is "cpu", "cuda", "cuda:N", "auto", or another that onnxruntime has. An output that
    contradicts the model's own declaration gives a warning. With `loose_dims`, so does a dimension
    name that takes two sizes in the inputs, which is otherwise a `ShapeError`.
    """

    def __init__(
        self,
        model: ModelSource,
        *,
        provider: str = "cpu",
        loose_dims: bool = False,
        tf32: bool = False,
    ) -> None:
        loaded = load_model(model)
        self._provider = resolve_provider(provider, tf32=tf32)
        self._signature = read_signature(loaded.proto.graph)
        self._job = Job(model, provider=self._provider.name, loose_dims=loose_dims, tf32=tf32)
        self._session = open_session(loaded, self._provider)
        self._mapped = loaded.file.data_files

    @property
    def input_names(self) -> list[str]:
        """The inputs, without those for which the model stores a default."""
        return [declared.name for declared in self._signature.inputs]

    @property
    def output_names(self) -> list[str]:
        return [declared.name for declared in self._signature.outputs]

    @property
    def provider(self) -> str:
        """Where the model really runs, such as "cpu" or "cuda:0"."""
        return self._provider.name

    def run(self, inputs: Mapping[str, object]) -> dict[str, Any]:
        """Every output by name: an array, or a list for a sequence."""
        if not isinstance(inputs, Mapping):
            names = some([f"{name!r}: …" for name in self.input_names])
            raise UsageError(f"run takes a dict, {{{names}}}, not {type(inputs).__name__}")
        checked = check_inputs(self._signature, inputs, loose_dims=self._job.loose_dims)
        missing = [d for d in self._signature.inputs if d.name not in inputs and not d.optional]
        if missing:
            named = "; ".join(f"input {d.name!r} is missing: {d}" for d in missing[:3])
            raise ShapeError(named + and_more(len(missing) - 3))
        for version in self._mapped:  # onnxruntime would die on a file that has shrunk
            version.check_intact()
        outputs = named_outputs(self._session, checked.values)
        contradictions = output_warnings(self._signature, outputs, checked.bindings)
        for message in (*checked.warnings, *contradictions):
            warnings.warn(message, stacklevel=2)
        return outputs

    def __repr__(self) -> str:
        return f"Session({self.input_names} → {self.output_names}, on {self.provider})"


def job_of(session: Session) -> Job:
    """The session's model and provider, with no inputs."""
    return session._job


def open_session(
    model: Model | bytes | Path,
    provider: Provider,
    *,
    optimise: bool | Optimisation = True,
    options: SessionOptions | None = None,
) -> InferenceSession:
    """A session on a whole model. An error names the model's file, if it has one."""
    source = model.runtime_source() if isinstance(model, Model) else model
    try:
        return make_session(source, provider, optimise=optimise, options=options)
    except ModelError as error:
        label = f"{model.label}: " if isinstance(model, Model) and model.path is not None else ""
        hint = ""
        if optimise is True and not isinstance(error, ResourceError):
            with suppress(ModelError):
                make_session(source, provider, optimise=False)
                hint = " (it loads with graph optimisation off)"
        raise type(error)(f"{label}{error}{hint}") from error.__cause__


def named_outputs(session: InferenceSession, values: Mapping[str, Value]) -> dict[str, Value]:
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, run_session(session, values), strict=True))
