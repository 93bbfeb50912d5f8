"""The form for a model's inputs, shared by the tabs that run one."""

from __future__ import annotations

import glob
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import panel as pn
from markupsafe import Markup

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
from .typed_field import TypedField, whole_number

_NAMES_SHOWN = 3
_INPUTS = "Inputs"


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
            field=(_INPUTS, "job"),
            width=450,
        )
        self._label = Text()
        self._generate = pn.widgets.Button(label="Generate instead")
        self._dims = TypedField(
            workspace,
            "Dimensions",
            "job",
            typed_dims,
            get=lambda: _format_dims(workspace.job.dims),
            put=lambda dims: self._edit(dims=dims),
            width=170,
        ).box
        seed = TypedField(
            workspace,
            "Seed",
            "job",
            partial(whole_number, least=0, empty=0),
            get=lambda: workspace.job.seed,
            put=lambda seed: self._edit(seed=seed),
            width=70,
        )
        steps = TypedField(
            workspace,
            "Steps",
            "job",
            partial(whole_number, least=1, empty=None),
            get=lambda: workspace.job.steps,
            put=self._use_steps,
            placeholder="once",
            width=80,
        )
        self._provider = pn.widgets.Select(label="Provider", width=100)
        self._tf32 = pn.widgets.Checkbox(label="TF32", width=60)
        inputs = pn.Column(self._label, self._files, width=450)
        settings = (self._dims, seed.box, steps.box, self._provider, self._tf32)
        self._layout = toolbar(inputs, self._generate, *settings)
        self.suggest_dims({})
        self._show_job()
        self._generate.on_click(lambda _: self._use_generated())
        self._watch(self._use_provider, self._provider, self._tf32)
        workspace.param.watch(self._show_job, "job")
        Task(workspace).start(lambda _: installed_accelerators(), self._offer, label="Providers")

    def suggest_dims(self, sizes: Mapping[str, int]) -> None:
        """Show the model's named dimensions, with the sizes that they have if none is typed."""
        self._dims.placeholder = _format_dims(sizes) or "name=size, …"

    def _show_job(self, *_: object) -> None:
        job = self._workspace.job
        with self._quietly():
            self._label.object = html('<span class="ns-label">Inputs:</span> {}', _input_names(job))
            self._generate.visible = bool(job.inputs or job.feeds)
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

    def _use_steps(self, steps: int | None) -> None:
        self._edit(steps=steps, carry=self._workspace.job.carry if steps else {})

    def _use_inputs(self, paths: list[Path]) -> None:
        self._edit(inputs=tuple(paths))

    def _use_generated(self) -> None:
        with self._workspace.mending(_INPUTS):
            self._edit(inputs=(), feeds={})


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
