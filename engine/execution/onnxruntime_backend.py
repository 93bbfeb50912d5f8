"""onnxruntime, one node at a time.

A session boundary is the only thing that makes the CPU provider round to float16. Weights are fed
as inputs, so that nodes can share a session, except where that would choose another kernel.
"""

from __future__ import annotations

import hashlib
import re
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Mapping, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from onnx import NodeProto, ValueInfoProto, defs
from onnx.numpy_helper import from_array

from ..errors import ModelError
from ..models.providers import (
    CPU,
    CPU_PROVIDER,
    DeviceError,
    Provider,
    ResourceError,
    make_session,
    placement,
    plain_words,
    runtime,
    seed_next_session,
    tells_placement,
)
from ..models.runtime import run_session
from ..onnx.graph import Node
from ..onnx.one_node import one_node_model, type_of
from ..onnx.traits import Trait
from ..tensors.dtypes import Array
from ..tensors.values import Value
from .backend import UnsupportedNode, is_random
from .containers import CONTAINER_OPERATORS
from .gpu_memory import GpuMemory

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

# The sessions that are kept. On CUDA each holds a stream and three cuBLAS handles.
_CPU_SESSIONS, _COMPILED_SESSIONS, _CUDA_SESSIONS = 512, 64, 12
# Sessions with weights built in serve one node each: how many are kept, and their weights' bytes.
_PACKED_SESSIONS, _PACKED_BYTES = 64, 1 << 26
# A provider that compiles needs shapes and axes as constants. Those are short lists of integers.
_SETTING_SIZE = 16
# Some kernels say only when they run that they lack a type or a mode.
_LATE_REFUSAL = re.compile(r"not (yet )?(supported|implemented)|unsupported", re.IGNORECASE)
# Each session has its own thread pool, so only costly operators and large tensors get one.
_LARGE = 1 << 18


class _NodeSession(NamedTuple):
    session: InferenceSession
    constants: frozenset[int]  # the positions of the inputs that are built into it
    elsewhere: str  # why it does not run on the provider that was asked for, if it does not


class OnnxRuntimeBackend:
    """Runs each node in a session of its own. Raises `UnsupportedNode` where onnxruntime refuses.

    `on_first_run` is told of each node, and why it fell to the CPU if it did.
    """

    follows_specification = False

    def __init__(
        self,
        provider: Provider,
        *,
        seed: int = 0,
        on_first_run: Callable[[Node, str], None] = lambda node, elsewhere: None,
    ) -> None:
        self.notes: list[str] = []
        self._provider = provider
        self._seed = seed
        self._on_first_run = on_first_run
        self._seen: set[str] = set()
        self._openings: Counter[str] = Counter()
        self._gpu = GpuMemory(provider.device) if provider.is_cuda else None
        self._sessions: OrderedDict[Hashable, _NodeSession] = OrderedDict()
        self._packed: dict[Hashable, int] = {}  # the bytes of weights in those that have any
        self._refusals: dict[Hashable, str] = {}
        self._most = _COMPILED_SESSIONS if provider.compiles else _CPU_SESSIONS
        self._most = _CUDA_SESSIONS if provider.is_cuda else self._most

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        if node.standard_op in CONTAINER_OPERATORS:
            return [CONTAINER_OPERATORS[node.op_type](*inputs)]
        try:
            return self._run(node, inputs)
        except DeviceError as error:
            raise DeviceError(f"at node {node!r}, {error}") from error.__cause__

    def _run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        session, constants, elsewhere = self._session(node, inputs)
        feeds = {f"x{i}": x for i, x in enumerate(inputs) if x is not None and i not in constants}
        try:
            run = self._gpu.run if self._gpu and not elsewhere else run_session
            results = iter(run(session, feeds))
        except ModelError as error:
            if not isinstance(error, ResourceError) and _LATE_REFUSAL.search(str(error)):
                raise UnsupportedNode(str(error)) from error
            raise
        if self._provider.is_accelerator and node.key not in self._seen:
            self._seen.add(node.key)
            self._on_first_run(node, elsewhere)
        return [next(results) if name else None for name in node.outputs]

    def _session(self, node: Node, inputs: Sequence[Value]) -> _NodeSession:
        random = is_random(node, inputs)
        is_large = any(getattr(value, "size", 0) >= _LARGE for value in inputs)
        threaded = node.has(Trait.COSTLY) or (is_large and not random)
        weights = _packed_weights(node, inputs)
        key = (
            node.domain,
            node.op_type,
            node.opset,
            tuple(attribute.SerializeToString() for attribute in node.proto.attribute),
            tuple(map(_type_key, inputs)),
            tuple(map(bool, node.outputs)),
            random and node.key,
            threaded,
            self._provider.compiles and _shapes_and_settings(inputs),
            # Callers may give any values for a weight, so it is known by its contents.
            tuple((index, x.shape, _digest(x)) for index, x in weights.items()),
        )
        if key in self._refusals:
            raise UnsupportedNode(self._refusals[key])
        if key not in self._sessions:
            size = sum(x.nbytes for x in weights.values())
            self._make_room(size)
            if random:  # two nodes must not draw the same numbers, nor one the same again
                self._openings[node.key] += 1
                again = f" {self._openings[node.key]}" if self._openings[node.key] > 1 else ""
                seed_next_session(f"{self._seed} {node.key}{again}")
            try:
                self._sessions[key] = self._open(node, inputs, threaded)
            except UnsupportedNode as refusal:
                self._refusals[key] = str(refusal)
                raise
            if size:
                self._packed[key] = size
        self._sessions.move_to_end(key)
        return self._sessions[key]

    def _make_room(self, size: int) -> None:
        """Close old sessions, before one is opened that has `size` bytes of weights."""
        packed = self._packed
        while size and packed:
            if len(packed) < _PACKED_SESSIONS and sum(packed.values()) + size <= _PACKED_BYTES:
                break
            oldest = next(iter(packed))
            del packed[oldest], self._sessions[oldest]
        if len(self._sessions) >= self._most:
            packed.pop(self._sessions.popitem(last=False)[0], None)

    def _open(self, node: Node, inputs: Sequence[Value], threaded: bool) -> _NodeSession:
        """A session for all nodes like this one.

        Beside any other provider a session has the CPU's, so a real refusal is one that the CPU
        provider makes too. A node that only the provider declines runs on the CPU, and is reported.
        Any other error is a failure of the provider.
        """
        try:
            return self._load(node, inputs, threaded, self._provider)
        except ResourceError:
            raise
        except ModelError as error:
            reason = plain_words(error.__cause__ or error)
            if not self._provider.is_accelerator:
                raise UnsupportedNode(reason) from error
            try:
                on_cpu = self._load(node, inputs, threaded, CPU)
            except ModelError as on_cpu_too:
                if type(on_cpu_too.__cause__) is type(error.__cause__):
                    raise UnsupportedNode(reason) from error
                raise error from error.__cause__
            if not (self._provider.compiles or _LATE_REFUSAL.search(reason)):
                raise DeviceError(f"{self._provider.name} did not start: {reason}") from error
            why = f"{self._provider.name} cannot load it by itself ({reason})"
            return on_cpu._replace(elsewhere=f"ran on {CPU_PROVIDER}, as {why}")

    def _load(
        self, node: Node, inputs: Sequence[Value], threaded: bool, provider: Provider
    ) -> _NodeSession:
        options = runtime().SessionOptions()
        # An arena would keep the largest tensor that each session ever saw.
        options.enable_cpu_mem_arena = False
        options.enable_mem_pattern = False
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if not threaded:
            options.intra_op_num_threads = 1
        if self._gpu and provider.is_cuda:
            self._gpu.share_arena(options)
        constants = _packed_weights(node, inputs) | (_settings(inputs) if provider.compiles else {})
        versions = _equivalent_opsets(node)
        while True:
            model = _model_of(node, inputs, versions.pop(0), constants, shaped=provider.compiles)
            try:
                session = make_session(model, provider, optimise=False, options=options)
                break
            except ModelError as error:
                if isinstance(error, ResourceError) or not versions:
                    raise
        elsewhere = ""
        if provider.is_accelerator and tells_placement():
            takers = {taker for _, _, taker in placement(session)}
            elsewhere = "" if provider.execution_provider in takers else f"ran on {CPU_PROVIDER}"
        return _NodeSession(session, frozenset(constants), elsewhere)


def _model_of(
    node: Node, inputs: Sequence[Value], opset: int, constants: Mapping[int, Array], *, shaped: bool
) -> bytes:
    """The node as a model with inputs x0, x1… and outputs y0, y1…, whatever it calls them."""
    proto = NodeProto(
        op_type=node.op_type,
        domain=node.domain,
        attribute=node.proto.attribute,
        input=["" if value is None else f"x{index}" for index, value in enumerate(inputs)],
        output=[name and f"y{index}" for index, name in enumerate(node.outputs)],
    )
    declared = [
        ValueInfoProto(name=f"x{index}", type=type_of(value, with_shape=shaped))
        for index, value in enumerate(inputs)
        if value is not None and index not in constants
    ]
    outputs = [ValueInfoProto(name=name) for name in proto.output if name]
    opsets = {"": min(node.opsets.get("", 21), 21), node.domain: opset}
    if node.subgraphs:  # whose nodes keep the model's versions
        opsets = dict(node.opsets)
    model = one_node_model(proto, declared, outputs, opsets)
    model.graph.initializer.extend(from_array(x, f"x{index}") for index, x in constants.items())
    return bytes(model.SerializeToString())


def _packed_weights(node: Node, inputs: Sequence[Value]) -> dict[int, Array]:
    """The inputs that must be constants for the model's own kernel to run, by position."""
    if not node.has(Trait.PREPACKS):
        return {}
    weights = {
        index: x
        for index, x in enumerate(inputs[1:], 1)
        if index in node.constant_inputs and isinstance(x, np.ndarray)
    }
    # Protobuf cannot hold more than 2 GiB.
    return weights if sum(x.nbytes for x in weights.values()) < (1 << 31) - (1 << 20) else {}


def _digest(array: Array) -> bytes:
    contents = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    return hashlib.sha1(contents.data, usedforsecurity=False).digest()


def _settings(inputs: Sequence[Value]) -> dict[int, Array]:
    """The inputs after the first that look like a shape, axes or bounds, by position."""
    return {
        index: x
        for index, x in enumerate(inputs[1:], 1)
        if isinstance(x, np.ndarray) and x.dtype == np.int64 and x.ndim < 2
        if x.size <= _SETTING_SIZE
    }


def _shapes_and_settings(inputs: Sequence[Value]) -> Hashable:
    shapes = [getattr(value, "shape", None) for value in inputs]
    return *shapes, *(x.tobytes() for x in _settings(inputs).values())


def _equivalent_opsets(node: Node) -> list[int]:
    """The node's opset, then the oldest with the same definition, for a runtime older than onnx."""
    versions = [node.opset]
    with suppress(defs.SchemaError):
        if node.domain or node.opset <= defs.onnx_opset_version():
            versions.append(defs.get_schema(node.op_type, node.opset, node.domain).since_version)
    return list(dict.fromkeys(versions))


def _type_key(value: Value) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.dtype
    return None if value is None else bytes(type_of(value).SerializeToString())
