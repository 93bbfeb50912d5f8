"""The built-in examples. tools/build_examples.py writes their files."""

from dataclasses import dataclass
from pathlib import Path

# Resolved, since an editable install links each file, and the access policy follows links.
FOLDER = Path(__file__).resolve().parent


@dataclass(frozen=True, slots=True)
class Example:
    title: str
    path: Path
    inputs: Path | None = None  # a model has them, a tensor file does not


_INPUTS = FOLDER / "transformer_inputs.npz"

TRANSFORMER_FP16 = Example("Transformer block, float16", FOLDER / "transformer_fp16.onnx", _INPUTS)
TRANSFORMER_FP32 = Example("Transformer block, float32", FOLDER / "transformer_fp32.onnx", _INPUTS)
CHECKPOINT = Example("Checkpoint with NaN and Inf", FOLDER / "checkpoint.npz")

EXAMPLES = (TRANSFORMER_FP16, TRANSFORMER_FP32, CHECKPOINT)


def is_example(source: object) -> bool:
    return isinstance(source, Path) and source.parent == FOLDER
