"""onnxruntime, one node at a time.

A session boundary is the only thing that makes the CPU provider round to float16.
"""

from __future__ import annotations

import re
from collections import OrderedDict
from collections.abc import Hashable, Sequence
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from onnx import NodeProto, ValueInfoProto, defs

from ..errors import ModelError
from ..models.providers import Provider, make_session, plain_words, runtime, seed_next_session
from ..models.runtime import run_session
from ..onnx.graph import Node
from ..onnx.one_node import one_node_model, type_of
from ..onnx.traits import Trait
from ..tensors.values import Value
from .backend import UnsupportedNode, is_random
from .containers import CONTAINER_OPERATORS

if TYPE_CHECKING:
    from onnxruntime import InferenceSession

_MAX_SESSIONS = 512
# Some kernels say only when they run that they lack a type or a mode.
_LATE_REFUSAL = re.compile(r"not (yet )?(supported|implemented)|unsupported", re.IGNORECASE)
# Each session has its own thread pool, so only costly operators and large tensors get one.
_LARGE = 1 << 18


class OnnxRuntimeBackend:
    """Raises `UnsupportedNode` where onnxruntime will not load a node."""

    follows_specification = False

    def __init__(self, provider: Provider, *, seed: int = 0) -> None:
        self.notes: list[str] = []
        self._provider = provider
        self._seed = seed
        self._sessions: OrderedDict[Hashable, InferenceSession | str] = OrderedDict()

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        if not node.domain and node.op_type in CONTAINER_OPERATORS:
            return [CONTAINER_OPERATORS[node.op_type](*inputs)]
        feeds = {f"x{index}": value for index, value in enumerate(inputs) if value is not None}
        session = self._session(node, inputs)
        try:
            results = iter(run_session(session, feeds))
        except ModelError as error:
            if _LATE_REFUSAL.search(str(error)):
                raise UnsupportedNode(str(error)) from error
            raise
        return [next(results) if name else None for name in node.outputs]

    def _session(self, node: Node, inputs: Sequence[Value]) -> InferenceSession:
        random = is_random(node, inputs)
        is_large = any(getattr(value, "size", 0) >= _LARGE for value in inputs)
        threaded = node.has(Trait.COSTLY) or (is_large and not random)
        key = (
            node.domain,
            node.op_type,
            node.opset,
            tuple(attribute.SerializeToString() for attribute in node.proto.attribute),
            tuple(map(_type_key, inputs)),
            tuple(map(bool, node.outputs)),
            random and node.key,
            threaded,
        )
        if key not in self._sessions:
            if random:  # two nodes must not draw the same numbers
                seed_next_session(f"{self._seed} {node.key}")
            self._sessions[key] = self._open(node, inputs, threaded)
            if len(self._sessions) > _MAX_SESSIONS:
                self._sessions.popitem(last=False)
        self._sessions.move_to_end(key)
        session = self._sessions[key]
        if isinstance(session, str):
            raise UnsupportedNode(session)
        return session

    def _open(self, node: Node, inputs: Sequence[Value], threaded: bool) -> InferenceSession | str:
        """A session for all nodes like this one, or the reason that there is none."""
        proto = NodeProto(
            op_type=node.op_type,
            domain=node.domain,
            attribute=node.proto.attribute,
            input=["" if value is None else f"x{index}" for index, value in enumerate(inputs)],
            output=[name and f"y{index}" for index, name in enumerate(node.outputs)],
        )
        declared = [
            ValueInfoProto(name=name, type=type_of(value))
            for name, value in zip(proto.input, inputs, strict=True)
            if name
        ]
        outputs = [ValueInfoProto(name=name) for name in proto.output if name]
        reason = ""
        for version in _equivalent_opsets(node):
            options = runtime().SessionOptions()
            # An arena would keep the largest tensor that each session ever saw.
            options.enable_cpu_mem_arena = False
            options.enable_mem_pattern = False
            options.add_session_config_entry("session.intra_op.allow_spinning", "0")
            if not threaded:
                options.intra_op_num_threads = 1
            opsets = {"": min(node.opsets.get("", 21), 21), node.domain: version}
            model = one_node_model(proto, declared, outputs, opsets).SerializeToString()
            try:
                return make_session(model, self._provider, optimise=False, options=options)
            except ModelError as error:
                reason = plain_words(error.__cause__ or error)
        return reason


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
