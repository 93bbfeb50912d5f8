"""The form for a model's inputs, shared by the tabs that run one."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import panel as pn

from ..markup.elements import Tone, code, html, join, muted, notice
from ..workspace.state import Workspace
from .component import Component
from .layout import stack, toolbar
from .picker import FilePicker
from .text import Text

_PROVIDERS = ("cpu", "cuda", "auto", "reference")


class ModelForm(Component):
    """The form for the input files, dimensions, seed and provider of the workspace's job."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._files = FilePicker(
            workspace, self._use_inputs, placeholder="Path to inputs (.npz)", width=350
        )
        self._label = Text()
        self._generate = pn.widgets.Button(label="Generate instead")
        self._dims = pn.widgets.TextInput(label="Dimensions", width=170)
        self._seed = pn.widgets.IntInput(label="Seed", start=0, width=70)
        self._provider = pn.widgets.Select(label="Provider", width=100)
        self._problem = Text()
        inputs = pn.Column(self._label, self._files, width=350)
        self._layout = stack(
            toolbar(inputs, self._generate, self._dims, self._seed, self._provider), self._problem
        )
        self.suggest_dims({})
        self._show_job()
        self._generate.on_click(lambda _: self._edit(inputs=(), feeds={}))
        self._watch(self._use_dims, self._dims)
        self._watch(lambda: self._edit(seed=max(0, self._seed.value or 0)), self._seed)
        self._watch(lambda: self._edit(provider=self._provider.value), self._provider)
        workspace.param.watch(self._show_job, "job")

    def suggest_dims(self, sizes: Mapping[str, int]) -> None:
        """Show the model's named dimensions, with the sizes that they have if none is typed."""
        self._dims.placeholder = _format_dims(sizes) or "name=size, …"

    def _show_job(self, *_: object) -> None:
        job = self._workspace.job
        given = [*job.inputs, *job.feeds.values()]
        names = [code(item.name) if isinstance(item, Path) else "arrays" for item in given]
        listed = join(names, ", ") if names else muted("generated")
        with self._quietly():
            self._label.object = html('<span class="ns-label">Inputs:</span> {}', listed)
            self._generate.visible = bool(given)
            self._dims.value = _format_dims(job.dims)
            self._seed.value = job.seed
            options = list(dict.fromkeys([*_PROVIDERS, job.provider]))
            self._provider.param.update(options=options, value=job.provider)
            self._problem.object = ""

    def _edit(self, **changes: Any) -> None:
        self._workspace.job = replace(self._workspace.job, **changes)

    def _use_inputs(self, paths: list[Path]) -> None:
        self._edit(inputs=tuple(paths))

    def _use_dims(self) -> None:
        dims = {}
        for item in filter(str.strip, (self._dims.value or "").split(",")):
            name, _, size = (part.strip() for part in item.rpartition("="))
            if not (name and size.isdecimal() and len(size) < 19):
                problem = f"{item.strip()!r} is not a dimension: write batch=2, sequence=64"
                self._problem.object = notice(problem, Tone.BAD)
                return
            dims[name] = int(size)
        self._edit(dims=dims)


def _format_dims(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
