"""Whether the tools that people use will take the new model: onnx.checker and onnxruntime."""

from __future__ import annotations

import re
from pathlib import Path

from onnx import checker, shape_inference

from nanscope.engine.analysis.fix.output import Draft
from nanscope.engine.analysis.fix.verification import Standard, Unfixable, Verifier
from nanscope.engine.errors import ModelError
from nanscope.engine.models.model import Model
from nanscope.engine.models.providers import make_session
from nanscope.engine.models.session import named_outputs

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


def pass_plain_run(
    draft: Draft, standard: Standard, verifier: Verifier, *, is_random: bool
) -> list[str]:
    """Run the model as its users will. Warns if onnxruntime's optimiser changes the answer."""
    try:
        session = make_session(draft.source, verifier.runtime)
        outputs = named_outputs(session, standard.inputs.values)
    except ModelError as error:
        message = f"the new model passes a strict run, but {error}"
        if missing := _NO_KERNEL.search(str(error)):
            raise MissingKernel(message, missing.group(1)) from error
        raise Unfixable(message) from error
    if is_random or (problem := verifier.compare(outputs, standard).problem) is None:
        return []
    return [f"unlike the strict run, a plain run of the new model differs from float32: {problem}"]


def _flaw(source: bytes | str | Path, *, full: bool) -> str | None:
    try:
        checker.check_model(source, full_check=full)
    except (checker.ValidationError, shape_inference.InferenceError) as error:
        return " ".join(str(error).split())[:300]
    return None
