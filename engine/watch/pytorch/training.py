"""The landmarks of a training step: the backward pass, the optimiser's step, and loss scaling."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from ...wording import figure
from ..patches import wrapped
from .operators import flat
from .tensors import Tensor, hidden_from_dynamo, unwrapped

COLLAPSED_SCALE = 1.0  # below this, scaling no longer explains an overflow


class TrainingHooks:
    """Calls its own methods at each landmark. The watch and the guard fill them in."""

    def __init__(self) -> None:
        self.scaler: Any = None  # that scaled the loss of the running or coming backward pass
        self.saw_other_thread = False
        self._thread = threading.get_ident()
        self._backward_depth = 0
        self._optimisers: list[Any] = []  # one may wrap another

    def attach(self, stack: ExitStack) -> None:
        self._thread = threading.get_ident()
        self._optimisers.clear()
        stack.enter_context(wrapped(torch.autograd, "_engine_run_backward", self._wrap_backward))
        stack.enter_context(wrapped(torch.amp.GradScaler, "scale", self._wrap_scale))
        stack.enter_context(register_optimizer_step_pre_hook(self._before_step))
        stack.enter_context(register_optimizer_step_post_hook(self._after_step))

    def loss_known(self, loss: Tensor) -> None:
        """A tensor is about to be scaled or differentiated."""

    @contextmanager
    def differentiating(self, builds_graph: bool) -> Iterator[None]:
        """Around every outermost call of the autograd engine."""
        yield

    def backward_ended(self, inputs: list[Tensor], returned: list[Tensor]) -> None:
        """A backward pass that counts as a step has ended. The lists are autograd.grad's."""

    def transform_ended(self, gradients: list[Tensor], counts: bool) -> None:
        """A pass of torch.func has ended. `counts` if `backward_ended` was told of it too."""

    def gradients_ready(self, optimiser: Any) -> None:
        """The optimiser is about to apply them, unless its `skip_flag` is set."""

    def optimiser_running(self, optimiser: Any | None) -> None:
        """Its own code starts or stops running; a closure is not its own."""

    def updated(self, optimiser: Any) -> None:
        """Its step has ended."""

    def is_ours(self) -> bool:
        """Whether this thread is the watched one, or works for its backward pass."""
        if threading.get_ident() == self._thread:
            return True
        if self._backward_depth and torch._C._current_graph_task_id() >= 0:
            return True
        self.saw_other_thread = True
        return False

    def _wrap_backward(self, run: Callable[..., Any]) -> Callable[..., Any]:
        return partial(self._backward_pass, run)

    @hidden_from_dynamo
    def _backward_pass(self, run: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        __tracebackhide__ = True
        if torch.compiler.is_compiling() or not self.is_ours() or self._backward_depth:
            return run(*args, **kwargs)
        roots, builds_graph = list(flat(args[0])), bool(args[3])
        if any(map(torch._C._functorch.is_functorch_wrapped_tensor, roots)):
            return self._transform_pass(partial(run, *args, **kwargs), roots, builds_graph)
        # A gradient that is itself differentiated, as in a penalty, is part of the loss.
        counts = kwargs["accumulate_grad"] or not builds_graph
        for root in roots if counts and self.scaler is None else ():
            self.loss_known(root)
        gradients = self._differentiate(partial(run, *args, **kwargs), builds_graph)
        if counts:
            try:
                self.backward_ended(list(flat(args[4])), list(flat(gradients)))
            finally:
                self.scaler = None
        return gradients

    def _transform_pass(self, run: Callable[[], Any], roots: list[Tensor], builds: bool) -> Any:
        """torch.func always builds a graph, so a step is told by its loss, a single number."""
        __tracebackhide__ = True
        losses = [root for root in roots if root.ndim == 0]
        counts = bool(losses) and not any(map(_is_differentiated_again, losses))
        with torch._C._DisableFuncTorch():
            for loss in losses:
                self.loss_known(unwrapped(loss))
        gradients = self._differentiate(run, builds)
        with torch._C._DisableFuncTorch():
            plain = list(map(unwrapped, flat(gradients)))
            if counts:
                self.backward_ended([], plain)
            self.transform_ended(plain, counts)
        return gradients

    def _differentiate(self, run: Callable[[], Any], builds_graph: bool) -> Any:
        __tracebackhide__ = True
        self._backward_depth += 1
        try:
            with self.differentiating(builds_graph):
                return run()
        finally:
            self._backward_depth -= 1

    def _wrap_scale(self, scale: Callable[..., Any]) -> Callable[..., Any]:
        def watched_scale(scaler: Any, outputs: Any) -> Any:
            if not torch.compiler.is_compiling() and scaler.is_enabled() and self.is_ours():
                self.scaler = scaler
                for loss in flat(outputs):
                    self.loss_known(loss)
            return scale(scaler, outputs)

        return watched_scale

    @hidden_from_dynamo
    def _before_step(self, optimiser: Any, args: Any, kwargs: Any) -> Any:
        __tracebackhide__ = True
        if torch.compiler.is_compiling() or not self.is_ours():
            return None
        closure = kwargs.get("closure", args[1] if args[1:] else None)
        if not callable(closure):
            self.gradients_ready(optimiser)
        self._optimisers.append(optimiser)
        self.optimiser_running(optimiser)
        if not callable(closure):
            return None

        def watched_closure(*given: Any, **named: Any) -> Any:
            self.optimiser_running(None)
            loss = closure(*given, **named)
            self.gradients_ready(optimiser)
            self.optimiser_running(optimiser)
            return loss

        if "closure" in kwargs:
            return args, {**kwargs, "closure": watched_closure}
        return (args[0], watched_closure, *args[2:]), kwargs

    @hidden_from_dynamo
    def _after_step(self, optimiser: Any, args: Any, kwargs: Any) -> None:
        __tracebackhide__ = True
        if not torch.compiler.is_compiling() and self.is_ours() and optimiser in self._optimisers:
            while self._optimisers.pop() is not optimiser:
                pass
            self.optimiser_running(self._optimisers[-1] if self._optimisers else None)
            self.updated(optimiser)


def _is_differentiated_again(loss: Tensor) -> bool:
    """Whether a transform around this one, or autograd itself, records the loss."""
    functorch = torch._C._functorch
    while functorch.is_functorch_wrapped_tensor(loss):
        loss = functorch.get_unwrapped(loss)
        if loss.requires_grad:
            return True
    return False


def parameters_of(optimiser: Any) -> list[Tensor]:
    return [parameter for group in optimiser.param_groups for parameter in group["params"]]


def skip_flag(optimiser: Any) -> Tensor | None:
    """Non-zero if GradScaler tells a fused optimiser to skip. Any other is simply not called."""
    return getattr(optimiser, "found_inf", None)


def rank_and_size() -> tuple[int, int] | None:
    """Of this process, if it is one of several."""
    group = torch.distributed
    if group.is_available() and group.is_initialized() and group.get_world_size() > 1:
        return group.get_rank(), group.get_world_size()
    return None


def collapse_warning(scale: float) -> str:
    return f"GradScaler's scale has collapsed to {figure(scale)}, so skipping steps does not help"
