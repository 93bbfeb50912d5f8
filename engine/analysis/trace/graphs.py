"""The graphs that a trace steps: the model, its converted form, and onnxruntime's rewrite of it."""

from __future__ import annotations

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cached_property
from pathlib import Path

from nanscope.engine.analysis.trace.probe import Probed, probe
from nanscope.engine.analysis.trace.results import Site
from nanscope.engine.analysis.trace.tracker import Tracked, track
from nanscope.engine.execution.backend import Backend
from nanscope.engine.execution.backends import backend_for
from nanscope.engine.models.inputs import input_sets
from nanscope.engine.models.job import Job
from nanscope.engine.models.providers import CPU, resolve_provider, runtime
from nanscope.engine.models.session import open_session
from nanscope.engine.onnx.model import Model, load_model
from nanscope.engine.tensors.values import Value


class Subject(ExitStack):
    """A job, loaded. Closing it removes the optimised graph, if one was saved."""

    def __init__(self, job: Job, as_dtype: str | None) -> None:
        super().__init__()
        self.provider = resolve_provider(job.provider)
        self.plain_provider = CPU if self.provider.is_reference else self.provider
        self.original = load_model(job.model, job.policy)
        self.sets = input_sets(self.original, job)
        self.notes: dict[str, None] = dict.fromkeys(self.provider.notes)
        self._seed = job.seed
        self.traced = self.original
        if as_dtype is not None:
            from nanscope.engine.convert.converter import convert

            fed = {name for one in self.sets for name in one.values}
            self.traced = convert(self.original, as_dtype, fed=fed)

    def backend(self, *, optimised: bool = False) -> Backend:
        return backend_for(self.plain_provider if optimised else self.provider, self._seed)

    def track(self, values: Mapping[str, Value], *, optimised: bool = False) -> Tracked:
        backend = self.backend(optimised=optimised)
        model = self._optimised if optimised else self.traced
        tracked = track(model, values, backend, optimised=optimised)
        self.notes |= dict.fromkeys(backend.notes)
        return tracked

    def probe(self, values: Mapping[str, Value], site: Site) -> Probed:
        model = self._optimised if site.optimised else self.traced
        return probe(model, values, self.backend(optimised=site.optimised), site)

    @cached_property
    def _optimised(self) -> Model:
        folder = self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))
        options = runtime().SessionOptions()
        options.optimized_model_filepath = path = str(Path(folder, "optimised.onnx"))
        options.add_session_config_entry(
            "session.optimized_model_external_initializers_file_name", "optimised.data"
        )
        open_session(self.original, self.plain_provider, options=options)
        return load_model(path)
