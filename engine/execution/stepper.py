"""The strict run: a graph executed node by node on a backend, holding only its live values."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..errors import ModelError, NanscopeError
from ..onnx.address import Address, Kind
from ..onnx.graph import Graph, Node
from ..onnx.model import Model
from ..tensors.values import Value
from . import activity
from .backend import Backend
from .control_flow import CONTROL_FLOW, Call
from .events import Entered, Event, Events, Held, Loaded, Place, Returned, Step

MAX_NESTING = 64

_CONSTANT_DTYPES = {"float": np.float32, "int": np.int64, "string": object}


class NodeError(ModelError):
    """A node could not be computed. `__cause__` is what the backend raised."""

    def __init__(self, node: Node, reason: str) -> None:
        super().__init__(f"node {node!r} failed: {reason}")
        self.node = node
        self.reason = reason


class Stepper:
    """A strict run. Iterate over it to run the model and watch each event.

    `outputs` is filled at the end. `graph` runs only a part of the model, in which case `values`
    may name any tensor.
    """

    def __init__(
        self,
        model: Model,
        values: Mapping[str, Value],
        backend: Backend,
        *,
        graph: Graph | None = None,
    ) -> None:
        self.outputs: dict[str, Held] = {}
        self._model = model
        self._graph = graph or model.graph
        self._given = values
        self._backend = backend
        self._position = 0

    @property
    def values(self) -> dict[str, Value]:
        """The outputs' bare values."""
        return {name: held.value for name, held in self.outputs.items()}

    def steps_at(self, address: Address) -> Iterator[Step | Returned]:
        """Run, and yield each execution of a node, or of the node that writes a tensor.

        An address that counts no earlier execution stands for the first one in its own call.
        """
        by_output = address.kind is Kind.TENSOR
        call = () if address.occurrence else address.within
        for event in self:
            if isinstance(event, Step | Returned):
                node = event.node
                if address.key in (node.outputs if by_output else [node.key]) and (
                    not call or call == tuple(owner.name for owner in event.place.within)
                ):
                    yield event

    def __iter__(self) -> Iterator[Event]:
        live = {name: Held(value) for name, value in self._given.items()}
        for name in self._given:
            yield Loaded(name, live[name], self._graph, Place(), is_weight=False)
        results = yield from self._run_graph(self._graph, live, Place())
        self.outputs = dict(zip(self._graph.outputs, results, strict=True))

    def _run_graph(self, graph: Graph, live: dict[str, Held], place: Place) -> Events[list[Held]]:
        for index, node in enumerate(graph.nodes):
            if not place.within:
                self._position = index
            yield from self._load(node.reads, graph, live, place)
            results = yield from self._run_node(node, live, place)
            live.update(zip(node.outputs, results, strict=False))
            del results
            for name in graph.last_uses[index]:
                live.pop(name, None)
        yield from self._load(graph.outputs, graph, live, place)
        return [live[name] for name in graph.outputs]

    def _load(
        self, names: Iterable[str], graph: Graph, live: dict[str, Held], place: Place
    ) -> Events[None]:
        for name in names:
            if name in live:
                continue
            if name not in graph.weights:
                raise ModelError(f"{self._model.label}: no value was given for {name!r}")
            live[name] = Held(self._model.read(graph.weights[name]))
            yield Loaded(name, live[name], graph, place, is_weight=True)

    def _run_node(self, node: Node, live: dict[str, Held], place: Place) -> Events[list[Held]]:
        activity.announce(self._position, len(self._graph.nodes), repr(node))
        inputs = [live[name] if name else Held(None) for name in node.inputs]

        def run_inner(graph: Graph, given: Sequence[Held], inner: Place) -> Events[list[Held]]:
            if len(inner.within) > MAX_NESTING:
                raise ValueError(f"subgraphs and calls are nested more than {MAX_NESTING} deep")
            yield Entered(graph, inner)
            scope = {name: live[name] for name in graph.captures}
            scope |= {name: Held(None) for name in graph.inputs if name not in graph.weights}
            scope.update(zip(graph.inputs, given, strict=False))
            return (yield from self._run_graph(graph, scope, inner))

        event: type[Step | Returned] = Returned
        try:
            if (body := self._model.function_body(node)) is not None:
                outputs = yield from run_inner(body, inputs, place.enter(node))
            elif not node.domain and node.op_type in CONTROL_FLOW:
                by_specification = self._backend.follows_specification
                call = Call(self._model, node, inputs, place, run_inner, by_specification)
                outputs = yield from CONTROL_FLOW[node.op_type](call)
            else:
                event = Step
                outputs = [Held(value) for value in self._compute(node, inputs)]
            if any(node.outputs[len(outputs) :]):
                raise ValueError(f"it gave {len(outputs)} of its {len(node.outputs)} outputs")
        except NodeError:
            raise
        except Exception as error:
            if isinstance(error, NanscopeError) and not isinstance(error, ModelError):
                raise
            raise NodeError(node, _reason(error)) from error
        yield event(node, inputs, outputs, place)
        return outputs

    def _compute(self, node: Node, inputs: Sequence[Held]) -> list[Value]:
        if node.is_constant:
            return [constant_value(self._model, node)]
        return self._backend.run(node, [held.value for held in inputs])


def _reason(error: Exception) -> str:
    if isinstance(error, MemoryError):
        return "it ran out of memory"
    if isinstance(error, TypeError | KeyError | AttributeError) or not str(error):
        return f"it lacks an attribute or input, or one is of the wrong kind ({error!r})"
    return str(error)


def constant_value(model: Model, node: Node) -> NDArray[Any]:
    """The tensor that a Constant node holds, in whichever form."""
    (attribute,) = node.proto.attribute
    if attribute.name == "value":
        return model.read(attribute.t)
    if attribute.name == "sparse_value":
        return model.read(attribute.sparse_tensor)
    kind = attribute.name.removeprefix("value_").removesuffix("s")
    return np.array(node.attribute(attribute.name), _CONSTANT_DTYPES[kind])


def strict_run(
    model: Model, values: Mapping[str, Value], backend: Backend, *, graph: Graph | None = None
) -> dict[str, Value]:
    """The outputs of a strict run that nobody watches."""
    stepper = Stepper(model, values, backend, graph=graph)
    deque(stepper, maxlen=0)
    return stepper.values
