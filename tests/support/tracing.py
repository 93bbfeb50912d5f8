import numpy as np
import pytest

from nanscope.engine.models.job import Job
from support.commands import trace
from support.models import parse

both_backends = pytest.mark.parametrize("provider", ["cpu", "reference"])


def traced(text, *, provider="cpu", opset=18, imports="", **inputs):
    """Trace a model in ONNX's text syntax. Lists are given the dtype that the model declares."""
    model = parse(text, opset=opset, imports=imports)
    return trace(Job(model, (typed(model, inputs),), provider=provider))


def typed(model, inputs):
    from onnx.helper import tensor_dtype_to_np_dtype

    types = {value.name: value.type.tensor_type.elem_type for value in model.graph.input}
    return {name: np.array(x, tensor_dtype_to_np_dtype(types[name])) for name, x in inputs.items()}


def findings(report):
    return [(origin.name, origin.cause, origin.fate) for origin in report.origins]
