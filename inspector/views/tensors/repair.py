"""Replace and save: a repaired copy of a file, never written over anything."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

import panel as pn

from nanscope.assets.examples import is_example
from nanscope.engine.errors import FileError, UsageError
from nanscope.engine.files.repair import Repair, can_repair, repair_file
from nanscope.engine.wording import counted
from nanscope.engine.writing import FORCE_HINT

from ...markup.elements import Tone, code, html, muted, notice
from ...markup.symbols import SYMBOLS
from ...widgets.component import Component
from ...widgets.download import Download
from ...widgets.layout import card, stack, toolbar
from ...widgets.task import Task
from ...widgets.text import Text
from ...workspace.scratch import is_temporary
from ...workspace.state import Workspace
from ...workspace.work import Request

# A download passes through the memory of both the server and the browser.
DOWNLOAD_BYTES = 2**30
_FIELDS = {"nan": ("nan", "0"), "pos_inf": ("+inf", "10000"), "neg_inf": ("-inf", "-10000")}


class RepairForm(Component):
    """The form for a repair. Only someone who may open any file may also save beside one."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._source: Path | None = None
        self.fields = {
            option: pn.widgets.TextInput(
                label=f"{SYMBOLS[kind].label} becomes", placeholder=default, width=120
            )
            for option, (kind, default) in _FIELDS.items()
        }
        self.target = pn.widgets.TextInput(label="Save as", sizing_mode="stretch_width", margin=0)
        self.button = pn.widgets.Button(label="Replace and save", on_click=lambda _: self._save())
        self.download = Download(workspace, "Replace and download", self.repaired_bytes)
        self.task, self.outcome, self._about = Task(workspace), Text(), Text()
        saving = workspace.policy.allowed is None
        self._form = stack(
            toolbar(*self.fields.values()),
            *([self.target] if saving else []),
            toolbar(*([self.button] if saving else []), self.download),
        )
        self._layout = card(
            "Replace and save", self._about, self._form, self.task, self.outcome, visible=False
        )

    def show(self, source: Path | None) -> None:
        """Offer to repair `source`; None hides the form."""
        if source == self._source:
            return
        self._source = source
        self.task.reset()
        self.outcome.object = ""
        self._layout.visible = source is not None
        if source is None:
            return
        self._form.visible = possible = can_repair(source, policy=self._workspace.policy)
        if possible:
            self._about.object = html(
                "{} {}{}",
                muted("Writes a repaired copy of"),
                code(source.name),
                muted(". To keep a mask, let −Inf become -inf."),
            )
            if self._workspace.policy.allowed is None:
                self.target.value = str(self._home(source) / _repaired_name(source))
        else:
            self._about.object = muted("Only .npy, .npz, .safetensors and .onnx can be rewritten.")

    @staticmethod
    def _home(source: Path) -> Path:
        """Where a plain name is saved: beside the source, unless that is not the user's folder."""
        is_ours = is_temporary(source) or is_example(source)
        return Path.cwd() if is_ours else source.absolute().parent

    def _replacements(self) -> dict[str, Any]:
        values = {}
        for option, field in self.fields.items():
            if text := (field.value or "").strip().replace("−", "-"):
                try:
                    values[option] = float(text)
                except ValueError:
                    raise UsageError(f"{field.label} {text!r}, which is not a number") from None
        return values

    def _repair(self, source: Path, target: Path) -> Repair:
        return repair_file(source, target, policy=self._workspace.policy, **self._replacements())

    def _save(self) -> None:
        source, typed = self._source, (self.target.value or "").strip()
        if source is None or self._workspace.policy.allowed is not None:
            return

        def work(_: Request) -> Repair:
            if not typed:
                raise UsageError("Name a file to save the copy as.")
            target = self._home(source) / os.path.expanduser(typed)  # noqa: PTH111
            if is_temporary(target):
                raise UsageError(
                    "That folder goes when its page closes: name another, or download the copy."
                )
            try:
                return self._repair(source, target)
            except FileError as error:  # the page has no such flag
                raise FileError(str(error).removesuffix(FORCE_HINT)) from error

        self.outcome.object = ""
        self.task.start(work, self._saved, label="Writing")

    def _saved(self, repair: Repair) -> None:
        replaced = counted(repair.replaced, "value")
        self.outcome.object = notice(f"Replaced {replaced} and saved {repair.path}", Tone.GOOD)

    def repaired_bytes(self, _: Request) -> tuple[str, bytes]:
        if (source := self._source) is None:
            raise UsageError("There is no file to repair.")
        _check_size(source)
        with tempfile.TemporaryDirectory(dir=self._workspace.scratch()) as folder:
            repair = self._repair(source, Path(folder) / _repaired_name(source))
            if repair.companions:
                raise FileError(
                    f"{source.name} keeps its weights in other files: repair it locally"
                )
            _check_size(repair.path)
            return repair.path.name, repair.path.read_bytes()


def _repaired_name(source: Path) -> str:
    return f"{source.stem}_repaired{source.suffix}"


def _check_size(file: Path) -> None:
    if file.is_file() and file.stat().st_size > DOWNLOAD_BYTES:
        raise FileError(
            f"{file.name} is past the {DOWNLOAD_BYTES // 2**30} GiB that a download may take: "
            "run nanscope on the machine that holds it, and save the copy there"
        )
