"""The form that says how to read a raw dump or a text table."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import panel as pn

from nanscope.engine.analysis.scan.report import ScanReport
from nanscope.engine.files.options import NO_OPTIONS, EmptyRows, ReadOptions

from ...widgets.component import Component
from ...widgets.layout import card, toolbar

_TITLE = "How to read it"
_EXAMPLES = {
    "dtype": "bfloat16",
    "shape": "8,768",
    "delimiter": ";",
    "decimal": ",",
    "encoding": "cp1251",
}
_EMPTY_ROWS = {"not said": ""} | {meaning.value: meaning.value for meaning in EmptyRows}


class ReadingForm(Component):
    """The fields for a reader's flags. Its `offer`, which opens it, is for the tab to place."""

    def __init__(self, on_read: Callable[[], None]) -> None:
        self._on_read, self._is_filling = on_read, False
        # Each field has the name of the flag that a reader's message asks for.
        self.fields: dict[str, Any] = {
            name: pn.widgets.TextInput(label=f"--{name}", placeholder=f"such as {text}", width=130)
            for name, text in _EXAMPLES.items()
        } | {
            "skip_rows": pn.widgets.TextInput(label="--skip-rows", width=90),
            "empty_rows": pn.widgets.Select(label="--empty-rows", options=_EMPTY_ROWS, width=110),
        }
        for field in self.fields.values():
            field.param.watch(self._changed, "value")
        self.button = pn.widgets.Button(label="Read again", on_click=lambda _: on_read())
        self.offer = pn.widgets.Button(label=_TITLE, visible=False, on_click=self._toggle)
        self._layout = card(_TITLE, toolbar(*self.fields.values(), self.button), visible=False)

    def suit(self, report: ScanReport) -> None:
        """Be on offer if a flag could change this report, and open if an error asks for one."""
        self.offer.visible = report.has_tables or report.read_options != NO_OPTIONS
        flags = [field.label for field in self.fields.values()]
        if any(flag in error.message for error in report.errors for flag in flags):
            self._layout.visible = self.offer.visible = True

    def reset(self, options: ReadOptions = NO_OPTIONS) -> None:
        """Close, and hold `options`."""
        self._layout.visible, self._is_filling = False, True
        for name, value in options.spelled().items():
            self.fields[name].value = "" if value is None else str(value)
        self._is_filling = False

    def keywords(self) -> dict[str, Any]:
        """What was filled in, as `scan_files` takes it."""
        typed = {name: field.value or None for name, field in self.fields.items()}
        with suppress(TypeError, ValueError):  # the scan names the field that it cannot read
            typed["skip_rows"] = int(typed["skip_rows"])  # type: ignore[arg-type]
        return typed

    def _changed(self, _: object) -> None:
        if not self._is_filling:  # so that no result stands beside settings that did not make it
            self._on_read()

    def _toggle(self, _: object) -> None:
        self._layout.visible = not self._layout.visible
