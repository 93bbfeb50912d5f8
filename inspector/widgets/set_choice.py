"""The menu of a report's input sets."""

from __future__ import annotations

from collections.abc import Sequence

import panel as pn

from nanscope.engine.reports.sets import SetResult
from nanscope.engine.wording import printable


class SetChoice(pn.widgets.Select):
    """Its value is a set's index. It shows only when there is a choice."""

    def __init__(self) -> None:
        super().__init__(label="Input set", width=260, visible=False)

    def offer(self, sets: Sequence[SetResult], worst: SetResult) -> None:
        options = {
            printable(f"{index + 1}. {one.verdict}: {one.label}"): index
            for index, one in enumerate(sets)
        }
        chosen = [one is worst for one in sets].index(True)
        self.param.update(options=options, value=chosen, visible=len(sets) > 1)
