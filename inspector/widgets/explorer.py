"""The tensor explorer: a heatmap that pools again as it is zoomed, down to single values."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import panel as pn
from markupsafe import Markup

from nanscope.engine.tensors.arrays import Stored, as_stored
from nanscope.engine.tensors.dtypes import is_complex
from nanscope.engine.tensors.locating import neighbour
from nanscope.engine.tensors.pattern import AxisNames, describe_bad_values
from nanscope.engine.tensors.picture import Background, Picture
from nanscope.engine.tensors.pooling import coarsen, pool
from nanscope.engine.tensors.results import (
    ALL_KINDS,
    Counts,
    Location,
    by_kind,
    format_coordinates,
    percentage,
)
from nanscope.engine.tensors.statistics import statistics
from nanscope.engine.tensors.view import View, Window

from ..markup import elements as markup
from ..markup.symbols import SYMBOLS
from ..plots.heatmap import usual_background
from ..plots.theme import FINITE
from ..workspace.state import Workspace
from ..workspace.work import Request
from .component import Component
from .explorer_axes import AxisControls
from .explorer_canvas import Canvas
from .explorer_summary import Summary
from .layout import stack, toolbar
from .task import Task
from .text import Text

_PIXELS_PER_CELL = 2.5
_SLOW_TO_POOL = 2**23  # values; a larger tensor keeps a fine picture, for the first zooms
_FINER = 4
_CLOSE_UP_PIXELS = (32, 70)  # the height and width of a cell when we go to one value


@dataclass(frozen=True, slots=True)
class _OpenTensor:
    tensor: Stored
    axis_names: tuple[str | None, ...]
    counts: Counts
    fine: Picture | None
    check: Callable[[], None]  # raises if this copy is no longer what its file holds


class TensorExplorer(Component):
    """A heatmap and its controls. A `compact` one has no statistics, and no zoom by wheel.

    `height` is the heatmap's: in pixels, or in CSS to follow the window. A `bare` one has no
    buttons, menus or progress either.
    """

    def __init__(
        self,
        workspace: Workspace,
        *,
        compact: bool = False,
        bare: bool = False,
        height: int | str | None = None,
        palette: Sequence[str] = FINITE,
    ) -> None:
        self.picture: Picture | None = None
        self.focus: Location | None = None
        self._open: _OpenTensor | None = None
        self._view: View | None = None  # the newest asked for, which may not be drawn yet
        self._must_move = False
        self._linked: list[TensorExplorer] = []
        self._drawing, self._describing = Task(workspace), Task(workspace)
        height = height or (300 if compact else 460)
        self._canvas = Canvas(self.zoom, height=height, palette=palette, wheel=not compact)
        self.axes = AxisControls(self.go_to)
        self._summary = None if compact else Summary(workspace)
        self._headline, self._caption, self._placeholder = Text(), Text(), Text()
        self._previous = self._button("‹ Previous", partial(self.step, backwards=True))
        self._next = self._button("Next bad value ›", self.step)
        self._background = pn.widgets.RadioButtonGroup(
            options={choice.capitalize(): choice for choice in Background}, margin=0
        )
        self._background.param.watch(lambda _: self._paint(move=False), "value")
        whole = self._button("Whole tensor", self.show_whole)
        self._live_controls = (self._previous, self._next, whole)
        # Without it, one NaN could not be reached among the many −Inf of a mask.
        self.sought = pn.widgets.Select(width=115, margin=0)
        self._controls = toolbar(
            self._previous,
            self._next,
            self.sought,
            whole,
            self._background,
            visible=False,
            css_classes=["ns-small"],
        )
        parts: list[object] = [
            self._placeholder,
            self._headline,
            self._controls,
            self._canvas,
            self._caption,
        ]
        parts += [self.axes, self._drawing, *filter(None, [self._summary]), self._describing]
        if bare:  # in a notebook each component costs a walk over all the others
            parts = [self._headline, self._canvas, self._caption]
            self._placeholder = self._headline
            self._drawing.param.watch(self._show_error, "error")
        self._layout = stack(*parts, css_classes=["ns-tight"])

    def show(self, array: object, *, axis_names: AxisNames = ()) -> None:
        self.load(lambda _: (array, axis_names))

    def load(
        self,
        source: Callable[[Request], tuple[object, AxisNames]],
        *,
        failed: Callable[[], None] = lambda: None,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        """Explore the array, with its axis names, that `source` returns off the UI thread."""
        self._forget()
        self._canvas.dim()

        def read(request: Request) -> tuple[_OpenTensor, Picture]:
            array, axis_names = source(request)
            tensor = as_stored(array)
            rows, columns = cells = self._cells
            first = partial(pool, tensor, axis_names=axis_names, checkpoint=request.progress)
            is_large = tensor.data.size > _SLOW_TO_POOL
            fine = first(cells=(rows * _FINER, columns * _FINER)) if is_large else None
            picture = (fine and coarsen(fine, fine.view, cells)) or first(cells=cells)
            return _OpenTensor(tensor, picture.axis_names, picture.counts, fine, check), picture

        def give_up() -> None:
            self._hide()
            failed()

        self._drawing.start(read, self._begin, label="Reading", failed=give_up)

    def show_picture(self, picture: Picture) -> None:
        """Show a picture without its tensor: it can be zoomed, but is not pooled again."""
        self._forget()
        self._drawing.start(lambda _: picture, self._show_first, label="Drawing")

    def clear(self, title: str = "", hint: str = "") -> None:
        """Show no tensor; if there is a `title`, say why."""
        self._forget()
        self._hide()
        self._placeholder.object = markup.placeholder(title, hint) if title else ""

    def link(self, other: TensorExplorer) -> None:
        """Make the two follow each other's zoom and axes, while their tensors have one shape."""
        self._linked.append(other)
        other._linked.append(self)

    def zoom(self, window: Window) -> None:
        """Pool again for the window to which the user has moved the axes."""
        if self._open and self._view and not self._must_move:
            shape = self._open.tensor.shape
            view = replace(self._view, window=window)
            if view.visible(shape) != self._view.visible(shape):
                self._move_linked(view, move=False)

    def go_to(self, view: View) -> None:
        self._move_linked(view, move=True)

    def show_whole(self) -> None:
        if self._view:
            self.go_to(View(self._view.row_axis, self._view.column_axis))

    def step(self, *, backwards: bool = False) -> None:
        """Go to the next bad value in C order, close enough to read its neighbours."""
        if (opened := self._open) is None:
            return
        after = self.focus.flat_index if self.focus else None
        kinds = self.sought.value

        def arrive(found: Location | None) -> None:
            if found and self._view:
                self.focus = found
                height, width = _CLOSE_UP_PIXELS
                rows, columns = self._canvas.height // height - 2, self._canvas.width // width
                self.go_to(self._view.around(found.coordinates, rows, columns))

        def seek(_: Request) -> Location | None:
            opened.check()
            return neighbour(opened.tensor, after, kinds, backwards=backwards)

        self._drawing.start(seek, arrive, label="Seeking", failed=self._keep_view)

    def _button(self, label: str, action: Callable[[], None]) -> pn.widgets.Button:
        return pn.widgets.Button(label=label, margin=0, on_click=lambda _: action())

    def _show_error(self, _: object) -> None:
        if error := self._drawing.error:
            self._caption.object = markup.notice(error, markup.Tone.BAD)

    def _forget(self) -> None:
        self._open = self._view = self.picture = self.focus = None
        self._drawing.reset()
        self._describing.reset()
        self._headline.object = self._caption.object = self._placeholder.object = ""
        if self._summary:
            self._summary.clear()

    def _hide(self) -> None:
        self._controls.visible = False
        self._canvas.hide()
        self.axes.hide()

    def _begin(self, loaded: tuple[_OpenTensor, Picture]) -> None:
        opened, picture = loaded
        if not opened.counts.total_elements:
            self.clear("This tensor is empty", f"Its shape is {format_coordinates(picture.shape)}.")
            return
        self._open, self._view = opened, picture.view
        self._show_first(picture)
        if opened.counts.has_issues:
            self._describing.start(
                lambda _: describe_bad_values(opened.tensor, opened.axis_names),
                partial(self._described, opened),
                label="Finding the pattern",
            )
        else:
            self._described(opened, "")

    def _described(self, opened: _OpenTensor, pattern: str) -> None:
        self._headline.object = _headline(opened.counts, pattern)
        if self._summary:
            self._describing.start(
                lambda request: statistics(opened.tensor, checkpoint=request.progress),
                self._summary.show,
                label="Statistics",
            )

    def _show_first(self, picture: Picture) -> None:
        self._background.value = usual_background(picture)
        self._headline.object = _headline(picture.counts, "")
        self._previous.disabled = self._next.disabled = not picture.counts.has_issues
        for control in self._live_controls:
            control.visible = self._open is not None
        present = [kind for kind, count in by_kind(picture.counts).items() if count]
        choices = {"of any kind": ALL_KINDS} | {f"only {SYMBOLS[k].label}": (k,) for k in present}
        several = self._open is not None and len(present) > 1
        self.sought.param.update(options=choices, value=ALL_KINDS, visible=several)
        self._controls.visible = True
        self._must_move = True
        self._draw(picture)

    def _move_linked(self, view: View, *, move: bool) -> None:
        if self._open is None:
            return
        for other in self._linked:
            if other._open and other._open.tensor.shape == self._open.tensor.shape:
                other._request_view(other._open, view, move=True)
        self._request_view(self._open, view, move=move)

    def _request_view(self, opened: _OpenTensor, view: View, *, move: bool) -> None:
        self._view, self._must_move = view, move
        work = partial(self._pool, opened, view)
        self._drawing.start(work, self._draw, label="Pooling", failed=self._keep_view)

    def _keep_view(self) -> None:
        self._view, self._must_move = self.picture.view if self.picture else None, False
        if self._drawing.file_changed:  # the picture is of a file that is gone
            self._caption.object = ""
            self._hide()

    @property
    def _cells(self) -> tuple[int, int]:
        rows, columns = (
            side / _PIXELS_PER_CELL for side in (self._canvas.height, self._canvas.width)
        )
        return max(int(rows), 1), max(int(columns), 1)

    def _pool(self, opened: _OpenTensor, view: View, request: Request) -> Picture:
        opened.check()
        tensor, names, cells = opened.tensor, opened.axis_names, self._cells
        return (opened.fine and coarsen(opened.fine, view, cells)) or pool(
            tensor, view=view, cells=cells, axis_names=names, checkpoint=request.progress
        )

    def _draw(self, picture: Picture) -> None:
        self.picture = picture
        move, self._must_move = self._must_move, False
        self._paint(move=move)
        if self._open:
            self.axes.show(picture)
        else:
            self.axes.hide()

    def _paint(self, *, move: bool) -> None:
        if (picture := self.picture) is None:
            return
        focus = self.focus
        if focus and any(focus.coordinates[axis] != index for axis, index in picture.view.fixed):
            focus = None
        place = picture.view.place_of(focus.coordinates) if focus else None
        self._canvas.draw(picture, self._background.value, focus=place, move=move)
        self._caption.object = _caption(picture, focus)


def _headline(counts: Counts, pattern: str) -> Markup:
    total = f"{counts.total_elements:,}"
    share = f"of {total} ({percentage(counts)})" if counts.has_issues else f"{total} checked"
    return markup.html(
        "{} {} <b>{}</b>", markup.counts(counts), markup.muted(share), pattern and f"· {pattern}"
    )


def _caption(picture: Picture, focus: Location | None) -> Markup:
    if picture.values_per_cell == 1:
        text = "Each cell is one value."
    else:
        text = (
            f"Each cell pools {picture.values_per_cell:,} values: "
            "it shows any bad one, or else the largest in magnitude."
        )
    if is_complex(picture.dtype):
        text += " Complex numbers are shown by their magnitude."
    if focus is None:
        return markup.muted(text)
    place = f"{SYMBOLS[focus.kind].label} at {format_coordinates(focus.coordinates)}"
    return markup.html("<b>{}</b> {}", place, markup.muted(text))
