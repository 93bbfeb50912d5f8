"""The one interface through which the analyses run a model, node by node or whole."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ..models import cuda
from ..models.providers import CPU, Provider, runtime, seed_next_session
from ..models.session import named_outputs, open_session
from ..onnx.address import Address, Kind
from ..onnx.model import Model, load_model
from ..tensors.values import Value
from .backend import Backend
from .fallback import WithFallback, reference_backend
from .onnxruntime_backend import OnnxRuntimeBackend
from .stepper import strict_run


class OpenModel(NamedTuple):
    """A whole model, ready to run. Dropping it returns its memory."""

    run: Callable[[Mapping[str, Value]], dict[str, Value]]
    elsewhere: tuple[
        tuple[Address, str], ...
    ] = ()  # nodes that another provider took, with its name


@dataclass(frozen=True)
class Executor(ABC):
    """A provider, with the seed of its random nodes."""

    provider: Provider
    seed: int = 0

    @property
    @abstractmethod
    def runtime(self) -> OnnxRuntime:
        """What makes the plain runs that go with this executor's strict ones."""

    @abstractmethod
    def backend(self, *, fallback: bool = True) -> Backend:
        """A new backend, whose draws start afresh. `fallback` lets the reference fill its gaps."""

    @abstractmethod
    def open(self, model: Model | bytes | Path, *, optimise: bool = True) -> OpenModel:
        """Load a whole model, for plain runs."""


class OnnxRuntime(Executor):
    """onnxruntime, on any of its providers."""

    @property
    def runtime(self) -> OnnxRuntime:
        return self

    def backend(self, *, fallback: bool = True) -> Backend:
        own = OnnxRuntimeBackend(self.provider, seed=self.seed)
        return WithFallback(own, self.seed) if fallback else own

    def open(self, model: Model | bytes | Path, *, optimise: bool = True) -> OpenModel:
        options = recording_placement() if self.provider.is_cuda else None
        seed_next_session(self.seed)
        session = open_session(model, self.provider, optimise=optimise, options=options)
        elsewhere = nodes_off_cuda(session, model) if options and isinstance(model, Model) else ()
        return OpenModel(partial(named_outputs, session), elsewhere)

    def optimised(self, model: Model, folder: Path) -> Model:
        """The graph that a plain run really runs, saved in `folder`."""
        options = runtime().SessionOptions()
        options.optimized_model_filepath = path = str(folder / "optimised.onnx")
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "optimised.data"
        )
        open_session(model, self.provider, options=options)
        return load_model(path)


class Reference(Executor):
    """Our numpy operators. They have no whole-model form, so that too is a strict run."""

    @property
    def runtime(self) -> OnnxRuntime:
        return OnnxRuntime(CPU, self.seed)

    def backend(self, *, fallback: bool = True) -> Backend:
        return reference_backend(self.seed)

    def open(self, model: Model | bytes | Path, *, optimise: bool = True) -> OpenModel:
        loaded = model if isinstance(model, Model) else load_model(model)
        return OpenModel(lambda values: strict_run(loaded, values, self.backend()))


def executor_for(provider: Provider, seed: int = 0) -> Executor:
    """The executor of a provider that `resolve_provider` has proved to work."""
    return (Reference if provider.is_reference else OnnxRuntime)(provider, seed)


def recording_placement() -> Any:
    """Session options under which `nodes_off_cuda` can be asked."""
    options = runtime().SessionOptions()
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    return options


def nodes_off_cuda(session: Any, model: Model) -> tuple[tuple[Address, str], ...]:
    """The nodes that a CUDA session placed elsewhere. The optimiser's own have no module."""
    known = {node.name: node.address for graph in model.graph.walk() for node in graph.nodes}
    return tuple(
        (known.get(n.name) or Address(Kind.NODE, "", n.name or n.op_type, n.op_type), part.ep_name)
        for part in session.get_provider_graph_assignment_info()
        if part.ep_name != cuda.EXECUTION_PROVIDER
        for n in part.get_nodes()
    )
