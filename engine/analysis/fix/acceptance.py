"""Whether the tools that people use will take the new model: onnx.checker and onnxruntime."""

from __future__ import annotations

import re
from contextlib import chdir
from pathlib import Path

from onnx import checker, shape_inference

from ...errors import ModelError
from ...onnx.model import Model
from .output import Draft
from .search import PrecisionSearch
from .verification import Outcome, Unfixable, Verifier

_NO_KERNEL = re.compile(r"Could not find an implementation for (\w+)\(")


class MissingKernel(Unfixable):
    """onnxruntime cannot run an operator in the type that it was given."""

    def __init__(self, message: str, op_type: str) -> None:
        super().__init__(message)
        self.op_type = op_type


class PlainRunDiffers(Exception):
    """A plain run of the new model goes wrong where one in float32 does not."""

    def __init__(self, outcome: Outcome, *, only_finite: bool) -> None:
        super().__init__(outcome.problem)
        self.outcome, self.only_finite = outcome, only_finite


def pass_checker(draft: Draft, source: Model) -> list[str]:
    """Hold the new model to onnx.checker, and return warnings of flaws that the source has too.

    A flaw of our own making fails the fix.
    """
    if _flaw(draft.source, full=True) is None:
        return []
    flaw = _flaw(draft.source, full=False)
    full = flaw is None
    flaw = flaw or _flaw(draft.source, full=True)
    if _flaw(source.runtime_source(), full=full) is None:
        raise Unfixable(f"onnx.checker refuses the new model: {flaw}")
    how = "onnx.checker's full check" if full else "onnx.checker"
    return [f"{how} refuses the source, and the new model too: {flaw}"]


def pass_plain_runs(draft: Draft, search: PrecisionSearch, verifier: Verifier) -> list[str]:
    """Run the new model as its users will, on every set, and return any warnings.

    It raises if the model goes wrong in a way that its source does not.
    """
    try:
        outcomes = verifier.verify_plainly(draft.source, search.baselines)
    except ModelError as error:
        message = f"the new model passes a strict run, but {error}"
        if missing := _NO_KERNEL.search(str(error)):
            raise MissingKernel(message, missing.group(1)) from error
        raise Unfixable(message) from error
    warnings = []
    for outcome in outcomes:
        if outcome.problem is None or (search.is_random and outcome.is_finite):
            continue
        source = search.plain_outcome(search.in_float32, outcome.baseline)
        # Where float32 differs too, or the draws do, all that can be asked is finite outputs.
        only_finite = search.is_random or (source.has_run and source.problem is not None)
        if only_finite and outcome.is_finite:
            warnings.append(
                f"a plain run of the new model differs from the strict float32 run "
                f"({outcome.problem}); so does a plain run in float32, which `nanscope run` "
                "looks into"
            )
        elif source.is_finite:
            raise PlainRunDiffers(outcome, only_finite=only_finite)
        else:
            search.record(outcome)
            raise Unfixable(
                f"the new model gives NaN or Inf in a plain run on {outcome.result.label}, and so "
                "does float32, so precision is not the cause: `nanscope run` looks into it"
            )
    return warnings[:1]


def _flaw(source: bytes | str | Path, *, full: bool) -> str | None:
    try:
        if isinstance(source, bytes):
            checker.check_model(source, full_check=full)
        else:
            with chdir(
                Path(source).parent
            ):  # it takes only UTF-8, which a folder's name may not be
                checker.check_model(Path(source).name, full_check=full)
    except (checker.ValidationError, shape_inference.InferenceError) as error:
        return " ".join(str(error).split())[:300]
    return None
