"""Widgets' values as the text of an address, and back."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from panel.widgets import FloatInput, FloatSlider, Select, TextInput, Toggle, Widget

_LARGEST_WHOLE = 2**53  # that a browser's numbers hold


class Settings:
    """The widgets that `named` yields, in an order in which each may be set.

    What a widget holds when it is first yielded is its default, which an address leaves out.
    """

    def __init__(self, named: Callable[[], Iterable[tuple[str, Widget]]]) -> None:
        self._named = named
        self._defaults = {name: widget.value for name, widget in named()}

    def as_text(self) -> dict[str, str]:
        values = {name: widget.value for name, widget in self._named()}
        return {k: _text(v) for k, v in values.items() if v != self._defaults.get(k)}

    def adopt(self, given: Mapping[str, str]) -> list[str]:
        """Set every widget, to its default if need be. Returns the names whose text is invalid."""
        invalid = []
        for name, widget in self._named():
            value = _read(widget, given[name]) if name in given else None
            if value is None and name in given:
                invalid.append(name)
            widget.value = self._defaults.get(name, widget.value) if value is None else value
        return invalid


def _text(value: object) -> str:
    if value is None or isinstance(value, bool):
        return str(int(value or 0))
    return str(value) or "none"


def _read(widget: Any, text: str) -> object:
    if isinstance(widget, TextInput):
        return text
    if isinstance(widget, Select | Toggle):
        choices = widget.values if isinstance(widget, Select) else [False, True]
        return next((choice for choice in choices if _text(choice) == text), None)
    try:
        number = float(text) if isinstance(widget, FloatInput | FloatSlider) else int(text)
    except ValueError:
        return None
    widest = _LARGEST_WHOLE if isinstance(number, int) else math.inf
    low, high = widget.start, widget.end
    is_inside = (low is None or low <= number) and (high is None or number <= high)
    return number if is_inside and abs(number) < widest else None
