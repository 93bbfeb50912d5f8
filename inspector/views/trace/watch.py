"""The Trace view of a watch's report. A program cannot be run again, so it has no settings."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, cast

import panel as pn

from nanscope.engine.analysis.trace.results import Origin, SetTrace
from nanscope.engine.onnx.address import Address
from nanscope.engine.reports.tensors import Fetched
from nanscope.engine.tensors.results import format_coordinates
from nanscope.engine.watch.results import Captured, Watched
from nanscope.engine.wording import number

from ...plots.history import has_history, history_key, history_strip
from ...present.watch import HISTORY_TITLE
from ...widgets.layout import card, plot, stack
from ...widgets.text import Text
from .view import TraceView


class WatchView(TraceView):
    def _controls(self, switches: list[Any]) -> list[Any]:
        return [self.save]

    def _next_step(self, origin: Origin) -> str:
        return ""

    def _captured(self, address: Address) -> list[Fetched]:
        return cast("Captured", self.report.source).tensors(address) if self.report else []

    def _fetch(self, address: Address, then: Callable[[list[Fetched]], None]) -> None:
        then(self._captured(address))

    def _remark(self, address: Address, tensor: str | None) -> str:
        if self._captured(address):
            return ""
        record = next(one for one in self._trace.timeline if one.address == address)
        size = f", up to {number(record.largest)}" if record.limit else ""
        form = f"{record.dtype} {format_coordinates(record.shape)}{size}"
        return f"{form}. Only the tensors of harmful origins are kept."

    def _draw_below(self, trace: SetTrace) -> pn.Column:
        magnitudes, history = super()._draw_below(trace), cast("Watched", trace).history
        if not has_history(history):
            return magnitudes
        strip = plot(history_strip(history, trace.step))
        return stack(magnitudes, card(HISTORY_TITLE, Text(history_key(history)), strip))
