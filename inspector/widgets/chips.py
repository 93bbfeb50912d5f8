"""A row of small buttons that changes often, as one model."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import param
from panel.custom import JSComponent

from ..markup.resources import script


class Chips(JSComponent):
    """Buttons, each with a label and the colour of its edge."""

    colours = param.Dict(default={})

    _esm = script("chips")

    def __init__(self) -> None:
        super().__init__(sizing_mode="stretch_width", margin=0)
        self.actions: dict[str, Callable[[], None]] = {}

    def offer(self, chips: Mapping[str, tuple[str, Callable[[], None]]]) -> None:
        """Replace the buttons. `chips` has each label's colour and action."""
        self.actions = {label: action for label, (_, action) in chips.items()}
        self.colours = {label: colour for label, (colour, _) in chips.items()}

    def _handle_msg(self, data: Any) -> None:
        if action := self.actions.get(str(data)):  # it may have gone while the click was on its way
            action()
