"""Elementwise operators, reductions, normalisations, indexing and products."""

import numpy as np

from support.random_nodes.draw import int64
from support.single_node import SingleNode as Node

UNARY = {
    9: "Abs Acos Asinh Atan Ceil Cos Cosh Erf Exp Floor IsNaN Log Neg Reciprocal Relu Sigmoid Sign"
    " Sin Softplus Softsign Sqrt Tan Tanh",
    11: "Round IsInf",
    14: "HardSwish",
    18: "Mish",
    20: "Gelu",
}
REDUCTIONS = ["L1", "L2", "LogSum", "LogSumExp", "Max", "Mean", "Min", "Prod", "Sum", "SumSquare"]


def make_unary(d):
    first, name = d.pick(*((key, name) for key, names in UNARY.items() for name in names.split()))
    return Node(name, 3 * d.floats(*d.shape(0)), opset=d.opset(first))


def make_activation(d):
    name = d.pick("Elu", "Selu", "Celu", "LeakyRelu", "ThresholdedRelu", "HardSigmoid")
    alpha = d.pick(None, 0.3, 2.0)
    return Node(name, d.floats(*d.shape(0)), alpha=alpha, opset=d.opset(12))


def make_binary(d):
    name = d.pick("Add", "Sub", "Mul", "Div", "Pow", "Max", "Min", "Mod", "Less", "Equal", "PRelu")
    shape = d.shape(0)
    other = [d.pick(1, size) for size in shape[d.int(0, len(shape)) :]]
    if name != "PRelu" and d.flag():
        a, b = d.integers(-9, 9, *shape), d.integers(1, 3, *other) * d.pick(1, -1)
        a = np.where(a == 0, 1, a)
    else:
        a, b = d.floats(*shape), d.floats(*other)
    fmod = (1 if a.dtype.kind == "f" else d.flag()) if name == "Mod" else None
    return Node(name, a, b, fmod=fmod, opset=d.opset(12))


def make_clip(d):
    opset, x = d.opset(), d.floats(*d.shape())
    x.flat[0] = d.pick(np.inf, -np.inf, 0)
    low, high = d.maybe(np.float32(-0.5)), d.maybe(np.float32(0.25))
    if opset < 11:
        return Node("Clip", x, min=low and float(low), max=high and float(high), opset=opset)
    return Node("Clip", x, low, high, opset=opset)


def make_reduction(d):
    name, opset, shape = d.pick(*REDUCTIONS), d.opset(), d.shape()
    x = d.uniform(0.1, 2, *shape)
    if "Log" not in name and name != "Prod" and d.flag():
        x = d.integers(-9, 9, *shape, dtype=np.int32)
    axes, options = d.maybe(d.axes(len(shape), opset)), {"keepdims": d.flag(), "opset": opset}
    if opset >= (13 if name == "Sum" else 18):
        return Node(f"Reduce{name}", x, int64(axes), noop_with_empty_axes=d.flag(), **options)
    return Node(f"Reduce{name}", x, axes=axes, **options)


def make_softmax(d):
    opset, shape = d.opset(), d.shape(2)
    axis = d.maybe(d.axis(len(shape), opset))
    return Node(
        d.pick("Softmax", "LogSoftmax", "Hardmax"), d.floats(*shape), axis=axis, opset=opset
    )


def make_ranking(d):
    opset, shape = d.opset(), d.shape()
    x, axis = d.integers(0, 3, *shape, dtype=np.float32), d.axis(len(shape), opset)
    if d.flag():
        last = d.flag() if opset >= 12 else None
        name = d.pick("ArgMax", "ArgMin")
        return Node(name, x, axis=axis, keepdims=d.flag(), select_last_index=last, opset=opset)
    k = d.int(1, shape[axis])
    if opset < 10:
        return Node("TopK", x, k=k, axis=axis, outputs=2, opset=opset)
    largest = d.flag() if opset >= 11 else None
    return Node("TopK", x, int64([k]), axis=axis, largest=largest, outputs=2, opset=opset)


def make_cumulative_sum(d):
    shape = d.shape()
    axis = int64(d.axis(len(shape))).reshape(d.pick((), (1,)))
    options = {"exclusive": d.flag(), "reverse": d.flag(), "opset": d.opset(11)}
    return Node("CumSum", d.floats(*shape), axis, **options)


def make_channel_normalisation(d):
    x = d.floats(2, 6, *d.ints(2, 4, d.int(1, 3)))
    scale, bias, epsilon = d.floats(6), d.floats(6), d.maybe(0.1)
    name, inputs, options = d.pick(
        ("BatchNormalization", [scale, bias, d.floats(6), d.uniform(0.1, 2, 6)], {"momentum": 0.8}),
        ("InstanceNormalization", [scale, bias], {}),
        ("GroupNormalization", [scale, bias], {"num_groups": d.pick(1, 2, 3), "opset": 21}),
    )
    return Node(name, x, *inputs, epsilon=epsilon, **{"opset": d.opset()} | options)


def make_layer_normalisation(d):
    x = d.floats(*d.shape(1, 3), 8)
    axis = d.axis(x.ndim)
    scale = d.floats(*x.shape[axis:])
    name, bias, opset, outputs = d.pick(
        ("LayerNormalization", d.maybe(d.floats(*scale.shape)), d.opset(), d.pick(1, 3)),
        ("RMSNormalization", None, 23, 1),
        ("SimplifiedLayerNormalization", None, d.opset(), 1),
    )
    inputs = [x, scale] if bias is None else [x, scale, bias]
    return Node(name, *inputs, axis=axis, epsilon=d.maybe(0.1), opset=opset, outputs=outputs)


def make_other_normalisation(d):
    x = d.floats(2, 5, 3, 4)
    name, options = d.pick(
        ("LRN", {"size": d.pick(1, 3, 5), "alpha": 0.3, "beta": d.maybe(0.5)}),
        ("LpNormalization", {"axis": d.axis(4), "p": d.int(1, 2)}),
        ("MeanVarianceNormalization", {"axes": d.maybe([1, 2, 3])}),
        (d.pick("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"), {}),
    )
    return Node(name, x, opset=d.opset(9, 21), **options)


def make_reshaping(d):
    opset, shape = d.opset(), d.ints(0, 3, d.int(1, 3))
    name = d.pick("Squeeze", "Unsqueeze", "Flatten", "Expand")
    if name == "Flatten":
        return Node(name, d.floats(*shape), axis=d.axis(len(shape), opset), opset=opset)
    if name == "Expand":
        x = d.floats(*(d.pick(1, size) for size in shape))
        return Node(name, x, int64([2, *(d.pick(1, size) for size in shape)]), opset=opset)
    axes = d.axes(len(shape), opset)
    for axis in axes:
        shape[axis] = 1
    x = d.floats(*shape) if name == "Squeeze" else d.floats(*shape).squeeze(tuple(axes))
    if opset < 13:
        return Node(name, x, axes=axes, opset=opset)
    return Node(name, x, int64(axes), opset=opset)


def make_slice(d):
    opset, x = d.opset(), d.floats(*d.shape())
    axes = d.axes(x.ndim, opset)
    starts, ends = d.ints(-7, 7, len(axes)), d.ints(-7, 7, len(axes))
    if opset < 10:
        return Node("Slice", x, starts=starts, ends=ends, axes=axes, opset=opset)
    steps = d.maybe([d.pick(-2, -1, 1, 3) for _ in axes])
    return Node("Slice", x, *map(int64, (starts, ends, axes, steps)), opset=opset)


def make_pad(d):
    opset, x = d.opset(), d.floats(*d.ints(4, 6, d.int(1, 3)))
    mode = d.pick("constant", "edge", "reflect", "wrap" if opset >= 19 else None)
    pads = d.ints(-1, 2, 2 * x.ndim)
    if opset < 11:
        return Node("Pad", x, pads=pads, mode=mode, value=d.maybe(1.5), opset=opset)
    value = d.maybe(d.floats(*d.pick((), (1,))))
    return Node("Pad", x, int64(pads), value, mode=mode, opset=opset)


def make_split(d):
    opset, x = d.opset(), d.floats(6, 6)
    sizes, options = d.pick([1, 5], [2, 0, 4], [6]), {"axis": d.axis(2, opset), "opset": opset}
    if opset < 13:
        return Node("Split", x, split=d.maybe(sizes), outputs=len(sizes), **options)
    if opset >= 18 and d.flag():
        return Node("Split", d.floats(7, 8), num_outputs=3, outputs=3, **options)
    return Node("Split", x, int64(sizes), outputs=len(sizes), **options)


def make_gather(d):
    x, opset = d.floats(*d.ints(3, 4, d.int(2, 4))), d.opset(12)
    name = d.pick("Gather", "GatherElements", "GatherND")
    if name == "GatherND":
        batch = d.int(0, x.ndim - 1)
        shape = [*x.shape[:batch], *d.shape(0, 2), d.int(1, x.ndim - batch)]
        return Node(name, x, d.integers(-3, 2, *shape), batch_dims=batch, opset=opset)
    shape = d.shape(0, 2) if name == "Gather" else d.ints(1, 3, x.ndim)
    return Node(name, x, d.integers(-3, 2, *shape), axis=d.axis(x.ndim), opset=opset)


def make_scatter(d):
    x, opset = d.floats(4, 4, 3), d.opset()
    reduction = d.pick(None, "add", "mul", "max", "min") if opset >= 18 else None
    rows = d.integers(-4, 3, 3) if reduction else d.rng.permutation(4)[:3]
    if opset >= 11 and d.flag():
        indices = np.stack([rows, d.integers(0, 3, 3)], 1)[:, : d.int(1, 2)].copy()
        updates = d.floats(3, *x.shape[indices.shape[1] :])
        return Node("ScatterND", x, indices, updates, reduction=reduction, opset=opset)
    axis = d.int(0, 1)
    indices = np.tile(rows[:, None, None], (1, 2, 2)).swapaxes(0, axis).copy()
    name, updates = "ScatterElements" if opset >= 11 else "Scatter", d.floats(*indices.shape)
    return Node(name, x, indices, updates, axis=axis, reduction=reduction, opset=opset)


def make_one_hot(d):
    indices = d.integers(-6, 6, *d.shape(1, 3))
    options = {"axis": d.axis(indices.ndim + 1), "opset": d.opset(11)}
    return Node("OneHot", indices, int64(d.pick(4, [4])), d.floats(2), **options)


def make_product(d):
    m, k, n = d.ints(1, 6, 3)
    if d.flag():
        a, b = d.pick([k], [m, k], [2, 3, m, k]), d.pick([k], [k, n], [3, k, n])
        return Node("MatMul", d.floats(*a), d.floats(*b), opset=d.opset())
    trans_a, trans_b = d.flag(), d.flag()
    a, b = d.floats(*[m, k][:: 1 - 2 * trans_a]), d.floats(*[k, n][:: 1 - 2 * trans_b])
    c = d.floats(*d.pick([], [n], [m, 1], [m, n]))
    scales = {"alpha": d.maybe(0.5), "beta": d.pick(None, 0.0, 2.0)}
    return Node("Gemm", a, b, c, transA=trans_a, transB=trans_b, opset=d.opset(), **scales)


def make_quantisation(d):
    opset, x, dtype = d.opset(10), d.floats(3, 5, 4), d.pick(np.uint8, np.int8)
    axis = d.maybe(d.axis(3)) if opset >= 13 else None
    shape, block = [] if axis is None else [x.shape[axis]], None
    if axis is not None and opset >= 21 and d.flag():
        shape, block = list(x.shape), 2
        shape[axis] = (shape[axis] + 1) // 2
    parameters = d.uniform(0.005, 0.1, *shape), d.bytes(dtype, *shape)
    options = {"axis": axis, "block_size": block, "opset": opset}
    return d.pick(
        Node("QuantizeLinear", x * d.pick(1, 1e12), *parameters, **options),
        Node("DequantizeLinear", d.bytes(dtype, *x.shape), *parameters, **options),
        Node("DynamicQuantizeLinear", x + d.pick(-9, 0, 9), outputs=3, opset=d.opset(11)),
    )


def make_integer_product(d):
    (m, k, n), dtype = d.ints(1, 9, 3), d.pick(np.uint8, np.int8)
    a, b, columns = d.bytes(np.uint8, *d.shape(0, 2), m, k), d.bytes(dtype, k, n), d.pick([], [n])
    a_zero, b_zero, opset = d.bytes(np.uint8), d.bytes(dtype, *columns), d.opset(10)
    if d.flag():
        return Node("MatMulInteger", a, b, d.maybe(a_zero), d.maybe(b_zero), opset=opset)
    left, right = (a, d.uniform(0.01, 0.1), a_zero), (b, d.uniform(0.01, 0.1, *columns), b_zero)
    return Node("QLinearMatMul", *left, *right, d.uniform(0.2, 1), d.bytes(np.uint8), opset=opset)
