"""A workspace as the query of a page's address, and back."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from urllib.parse import urlencode

from .state import Tab, Workspace

ADDRESSED = ("tab", "lesson", "settings")  # what an address says of a workspace
_NOT_SETTINGS = ("tab", "lesson", "theme")


def query_of(workspace: Workspace) -> str:
    in_lesson = workspace.tab is Tab.LESSONS and workspace.lesson is not None
    page = {"lesson": workspace.lesson} if in_lesson else {"tab": workspace.tab}
    return urlencode({**page, **workspace.settings.get(workspace.tab, {})})


def go_to(workspace: Workspace, query: Mapping[str, str], *, home: Tab) -> None:
    """Show the page that a query names, or else `home`."""
    tab, lesson = home, workspace.lesson
    with suppress(ValueError):
        tab, lesson = Tab.LESSONS, int(query.get("lesson", ""))
    with suppress(ValueError):
        tab = Tab(query.get("tab", "").lower())
    given = {name: text for name, text in query.items() if name not in _NOT_SETTINGS}
    workspace.param.update(tab=tab, lesson=lesson, settings={**workspace.settings, tab: given})
