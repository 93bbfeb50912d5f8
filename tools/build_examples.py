"""Write the files in assets/examples. Usage: python tools/build_examples.py"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

FOLDER = Path(__file__).parents[1] / "assets" / "examples"
TOKENS, WIDTH, HIDDEN = 24, 48, 96
# Trained transformers put huge values in a few channels of a few tokens.
LOUD_TOKENS, LOUD_CHANNELS = [5, 17], [11, 30, 31]


class Builder:
    def __init__(self, dtype: type) -> None:
        self.dtype = dtype
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def weight(self, name: str, values: object) -> str:
        # Rounded to float16 in both models, so that they differ only in their arithmetic.
        rounded = np.asarray(values, np.float16).astype(self.dtype)
        self.weights.append(numpy_helper.from_array(rounded, name))
        return name

    def node(self, name: str, *inputs: str, **attributes: object) -> str:
        operator = name.rpartition("/")[2].partition("_")[0]
        output = f"{name}_output"
        self.nodes.append(helper.make_node(operator, inputs, [output], name, **attributes))
        return output

    def linear(self, scope: str, x: str, matrix: np.ndarray) -> str:
        name = scope.strip("/").replace("/", ".")
        return self.node(f"{scope}/MatMul", x, self.weight(f"{name}.weight", matrix))

    def rms_norm(self, scope: str, x: str) -> str:
        square = self.node(f"{scope}/Pow", x, "two")
        mean = self.node(f"{scope}/ReduceMean", square, axes=[-1])
        root = self.node(f"{scope}/Sqrt", self.node(f"{scope}/Add", mean, "epsilon"))
        return self.node(f"{scope}/Div", x, root)


def transformer(dtype: type) -> onnx.ModelProto:
    rng = np.random.default_rng(0)

    def matrix(rows: int, columns: int) -> np.ndarray:
        return rng.normal(0, rows**-0.5, (rows, columns))

    b = Builder(dtype)
    b.weight("two", 2)
    b.weight("epsilon", 1e-4)
    x = b.node("/Cast", "tokens", to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))
    normed = b.rms_norm("/attn_norm", x)
    q, k, v = (b.linear(f"/attn/{part}", normed, matrix(WIDTH, WIDTH)) for part in "qkv")
    scores = b.node("/attn/MatMul", q, b.node("/attn/Transpose", k, perm=[0, 2, 1]))
    scores = b.node("/attn/Mul", scores, b.weight("attn.scale", WIDTH**-0.5))
    mask = b.weight("attn.causal_mask", np.triu(np.full((TOKENS, TOKENS), -np.inf), 1))
    attention = b.node("/attn/Softmax", b.node("/attn/Add", scores, mask), axis=-1)
    mixed = b.linear("/attn/out", b.node("/attn/MatMul_1", attention, v), matrix(WIDTH, WIDTH))
    x = b.node("/Add", x, mixed)

    up, down = matrix(WIDTH, HIDDEN), matrix(HIDDEN, WIDTH)
    up[:, 0] = 0
    up[0, 0] = 6  # one hidden unit fires on the loud tokens
    down[0, LOUD_CHANNELS] = [18, -12, 10]
    hidden = b.node("/mlp/Relu", b.linear("/mlp/up", b.rms_norm("/mlp_norm", x), up))
    x = b.node("/Add_1", x, b.linear("/mlp/down", hidden, down))
    b.node("/Cast_1", b.rms_norm("/final_norm", x), to=onnx.TensorProto.FLOAT)
    b.nodes[-1].output[0] = "hidden"

    inputs, outputs = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, ["batch", TOKENS, WIDTH])]
        for name in ("tokens", "hidden")
    )
    graph = helper.make_graph(b.nodes, "transformer_block", inputs, outputs, b.weights)
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    for name in (x, "/mlp/down/MatMul_output", "/final_norm/Pow_output", "/final_norm/Div_output"):
        named = helper.make_tensor_value_info(name, element, ["batch", "token", "channel"])
        graph.value_info.append(named)
    return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])


def tokens() -> np.ndarray:
    x = np.random.default_rng(1).normal(0, 1, (1, TOKENS, WIDTH)).astype(np.float32)
    x[:, :, 0] = -np.abs(x[:, :, 0]) - 0.5
    x[:, LOUD_TOKENS, 0] = 14
    return x


def checkpoint() -> dict[str, np.ndarray]:
    """Weights that grow with depth, and three ways for a checkpoint to go bad."""
    rng = np.random.default_rng(2)
    shapes = {"attn.weight": (64, 64), "mlp.weight": (128, 64), "norm.weight": (64,)}
    tensors = {
        f"layers.{layer}.{name}": rng.normal(0, 0.05 * 3**layer, shape).astype(np.float16)
        for layer in range(4)
        for name, shape in shapes.items()
    }
    tensors["layers.1.attn.weight"][41, 17] = np.nan
    tensors["layers.3.mlp.weight"][77] = np.nan
    tensors["layers.3.mlp.weight"][[12, 30, 101], 9] = [np.inf, -np.inf, np.inf]
    return tensors


def main() -> None:
    for name, dtype in (("transformer_fp16", np.float16), ("transformer_fp32", np.float32)):
        model = transformer(dtype)
        onnx.checker.check_model(model, full_check=True)
        onnx.save(model, FOLDER / f"{name}.onnx")
    np.savez(FOLDER / "transformer_inputs.npz", tokens=tokens())
    np.savez_compressed(FOLDER / "checkpoint.npz", **checkpoint())


if __name__ == "__main__":
    main()
