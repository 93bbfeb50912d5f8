"""The dispatch mode: it runs each operator, measures what it wrote, and enters that in the ledger.

This is the hot path. On the CPU a measurement is read at once. On any other device it stays there
until `settle`, and the operands are kept meanwhile, in case they turn out to matter.
"""

from __future__ import annotations

import math
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import torch
from torch.utils._python_dispatch import TorchDispatchMode, is_traceable_wrapper_subclass_type

from ...tensors.results import Kind
from ..results import Phase
from ..sites import Site
from . import tensors
from .clock import Clock
from .ledger import KEPT_BYTES, Keeper, Kept, Moment, Result, Writers, kinds_between
from .operators import Operator, each_of, flat
from .tensors import (
    PLAIN,
    REDUCIBLE,
    Tensor,
    dense,
    extremes,
    floats,
    hidden_from_dynamo,
    is_opaque,
    read_back,
)

_LONGEST_STEP = 100_000  # results; a program with no steps is cut into pieces of this length
_has_storage = torch._C._has_storage
_Parameter = torch.nn.Parameter
_operators: dict[Any, Operator] = {}
# It stands for the writer of every finite temporary of an optimiser.
_FINITE = Result(
    Operator(torch.ops.aten.clone.default),
    Moment(0, Phase.OPTIMISER, Site()),
    0,
    0,
    torch.ones(()),
    [],
)


class Listener(Protocol):
    """What the recorder tells the watcher of."""

    def begin(self, step: int) -> None: ...
    def before_update(self, operator: Operator, named: Mapping[str, Any], x: Tensor) -> None: ...
    def after_update(self, x: Tensor) -> None: ...
    def parameter_written(self, x: Tensor) -> None: ...
    def bad_number_read(self, x: Tensor, value: float) -> None: ...
    def loss_computed(self, named: Mapping[str, Any]) -> None: ...


class Recorder(TorchDispatchMode):  # type: ignore[misc]
    supports_higher_order_operators = True

    def __init__(self, clock: Clock, listener: Listener, is_weight: Callable[[Tensor], bool]):
        super().__init__()
        self._clock, self._listener, self._is_weight = clock, listener, is_weight
        self.is_on = True
        self.keeper = Keeper()
        self.results: list[Result] = []  # of the current step
        self.step = clock.step
        self.count = 0  # of operators
        self.device = "cpu"
        self.opaque_types: set[str] = set()
        self.writers = Writers()
        self.pending: list[tuple[Result, tuple[Tensor, Tensor], list[Result]]] = []
        self._serial = 0
        self._of_parameters: weakref.WeakSet[Any] = weakref.WeakSet()  # storages, as of `p.data`

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True  # or else compiled code would run eagerly, and give other numbers

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # torch's wrapper is slow, and `hidden_from_dynamo` does the same

    def writer_of(self, x: Tensor) -> Result | None:
        return self.writers.get(x.untyped_storage())

    def keep(self, x: Tensor) -> Kept:
        return self.keeper.keep(Kept(x, self.writer_of(x)), x)

    @hidden_from_dynamo
    def __torch_dispatch__(
        self, function: Any, types: Sequence[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        kwargs = kwargs or {}
        if not self.is_on:
            return function(*args, **kwargs)
        if types and (others := [kind for kind in types if is_opaque(kind)]):
            if all(map(is_traceable_wrapper_subclass_type, others)):
                return NotImplemented  # it comes back as operators on plain tensors
            self.opaque_types.update(kind.__name__ for kind in others)
            return function(*args, **kwargs)
        operator = _operators.get(function) or _operators.setdefault(function, Operator(function))
        if operator.computes_nothing:
            self._clock.pass_view()
            if operator.is_detach and type(args[0]) is _Parameter and _has_storage(args[0]):
                self._of_parameters.add(args[0].untyped_storage())
            return operator.run(*args, **kwargs)
        if operator.is_item:
            value = function(*args, **kwargs)
            if isinstance(value, float) and not math.isfinite(value):
                self._listener.bad_number_read(args[0], value)
            return value
        if self._clock.optimiser is not None and operator.is_simple:
            output = self._run_in_update(operator, args, kwargs)
            if output is not NotImplemented:
                return output
        if operator.writes:
            return self._run_in_place(function, operator, args, kwargs)
        output = operator.run(*args, **kwargs)
        if operator.is_foreach:
            for named, x in zip(each_of(operator.named(args, kwargs)), output, strict=True):
                self._record(operator, (), named, (x,))
        elif isinstance(output, torch.Tensor):
            self._record(operator, args, kwargs, (output,))
        else:
            self._record(operator, args, kwargs, list(flat(output)))
        if operator.is_loss:
            self._listener.loss_computed(operator.named(args, kwargs))
        return output

    def _run_in_update(self, operator: Operator, args: Any, kwargs: Any) -> Any:
        """An optimiser runs many small operators. While they are finite, nothing is noted."""
        first: Tensor = args[0]
        if not (_is_ordinary(first) and "cpu" in tensors.IMMEDIATE_DEVICES):
            return NotImplemented
        if operator.writes:
            storage = first.untyped_storage()
            writer = self.writers.get(storage)
            if writer is None or (writer is not _FINITE and writer.may_be_bad):
                return NotImplemented
            self.keeper.before_write(storage)
        x = operator.run(*args, **kwargs)
        if (x is first or _is_ordinary(x)) and math.isfinite(x.sum().item()):
            self.count += 1
            if x is not first:
                self.writers.set(x.untyped_storage(), _FINITE)
        else:
            self._record(operator, args, kwargs, list(flat(x)), {} if x is first else None)
        return x

    def _run_in_place(self, function: Any, operator: Operator, args: Any, kwargs: Any) -> Any:
        whole = operator.named(args, kwargs)
        is_stepping = self._clock.optimiser is not None
        calls, updated, unlisted, room = [], [], [], KEPT_BYTES // 4
        for named in each_of(whole) if operator.is_foreach else (whole,):
            targets = list(flat(args[0])) if operator.is_collective else operator.targets(named)
            copies = {}
            for target in targets:
                if (x := floats(target)) is None:
                    continue
                if not is_stepping and self._is_weight(x):
                    self._listener.before_update(operator, named, x)
                    updated.append(x)
                elif not is_stepping and self._is_of_a_parameter(target, x):
                    unlisted.append(x)
                self.keeper.before_write(x.untyped_storage())
                if x.nbytes <= room and self._needs_copy(operator, x, is_stepping):
                    room -= x.nbytes
                    copies[id(target)] = x.clone()
            calls.append((named, targets, copies))
        output = function(*args, **kwargs)
        for named, targets, copies in calls:
            if not (operator.is_foreach or operator.is_collective) and output is not args[0]:
                targets = [x for x in flat(output) if all(x is not t for t in targets)] + targets
            self._record(operator, (), named, targets, copies, is_update=bool(updated))
        for x in updated:
            self._listener.after_update(x)
        for x in unlisted:
            self._listener.parameter_written(x)
        return output

    def _is_of_a_parameter(self, target: Tensor, x: Tensor) -> bool:
        return type(target) is _Parameter or x.untyped_storage() in self._of_parameters

    def _needs_copy(self, operator: Operator, x: Tensor, is_stepping: bool) -> bool:
        """Whether to save an operand that is about to be overwritten, for a diagnosis."""
        if operator.unread or operator.is_unmeasured:
            return False
        if is_stepping or operator.is_tame or operator.stem.startswith("amp_"):
            writer = self.writer_of(x)  # these are many, and it is enough to know them finite
            return writer is None or writer.may_be_bad
        return True

    def _record(
        self,
        operator: Operator,
        args: Sequence[Any],
        kwargs: Mapping[str, Any],
        outputs: Sequence[Tensor],
        copies: Mapping[int, Tensor] | None = None,  # None unless it wrote in place
        *,
        is_update: bool = False,
    ) -> None:
        written = [x for x in map(floats, outputs) if x is not None]
        if operator.may_alias and copies is None and args and isinstance(args[0], torch.Tensor):
            first = dense(args[0])
            own = first.untyped_storage() if first is not None else None
            written = [x for x in written if x.untyped_storage() is not own]
        if not written:
            return
        read, is_known, needs_grad = self._read(operator, args, kwargs)
        sources = []
        for one in read:
            sources.append(one.serial)
            is_update = is_update or (one.is_gradient and not needs_grad)
        clock = self._clock
        moment = clock.moment(sys._getframe(2), is_update)
        is_forward = moment.phase is Phase.FORWARD
        # What lies between a backward pass and its update, such as logging, starts no step.
        is_next = is_forward and moment.step > self.step and (needs_grad or not clock.awaits_update)
        if is_next or len(self.results) > _LONGEST_STEP:
            self._listener.begin(moment.step)
        self.count += 1
        results = []
        for index, x in enumerate(written):
            self._serial += 1
            result = Result(operator, moment, self._serial, index, x, sources)
            results.append(result)
            if not is_forward:
                result.is_gradient = not clock.builds_graph
            elif index == 0 and x.numel() == 1:
                result.is_loss = _is_loss(operator, read, needs_grad)
            if operator.is_unmeasured or (is_known and operator.is_tame_with(args)):
                continue
            low, high = extremes(x)
            if x.is_cpu and "cpu" in tensors.IMMEDIATE_DEVICES and not self._waits_for(read):
                result.measure(low.item(), high.item())
                if not result.is_bad:
                    if not is_known:
                        _note_successor(result, read)
                    continue
            else:
                self.device = x.device.type if not x.is_cpu else self.device
                result.measure(math.nan, math.nan)  # until it is known
                self.pending.append((result, (low, high), read))
            self._keep_call(result, x, operator.named(args, kwargs), written, copies, read)
        for result, x in zip(results, written, strict=True):
            if copies is not None:
                self._note_overwrite(result, x)
            self.writers.set(x.untyped_storage(), result)
        self.results += results

    def _waits_for(self, read: list[Result]) -> bool:
        """A tensor on the CPU may come from a device, whose operands are not yet known."""
        return bool(self.pending) and any(one.is_bad for one in read)

    def _read(
        self, operator: Operator, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> tuple[list[Result], bool, bool]:
        """The operands' writers; whether all are surely finite; whether autograd records it."""
        values = (*args, *kwargs.values()) if kwargs else args
        if operator.unread:
            named = operator.named(args, kwargs)
            values = [value for name, value in named.items() if name not in operator.unread]
        read, is_known, needs_grad = [], True, False
        for value in values:
            if isinstance(value, torch.Tensor):
                group: Any = (value,)
            elif type(value) is list and value and isinstance(value[0], torch.Tensor):
                group = flat(value)
            else:
                continue
            for operand in group:
                needs_grad = needs_grad or operand.requires_grad
                x = operand if type(operand) in PLAIN and _has_storage(operand) else dense(operand)
                if x is not None and (writer := self.writers.get(x.untyped_storage())):
                    read.append(writer)
                    is_known = is_known and not writer.may_be_bad
                elif operand.dtype.is_floating_point or operand.dtype.is_complex:
                    is_known = False
        return read, is_known, needs_grad and torch.is_grad_enabled()

    def _keep_call(
        self,
        result: Result,
        x: Tensor,
        named: Mapping[str, Any],
        written: Sequence[Tensor],
        copies: Mapping[int, Tensor] | None,
        read: list[Result],
    ) -> None:
        # The operands of a first NaN matter more than those of the masks before it.
        kinds = kinds_between(result.low, result.high)
        is_first = not self.pending and not any(
            kinds == kinds_between(one.low, one.high) for one in read
        )
        worth = is_first * (1 if kinds == [Kind.NEG_INF] else 2)
        overwritten = {one.untyped_storage()._cdata for one in written if copies is not None}

        # A mask's filler explains itself, and large scores would be held for the whole step.
        is_fill = result.operator.stem == "masked_fill" and kinds == [Kind.NEG_INF] and is_first

        def kept(value: Any) -> Any:
            if isinstance(value, list | tuple):
                return list(map(kept, value))
            if not isinstance(value, torch.Tensor):
                return value
            if (operand := dense(value)) is None:
                return None
            one = Kept(operand, self.writer_of(operand))
            if one.storage in overwritten and any(value is target for target in written):
                operand = copies.get(id(value)) if copies else None
            if is_fill and one.writer is not None and not one.writer.may_be_bad:
                return one
            return one if operand is None else self.keeper.keep(one, operand, worth=worth)

        unread = result.operator.unread
        result.arguments = {name: kept(v) for name, v in named.items() if name not in unread}
        result.kept = self.keeper.keep(Kept(x), x, worth=worth)

    def _note_overwrite(self, result: Result, x: Tensor) -> None:
        storage = x.untyped_storage()
        before = self.writers.get(storage)
        is_partial = x.nbytes < storage.nbytes() or result.operator.is_collective
        if is_partial and before is not None and before.may_be_bad:
            result.previous, result.kept = before, result.kept or Kept(x)
        result.is_gradient = result.is_gradient and not self._is_weight(x)

    def settle(self, others: Sequence[Tensor] = ()) -> list[float]:
        """Read back every measurement that waits, and with them the scalars `others`."""
        pending, self.pending = self.pending, []
        values = read_back([*(x for _, pair, _ in pending for x in pair), *others])
        for i, (result, _, read) in enumerate(pending):
            result.measure(*values[2 * i : 2 * i + 2])
            if not result.is_bad:
                _note_successor(result, read)
                self.forget_call(result)
        return values[2 * len(pending) :]

    def forget_call(self, result: Result) -> None:
        """Let go of a result's operands, and of its own values."""
        self.keeper.release(*(kept for _, kept in result.operands()))
        if result.kept is not None:
            self.keeper.release(result.kept)
        result.arguments = None


def _note_successor(result: Result, read: list[Result]) -> None:
    for one in read:
        if one.successor is None and one.is_bad:
            one.successor = result


def _is_loss(operator: Operator, read: list[Result], needs_grad: bool) -> bool:
    """Of a single number. A perplexity, the exponential of a loss, may well overflow."""
    if operator.is_loss or (needs_grad and operator.stem in ("mean", "sum")):
        return True
    return operator.stem not in ("exp", "pow") and any(one.is_loss for one in read)


def _is_ordinary(x: Any) -> bool:
    return type(x) in PLAIN and x.dtype in REDUCIBLE and x.is_cpu and _has_storage(x)
