"""If, Loop, Scan and SequenceMap, driven from Python so that their bodies can be watched."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
from onnx import helper

from ..onnx.graph import Graph, Node
from ..onnx.model import Model
from ..tensors.values import Value
from .events import Decided, Events, Held, Moved, Place


@dataclass(frozen=True, slots=True)
class Call:
    """One execution of a control-flow node."""

    model: Model
    node: Node
    inputs: Sequence[Held]
    place: Place
    run: Callable[[Graph, Sequence[Held], Place], Events[list[Held]]]
    by_specification: bool

    def body(self, inputs: Sequence[Held], iteration: int | None) -> Events[list[Held]]:
        return self.run(self.node.subgraphs["body"], inputs, self.place.enter(self.node, iteration))

    def decide(self, held: Held) -> Events[Any]:
        yield Decided(self.node, held, self.place)
        return np.asarray(held.value).item()


def _if(call: Call) -> Events[list[Held]]:
    branch = "then_branch" if (yield from call.decide(call.inputs[0])) else "else_branch"
    return (yield from call.run(call.node.subgraphs[branch], [], call.place.enter(call.node)))


def _loop(call: Call) -> Events[list[Held]]:
    limit, condition, *state = [*call.inputs, *[Held(None)] * (2 - len(call.inputs))]
    trips = None if limit.value is None else (yield from call.decide(limit))
    # Given no condition, the specification ignores the body's; onnxruntime obeys it anyway.
    obey = condition.value is not None or trips is None or not call.by_specification
    body = call.node.subgraphs["body"]
    # As in onnxruntime, these two start as scalars or as vectors, whichever the body declares.
    counter_shape, condition_shape = (
        (1,) if value.type.tensor_type.shape.dim else () for value in body.proto.input[:2]
    )
    if condition.value is None:
        condition = Held(np.full(condition_shape, True))
    elif np.asarray(condition.value).shape != condition_shape:
        condition = yield from _move([condition], lambda one: np.reshape(one[0], condition_shape))
    rows: list[list[Held]] = []
    for iteration in count() if trips is None else range(trips):
        if obey and not (yield from call.decide(condition)):
            break
        counter = Held(np.full(counter_shape, iteration, np.int64))
        condition, *results = yield from call.body([counter, condition, *state], iteration)
        state, row = results[: len(state)], results[len(state) :]
        if row:
            rows.append(row)
    for index in range(len(body.outputs) - 1 - len(state)):
        state.append((yield from _stack(call, [row[index] for row in rows], 0, len(state) + 1)))
    return state


def _scan(call: Call) -> Events[list[Held]]:
    if call.node.opset >= 9:
        return (yield from _scan_once(call, call.inputs, "scan_input_directions"))
    # Opset 8 scans each entry of a batch axis by itself.
    lengths, *batched = call.inputs
    if lengths.value is not None:
        raise ValueError("sequence_lens, which only opset 8 has, is not supported")
    rows = []
    for entry in range(len(np.asarray(batched[0].value))):
        inputs = yield from _take(batched, [entry] * len(batched), [0] * len(batched))
        rows.append((yield from _scan_once(call, inputs, "directions")))
    outputs = []
    for index, column in enumerate(zip(*rows, strict=True)):
        outputs.append((yield from _stack(call, column, 0, index)))
    return outputs


def _scan_once(call: Call, inputs: Sequence[Held], directions: str) -> Events[list[Held]]:
    node, body = call.node, call.node.subgraphs["body"]
    carried = len(inputs) - node.attribute("num_scan_inputs")
    state, scanned = list(inputs[:carried]), inputs[carried:]
    axes = node.attribute("scan_input_axes", [0] * len(scanned))
    backward = node.attribute(directions, [0] * len(scanned))
    lengths = {np.asarray(held.value).shape[axis] for held, axis in zip(scanned, axes, strict=True)}
    if len(lengths) != 1:
        raise ValueError(f"its scanned inputs have different lengths: {sorted(lengths)}")
    rows = []
    for iteration in range(lengths.pop()):
        positions = [-1 - iteration if back else iteration for back in backward]
        slices = yield from _take(scanned, positions, axes)
        results = yield from call.body([*state, *slices], iteration)
        state = results[:carried]
        rows.append(results[carried:])
    stacked = len(body.outputs) - carried
    axes = node.attribute("scan_output_axes", [0] * stacked)
    backward = node.attribute("scan_output_directions", [0] * stacked)
    for index in range(stacked):
        column = [row[index] for row in rows][:: -1 if backward[index] else 1]
        state.append((yield from _stack(call, column, axes[index], carried + index)))
    return state


def _sequence_map(call: Call) -> Events[list[Held]]:
    first: Any = call.inputs[0].value
    rows = []
    for iteration in range(len(first)):
        items = list(call.inputs)
        for index, held in enumerate(items):
            if isinstance(held.value, list):
                items[index] = yield from _move([held], _item(iteration))
        rows.append((yield from call.body(items, iteration)))
    outputs = []
    for index in range(len(call.node.outputs)):
        outputs.append((yield from _move([row[index] for row in rows], list)))
    return outputs


def _move(sources: Sequence[Held], move: Callable[[Sequence[Any]], Value]) -> Events[Held]:
    result = Held(move([source.value for source in sources]))
    yield Moved(sources, result, move)
    return result


def _item(position: int) -> Callable[[Sequence[Any]], Value]:
    return lambda values: np.asarray(values[0][position])


def _slice(position: int, axis: int) -> Callable[[Sequence[Any]], Value]:
    return lambda values: np.array(np.moveaxis(values[0], axis, 0)[position, ...], order="C")


def _take(
    sources: Sequence[Held], positions: Sequence[int], axes: Sequence[int]
) -> Events[list[Held]]:
    slices = []
    for source, position, axis in zip(sources, positions, axes, strict=True):
        slices.append((yield from _move([source], _slice(position, axis))))
    return slices


def _stack(call: Call, column: Sequence[Held], axis: int, output: int) -> Events[Held]:
    if column:
        return (yield from _move(column, lambda values: np.stack(values, axis)))
    # No iteration ran, so no value tells the type.
    declared = call.model.output_type(call.node.subgraphs["body"], output).tensor_type
    shape = [dim.dim_value for dim in declared.shape.dim]
    shape.insert(axis % (len(shape) + 1), 0)
    return Held(np.empty(shape, helper.tensor_dtype_to_np_dtype(declared.elem_type or 1)))


CONTROL_FLOW: dict[str, Callable[[Call], Events[list[Held]]]] = {
    "If": _if,
    "Loop": _loop,
    "Scan": _scan,
    "SequenceMap": _sequence_map,
}
