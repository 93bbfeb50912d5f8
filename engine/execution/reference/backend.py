"""The backend that computes a node with numpy alone."""

import functools
import inspect
import re
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import NodeProto, helper

from ...onnx.graph import Node
from ...tensors.values import Value
from ...wording import first_line
from ..backend import UnsupportedNode, is_random
from .precision import is_as_stored, rounded, schema_of, widened
from .stock import run_stock
from .table import OURS

_COARSE_PRODUCT = (
    "MatMulNBits has an accuracy_level that lets onnxruntime round its activations;"
    " the reference does not round them"
)


class ReferenceBackend:
    """Our operators where the table has them, and onnx.reference's elsewhere."""

    follows_specification = True

    def __init__(self, seed: int = 0) -> None:
        self.notes: list[str] = []
        self._seed = seed
        self._draws: Counter[str] = Counter()

    def run(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        given: list[Value] = [np.asarray(x) if isinstance(x, np.generic) else x for x in inputs]
        while given and given[-1] is None:
            given.pop()
        wanted = max((index + 1 for index, name in enumerate(node.outputs) if name), default=0)
        try:
            if is_random(node, given) and node.attribute("seed") is None:
                node = self._seeded(node)
            with np.errstate(all="ignore"):
                results = _compute(node, given, wanted)
        except MemoryError:
            raise
        except NotImplementedError as error:
            raise UnsupportedNode(f"the reference does not support {error}") from error
        except Exception as error:  # onnx's operators raise all kinds, bare assertions too
            raise UnsupportedNode(_failure(node, error.__cause__ or error)) from error
        if node.op_type == "MatMulNBits" and node.attribute("accuracy_level", 0) > 1:
            self.notes[:] = dict.fromkeys([*self.notes, _COARSE_PRODUCT])
        return results + [None] * (len(node.outputs) - wanted)

    def _seeded(self, node: Node) -> Node:
        """The node with a seed for this draw, so that a second run repeats the first."""
        self._draws[node.key] += 1
        label = f"{self._seed} {node.key} {self._draws[node.key]}"
        seed = zlib.crc32(label.encode()) >> 8  # most keep it in a float32
        proto = NodeProto()
        proto.CopyFrom(node.proto)
        value = seed if node.op_type == "Dropout" else float(seed)
        proto.attribute.append(helper.make_attribute("seed", value))
        return Node.of(proto, node.opsets, node.key)


def _failure(node: Node, error: BaseException) -> str:
    """Only some errors are about the node. The rest speak of Python, so they come as a detail."""
    words = first_line(error)
    if isinstance(error, ValueError | IndexError | RuntimeError) and str(error):
        return f"the reference cannot compute it: {words}"
    return (
        f"the reference cannot compute it: its {node.op_type} does not handle these attributes"
        f" or inputs ({type(error).__name__})"
    )


def _compute(node: Node, inputs: list[Value], wanted: int) -> list[Value]:
    operands = inputs if is_as_stored(node) else widened(inputs)
    operator = OURS.get(node.domain, {}).get(node.op_type)
    if operator is None:
        results = run_stock(node, operands)
    else:
        results = _run_ours(operator, node, operands, wanted)
    if len(results) < wanted:
        raise NotImplementedError(f"output {len(results)} of {node.op_type}")
    return rounded(node, inputs, results[:wanted])


def _run_ours(
    operator: Callable[..., Any], node: Node, inputs: list[Value], wanted: int
) -> tuple[Any, ...]:
    arity, keywords = _parameters(operator)
    if len(inputs) > arity:
        raise NotImplementedError(f"input {len(inputs) - 1} of {node.op_type}")
    schema = schema_of(node)
    attributes = {each.name: node.attribute(each.name) for each in node.proto.attribute}
    if schema is not None and (unknown := attributes.keys() - schema.attributes):
        raise NotImplementedError(f"the attribute {min(unknown)} at opset {node.opset}")
    context = {"opset": node.opset, "outputs": wanted}
    attributes |= {key: value for key, value in context.items() if key in keywords}
    try:
        results = operator(*inputs, **attributes)
    except TypeError as error:
        # Operators pass attributes on to their parts, so no one signature lists them all.
        if unexpected := re.search(r"unexpected keyword argument '(\w+)'", str(error)):
            raise NotImplementedError(f"the attribute {unexpected[1]}") from error
        raise
    return results if isinstance(results, tuple) else (results,)


@functools.cache
def _parameters(operator: Callable[..., Any]) -> tuple[int, frozenset[str]]:
    """How many inputs an operator takes, and the names of its keywords."""
    parameters = inspect.signature(operator).parameters.values()
    arity = sum(each.kind is each.POSITIONAL_OR_KEYWORD for each in parameters)
    return arity, frozenset(each.name for each in parameters if each.kind is each.KEYWORD_ONLY)
