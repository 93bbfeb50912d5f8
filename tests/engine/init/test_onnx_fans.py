import pytest

from nanscope.engine.init.onnx_fans import find_uses
from support.models import parse


def use(body, shape, *, functions=""):
    text = f"g (float x, float w, bool c) => (float y) {{ {body} }} {functions}"
    return find_uses(parse(text, imports='"local": 1'), {"w": shape}).get("w")


@pytest.mark.parametrize(
    ("body", "shape", "fans"),
    [
        ("y = MatMul(x, w)", (3, 5), (3, 5)),
        ("y = MatMul(w, x)", (3, 5), (5, 3)),
        ("y = Gemm(x, w)", (3, 5), (3, 5)),
        ("y = Gemm<transB=1>(x, w)", (3, 5), (5, 3)),
        ("y = Gemm<transA=1>(x, w)", (3, 5), (3, 5)),
        ("y = Gemm<transA=1>(w, x)", (3, 5), (3, 5)),
        ("y = Conv(x, w)", (8, 4, 3, 3), (36, 72)),
        ("y = ConvTranspose(x, w)", (8, 4, 3, 3), (72, 36)),
        ("y = LSTM<hidden_size=4>(x, w, x)", (1, 16, 7), (7, 16)),
        ("t = Transpose(w) y = MatMul(x, t)", (3, 5), (5, 3)),
        ("h = Cast<to=10>(w) t = Transpose<perm=[0, 1]>(h) y = MatMul(x, t)", (3, 5), (3, 5)),
        ("e = Gather(w, x) t = Transpose(w) y = MatMul(e, t)", (100, 5), (5, 100)),
        (
            "y = If(c) <then_branch = a () => (float p) { p = MatMul(x, w) },"
            " else_branch = b () => (float q) { q = Identity(x) }>",
            (3, 5),
            (3, 5),
        ),
    ],
)
def test_the_node_that_uses_a_weight_decides_its_fans(body, shape, fans):
    assert use(body, shape).fans == fans


def test_a_weight_is_followed_into_a_function():
    dense = '<domain: "local", opset_import: ["": 18]> Dense (a, b) => (r) { r = MatMul(a, b) }'
    found = use("y = local.Dense(x, w)", (3, 5), functions=dense)
    assert (found.node, found.op_type, found.fans) == ("r", "MatMul", (3, 5))


@pytest.mark.parametrize("body", ["y = Gather(w, x)", "y = Gemm(x, x, w)", "y = Conv(w, x)"])
def test_a_tensor_that_is_no_weight_has_no_fans(body):
    assert use(body, (3, 5)) is None
