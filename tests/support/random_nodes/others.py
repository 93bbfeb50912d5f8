"""Operators that are mostly left to onnx.reference."""

import numpy as np
from onnx import TensorProto

from support.random_nodes.draw import int64
from support.single_node import SingleNode as Node


def make_cast(d):
    x = d.pick(50 * d.uniform(0, 2, 5), d.integers(-300, 300, 5), d.floats(5) > 0)
    to = getattr(TensorProto, d.pick("FLOAT", "FLOAT16", "DOUBLE", "INT32", "UINT8", "BOOL"))
    return Node("Cast", x, to=to, opset=d.opset())


def make_dropout(d):
    return Node("Dropout", d.floats(*d.shape()), outputs=d.int(1, 2), opset=d.opset())


def make_range(d):
    dtype, step = d.pick((np.int64, d.pick(1, -2, 3)), (np.float32, d.pick(0.25, 0.1, -0.3, 1)))
    start, limit = d.ints(-5, 5, 2)
    return Node("Range", dtype(start), dtype(limit), dtype(step), opset=d.opset(11))


def make_variadic(d):
    inputs = [d.floats(*d.pick([], [3], [2, 1], [2, 3])) for _ in range(d.int(1, 4))]
    return Node(d.pick("Sum", "Mean", "Max", "Min"), *inputs, opset=d.opset())


def make_rearrangement(d):
    x, opset = d.floats(2, 8, 4, 6), d.opset(18)
    name, inputs, options = d.pick(
        ("DepthToSpace", [], {"blocksize": 2, "mode": d.pick(None, "CRD")}),
        ("SpaceToDepth", [], {"blocksize": 2}),
        ("Transpose", [], {"perm": d.maybe(d.rng.permutation(4).tolist())}),
        ("Tile", [d.integers(0, 2, 4)], {}),
        ("Trilu", [d.maybe(int64(d.int(-5, 5)))], {"upper": d.flag()}),
        ("Reshape", [int64(d.pick([0, -1], [-1, 0, 3], [384]))], {}),
        ("Shape", [], {"start": d.maybe(d.int(-6, 6)), "end": d.maybe(d.int(-6, 6))}),
        ("Compress", [d.floats(2) > 0], {"axis": d.maybe(d.axis(4))}),
        ("CenterCropPad", [d.integers(1, 9, 2)], {"axes": [-1, 1]}),
        ("ReverseSequence", [d.integers(1, 8, 2)], {"batch_axis": 0, "time_axis": 1}),
        ("Concat", [x], {"axis": d.axis(4)}),
    )
    return Node(name, x, *inputs, opset=opset, **options)


def make_search(d):
    x = d.integers(0, 2, *d.shape(1, 3), dtype=np.float32)
    if d.flag():
        return Node("NonZero", x, opset=d.opset())
    axis = d.maybe(d.axis(x.ndim))
    return Node("Unique", x, axis=axis, sorted=d.flag(), outputs=4, opset=d.opset(11))


def make_einsum(d):
    equation, shapes = d.pick(
        ("bij,bjk->bik", [(2, 3, 4), (2, 4, 5)]),
        ("...ij, ...jk", [(2, 3, 4), (1, 4, 5)]),
        ("ii->i", [(3, 3)]),
        ("ij,j,kj->", [(3, 4), (4,), (2, 4)]),
    )
    inputs = (d.floats(*shape) for shape in shapes)
    return Node("Einsum", *inputs, equation=equation, opset=d.opset(12))


def make_suppression(d):
    centred = d.flag()
    boxes, scores = d.uniform(0.2, 1, 2, 12, 4), d.uniform(0, 1, 2, 2, 12)
    limits = int64([d.int(1, 6)]), d.maybe(d.uniform(0, 0.6, 1)), d.maybe(d.uniform(0, 0.6, 1))
    return Node("NonMaxSuppression", boxes, scores, *limits, center_point_box=centred)


def make_unfolding(d):
    if d.flag():
        x, size = d.floats(1, 2, 2, 2), d.pick(None, int64([1, 2, 4, 4]))
        indices = d.rng.permutation(32)[:8].reshape(x.shape)
        options = {"kernel_shape": [2, 2], "strides": [2, 2], "opset": d.opset(9, 21)}
        return Node("MaxUnpool", x, indices, *([] if size is None else [size]), **options)
    pad, stride = d.flag(), d.int(1, 2)
    x = d.floats(2, 8, ((3 + 2 * pad) // stride + 1) ** 2)
    return Node("Col2Im", x, int64([5, 5]), int64([2, 2]), pads=[pad] * 4, strides=[stride] * 2)


def make_generator(d):
    name = d.pick("HannWindow", "HammingWindow", "BlackmanWindow", "AffineGrid", "EyeLike")
    if name == "EyeLike":
        return Node(name, d.floats(3, 4), k=d.int(-2, 2), opset=d.opset())
    if name == "AffineGrid":
        size = int64([2, 1, *d.ints(2, 5, 2)])
        return Node(name, d.floats(2, 2, 3), size, align_corners=d.flag(), opset=d.opset(20))
    return Node(name, int64(d.int(2, 20)), periodic=d.flag(), opset=d.opset(17))


def make_loss(d):
    rest = d.shape(0, 2)
    inputs = d.floats(3, 4, *rest), d.integers(0, 3, 3, *rest), *d.pick([], [d.uniform(0.1, 1, 4)])
    name = d.pick("NegativeLogLikelihoodLoss", "SoftmaxCrossEntropyLoss")
    options = {"reduction": d.pick(None, "sum", "none"), "ignore_index": d.maybe(1)}
    return Node(name, *inputs, opset=d.opset(13), **options)


def make_standard_attention(d):
    queries, keys, past = d.int(1, 4), d.int(1, 4), d.pick(0, 2)
    heads = d.pick(1, 2, 4)
    inputs = [d.floats(2, 4, queries, 8), *d.floats(2, 2, heads, keys, 8)]
    mask = d.floats(*d.pick([], [2, 1], [2, 4]), queries, keys + past)
    inputs += [d.pick(None, mask, mask > -0.5), *(d.floats(2, 2, heads, past, 8) if past else [])]
    options = {
        "is_causal": d.flag() * (queries > 1 or keys == 1),
        "scale": d.maybe(0.2),
        "softcap": d.maybe(1.5),
    }
    return Node("Attention", *inputs, outputs=3 if past else 1, opset=d.opset(23), **options)
