"""Which step and phase the program is in, and which line an operator belongs to."""

from __future__ import annotations

import inspect
import sys
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

import torch

from ..results import Phase
from ..sites import Site, site_of
from .ledger import Moment

_REMEMBERED_NODES = 1 << 17
_ACCUMULATE = torch._C._functions.AccumulateGrad
_current_node = torch._C._current_autograd_node
_next_node_number = torch._C._autograd._get_sequence_nr


class Clock:
    """The hooks set its fields, and the recorder reads the `moment` of each operator."""

    def __init__(self, step: int) -> None:
        self.step = step  # how many backward passes have ended
        self.optimiser: Any = None  # whose step is running
        self.modules: list[str | None] = []  # whose forward is running, outermost first
        self.builds_graph = False  # whether the running backward pass has create_graph
        self.awaits_update = False  # by the last backward pass's gradients
        self.saw_compiled = False
        self.leaves: dict[int, Any] = {}  # whose gradients the running backward pass has stored
        self._first_step = step
        # Autograd numbers its nodes as it makes them, so a ring can hold the line of each.
        self._sites: list[Site | None] = [None] * _REMEMBERED_NODES
        self._first_node = self._next_node = _next_node_number()

    def moment(self, frame: FrameType, is_update: bool) -> Moment:
        """`is_update` is for an operator that reads a gradient or writes a weight."""
        node = _current_node()
        # Checkpointing runs a forward pass again inside the backward one.
        if node is not None and (self.builds_graph or not torch.is_grad_enabled()):
            return self._backward(node, frame)
        site = site_of(frame, self.modules[-1] if self.modules else None)
        if _next_node_number() != self._next_node:
            self._remember(site if torch.is_grad_enabled() else self._applied_at(frame, site))
        is_update = is_update and not self.modules and self.step > self._first_step
        if self.optimiser is not None or (is_update and node is None):
            return Moment(max(self.step - 1, 0), Phase.OPTIMISER, site, None, self.optimiser)
        return Moment(self.step, Phase.FORWARD, site)

    def pass_view(self) -> None:
        """Storing a gradient, or a custom Function in numpy, may show only as a view."""
        if torch.is_grad_enabled() and not self.builds_graph:
            return
        if (node := _current_node()) is not None:
            self._note_leaf(node)
        elif _next_node_number() != self._next_node:
            frame = sys._getframe(1)
            module = self.modules[-1] if self.modules else None
            self._remember(self._applied_at(frame, site_of(frame, module)))

    def _backward(self, node: Any, frame: FrameType) -> Moment:
        self._note_leaf(node)
        name = node.name().rpartition("::")[2]
        number = node._sequence_nr() - (name == "CopySlices")  # which is made after its operator
        is_known = max(self._first_node, self._next_node - _REMEMBERED_NODES) <= number
        site = self._sites[number % _REMEMBERED_NODES] if is_known else None
        if site is None or number >= self._next_node:
            site = site_of(frame)
        elif isinstance(node, torch.autograd.function.BackwardCFunction):
            own = site_of(frame).source  # a line of a custom backward function
            site = site._replace(via=own) if own != site.source else site
        if self.builds_graph and _next_node_number() > self._next_node:
            self._remember(site)
        return Moment(self.step, Phase.BACKWARD, site, name)

    def _note_leaf(self, node: Any) -> None:
        if type(node) is _ACCUMULATE:
            self.leaves[id(node.variable)] = node.variable

    def _remember(self, site: Site) -> None:
        end = _next_node_number()
        for number in range(max(self._next_node, end - _REMEMBERED_NODES), end):
            self._sites[number % _REMEMBERED_NODES] = site
        self._next_node = max(self._next_node, end)  # another thread counts for itself

    def _applied_at(self, frame: FrameType | None, site: Site) -> Site:
        """Inside a custom Function's forward, the line that made the node is that of `apply`."""
        while frame is not None and not _is_custom_forward(frame.f_code):
            frame = frame.f_back
        return site if frame is None else site_of(frame.f_back, site.module)


@lru_cache(maxsize=1 << 12)
def _is_custom_forward(code: CodeType) -> bool:
    """`apply` itself has no frame to look for: from PyTorch 2.14 it is written in C++."""
    kinds = [torch.autograd.Function] if code.co_name == "forward" else []
    for kind in kinds:
        kinds += kind.__subclasses__()
    return any(getattr(inspect.unwrap(kind.forward), "__code__", None) == code for kind in kinds)
