"""Buttons that hand a file to the browser. Nothing is written among the server's files."""

from __future__ import annotations

import base64
from collections.abc import Callable
from typing import Any

import param
from panel.custom import JSComponent

from nanscope.engine.errors import UsageError
from nanscope.engine.reports.base import Report

from ..markup.elements import for_page
from ..markup.resources import script
from ..present.content import Page
from ..present.page import page_of, render
from ..workspace.state import Workspace
from ..workspace.work import Request
from .task import Task

_CHUNK_BYTES = 2**20


class Download(JSComponent):
    """A button that downloads a file. `make` returns its name and content, off the UI thread.

    A click checks the page's files first, and does no more unless it then still `is_offered`.
    """

    label = param.String()
    busy = param.Boolean()
    error = param.String()

    _esm = script("download")

    def __init__(
        self,
        workspace: Workspace,
        label: str,
        make: Callable[[Request], tuple[str, bytes]],
        is_offered: Callable[[], object] = lambda: True,
        **params: Any,
    ) -> None:
        super().__init__(label=label, **{"margin": 0, **params})
        self._workspace, self._make, self._is_offered = workspace, make, is_offered
        self._file_name, self._size = "", 0
        self._unsent = memoryview(b"")
        self._task = Task(workspace)
        self._task.param.watch(self._mirror, ["busy", "error"])

    def _handle_msg(self, data: Any) -> None:
        if data == "start":
            self._workspace.check_files()
            if self._is_offered():
                self._task.start(self._make, self._begin, label=self.label)
        else:
            self._send_chunk()

    def _mirror(self, *_: object) -> None:
        self.param.update(busy=self._task.busy, error=for_page(self._task.error))

    def _begin(self, file: tuple[str, bytes]) -> None:
        self._file_name, self._unsent = file[0], memoryview(file[1])
        self._size = len(file[1])
        self._send_chunk()

    def _send_chunk(self) -> None:
        data = base64.b64encode(self._unsent[:_CHUNK_BYTES]).decode()
        self._unsent = self._unsent[_CHUNK_BYTES:] or memoryview(b"")  # an empty view would pin it
        sent = 1 - len(self._unsent) / max(self._size, 1)
        self._send_msg(
            {"name": self._file_name, "data": data, "sent": sent, "last": not self._unsent}
        )


class SavePage(Download):
    """A button that saves what `source` returns as one page that opens offline."""

    def __init__(
        self,
        workspace: Workspace,
        source: Callable[[], Report | Page | None],
        is_offered: Callable[[], object] = lambda: True,
        **params: Any,
    ) -> None:
        def make(_: Request) -> tuple[str, bytes]:
            shown = source()
            if shown is None:
                raise UsageError("There is no result to save yet.")
            page = page_of(shown) if isinstance(shown, Report) else shown
            return page.file_name, render(page).encode()

        super().__init__(workspace, "Save page", make, is_offered, **params)
