"""The frame that the tabs stand in."""

from __future__ import annotations

import operator
from collections.abc import Sequence

from markupsafe import Markup

from nanscope.assets.examples import is_example
from nanscope.engine.wording import counted

from ..markup.elements import Tone, badge, code, html, join, muted
from ..widgets.address_bar import AddressBar
from ..widgets.component import Component
from ..widgets.header import header
from ..widgets.layout import stack, styled
from ..widgets.text import Text
from ..workspace.state import Tab, Workspace, source_name
from .tabs import view_of

_NAMES_SHOWN = 3


class Dashboard(Component):
    """The header and the workspace's tab. Each tab is built when it is first asked for.

    With an `address` it is the whole page, and offers to open files.
    """

    def __init__(
        self,
        workspace: Workspace,
        *,
        tabs: Sequence[Tab] = tuple(Tab),
        address: AddressBar | None = None,
    ) -> None:
        self._workspace = workspace
        self._subject = Text()
        # Every tab has its place from the start: changing the list would redraw them all.
        self._places = {tab: stack(visible=False, css_classes=[f"ns-tab-{tab}"]) for tab in Tab}
        places = (self._subject, *self._places.values())
        self._layout = styled(
            header(workspace, tabs, whole_page=address is not None),
            stack(*places, margin=(6, 12, 8, 12), css_classes=["ns-tight"]),
            *([] if address is None else [address]),
        )

    def start(self) -> None:
        """Build the first tab, which begins its work, and follow the workspace from now on."""
        self._workspace.param.watch(self._show, ["tab", "job", "files", "arrays"])
        self._show()

    def _show(self, *_: object) -> None:
        self._subject.object = _subject(self._workspace)
        for tab, place in self._places.items():
            place.visible = tab is self._workspace.tab
        # In a turn of its own, so that the tab bar answers first.
        (self._workspace.dispatch or operator.call)(self._build)

    def _build(self) -> None:
        tab = self._workspace.tab
        if not self._places[tab].objects:
            self._places[tab].append(view_of(tab)(self._workspace))


def _subject(workspace: Workspace) -> Markup:
    """What the tab is showing, so that a verdict is never taken for another file's."""
    sources: Sequence[object]
    if workspace.tab is Tab.TENSORS:
        sources = workspace.files
        names = [path.name or str(path) for path in workspace.files]
    elif workspace.tab in (Tab.TRACE, Tab.RUN):
        sources = [workspace.job.model]
        names = [source_name(workspace.job.model)]
    else:
        return Markup()
    parts = [code(name) for name in names[:_NAMES_SHOWN]]
    if len(names) > _NAMES_SHOWN:
        parts.append(muted(f"and {counted(len(names) - _NAMES_SHOWN, 'more file')}"))
    if any(map(is_example, sources)):
        parts.append(badge("built-in example", Tone.INFO))
    return html('<h1 class="ns-subject">{}</h1>', join(parts, " ")) if parts else Markup()
