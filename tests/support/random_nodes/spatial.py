"""Convolutions, pooling, resampling, spectra and recurrences."""

import numpy as np

from support.random_nodes.draw import int64
from support.single_node import SingleNode as Node


def geometry(d, rank, *, dilates=True):
    kernel = d.ints(1, 3, rank)
    options = {"kernel_shape": kernel, "strides": d.maybe(d.ints(1, 3, rank))}
    if d.int(0, 2) == 0:
        return options | {"auto_pad": d.pick("SAME_UPPER", "SAME_LOWER", "VALID")}
    pads = d.maybe([d.int(0, size - 1) for size in kernel * 2])
    return options | {"pads": pads, "dilations": d.maybe(d.ints(1, 2, rank)) if dilates else None}


def conv_operands(d):
    rank, group = d.int(1, 3), d.int(1, 3)
    options = geometry(d, rank) | {"group": group}
    inputs, outputs = d.ints(1, 3, 2)
    x = d.floats(d.int(1, 2), group * inputs, *d.ints(5, 8, rank))
    return x, d.floats(group * outputs, inputs, *options["kernel_shape"]), options


def make_conv(d):
    x, w, options = conv_operands(d)
    return Node("Conv", x, w, d.maybe(d.floats(len(w))), opset=d.opset(), **options)


def make_integer_conv(d):
    x, w, options = conv_operands(d)
    x, w, options["opset"] = d.bytes(np.uint8, *x.shape), d.bytes(np.uint8, *w.shape), d.opset(10)
    x_zero, w_zero, y_zero = (d.bytes(np.uint8) for _ in range(3))
    if d.flag():
        return Node("ConvInteger", x, w, d.maybe(x_zero), d.maybe(w_zero), **options)
    scales = d.uniform(0.01, 0.1, *d.pick([], [len(w)]))
    bias = d.maybe(d.integers(-999, 999, len(w), dtype=np.int32))
    inputs = x, d.uniform(0.01, 0.1), x_zero, w, scales, w_zero, d.uniform(0.5, 2), y_zero, bias
    return Node("QLinearConv", *inputs, **options)


def make_conv_transpose(d):
    x, w, options = conv_operands(d)
    w = d.floats(x.shape[1], d.int(1, 3), *w.shape[2:])
    strides = options["strides"] or [1] * (x.ndim - 2)
    options["output_padding"] = d.maybe([d.int(0, stride - 1) for stride in strides])
    if "auto_pad" not in options and d.int(0, 2) == 0:
        sizes = np.subtract(x.shape[2:], 1) * strides + w.shape[2:]
        options |= {"pads": None, "output_shape": [size - d.int(0, 2) for size in sizes.tolist()]}
    bias = d.maybe(d.floats(w.shape[1] * options["group"]))
    return Node("ConvTranspose", x, w, bias, opset=d.opset(), **options)


def make_deform_conv(d):
    x, w = d.floats(2, 4, 5, 6), d.floats(4, 2, 2, 3)
    groups, pad = d.int(1, 2), d.flag()
    size = (4 + 2 * pad, 4 + 2 * pad)
    offset, mask = d.floats(2, groups * 12, *size), d.maybe(d.floats(2, groups * 6, *size))
    options = {"group": 2, "offset_group": groups, "pads": [pad] * 4, "opset": d.opset(19)}
    return Node("DeformConv", x, w, offset, d.maybe(d.floats(4)), mask, **options)


def make_pool(d):
    name, dilates_from, ceils_from, own = d.pick(
        ("MaxPool", 10, 10, {"outputs": d.int(1, 2), "storage_order": d.flag()}),
        ("AveragePool", 19, 10, {"count_include_pad": d.flag()}),
        ("LpPool", 18, 18, {"p": d.int(1, 3)}),
    )
    rank, opset = d.int(1, 3), d.opset()
    options = geometry(d, rank, dilates=opset >= dilates_from) | own
    if opset >= ceils_from and "auto_pad" not in options:
        dilated_average = options.get("count_include_pad") and options["dilations"]
        options["ceil_mode"] = 0 if dilated_average else d.flag()
    if options.get("auto_pad", "").startswith("SAME") and options["strides"]:
        options["strides"] = np.minimum(options["strides"], options["kernel_shape"]).tolist()
    return Node(name, d.floats(2, 2, *d.ints(5, 8, rank)), opset=opset, **options)


def make_resize(d):
    opset, x = d.opset(), d.floats(1, 2, *d.ints(3, 9, 2))
    factors = (1, 1.5, 2, 3) if opset < 10 else (0.4, 0.5, 0.75, 1, 1.5, 2, 2.3)
    scales = np.array([1, 1, d.pick(*factors), d.pick(*factors)], np.float32)
    if opset < 11:
        name = "Upsample" if opset < 10 else "Resize"
        return Node(name, x, scales, mode=d.pick("nearest", "linear"), opset=opset)
    transform = d.pick(
        "half_pixel",
        "half_pixel_symmetric" if opset >= 19 else None,
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
        "tf_crop_and_resize",
    )
    options = {"coordinate_transformation_mode": transform, "opset": opset}
    options |= d.pick(
        {"nearest_mode": d.pick(None, "round_prefer_ceil", "floor", "ceil")},
        {"mode": "linear"},
        {"mode": "cubic", "cubic_coeff_a": d.maybe(-0.5), "exclude_outside": d.flag()},
    )
    if opset >= 18 and "mode" in options:
        options["antialias"] = d.flag()
    roi = d.floats(0)
    if transform == "tf_crop_and_resize":
        roi = np.array([0, 0, *d.uniform(-0.2, 0.4, 2), 1, 1, *d.uniform(0.6, 1.2, 2)], np.float32)
        options["extrapolation_value"] = 7.0
        scales[2:][scales[2:] == 1] = 2
    if d.flag():
        return Node("Resize", x, roi, scales, **options)
    sizes = int64([1, 2, *(size + d.pick(-2, -1, 1, 4, 7) for size in x.shape[2:])])
    return Node("Resize", x, roi, d.floats(0) if opset < 13 else None, sizes, **options)


def make_grid_sample(d):
    opset = d.opset(16)
    mode = d.pick("nearest", *(("linear", "cubic") if opset >= 20 else ("bilinear", "bicubic")))
    rank = d.int(2, 3) if opset >= 20 and mode != "cubic" else 2
    x, grid = d.floats(2, 2, *d.ints(2, 5, rank)), d.floats(2, *d.ints(1, 4, rank), rank)
    options = {"padding_mode": d.pick("zeros", "border", "reflection"), "align_corners": d.flag()}
    return Node("GridSample", x, grid, mode=mode, opset=opset, **options)


def make_region_pool(d):
    x, opset, batches = d.floats(2, 2, 8, 9), d.opset(10, 21), d.integers(0, 1, 3)
    rois = np.hstack([d.uniform(-2, 4, 3, 2), d.uniform(4, 11, 3, 2)])
    options = {"spatial_scale": d.maybe(0.5), "opset": opset}
    if d.int(0, 2) == 0:
        rois = np.hstack([batches[:, None], rois], dtype=np.float32)
        return Node("MaxRoiPool", x, rois, pooled_shape=d.ints(1, 3, 2), **options)
    options |= {"output_height": d.int(1, 3), "output_width": d.int(1, 3)}
    if opset >= 16:
        options["coordinate_transformation_mode"] = d.maybe("output_half_pixel")
    mode, samples = d.pick("avg", "max"), d.int(0, 2)
    return Node("RoiAlign", x, rois, batches, mode=mode, sampling_ratio=samples, **options)


def make_spectrum(d):
    length, opset = d.int(3, 12), d.opset(17)
    if d.flag():
        x = d.floats(2, length, 5, d.int(1, 2))
        onesided = d.flag() if x.shape[3] == 1 else 0
        options = {"onesided": onesided, "inverse": 0 if onesided else d.flag(), "opset": opset}
        return Node("DFT", x, d.maybe(int64(d.int(3, 12))), **options)
    x = d.floats(2, 30, *d.pick([], [1], [2]))
    inputs = int64(d.int(1, 5)), d.maybe(d.floats(length)), int64(length)
    return Node("STFT", x, *inputs, onesided=0 if x.shape[-1] == 2 else d.flag(), opset=opset)


def make_recurrence(d):
    name, gates, functions, own = d.pick(
        ("RNN", 1, 1, {}),
        ("GRU", 3, 2, {"linear_before_reset": d.flag()}),
        ("LSTM", 4, 3, {"input_forget": d.flag()}),
    )
    direction, (steps, batch, width, size) = (
        d.pick(None, "reverse", "bidirectional"),
        d.ints(1, 4, 4),
    )
    ways = 2 if direction == "bidirectional" else 1
    x, w = d.floats(steps, batch, width), d.floats(ways, gates * size, width)
    optional = [
        d.floats(ways, 2 * gates * size),
        d.integers(1, steps, batch, dtype=np.int32),
        d.floats(ways, batch, size),
    ]
    if name == "LSTM":
        optional += [d.floats(ways, batch, size), d.floats(ways, 3 * size)]
    if d.flag():
        choices = "Tanh", "Sigmoid", "Softsign", "Relu"
        own["activations"] = [d.pick(*choices) for _ in range(ways * functions)]
    elif d.flag():
        own["activations"] = [d.pick("HardSigmoid", "ScaledTanh") for _ in range(ways * functions)]
        own["activation_alpha"], own["activation_beta"] = d.uniform(
            0.2, 1, 2, ways * functions
        ).tolist()
    inputs = x, w, 0.5 * d.floats(ways, gates * size, size), *map(d.maybe, optional)
    options = {
        "hidden_size": size,
        "direction": direction,
        "clip": d.maybe(0.8),
        "opset": d.opset(),
    }
    return Node(name, *inputs, outputs=3 if name == "LSTM" else 2, **options, **own)
