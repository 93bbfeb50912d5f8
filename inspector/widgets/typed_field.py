"""A box for a setting that can be mistyped. A browser's number box would drop the text unseen."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import panel as pn

from nanscope.engine.errors import UsageError

from ..workspace.state import Mistake, Workspace
from .component import Component

_MARKED = ":host(.ns-mistyped) input { outline: 2px solid var(--ns-bad) !important; }"
_MOST_DIGITS = 18


class TypedField(Component):
    """Its `box` shows the workspace's `setting`, or else what was mistyped for it.

    `read` makes a value of the text, or raises `UsageError`. Where the field is only a part of the
    setting, `get` and `put` reach that part.
    """

    def __init__(
        self,
        workspace: Workspace,
        label: str,
        setting: str,
        read: Callable[[str], Any],
        *,
        get: Callable[[], object] | None = None,
        put: Callable[[Any], None] | None = None,
        **params: Any,
    ) -> None:
        self.box = pn.widgets.TextInput(label=label, stylesheets=[_MARKED], **params)
        self._workspace, self._label, self._setting, self._read = workspace, label, setting, read
        self._get = get or partial(getattr, workspace, setting)
        self._put = put or partial(setattr, workspace, setting)
        self.show()
        self._watch(self._use, self.box)
        workspace.watch_field(self.show, setting)

    def show(self) -> None:
        mistake, value = self._workspace.mistyped.get(self._label), self._get()
        text = mistake.text if mistake else "" if value is None else str(value).removesuffix(".0")
        with self._quietly():
            self.box.param.update(value=text, css_classes=["ns-mistyped"] if mistake else [])

    def _use(self) -> None:
        text = self.box.value or ""
        try:
            value = self._read(text.strip())
        except UsageError as error:
            self._workspace.mistype(self._label, Mistake(self._setting, text, str(error)))
        else:
            with self._workspace.mending(self._label):
                self._put(value)


def number(text: str, *, least: float, example: float, empty: float | None) -> float | None:
    """`empty` is what an empty box means."""
    if not text:
        return empty
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not least <= value < math.inf:
        raise UsageError(f"{text!r} is not a number from {least:g} up, such as {example:g}")
    return value


def whole_number(text: str, *, least: int, empty: int | None) -> int | None:
    if not text:
        return empty
    if not text.isdecimal() or len(text) > _MOST_DIGITS or int(text) < least:
        raise UsageError(f"{text!r} is not a whole number from {least} up")
    return int(text)
