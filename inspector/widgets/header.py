"""The top of the page: the tabs, the ways to open a file, and the theme."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import panel as pn
import param
from panel.custom import JSComponent

from nanscope.assets.examples import EXAMPLES

from ..compat.bokehjs import PAGE_PATCHES
from ..markup.resources import icon_url, script
from ..workspace.state import Tab, Workspace
from .picker import FilePicker

_NO_EXAMPLE = "Examples"
_MARGIN = (5, 0)


class TabBar(JSComponent):
    tabs = param.List()
    value = param.String()
    icon = param.String()

    _esm = script("tabs")


class ThemeButton(JSComponent):
    """Every frame has one, so it also runs the patches of BokehJS."""

    whole_page = param.Boolean()

    _esm = PAGE_PATCHES + script("theme")


def header(workspace: Workspace, tabs: Sequence[Tab], *, whole_page: bool) -> pn.Row:
    """The top row. In someone else's page it offers no files: their code says what is open."""
    opening = [_picker(workspace), _examples(workspace)] if whole_page else []
    return pn.Row(
        _tabs(workspace, tabs),
        pn.Spacer(sizing_mode="stretch_width"),
        *opening,
        ThemeButton(whole_page=whole_page, margin=_MARGIN),
        css_classes=["ns-header"],
        sizing_mode="stretch_width",
    )


def _tabs(workspace: Workspace, tabs: Sequence[Tab]) -> TabBar:
    bar = TabBar(tabs=[tab.value for tab in tabs], value=workspace.tab.value, icon=icon_url())
    bar.margin = 0
    # A click only asks. If both sides set the value, two changes could cross on the way.
    bar.on_msg(lambda event: workspace.param.update(tab=Tab(event.data)))
    workspace.param.watch(lambda _: bar.param.update(value=workspace.tab.value), "tab")
    return bar


def _picker(workspace: Workspace) -> FilePicker:
    def open_files(paths: list[Path]) -> None:
        # An archive that arrives together with a model holds its inputs.
        with_model = any(path.suffix == ".onnx" for path in paths)
        inputs = [path for path in paths if with_model and path.suffix == ".npz"]
        data = [path for path in paths if with_model and _is_external_data(path)]
        workspace.open([path for path in paths if path not in inputs + data], inputs)

    return FilePicker(
        workspace,
        open_files,
        placeholder="Path to a model or tensor file",
        whole_page=True,
        width=420,
        margin=_MARGIN,
    )


def _is_external_data(path: Path) -> bool:
    return path.name.endswith((".data", "_data"))


def _examples(workspace: Workspace) -> pn.widgets.Select:
    titled = {example.title: example for example in EXAMPLES}
    menu = pn.widgets.Select(options=[_NO_EXAMPLE, *titled], width=105, margin=_MARGIN)

    def choose(event: param.parameterized.Event) -> None:
        if event.new in titled:
            workspace.open_example(titled[event.new])
            menu.value = _NO_EXAMPLE

    menu.param.watch(choose, "value")
    return menu
