"""The form that says how to read a raw dump or an ambiguous text table."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import panel as pn

from ...widgets.component import Component
from ...widgets.layout import card, toolbar

# Each field has the name of the flag that a reader's message asks for.
_EXAMPLES = {"dtype": "bfloat16", "shape": "8,768", "delimiter": ";", "decimal": ","}
_FLAGS = (*(f"--{name}" for name in _EXAMPLES), "--skip-rows")


class ReadingForm(Component):
    """The fields for a reader's flags, out of sight until a file needs them."""

    def __init__(self, on_read: Callable[[], None]) -> None:
        self.fields = {
            name: pn.widgets.TextInput(label=f"--{name}", placeholder=f"such as {text}", width=140)
            for name, text in _EXAMPLES.items()
        }
        self._skip_rows = pn.widgets.IntInput(label="--skip-rows", value=None, start=0, width=90)
        self.button = pn.widgets.Button(label="Read again", on_click=lambda _: on_read())
        controls = toolbar(*self.fields.values(), self._skip_rows, self.button)
        self._layout = card("How to read it", controls, visible=False)

    def offer(self, messages: Sequence[str]) -> None:
        """Appear if one of these messages names a flag."""
        if any(flag in message for message in messages for flag in _FLAGS):
            self._layout.visible = True

    def reset(self) -> None:
        self._layout.visible = False
        self._skip_rows.value = None
        for field in self.fields.values():
            field.value = ""

    def keywords(self) -> dict[str, Any]:
        """What was filled in, as `scan_files` takes it."""
        typed = {name: field.value or None for name, field in self.fields.items()}
        return {**typed, "skip_rows": self._skip_rows.value}
