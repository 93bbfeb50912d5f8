"""The form for a model's inputs, shared by the tabs that run one."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import panel as pn
from markupsafe import Markup

from nanscope.engine.errors import UsageError
from nanscope.engine.models.job import Job
from nanscope.engine.wording import and_more

from ..markup.elements import code, html, join, muted
from ..workspace.commands import typed_dims
from ..workspace.providers import installed_accelerators
from ..workspace.state import Workspace
from .component import Component
from .layout import toolbar
from .picker import FilePicker
from .task import Task
from .text import Text

_NAMES_SHOWN = 3


class ModelForm(Component):
    """The form for the input sets, dimensions, seed, steps and provider of the workspace's job."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._accelerators: tuple[str, ...] = ()
        self._files = FilePicker(
            workspace,
            self._use_inputs,
            placeholder="Path to inputs (.npz), a folder or a pattern",
            takes_patterns=True,
            width=450,
        )
        self._label = Text()
        self._generate = pn.widgets.Button(label="Generate instead")
        self._dims = pn.widgets.TextInput(label="Dimensions", width=170)
        self._seed = pn.widgets.IntInput(label="Seed", start=0, width=70)
        self._steps = pn.widgets.IntInput(
            label="Steps", value=None, placeholder="once", start=1, width=80
        )
        self._provider = pn.widgets.Select(label="Provider", width=100)
        self._tf32 = pn.widgets.Checkbox(label="TF32", width=60)
        inputs = pn.Column(self._label, self._files, width=450)
        settings = (self._dims, self._seed, self._steps, self._provider, self._tf32)
        self._layout = toolbar(inputs, self._generate, *settings)
        self.suggest_dims({})
        self._show_job()
        self._generate.on_click(lambda _: self._edit(inputs=(), feeds={}))
        self._watch(self._use_dims, self._dims)
        self._watch(lambda: self._edit(seed=max(0, self._seed.value or 0)), self._seed)
        self._watch(self._use_steps, self._steps)
        self._watch(self._use_provider, self._provider, self._tf32)
        workspace.param.watch(self._show_job, ["job", "mistyped_dims"])
        Task(workspace).start(lambda _: installed_accelerators(), self._offer, label="Providers")

    def suggest_dims(self, sizes: Mapping[str, int]) -> None:
        """Show the model's named dimensions, with the sizes that they have if none is typed."""
        self._dims.placeholder = _format_dims(sizes) or "name=size, …"

    def _show_job(self, *_: object) -> None:
        job = self._workspace.job
        with self._quietly():
            self._label.object = html('<span class="ns-label">Inputs:</span> {}', _input_names(job))
            self._generate.visible = bool(job.inputs or job.feeds)
            self._dims.value = self._workspace.mistyped_dims or _format_dims(job.dims)
            self._seed.value, self._steps.value = job.seed, job.steps
        self._show_provider()

    def _offer(self, accelerators: tuple[str, ...]) -> None:
        self._accelerators = accelerators
        self._show_provider()

    def _show_provider(self) -> None:
        job = self._workspace.job
        # CUDA is offered even where it is missing: choosing it tells how to get it.
        names = ["cpu", "cuda", *self._accelerators, "auto", "reference", job.provider]
        with self._quietly():
            self._provider.param.update(options=list(dict.fromkeys(names)), value=job.provider)
            self._tf32.param.update(value=job.tf32, visible=job.tf32 or self._has_tf32)

    @property
    def _has_tf32(self) -> bool:
        """Whether the chosen provider can be CUDA."""
        name = str(self._provider.value).lower()
        return name.startswith("cuda") or (name == "auto" and "cuda" in self._accelerators)

    def _use_provider(self) -> None:
        self._edit(provider=self._provider.value, tf32=self._tf32.value and self._has_tf32)

    def _edit(self, **changes: Any) -> None:
        self._workspace.param.update(
            job=replace(self._workspace.job, **changes), inherits_inputs=False
        )

    def _use_steps(self) -> None:
        steps = self._steps.value
        self._edit(steps=steps, carry=self._workspace.job.carry if steps else {})

    def _use_inputs(self, paths: list[Path]) -> None:
        self._edit(inputs=tuple(paths))

    def _use_dims(self) -> None:
        try:
            dims = typed_dims(self._dims.value or "")
        except UsageError:
            self._workspace.mistyped_dims = self._dims.value or ""
        else:
            self._edit(dims=dims)


def job_summary(job: Job) -> list[Markup]:
    """What the form holds, in a few words. Settings that are as usual go unsaid."""
    said = {
        "inputs": _input_names(job),
        "dimensions": _format_dims(job.dims) + " (loose)" * job.loose_dims,
        "seed": job.seed,
        "steps": job.steps,
        "judging": ", ".join(job.outputs),
        "on": job.provider + " with TF32" * job.tf32,
    }
    return [html("{} {}", muted(label), value) for label, value in said.items() if value]


def _input_names(job: Job) -> Markup:
    given = [*job.inputs, *job.feeds.values()]
    names = [code(_short(item)) if isinstance(item, Path) else "arrays" for item in given]
    more = and_more(len(names) - _NAMES_SHOWN)
    return join([join(names[:_NAMES_SHOWN], ", "), more]) if names else Markup("generated")


def _short(path: Path) -> str:
    """A pattern says little without its folder."""
    return f"{path.parent.name}/{path.name}" if glob.has_magic(path.name) else path.name


def _format_dims(sizes: Mapping[str, int]) -> str:
    return ", ".join(f"{name}={size}" for name, size in sizes.items())
