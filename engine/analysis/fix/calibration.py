"""Watching float32 runs: how large each node's values get, and which node feeds which."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np

from ...convert.scope import SMALL
from ...execution.backend import is_random
from ...execution.events import Event, Held, Loaded, Moved, Returned, Step, Tag
from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...tensors.detection import survey
from ...tensors.dtypes import float_format, is_float, is_integer
from ...tensors.values import Value

# Stands, among the keys of nodes, for the model's float32 inputs and outputs.
OUTSIDE = ""


@dataclass(frozen=True, slots=True)
class ValueSummary:
    """What calibration notes on each live value."""

    producers: frozenset[str] = frozenset()
    constant: bool = False
    size: int = 0  # how many floats it holds
    largest: float = 0.0
    finite: bool = True
    nan: bool = False
    square: bool = False  # whether it grows with the square of an activation


SUMMARY = Tag(ValueSummary())


@dataclass(slots=True)
class TensorRange:
    """How large one input or output of a node gets, over all its executions."""

    is_output: bool
    largest: float = 0.0
    constant: bool = True
    size: int = 0
    square: bool = False


@dataclass(slots=True)
class NodeRange:
    """The ranges of one node's tensors, and the nodes that feed it, over all its executions."""

    within: set[str] = field(default_factory=set)
    ranges: dict[tuple[bool, int], TensorRange] = field(default_factory=dict)
    sources: set[str] = field(default_factory=set)  # of its floats; constants have none
    random: bool = False
    makes_integers: bool = False
    rows: Counter[int] = field(default_factory=Counter)  # how often it read each row of a table

    @property
    def largest(self) -> float:
        return max((tensor.largest for tensor in self.ranges.values()), default=0.0)

    @property
    def weights(self) -> int:
        """How many values its large constant inputs hold."""
        inputs = (e for e in self.ranges.values() if e.constant and not e.is_output)
        return sum(tensor.size for tensor in inputs if tensor.size > SMALL)

    def varies(self, *, outputs: bool) -> bool:
        """Whether any of its outputs, or else of its inputs, depends on the model's inputs."""
        return any(not e.constant for e in self.ranges.values() if e.is_output == outputs)


class Calibration:
    """Collects a `NodeRange` for each node, from the events of float32 runs.

    `key_of` gives a node's key in the source model, or None for one that the converter added.
    """

    def __init__(self, key_of: Callable[[Node], str | None]) -> None:
        self.records: dict[str, NodeRange] = {}  # in the order of first execution
        self.output_producers: set[str] = set()  # the nodes that make float32 outputs
        self.first_nan: Node | None = None
        self.first_inf: Node | None = None  # from an overflow, or a division by zero
        self.first_overflow: Node | None = None  # of a 16-bit tensor that could not be widened
        self.steps = 0
        self._key_of = key_of

    def watch(self, event: Event) -> None:
        """Take one event of a run."""
        match event:
            case Loaded(held=held, is_weight=is_weight):
                outside = not is_weight and _is_float32(held.value)
                SUMMARY[held] = _summary(
                    held.value, [OUTSIDE] if outside else [], constant=is_weight
                )
            case Moved(sources=sources, result=result):
                summaries = _summaries(sources)
                constant = all(summary.constant for summary in summaries)
                SUMMARY[result] = _summary(result.value, _producers(summaries), constant=constant)
            case Step():
                self._step(event)
            case Returned() if (key := self._key_of(event.node)) is not None:
                self._record(key, event)

    def finish(self, outputs: Iterable[Held]) -> None:
        """Take the outputs of a run that has ended."""
        self.output_producers |= _producers(
            _summaries([held for held in outputs if _is_float32(held.value)])
        )

    def _step(self, step: Step) -> None:
        self.steps += 1
        node, summaries = step.node, _summaries(step.inputs)
        key = self._key_of(node)
        if self.first_overflow is None and _overflows_16_bits(step, summaries):
            self.first_overflow = node
        if key is None and summaries:
            SUMMARY[step.outputs[0]] = summaries[0]
            return
        random = is_random(node, [held.value for held in step.inputs])
        present = (summary for summary, name in zip(summaries, node.inputs, strict=True) if name)
        constant = not random and all(summary.constant for summary in present)
        producers = [] if key is None or node.is_constant else [key]
        square = _makes_square(step, summaries)
        for held in step.outputs:
            SUMMARY[held] = _summary(held.value, producers, constant=constant, square=square)
            if SUMMARY[held].nan and self.first_nan is None:
                self.first_nan = node
            if (
                not SUMMARY[held].finite
                and self.first_inf is None
                and _makes_inf(step, summaries, held)
            ):
                self.first_inf = node
        if key is None or not producers or node.has(Trait.GIVES_SHAPE):
            return
        record = self._record(key, step)
        record.sources |= _producers(summaries)
        record.random |= random
        if node.standard_op == "Gather" and record.weights and not constant:
            record.rows.update(np.ravel(np.asarray(step.inputs[1].value)).tolist())
        if node.has(Trait.CAST) and summaries[0].size and not constant:
            dtype = np.asarray(step.outputs[0].value).dtype
            record.makes_integers |= is_integer(dtype) and dtype != np.bool_

    def _record(self, key: str, event: Step | Returned) -> NodeRange:
        record = self.records.get(key) or self.records.setdefault(key, NodeRange())
        record.within.update(filter(None, map(self._key_of, event.place.within)))
        for is_output, values in ((False, event.inputs), (True, event.outputs)):
            for position, summary in enumerate(_summaries(values)):
                if summary.size:
                    tensor = record.ranges.setdefault((is_output, position), TensorRange(is_output))
                    tensor.largest = max(tensor.largest, summary.largest)
                    tensor.size = max(tensor.size, summary.size)
                    tensor.constant &= summary.constant
                    tensor.square |= summary.square
        return record


def _summary(
    value: Value, producers: Iterable[str], *, constant: bool, square: bool = False
) -> ValueSummary:
    items = value if isinstance(value, list) else [value]
    found = [survey(x) for x in items if isinstance(x, np.ndarray) and is_float(x.dtype)]
    if not found:
        return ValueSummary(constant=constant)
    return ValueSummary(
        frozenset(producers),
        constant,
        sum(counts.total_elements for counts, _ in found),
        max(largest for _, largest in found),
        not any(counts.has_issues for counts, _ in found),
        any(counts.nan_count for counts, _ in found),
        square,
    )


def _overflows_16_bits(step: Step, summaries: Sequence[ValueSummary]) -> bool:
    # Beside a mask's -Inf, only the size of the operand tells that a Cast overflows.
    is_cast = step.node.has(Trait.CAST)
    for held in step.outputs if summaries else ():
        x = held.value
        if not (isinstance(x, np.ndarray) and is_float(x.dtype) and x.itemsize == 2):
            continue
        if is_cast and summaries[0].size:
            is_new = summaries[0].largest > float_format(x.dtype).max
        else:
            is_new = all(summary.finite for summary in summaries) and any(
                summary.largest for summary in summaries
            )
        if is_new and survey(x)[0].has_issues:
            return True
    return False


def _makes_inf(step: Step, summaries: Sequence[ValueSummary], result: Held) -> bool:
    """Whether finite operands gave Inf. That of log 0 is exact, and stands for no lost number."""
    operator = step.node.standard_op
    if operator == "Log" or not isinstance(result.value, np.ndarray):
        return False
    if all(summary.finite for summary in summaries):
        return any(summary.size for summary in summaries) and bool(np.isinf(result.value).any())
    if not (step.node.has(Trait.ARITHMETIC, Trait.CAST) or operator in ("Exp", "Pow")):
        return False
    born = np.isinf(result.value)
    for held in step.inputs[:1] if step.node.has(Trait.CAST) else step.inputs:
        born &= np.isfinite(np.asarray(held.value))
    return bool(born.any())


def _makes_square(step: Step, summaries: Sequence[ValueSummary]) -> bool:
    operator, inputs = step.node.standard_op, step.inputs
    if operator == "Pow":
        return summaries[1].constant and bool(np.all(np.asarray(inputs[1].value) == 2))
    if operator == "ReduceSumSquare" or (operator == "Mul" and inputs[0] is inputs[1]):
        return True
    scales = operator in ("Mul", "Div") and summaries[1].constant
    return (scales or step.node.has(Trait.KEEPS_SQUARE, Trait.LAYOUT)) and any(
        summary.square for summary in summaries
    )


def _summaries(values: Sequence[Held]) -> list[ValueSummary]:
    return [SUMMARY[held] for held in values]


def _producers(summaries: Iterable[ValueSummary]) -> set[str]:
    return {producer for summary in summaries for producer in summary.producers}


def _is_float32(value: Value) -> bool:
    return isinstance(value, np.ndarray) and value.dtype == np.float32
