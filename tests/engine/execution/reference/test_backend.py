"""What the reference promises the stepper."""

import subprocess
import sys

import numpy as np
import pytest

from nanscope.engine.execution.backend import UnsupportedNode
from nanscope.engine.execution.reference.backend import ReferenceBackend
from nanscope.engine.onnx.graph import Node
from support.single_node import MICROSOFT, SingleNode

X = np.ones((1, 2, 4), np.float32)
WEIGHTS = np.ones((4, 12), np.float32)
LINEAR = {"coefficients": [1.0] * 4, "intercepts": [0.0], "classlabels_ints": [0, 1]}


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (SingleNode("Mystery", X, domain="example"), "the operator example.Mystery"),
        (SingleNode("Mystery", X), "the operator Mystery at opset 18"),
        (SingleNode("Relu", X, slope=2), "the attribute slope"),
        (SingleNode("Sigmoid", X, slope=2), "the attribute slope"),
        (SingleNode("Add", X, X, broadcast=1, axis=0, opset=6), "the attribute axis"),
        (SingleNode("BiasGelu", X, X, domain=MICROSOFT, slope=2), "the attribute slope"),
        (SingleNode("FusedConv", X, X, domain=MICROSOFT, slope=2), "the attribute slope"),
        (SingleNode("Erf", X, X), "input 1 of Erf"),
        (SingleNode("Erf", X, outputs=2), "output 1 of Erf"),
        (SingleNode("Resize", X, None, np.float32([1, 1, 2]), mode="lanczos"), "mode='lanczos'"),
        (SingleNode("Attention", X, WEIGHTS, domain=MICROSOFT, num_heads=2, do_rotary=1), "rotary"),
        (SingleNode("LinearClassifier", X[0], domain="ai.onnx.ml", **LINEAR), "two classes"),
        (SingleNode("Add", X, WEIGHTS), "cannot compute it: operands could not be broadcast"),
        (SingleNode("Gather", X, np.int64(7)), "cannot compute it: index 7 is out of bounds"),
    ],
    ids=lambda value: value.proto.op_type if isinstance(value, SingleNode) else "",
)
def test_what_cannot_be_computed_is_refused_with_the_reason(node, reason):
    with pytest.raises(UnsupportedNode, match=reason):
        node.on_reference()


def test_every_output_has_a_place_whether_or_not_it_has_a_name():
    node = SingleNode("TopK", np.float32([1, 5, 3]), np.int64([1]), outputs=["", "index", ""])
    values = ReferenceBackend().run(Node.of(node.proto, node.opsets), node.inputs)
    assert (len(values), values[1].tolist(), values[2]) == (3, [1], None)


def test_a_licence_to_round_activations_is_noted_once():
    inputs = np.ones((1, 16), np.float32), np.full((1, 1, 8), 0x99, np.uint8), np.float32([2])
    node = SingleNode(
        "MatMulNBits", *inputs, domain=MICROSOFT, K=16, N=1, block_size=16, accuracy_level=4
    )
    backend = ReferenceBackend()
    for _ in range(2):
        (y,) = backend.run(Node.of(node.proto, node.opsets), node.inputs)
    assert y.item() == 16 * (9 - 8) * 2
    assert ["accuracy_level" in note for note in backend.notes] == [True]


def test_it_answers_without_onnxruntime_or_scipy():
    script = """
import sys
import numpy as np
from onnx.helper import make_node
from nanscope.engine.execution.reference.backend import ReferenceBackend
from nanscope.engine.onnx.graph import Node

for name in ("Erf", "Tanh"):
    ReferenceBackend().run(Node.of(make_node(name, ["x"], ["y"]), {"": 18}), [np.ones(3)])
print(sorted({"onnxruntime", "scipy"} & set(sys.modules)))
"""
    result = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    )
    assert result.stdout.strip() == "[]"
