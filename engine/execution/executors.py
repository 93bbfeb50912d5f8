"""The one interface through which the analyses run a model, node by node or whole."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TypeAlias

from ..file_versions import recording
from ..models.providers import CPU, Optimisation, Provider, placement, runtime, seed_next_session
from ..models.session import named_outputs, open_session
from ..onnx.address import Address, Kind
from ..onnx.graph import Node
from ..onnx.model import Model, load_model
from ..reports.sets import NodeFinding
from ..tensors.values import Value
from .backend import Backend
from .fallback import WithFallback, reference_backend
from .onnxruntime_backend import OnnxRuntimeBackend
from .stepper import strict_run

# A whole model, ready to run on one input set after another. Dropping it returns its memory.
OpenModel: TypeAlias = Callable[[Mapping[str, Value]], dict[str, Value]]


@dataclass(frozen=True)
class Executor(ABC):
    """A provider, with the seed of its random nodes."""

    provider: Provider
    seed: int = 0
    # By name: each node that an accelerator has left to the CPU, and those that it has run itself.
    cpu_nodes: dict[str, NodeFinding] = field(default_factory=dict, init=False)
    own_nodes: set[str] = field(default_factory=set, init=False)

    @property
    @abstractmethod
    def runtime(self) -> OnnxRuntime:
        """What makes the plain runs that go with this executor's strict ones."""

    @abstractmethod
    def backend(self, *, fallback: bool = True) -> Backend:
        """A new backend, whose draws start afresh. `fallback` lets the reference fill its gaps."""

    @abstractmethod
    def open(
        self, model: Model | bytes | Path, *, optimise: bool | Optimisation = True
    ) -> OpenModel:
        """Load a whole model, for plain runs."""


class OnnxRuntime(Executor):
    """onnxruntime, on any of its providers."""

    @property
    def runtime(self) -> OnnxRuntime:
        return self

    def backend(self, *, fallback: bool = True) -> Backend:
        own = OnnxRuntimeBackend(self.provider, seed=self.seed, on_first_run=self._stepped)
        return WithFallback(own, self.seed) if fallback else own

    def open(
        self, model: Model | bytes | Path, *, optimise: bool | Optimisation = True
    ) -> OpenModel:
        seed_next_session(self.seed)
        session = open_session(model, self.provider, optimise=optimise)
        if self.provider.is_accelerator and isinstance(model, Model):
            known = {
                node.name: node.address for graph in model.graph.walk() for node in graph.nodes
            }
            for name, op_type, taker in placement(session):  # the optimiser's own have no module
                address = known.get(name) or Address(Kind.NODE, "", name or op_type, op_type)
                is_own = taker == self.provider.execution_provider
                self._ran(address, "" if is_own else f"ran on {taker}")
        return partial(named_outputs, session)

    def optimised(self, model: Model, folder: Path, optimise: bool | Optimisation = True) -> Model:
        """The graph that a plain run really runs, saved in `folder`."""
        options = runtime().SessionOptions()
        options.optimized_model_filepath = path = str(folder / "optimised.onnx")
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "optimised.data"
        )
        open_session(model, self.provider, optimise=optimise, options=options)
        with recording():  # this file is ours, and no report rests on its staying
            return load_model(path)

    def _stepped(self, node: Node, elsewhere: str) -> None:
        self._ran(node.address, elsewhere)

    def _ran(self, address: Address, elsewhere: str) -> None:
        if elsewhere:
            self.cpu_nodes.setdefault(address.name, NodeFinding(address, elsewhere))
        else:
            self.own_nodes.add(address.name)


class Reference(Executor):
    """Our numpy operators. They have no whole-model form, so that too is a strict run."""

    @property
    def runtime(self) -> OnnxRuntime:
        return OnnxRuntime(CPU, self.seed)

    def backend(self, *, fallback: bool = True) -> Backend:
        return reference_backend(self.seed)

    def open(
        self, model: Model | bytes | Path, *, optimise: bool | Optimisation = True
    ) -> OpenModel:
        loaded = model if isinstance(model, Model) else load_model(model)
        return lambda values: strict_run(loaded, values, self.backend())


def executor_for(provider: Provider, seed: int = 0) -> Executor:
    """The executor of a provider that `resolve_provider` has proved to work."""
    return (Reference if provider.is_reference else OnnxRuntime)(provider, seed)
