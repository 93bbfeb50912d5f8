"""Small models, and their copies as onnxruntime's own quantisers write them."""

import numpy as np
import onnx

from nanscope.engine.models.providers import runtime
from support.layers import with_weights

CHANNELS = 6


def conv_stack(seed, depth, spoiled):
    """Conv and Relu layers. One has a huge weight, which reads only a dead channel."""
    rng, arrays, lines = np.random.default_rng(seed), {}, []
    for n in range(depth):
        arrays[f"w{n}"] = rng.normal(0, (2 / 9 / CHANNELS) ** 0.5, (CHANNELS, CHANNELS, 3, 3))
        arrays[f"b{n}"] = rng.normal(0.1, 0.1, CHANNELS)
        arrays[f"w{n}"][0], arrays[f"b{n}"][0] = 0.01, -3
        lines += [
            f"[conv{n}] c{n} = Conv<pads = [1, 1, 1, 1]>({f'r{n - 1}' if n else 'x'}, w{n}, b{n})",
            f"[relu{n}] r{n} = Relu(c{n})",
        ]
    arrays[f"w{spoiled}"][1:, 0, 1, 1] = rng.uniform(40, 80)
    shape = f"float[N, {CHANNELS}, 8, 8]"
    text = f"g ({shape} x) => ({shape} r{depth - 1}) {{ {' '.join(lines)} }}"
    return with_weights(text, {name: x.astype(np.float32) for name, x in arrays.items()})


def pictures(seed, count=3):
    images = np.random.default_rng(seed).normal(size=(count, 2, CHANNELS, 8, 8))
    images[:, :, 0] = 0
    return [{"x": image} for image in images.astype(np.float32)]


def quantised(folder, model, sets, how, name="b.onnx", **options):
    """The paths of a model and its copy. `how` is "dynamic", "QDQ" or "QOperator"."""
    runtime()
    from onnxruntime import quantization

    paths = folder / "a.onnx", folder / name
    onnx.save(model, paths[0])
    unsigned = quantization.QuantType.QUInt8
    if how == "dynamic":
        quantization.quantize_dynamic(*paths, weight_type=unsigned, **options)
        return paths

    class Reader(quantization.CalibrationDataReader):
        batches = iter(sets)

        def get_next(self):
            return next(self.batches, None)

    style = quantization.QuantFormat[how]
    types = {"activation_type": unsigned, "weight_type": unsigned}
    quantization.quantize_static(*paths, Reader(), quant_format=style, **types, **options)
    return paths


def in_four_bits(model):
    """A copy with MatMulNBits for each MatMul, whose weights have 16 rows: one block."""
    copy = onnx.ModelProto.FromString(model.SerializeToString())
    stored = {tensor.name: tensor for tensor in copy.graph.initializer}
    for node in (node for node in copy.graph.node if node.op_type == "MatMul"):
        tensor = stored[node.input[1]]
        columns = onnx.numpy_helper.to_array(tensor).T
        scales = np.abs(columns).max(axis=1) / 7
        levels = (np.round(columns / scales[:, None]) + 8).astype(np.uint8)
        parts = {"Q4": (levels[:, ::2] | levels[:, 1::2] << 4)[:, None], "scales": scales}
        node.input[1:] = [f"{tensor.name}_{part}" for part in parts]
        copy.graph.initializer.remove(tensor)
        copy.graph.initializer.extend(
            map(onnx.numpy_helper.from_array, parts.values(), node.input[1:])
        )
        node.op_type, node.domain, node.name = "MatMulNBits", "com.microsoft", f"{node.name}_Q4"
        sizes = {"K": 16, "N": len(columns), "bits": 4, "block_size": 16}
        node.attribute.extend(onnx.helper.make_attribute(*size) for size in sizes.items())
    copy.opset_import.add(domain="com.microsoft", version=1)
    return copy


def worst_error(a, b, sets):
    """Of B's first output against A's, by plain onnxruntime."""
    sessions = [runtime().InferenceSession(x, providers=["CPUExecutionProvider"]) for x in (a, b)]
    pairs = ([session.run(None, one)[0] for session in sessions] for one in sets)
    return max(float(np.linalg.norm(ours - exact) / np.linalg.norm(exact)) for exact, ours in pairs)
