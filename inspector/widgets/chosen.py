"""The chosen node or tensor: what it is, the list of its tensors, and the heatmap of one."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from nanscope.engine.reports.tensors import Fetched
from nanscope.engine.tensors.dtypes import dtype_name, is_numeric
from nanscope.engine.tensors.picture import Picture
from nanscope.engine.tensors.results import format_coordinates

from ..markup.elements import html, join, muted
from ..plots.heatmap import heatmap
from ..present.content import Section
from ..workspace.state import Workspace
from .clickable import Clickable
from .component import Component
from .explorer import TensorExplorer
from .layout import card, stack
from .pair import PairPart, explorer_for, show_part
from .task import Task

_HEATMAP_HEIGHT = "clamp(220px, 100vh - 460px, 340px)"


class Side(NamedTuple):
    """One heatmap of a tensor: a part of a pair, or a picture that a report has kept."""

    source: Fetched | Picture
    part: PairPart


@dataclass(frozen=True, slots=True)
class Listed:
    """A tensor in the list, with its heatmaps by label."""

    name: str
    role: str
    form: str  # its dtype and shape
    sides: Mapping[str, Side]

    @classmethod
    def of(cls, tensor: Fetched, role: str, labels: Mapping[str, PairPart]) -> Listed:
        """`labels` name the parts of a pair. A tensor that only one side has gets only its own."""
        arrays = {PairPart.REFERENCE: tensor.reference, PairPart.VALUES: tensor.value}
        held = {part: array for part, array in arrays.items() if array is not None}
        dtypes = (dtype_name(x.dtype) if is_numeric(x.dtype) else "string" for x in held.values())
        shapes = (format_coordinates(x.shape) for x in held.values())
        form = " ".join(" / ".join(dict.fromkeys(words)) for words in (dtypes, shapes))
        parts = {label: part for label, part in labels.items() if len(held) > 1 or part in held}
        return cls(tensor.name, role, form, {k: Side(tensor, part) for k, part in parts.items()})


class Chosen(Component):
    """Its explorers are built when they are first needed: one for values, and one for errors."""

    def __init__(
        self, workspace: Workspace, on_tensor: Callable[[Listed | None], None] = lambda _: None
    ) -> None:
        self.task = Task(workspace)
        self.tensors: Sequence[Listed] = ()
        self.tensor: Listed | None = None
        self.side = ""
        self.heading = Markup()
        self._workspace, self._on_tensor = workspace, on_tensor
        self._explorers: dict[bool, TensorExplorer] = {}
        self._list = Clickable(self._choose)
        self._frames = {is_error: stack(visible=False) for is_error in (False, True)}
        self._layout = card("", self._list, self.task, *self._frames.values())

    @property
    def picture(self) -> Picture | None:
        """What the heatmap shows."""
        if self.tensor is None:
            return None
        return self._explorers[self.tensor.sides[self.side].part is PairPart.ERROR].picture

    def begin(self, heading: Markup) -> None:
        """Show what has been chosen, or nothing, without its tensors."""
        self.task.reset()
        self.heading = heading
        self.offer([])

    def offer(self, tensors: Sequence[Listed], name: str | None = None, side: str = "") -> None:
        """List the tensors, and draw the one of this name, or else the first."""
        self.tensors, self.side = tensors, side
        self.show(
            next((one for one in tensors if one.name == name), tensors[0] if tensors else None)
        )

    def show(self, tensor: Listed | None, side: str = "") -> None:
        is_other, self.tensor = tensor is not self.tensor, tensor
        if tensor is not None:
            wanted = side or self.side
            self.side = wanted if wanted in tensor.sides else next(iter(tensor.sides))
        self._list.display(self._markup())
        shown = tensor.sides[self.side] if tensor else None
        for is_error, frame in self._frames.items():
            frame.visible = shown is not None and is_error == (shown.part is PairPart.ERROR)
            if not frame.visible and is_error in self._explorers:
                self._explorers[is_error].clear()
        if shown is not None:
            draw_side(self._explorer(shown.part), shown)
        if is_other:
            self._on_tensor(tensor)

    def sections(self, remark: str = "") -> list[Section]:
        """For a saved page: the heatmap as it is now, zoom and all."""
        tensor, side, picture = self.tensor, self.side, self.picture
        if tensor is None or picture is None:
            return []
        words = filter(None, [tensor.role, tensor.form, side * (len(tensor.sides) > 1), remark])
        drawn = heatmap(picture, palette=tensor.sides[side].part.palette)
        return [Section(f"Chosen: {tensor.name}", [self.heading, " · ".join(words), drawn])]

    def _explorer(self, part: PairPart) -> TensorExplorer:
        is_error = part is PairPart.ERROR
        if is_error not in self._explorers:
            self._explorers[is_error] = explorer_for(self._workspace, part, _HEATMAP_HEIGHT)
            self._frames[is_error].append(self._explorers[is_error])
        return self._explorers[is_error]

    def _choose(self, choice: str) -> None:
        tensors = {f"tensor-{i}": one for i, one in enumerate(self.tensors)}
        sides = {f"side-{i}": one for i, one in enumerate(self.tensor.sides if self.tensor else ())}
        if choice in tensors or choice in sides:
            self.show(tensors.get(choice, self.tensor), sides.get(choice, ""))

    def _markup(self) -> Markup:
        rows = (
            html(
                '<button data-choice="tensor-{}" aria-pressed="{}" title="{}">{}{}{}</button>',
                *(i, str(one is self.tensor).lower(), one.name, muted(one.role)),
                *(
                    html('<code class="ns-name"><bdi>{}</bdi></code>', one.name),
                    muted(one.form),
                ),
            )
            for i, one in enumerate(self.tensors)
        )
        labels = [*self.tensor.sides] if self.tensor else []
        sides = join(
            html(
                '<button class="ns-button" data-choice="side-{}" aria-pressed="{}">{}</button>',
                *(i, str(label == self.side).lower(), label),
            )
            for i, label in enumerate(labels)
        )
        if len(labels) < 2:
            is_usual = labels in ([], [PairPart.VALUES])
            sides = Markup() if is_usual else muted(f"Only {labels[0]} has this tensor.")
        return html(
            '<div class="ns-chosen">{}<div class="ns-tensors">{}</div>{}</div>',
            self.heading,
            join(rows),
            sides and html('<div class="ns-sides">{}</div>', sides),
        )


def draw_side(explorer: TensorExplorer, side: Side) -> None:
    if isinstance(side.source, Picture):
        explorer.show_picture(side.source)
    else:
        show_part(explorer, side.source, side.part)
