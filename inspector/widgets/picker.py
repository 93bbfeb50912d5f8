"""Choosing files: by a path on the server, or by upload."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Any

import param
from panel.custom import JSComponent

from nanscope.engine.errors import FileError, NanscopeError

from ..markup.elements import for_page
from ..markup.resources import script
from ..workspace.state import Mistake, Workspace
from ..workspace.uploads import Upload


class FilePicker(JSComponent):
    """A path box and an upload button. `on_open` gets only paths that the access policy allows.

    A form's box gives its `field`: a label, and the setting that a wrong path then counts against.
    """

    placeholder = param.String()
    suggestions = param.List()
    mistyped = param.String(doc="The path that its field last refused.")
    whole_page = param.Boolean(doc="Whether it takes files dropped anywhere on the page.")
    chunk_bytes = param.Integer(default=2 * 2**20)  # well under the websocket's limit

    _esm = script("picker")

    def __init__(
        self,
        workspace: Workspace,
        on_open: Callable[[list[Path]], None],
        *,
        placeholder: str = "Path to a file",
        takes_patterns: bool = False,
        field: tuple[str, str] | None = None,
        **params: Any,
    ) -> None:
        sizing = {} if "sizing_mode" in params else {"width": 380}
        texts = {"placeholder": placeholder, "suggestions": workspace.suggestions}
        super().__init__(**{"margin": 0, **texts, **sizing, **params})
        self._workspace = workspace
        self._on_open = on_open
        self._locate = workspace.locate_sets if takes_patterns else workspace.locate
        self._upload: Upload | None = None
        self._field = field
        if field is not None:
            workspace.watch_field(self._show_mistake, field[1])
            self._show_mistake()

    def _show_mistake(self) -> None:
        mistake = self._field and self._workspace.mistyped.get(self._field[0])
        self.mistyped = for_page(mistake.text) if mistake else ""

    def _mending(self) -> AbstractContextManager[None]:
        return self._workspace.mending(self._field[0]) if self._field else nullcontext()

    def _open_typed(self, text: str) -> None:
        try:
            with self._mending():
                if text:
                    # File managers put quotes around a copied path.
                    self._on_open([self._locate(text.strip().strip("\"'"))])
        except NanscopeError as error:
            if self._field is not None:
                label, setting = self._field
                reason = f"{error}. Correct the path, or empty its box."
                self._workspace.mistype(label, Mistake(setting, text, reason))
            raise

    def _handle_msg(self, data: Any) -> None:
        answer = "The server could not open that; its log has the details."
        try:
            self._receive(data)
            answer = ""
        except NanscopeError as error:
            answer = for_page(str(error))
        finally:
            if answer:
                self._drop_upload()
            self._send_msg({"error": answer})

    def _receive(self, message: object) -> None:
        match message, self._upload:
            case {"kind": "path", "path": str(path)}, _:
                self._open_typed(path)
            case {"kind": "begin", "files": list(files)}, _:
                self._drop_upload()
                announced = [(str(name), int(size)) for name, size in files]
                self._upload = Upload(self._workspace.scratch(), announced)
            case {"kind": "chunk", "index": int(index), "data": data}, Upload() as upload:
                upload.append(index, data)
            case {"kind": "end"}, Upload() as upload:
                paths = upload.finish()
                self._upload = None
                with self._mending():
                    self._on_open(paths)
            case _:
                raise FileError("the upload was interrupted: try again")

    def _drop_upload(self) -> None:
        if self._upload is not None:
            self._upload.discard()
            self._upload = None
