"""B's inputs from step to step: A's tokens and mask, and the state that B itself has made."""

from __future__ import annotations

from collections.abc import Mapping

from ...models.carrying import carried_state
from ...models.inputs import InputSet
from ...tensors.values import Value
from ..pairing.pair import Feeds, ModelPair


class OwnState:
    """Were B handed A's state at each step, an error that builds up would stay hidden."""

    def __init__(self, pair: ModelPair) -> None:
        self._pair = pair
        self._carried = pair.roles_in_b.carried
        self._state: dict[str, Value] = {}

    def feeds(self, inputs: InputSet) -> Feeds:
        """Both models' inputs at a step of A's."""
        feeds = self._pair.feeds(inputs.values)
        return Feeds(feeds.a, {**feeds.b, **self._state}) if inputs.step else feeds

    def keep(self, feeds: Feeds, outputs: Mapping[str, Value]) -> None:
        """Take the outputs that B gave for these feeds."""
        self._state = carried_state(self._carried, feeds.b, outputs)
