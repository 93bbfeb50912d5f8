"""The browser's address and history, kept in step with a workspace."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any
from urllib.parse import parse_qsl

import param
from panel.custom import JSComponent

from ..markup.resources import script
from ..workspace.address import ADDRESSED, go_to, query_of
from ..workspace.state import Workspace


class AddressBar(JSComponent):
    """Unseen. It takes the workspace to `opened_at`, and later wherever Back and Forward lead."""

    query = param.String()

    _esm = script("address")

    def __init__(self, workspace: Workspace, opened_at: Mapping[str, str]) -> None:
        super().__init__(margin=0)
        self._workspace, self._home = workspace, workspace.tab
        go_to(workspace, opened_at, home=self._home)
        workspace.param.watch(self._write, list(ADDRESSED))

    def _write(self, *_: object) -> None:
        self.query = query_of(self._workspace)

    def _handle_msg(self, data: Any) -> None:
        go_to(self._workspace, dict(parse_qsl(str(data))), home=self._home)
