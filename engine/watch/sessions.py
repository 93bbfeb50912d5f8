"""Watching onnxruntime's sessions: the first call with a bad output is traced on its inputs."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from dataclasses import fields, replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis.trace.command import TraceCommand
from ..analysis.trace.report import TraceReport
from ..analysis.trace.results import Fate, Origin
from ..errors import NanscopeError, UsageError
from ..execution.worker import DEFAULT_TIMEOUT, shared_worker
from ..models.job import Job
from ..tensors.detection import has_nan_inf
from ..wording import first_line
from .patches import wrapped
from .report import WatchReport, report_of
from .results import Captured, Harm, Phase, Watched, WatchOrigin
from .sites import Site, site_of

_PROVIDERS = {"CPUExecutionProvider": "cpu", "CUDAExecutionProvider": "cuda"}


class SessionWatcher:
    """Checks the outputs of every session. Here a step is one call, of any session."""

    def __init__(self, first_step: int, on_harm: Callable[[WatchReport], None]) -> None:
        self._first_step, self._on_harm = first_step, on_harm
        self._step = 0
        self.calls = 0  # that were checked
        self.gap: str | None = None
        self.is_on = True

    def attach(self, stack: ExitStack) -> None:
        kind = sys.modules["onnxruntime"].InferenceSession.__base__
        for name, check in (
            ("run", self._check_run),
            ("run_with_ort_values", self._check_run),
            ("run_with_iobinding", self._check_binding),
            ("run_async", self._leave_unchecked),
            ("run_with_ortvaluevector", self._leave_unchecked),
        ):
            stack.enter_context(wrapped(kind, name, partial(self._watching, check)))

    def _watching(self, check: Callable[..., None], run: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(run)
        def watched_run(session: Any, *args: Any, **kwargs: Any) -> Any:
            results = run(session, *args, **kwargs)
            self._step += 1
            if self.is_on and self._step > self._first_step:
                check(session, results, *args, **kwargs)
            return results

        return watched_run

    def _check_run(
        self,
        session: Any,
        results: list[Any],
        output_names: list[str] | None,
        input_feed: Mapping[str, Any] | None = None,
        run_options: object = None,
        input_dict_ort_values: Mapping[str, Any] | None = None,
    ) -> None:
        names = output_names or [output.name for output in session.get_outputs()]
        feed = input_dict_ort_values if input_feed is None else input_feed
        self._check(session, dict(zip(names, results, strict=True)), feed)

    def _check_binding(
        self, session: Any, _: None, iobinding: Any, run_options: object = None
    ) -> None:
        outputs = iobinding.get_outputs()
        self._check(session, {f"number {i}": value for i, value in enumerate(outputs)}, None)

    def _leave_unchecked(self, *_: Any, **__: Any) -> None:
        self.gap = "a session ran by run_async or run_with_ortvaluevector, which are not watched"

    def _check(
        self, session: Any, outputs: Mapping[str, Any], feed: Mapping[str, Any] | None
    ) -> None:
        try:
            bad = [name for name, value in outputs.items() if _is_bad(value)]
        except (RuntimeError, UsageError) as error:
            self.gap = f"a session's output could not be read: {first_line(error)}"
            return
        self.calls += any(getattr(value, "size", 1) for value in outputs.values())
        if bad:
            harm = Harm(tuple(f"the session's output {name}" for name in bad), self._step - 1)
            watched = Watched(harm=harm, session_calls=self.calls, first_step=self._first_step)
            self._on_harm(_traced(session, feed, watched, site_of(sys._getframe())))


def _is_bad(value: Any) -> bool:
    if isinstance(value, dict):
        return _is_bad(np.array(list(value.values())))
    if isinstance(value, list):
        return any(map(_is_bad, value))
    if value is None:
        return False
    array = _array(value)
    return array.dtype.kind not in "OSU" and has_nan_inf(array)


def _array(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        return value
    if not hasattr(value, "numpy"):
        raise UsageError(f"it is a {type(value).__name__}")
    return value.numpy()


def _traced(
    session: Any, feed: Mapping[str, Any] | None, watched: Watched, site: Site
) -> WatchReport:
    """The trace of one call, or else the call's line and why there is no trace."""
    inputs: dict[str, Any] = {}
    try:
        if feed is None:
            raise UsageError("an IOBinding does not give its inputs back, so call `run` instead")
        inputs = {
            name: value if isinstance(value, list) else np.array(_array(value))
            for name, value in feed.items()
        }
        model = Path(session._model_path).absolute() if session._model_path else None
        provider = session.get_providers()[0]
        job = Job(
            model or session._model_bytes,
            (inputs,),
            provider=_PROVIDERS.get(provider, provider),
            loose_dims=True,
            generates=False,
        )
        trace = shared_worker().call(TraceCommand(job).run, timeout=DEFAULT_TIMEOUT)
    except (NanscopeError, RuntimeError) as error:
        note = f"the call at {site.source} could not be traced: {error}"
        return report_of(replace(watched, warnings=(note,)), Captured(inputs=inputs))
    return _as_watched(trace, watched, site)


def _as_watched(trace: TraceReport, watched: Watched, site: Site) -> WatchReport:
    assert watched.harm is not None
    step = watched.harm.step

    def called(origin: Origin) -> WatchOrigin:
        own = {part.name: getattr(origin, part.name) for part in fields(origin)}
        outputs = tuple(f"the output {name}" for name in origin.outputs)
        own |= {"source": site.source, "via": origin.source or site.via, "outputs": outputs}
        return WatchOrigin(**own, phase=Phase.FORWARD, step=step, code=site.code)

    origins = {origin.id: called(origin) for origin in trace.origins}
    primary = trace.primary and origins[trace.primary.id]
    warnings = trace.warnings
    if primary is None or primary.fate is not Fate.REACHES_OUTPUT:
        primary = None
        warnings += (f"a trace of the call at {site.source} does not explain it: {trace.headline}",)
    watched = replace(
        watched,
        origins=tuple(origins.values()),
        primary=primary,
        timeline=trace.worst.timeline,
        plain_run_finite=trace.plain_run_finite,
    )
    own = {part.name: getattr(trace, part.name) for part in fields(trace)}
    return replace(WatchReport(**own), sets=(watched,), warnings=warnings)
