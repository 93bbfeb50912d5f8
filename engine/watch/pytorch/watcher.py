"""The watch of a PyTorch program: which tensors must be finite, and when to stop."""

from __future__ import annotations

import math
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial, wraps
from typing import Any

import torch
from torch._dynamo import eval_frame

from ..patches import on_assignment, wrapped
from ..report import WatchReport
from ..results import Harm, Phase, Watched
from .clock import Clock
from .crashes import suspects_of
from .findings import Step
from .inquiry import INFINITE, MASKED, Inquiry
from .ledger import Result
from .names import Names, is_loss_module
from .operators import Operator, flat
from .recorder import Recorder
from .tensors import (
    Tensor,
    are_surely_finite,
    dense,
    floats,
    hidden_from_dynamo,
    tensors_in,
    unobserved,
)
from .training import (
    COLLAPSED_SCALE,
    TrainingHooks,
    collapse_warning,
    parameters_of,
    rank_and_size,
    skip_flag,
)

_MOST_INPUTS = 32
_LONGEST_WITHOUT_BACKWARD = 20_000  # results, after which a loop of forward passes is cut
_ENTRY = eval_frame._callback_from_stance.__name__  # looked up now, so that its lack shows at once
_CASTS = ("to", "to_copy", "clone")
_ADDITIONS = ("add", "sub", "addcdiv", "addcmul", "lerp")
_COMPILED = "the inside of torch.compile is not seen: only losses, outputs and weights are checked"


class TorchWatcher(TrainingHooks):
    """Tells `on_harm` of the first harm. It calls `stop`, which may raise, where that is safe."""

    def __init__(
        self,
        model: Any,
        step: int,
        first_step: int,
        on_harm: Callable[[WatchReport], None],
        stop: Callable[[], None],
    ) -> None:
        super().__init__()
        self._first_step, self._on_harm, self._stop = max(step, first_step), on_harm, stop
        self._clock, self._names = Clock(step), Names(model)
        self._recorder = Recorder(self._clock, self, self._names.is_weight)
        late_start = first_step if first_step > step else 0
        self._inquiry = Inquiry(self._recorder, self._clock, self._names, late_start)
        self._is_on = self._has_started = False
        self._stack = ExitStack()
        self._checked: weakref.WeakSet[Any] = weakref.WeakSet()  # modules and optimisers
        self._leaves: list[weakref.ref[Tensor]] = []  # whose gradients the last pass computed
        self._returned: list[weakref.ref[Tensor]] = []  # by autograd.grad
        self._transformed: list[Tensor] = []  # torch.func's last gradients, if they may be bad
        self._was_scaled = self._was_inference = False
        self._skipped, self._last_skipped = 0, -1
        self._collapse: list[str] = []  # a warning
        self._last_step: Step | None = None
        self._crash: WatchReport | None = None
        self._has_checked = False  # a loss or a module's output
        self._ranks = rank_and_size()

    @property
    def rank(self) -> int | None:
        self._ranks = rank_and_size() or self._ranks  # the group may be gone by the end
        return self._ranks[0] if self._ranks else None

    def attach(self, stack: ExitStack) -> None:
        super().attach(stack)
        stack.enter_context(self._stack)
        self._start_if_due()

    def _start_if_due(self) -> None:
        if not self._has_started and self._clock.step >= self._first_step:
            self._has_started = self._is_on = True
            self._recorder.step = self._inquiry.step.number = self._clock.step
            self._stack.enter_context(wrapped(torch.nn.Module, "_call_impl", self._wrap_call))
            self._stack.enter_context(wrapped(eval_frame, _ENTRY, self._wrap_entry))
            self._stack.enter_context(on_assignment(torch.nn.Parameter, "data", self._assigned))
            self._stack.enter_context(self._recorder)

    @hidden_from_dynamo
    def _assigned(self, parameter: Tensor) -> None:
        """`p.data = ...` runs no operator."""
        __tracebackhide__ = True
        if self._is_on and self._clock.optimiser is None and threading.get_ident() == self._thread:
            with unobserved():
                if (x := floats(parameter)) is not None:
                    self.parameter_written(x)

    def _wrap_entry(self, choose: Callable[[Any], Any]) -> Callable[[Any], Any]:
        """Every call of a compiled function passes here, however long ago it was compiled."""

        def noted(callback: Any) -> Any:
            self._clock.saw_compiled |= callback is not None
            return choose(callback)

        return hidden_from_dynamo(noted)

    def turn_off(self) -> None:
        self._has_started = True
        self._is_on = self._recorder.is_on = False
        self._recorder.keeper.clear()
        self._transformed = []

    # Modules

    def _wrap_call(self, call: Callable[..., Any]) -> Callable[..., Any]:
        """Global hooks would miss keyword inputs, and make torch.compile warn."""
        enter, leave = self._enter, self._leave
        modules = self._clock.modules

        def watched_call(module: Any, /, *args: Any, **kwargs: Any) -> Any:
            __tracebackhide__ = True
            if torch.compiler.is_compiling() or not enter(module, args, kwargs):
                return call(module, *args, **kwargs)
            try:
                output = call(module, *args, **kwargs)
            finally:
                modules.pop()
            leave(module, output)
            return output

        eval_frame.skip_code(watched_call.__code__)
        return wraps(call)(watched_call)

    def _is_outermost(self) -> bool:
        return not (self._clock.modules or self._backward_depth or torch.jit.is_tracing())

    @hidden_from_dynamo
    def _enter(self, module: Any, args: Any, kwargs: Any) -> bool:
        if not (self._is_on and self.is_ours()):
            return False
        modules = self._clock.modules
        if self._is_outermost():
            is_long = len(self._recorder.results) > _LONGEST_WITHOUT_BACKWARD
            if self._was_inference or is_long or self._clock.step > self._recorder.step:
                self.begin(self._clock.step)
            self._keep_inputs(tensors_in({"input": args[0] if len(args) == 1 else args, **kwargs}))
            inputs = (dense(x) for _, x in tensors_in((args, kwargs)))
            shape = next((tuple(x.shape) for x in inputs if x is not None and x.ndim), ())
            self._inquiry.step.batch_shape = shape or self._inquiry.step.batch_shape
        outer = modules[-1] if modules else None
        modules.append(self._names.of_module(module, sys._getframe(), outer))
        return True

    def _keep_inputs(self, named: Iterator[tuple[str, Tensor]]) -> None:
        inputs = self._inquiry.step.inputs
        with unobserved():
            for name, tensor in named:
                if len(inputs) < _MOST_INPUTS and (x := dense(tensor)) is not None:
                    own = f"{name} #{len(inputs) + 1}" if name in inputs else name
                    inputs[own] = self._recorder.keep(x)

    @hidden_from_dynamo
    def _leave(self, module: Any, output: Any) -> None:
        __tracebackhide__ = True
        if not self._is_on:
            return
        first = output[0] if isinstance(output, tuple) and output else output
        self._inquiry.step.activations += self._writers_of([first])
        if not self._is_outermost():
            return
        require = self._inquiry.require
        with unobserved():
            masks = self._inquiry.masks
            buffers = [one for one in self._names.buffers_of(module) if one[1] not in masks]
            for name, buffer in () if are_surely_finite([x for _, x in buffers]) else buffers:
                require(buffer, f"the buffer {name}", Phase.FORWARD, INFINITE)
            for name, tensor in tensors_in(output):
                if tensor.ndim and is_loss_module(module):
                    continue  # the program may yet leave out the terms of missing labels
                victim = " ".join(filter(None, ["the output", name, "of", type(module).__name__]))
                require(tensor, victim, Phase.FORWARD, MASKED)
            if module not in self._checked:
                self._checked.add(module)
                for name, parameter in module.named_parameters():
                    self._names.add_parameter(
                        parameter, self._names.parameters.get(parameter, name)
                    )
                    self._require_parameter(parameter, Phase.FORWARD)
        self._has_checked = True
        self._was_inference = not torch.is_grad_enabled()
        self._settle(is_due=self._was_inference, is_safe=self._was_inference)

    def _writers_of(self, many: list[Any]) -> list[Result]:
        plain = (x for x in many if type(x) is torch.Tensor and torch._C._has_storage(x))
        return list(filter(None, map(self._recorder.writer_of, plain)))

    def _require_parameter(self, parameter: Tensor, phase: Phase) -> None:
        victim = f"the parameter {self._name(parameter)}"
        self._inquiry.require(parameter, victim, phase, MASKED)

    def _name(self, leaf: Tensor) -> str:
        return str(self._names.parameters.get(leaf) or f"of shape {list(leaf.shape)}")

    def _require_gradients(
        self, leaves: list[Tensor], applies: Callable[[], object] | None = None
    ) -> None:
        for leaf in () if are_surely_finite([x.grad for x in leaves]) else leaves:
            if leaf.grad is not None:
                name = self._names.parameters.get(leaf) or f"a tensor {self._name(leaf)}"
                victim = f"the gradient of {name}"
                self._inquiry.require(leaf.grad, victim, Phase.BACKWARD, (), applies)

    # The training step

    def loss_known(self, loss: Tensor) -> None:
        __tracebackhide__ = True
        self._clock.optimiser = None  # in case its step raised, and the program went on
        if self._is_on:
            self._has_checked = True
            self.begin_if_next()
            with unobserved():
                self._inquiry.require(loss, "the loss", Phase.FORWARD)
            self._settle()

    @contextmanager
    def differentiating(self, builds_graph: bool) -> Iterator[None]:
        if self._is_on:
            self.begin_if_next()
        self._clock.builds_graph = builds_graph
        try:
            yield
        finally:
            self._clock.builds_graph = False

    def backward_ended(self, inputs: list[Tensor], returned: list[Tensor]) -> None:
        __tracebackhide__ = True
        self._clock.step += 1
        if not self._is_on:
            self._start_if_due()
            self._stop()
            return
        self._clock.awaits_update, self._was_inference = True, False
        self._was_scaled = self._inquiry.step.is_scaled = self.scaler is not None
        self._returned, self._transformed = list(map(weakref.ref, returned)), []
        with unobserved():
            leaves, self._clock.leaves = list(self._clock.leaves.values()), {}
            self._leaves = list(map(weakref.ref, leaves))
            self._inquiry.step.gradients = self._writers_of([x.grad for x in leaves])
            self._names.add_leaves([*leaves, *(x for x in inputs if x.is_leaf)])
            if self.scaler is not None:
                is_stuck = partial(
                    self._has_collapsed, self.scaler._scale.clone(), self._clock.step
                )
                self._require_gradients(leaves, is_stuck)
        self._settle(is_safe=True)

    def transform_ended(self, gradients: list[Tensor], counts: bool) -> None:
        """Its update makes new weights, which show only in the next loss, if one comes."""
        if counts:
            self._clock.awaits_update = False
        if self._is_on and self._is_outermost():
            with unobserved():
                doubtful = (x for x in gradients if any(w.is_bad for w in self._writers_of([x])))
                self._transformed = [x.detach() for x in doubtful]

    def _has_collapsed(self, scale: Tensor, step: int) -> bool:
        """Asked of each scaled gradient that is bad."""
        if scale.item() < COLLAPSED_SCALE:
            self._collapse = [collapse_warning(scale.item())]
        else:
            self._skipped += step != self._last_skipped
            self._last_skipped = step
        return bool(self._collapse)

    def gradients_ready(self, optimiser: Any) -> None:
        __tracebackhide__ = True
        if self._is_on:
            flag = skip_flag(optimiser)
            with unobserved():
                applies = None if flag is None else flag.logical_not
                self._require_gradients(parameters_of(optimiser), applies)
            self._clock.awaits_update = False
        self._settle(is_due=True, is_safe=True)

    def optimiser_running(self, optimiser: Any | None) -> None:
        self._clock.optimiser = optimiser

    def updated(self, optimiser: Any) -> None:
        __tracebackhide__ = True
        if self._is_on:
            with unobserved():
                parameters = parameters_of(optimiser)
                for parameter in () if are_surely_finite(parameters) else parameters:
                    self._require_parameter(parameter, Phase.OPTIMISER)
            self._settle(is_safe=True)

    # What the recorder tells

    def begin_if_next(self) -> None:
        if self._clock.step > self._recorder.step:
            self.begin(self._clock.step)

    def begin(self, step: int) -> None:
        self._recorder.step, self._was_inference = step, False
        with unobserved():
            self._inquiry.end_step(step)
        if self._inquiry.backlog > 1:  # no optimiser has had the device read back
            self._settle(is_due=True)

    def before_update(self, operator: Operator, named: Mapping[str, Any], x: Tensor) -> None:
        """An update written by hand: what is added to a weight is a gradient that is applied."""
        if operator.stem in _ADDITIONS and self._is_outermost() and self._is_on:
            for operand in flat([value for name, value in named.items() if name != "self"]):
                victim = "a gradient that is added to a weight"
                self._inquiry.require(operand, victim, Phase.BACKWARD)
            is_first, self._clock.awaits_update = self._clock.awaits_update, False
            self._settle(is_due=is_first, is_safe=True)

    def after_update(self, x: Tensor) -> None:
        writer = self._recorder.writer_of(x)
        if self._is_on and self._is_outermost() and writer and writer.is_bad:
            name = self._names.of_weight(x)
            victim = f"the weight {name}" if name else "a weight"
            self._inquiry.require(x, victim, writer.moment.phase, INFINITE)
            self._settle(is_safe=True)

    def bad_number_read(self, x: Tensor, value: float) -> None:
        """A loss that is only logged, or skipped when it is NaN, is still a loss."""
        if self._clock.optimiser is not None or not self._is_outermost() or floats(x) is None:
            return
        writer = self._recorder.writer_of(x)
        if writer is not None and writer.is_bad and writer.is_loss:
            self._inquiry.require(x, "the loss", Phase.FORWARD, MASKED)
            self._settle(is_safe=True)
        elif math.isnan(value) and not (self._was_scaled and writer and writer.is_gradient):
            with unobserved():
                self._inquiry.note_read(x)

    def parameter_written(self, x: Tensor) -> None:
        """For those that no optimiser has, such as an average of the weights."""
        writer = self._recorder.writer_of(x)
        # A model that is being built or cast holds uninitialised memory, and that is no harm.
        is_training = self._is_on and self._clock.step > self._first_step and self._is_outermost()
        if is_training and writer and writer.is_bad and writer.operator.stem not in _CASTS:
            name = self._names.of_weight(x)
            victim = f"the parameter {name or f'of shape {list(x.shape)}'}"
            self._inquiry.require(x, victim, writer.moment.phase, MASKED)
            self._settle(is_safe=True)

    def loss_computed(self, named: Mapping[str, Any]) -> None:
        if isinstance(target := named.get("target"), torch.Tensor):
            self._keep_inputs(iter([("target", target)]))

    # Verdicts

    def _settle(self, *, is_due: bool = False, is_safe: bool = False) -> None:
        """Judge the checks, unless that would stall a device before it is due.

        With several processes, stop only where it `is_safe`: once the others have the gradients.
        """
        __tracebackhide__ = True
        if is_due or not self._inquiry.must_wait:
            self.catch_up()
        if self.rank is None or is_safe:
            self._stop()

    def catch_up(self) -> None:
        if self._is_on:
            with unobserved():
                if found := self._inquiry.settle():
                    harm, blame = found
                    self._on_harm(self._inquiry.report(self._seen(harm), self._inquiry.step, blame))

    def finish(self, error: BaseException | None) -> None:
        """Check what the program leaves behind: a loss, gradients, weights, and an exception."""
        if not self._is_on:
            return
        require = self._inquiry.require
        with unobserved():
            self._recorder.settle()
            self._inquiry.require_last_loss()
            if self._clock.awaits_update and not self._was_scaled:
                self._require_gradients([x for ref in self._leaves if (x := ref()) is not None])
                for gradient in (x for ref in self._returned if (x := ref()) is not None):
                    require(gradient, "a gradient from autograd.grad", Phase.BACKWARD)
            for gradient in self._transformed:
                if not any(one.successor for one in self._writers_of([gradient])):  # or repaired
                    require(gradient, "a gradient from torch.func", Phase.BACKWARD)
            for parameter, name in list(self._names.parameters.items()):
                if name:
                    self._require_parameter(parameter, Phase.OPTIMISER)
            for buffer, name in list(self._names.buffers.items()):
                require(buffer, f"the buffer {name}", Phase.OPTIMISER, INFINITE)
        self.catch_up()
        self._last_step = self._inquiry.step
        if self._is_on:
            with unobserved():
                if blame := self._inquiry.blame_for(suspects_of(error)):
                    harm = Harm((f"the call that raised {type(error).__name__}",), self._clock.step)
                    self._crash = self._inquiry.report(self._seen(harm), self._last_step, blame)
                self._inquiry.end_step(self._clock.step)

    def summary(self) -> WatchReport:
        """The report on a program that has come to no harm, though a NaN may have ended it."""
        if self._crash is not None:
            return replace(self._crash, sets=(replace(self._crash.watched, harm=None),))
        with unobserved():
            return self._inquiry.report(self._seen(None), self._last_step or self._inquiry.step)

    def _seen(self, harm: Harm | None) -> Watched:
        warnings = [_COMPILED] * self._clock.saw_compiled + self._collapse
        gap = None
        if self.saw_other_thread:
            gap = "the program also ran PyTorch in another thread, which is not watched"
        elif self._clock.saw_compiled and not self._has_checked:
            gap = "the program ran compiled code, and no loss or module's output was there to check"
        elif opaque := sorted(self._recorder.opaque_types - {"FakeTensor", "FunctionalTensor"}):
            gap = f"operators on {' and '.join(opaque)} tensors could not be checked"
        passes = max(self._clock.step - self._first_step, 0)
        return Watched(
            harm=harm,
            gap=gap,
            operators=self._recorder.count,
            backward_passes=passes,
            first_step=self._first_step,
            skipped_steps=self._skipped,
            rank=self.rank,
            warnings=tuple(warnings),
        )
