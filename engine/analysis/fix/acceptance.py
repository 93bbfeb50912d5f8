"""Whether the tools that people use will take the new model: onnx.checker and onnxruntime."""

from __future__ import annotations

import re
from contextlib import suppress
from pathlib import Path

from onnx import checker, shape_inference

from nanscope.engine.analysis.fix.attempts import Attempts
from nanscope.engine.analysis.fix.output import Draft
from nanscope.engine.analysis.fix.verification import Unfixable, Verifier
from nanscope.engine.errors import ModelError
from nanscope.engine.models.model import Model
from nanscope.engine.models.providers import make_session
from nanscope.engine.models.session import named_outputs, plain_run

_NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)\(")


class MissingKernel(Unfixable):
    """onnxruntime cannot run an operator in the type that it was given."""

    def __init__(self, message: str, op_type: str) -> None:
        super().__init__(message)
        self.op_type = op_type


def pass_checker(draft: Draft, source: Model) -> list[str]:
    """Warnings about flaws that the source has too. A flaw of our own making fails the fix."""
    if _flaw(draft.source, full=True) is None:
        return []
    flaw = _flaw(draft.source, full=False)
    full = flaw is None
    flaw = flaw or _flaw(draft.source, full=True)
    if _flaw(source.runtime_source(), full=full) is None:
        raise Unfixable(f"onnx.checker refuses the new model: {flaw}")
    how = "onnx.checker's full check" if full else "onnx.checker"
    return [f"{how} refuses the source, and the new model too: {flaw}"]


def pass_plain_run(draft: Draft, attempts: Attempts, verifier: Verifier) -> list[str]:
    """Run the model as its users will. Warns if that gives another answer than the strict run."""
    standard = attempts.standards[0]
    values = standard.inputs.values
    try:
        outputs = named_outputs(make_session(draft.source, verifier.runtime), values)
    except ModelError as error:
        message = f"the new model passes a strict run, but {error}"
        if missing := _NO_KERNEL.search(str(error)):
            raise MissingKernel(message, missing.group(1)) from error
        raise Unfixable(message) from error
    if attempts.is_random or (problem := verifier.compare(outputs, standard).problem) is None:
        return []
    warning = f"a plain run of the new model differs from the strict float32 run ({problem})"
    with suppress(ModelError):
        outputs = plain_run(attempts.in_float32, values, verifier.runtime)
        if verifier.compare(outputs, standard).problem is not None:
            warning += "; so does a plain run in float32, which `nanscope run` looks into"
    return [warning]


def _flaw(source: bytes | str | Path, *, full: bool) -> str | None:
    try:
        checker.check_model(source, full_check=full)
    except (checker.ValidationError, shape_inference.InferenceError) as error:
        return " ".join(str(error).split())[:300]
    return None
