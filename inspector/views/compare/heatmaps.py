"""Heatmaps of one tensor in A, in B and of their difference, side by side, with linked zoom."""

from __future__ import annotations

from itertools import combinations

from ...widgets.chosen import Listed, draw_side
from ...widgets.component import Component
from ...widgets.layout import card, row
from ...widgets.pair import PairPart, explorer_for
from ...workspace.state import Workspace

SIDES = {"A": PairPart.REFERENCE, "B": PairPart.VALUES, "|B − A|": PairPart.ERROR}


class Heatmaps(Component):
    def __init__(self, workspace: Workspace) -> None:
        self.explorers = [explorer_for(workspace, part) for part in SIDES.values()]
        for one, other in combinations(self.explorers, 2):
            one.link(other)
        self._layout = row(*map(card, SIDES, self.explorers))

    def display(self, tensor: Listed) -> None:
        for label, explorer in zip(SIDES, self.explorers, strict=True):
            if label in tensor.sides:
                draw_side(explorer, tensor.sides[label])
            else:
                explorer.clear("Nothing to show", "Only one side has this tensor.")
