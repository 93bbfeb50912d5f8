from pathlib import Path

import onnx
import onnx.parser

CASES = Path(__file__).parents[1] / "cases"


def parse(text, *, opset=18, imports=""):
    """A model from ONNX's text syntax. `imports` adds opsets, as in '"local": 1'."""
    opsets = ", ".join(filter(None, [f'"": {opset}', imports]))
    return onnx.parser.parse_model(f"<ir_version: 10, opset_import: [{opsets}]>\n{text}")


def save(text, path, **options):
    onnx.save(parse(text, **options), path)
    return path
