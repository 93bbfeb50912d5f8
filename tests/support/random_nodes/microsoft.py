"""The com.microsoft operators, for which onnxruntime is the specification."""

from functools import partial

import numpy as np

from support.random_nodes.draw import int64
from support.random_nodes.spatial import conv_operands
from support.single_node import MICROSOFT, SingleNode

Node = partial(SingleNode, domain=MICROSOFT)


def make_fused_gelu(d):
    x, bias = 3 * d.floats(*d.shape(1, 2), 6), d.floats(6)
    return d.pick(
        Node("Gelu", x),
        Node("BiasGelu", x, bias),
        Node("FastGelu", x, d.maybe(bias)),
        Node("QuickGelu", x, alpha=d.maybe(1.0)),
    )


def make_fused_matmul(d):
    flags = {key: d.flag() for key in ("transA", "transB", "transBatchA", "transBatchB")}
    m, k, n = d.ints(1, 5, 3)
    operands = []
    for side, matrix in (("A", [m, k]), ("B", [k, n])):
        first, last = matrix[::-1] if flags[f"trans{side}"] else matrix
        batch_inside = flags[f"transBatch{side}"]
        operands.append(d.floats(*([first, 2, 3] if batch_inside else [2, 3, first]), last))
    return Node("FusedMatMul", *operands, alpha=d.maybe(0.3), **flags)


def make_fused_activation(d):
    name, parameters = d.pick(
        ("Relu", []),
        ("Tanh", []),
        ("Sigmoid", []),
        ("LeakyRelu", [0.1]),
        ("HardSigmoid", [0.3, 0.4]),
    )
    if d.flag():
        named = dict(zip(("activation_alpha", "activation_beta"), parameters, strict=False))
        inputs = d.floats(3, 4), d.floats(5, 4), d.floats(5)
        return Node("FusedGemm", *inputs, activation=name, transB=1, alpha=0.5, **named)
    name, parameters = d.pick((name, parameters), ("Clip", [0.0, 1.5]))
    x, w, options = conv_operands(d)
    (y,) = SingleNode("Conv", x, w, **options).on_onnxruntime()
    inputs = x, w, d.maybe(d.floats(len(w))), d.maybe(d.floats(*y.shape))
    return Node(
        "FusedConv", *inputs, activation=name, activation_params=parameters or None, **options
    )


def make_skip_normalisation(d):
    x, skip = d.floats(2, 3, 8), d.floats(*d.pick([2, 3, 8], [1, 3, 8], [3, 8]))
    name, biases = d.pick(("SkipLayerNormalization", 2), ("SkipSimplifiedLayerNormalization", 1))
    inputs = x, skip, d.floats(8), *(d.maybe(d.floats(8)) for _ in range(biases))
    return Node(name, *inputs, epsilon=d.maybe(0.1), outputs=d.pick(1, 4, ["y", "", "", "sum"]))


def make_embedding(d):
    def ids(size, batch=2):
        return d.integers(0, size - 1, batch, 4, dtype=np.int32)

    segment_ids, segments = d.pick((None, None), (ids(2), d.floats(2, 8)))
    mask = d.maybe((np.arange(4) < d.integers(1, 4, 2, 1)).astype(np.int32))
    tables = d.floats(9, 8), d.floats(6, 8), segments, d.floats(8), d.floats(8)
    inputs = ids(9), segment_ids, *tables, mask, d.maybe(ids(6, d.int(1, 2)))
    return Node("EmbedLayerNormalization", *inputs, epsilon=d.maybe(0.1), outputs=d.int(2, 3))


def key_mask(d, queries, keys):
    """Any form of mask for a batch of 2, which leaves every query the first key."""
    ends, dense = d.integers(1, keys, 2), d.integers(0, 1, 2, queries, keys)
    dense[..., 0] = 1
    mask = d.pick(None, ends, np.concatenate([ends, [0, 0]]), dense[:, 0], dense)
    return None if mask is None else mask.astype(np.int32)


def attention_options(d):
    return {"num_heads": 2, "unidirectional": d.flag(), "scale": d.maybe(0.3)}


def make_attention(d):
    steps, past_steps = d.int(1, 4), d.pick(0, 3)
    sizes = None if past_steps else d.maybe([8, 8, 4])
    width, keys = sum(sizes or [24]), steps + past_steps
    past = d.floats(2, 2, 2, past_steps, 4) if past_steps else None
    bias = None if past_steps else d.maybe(d.floats(d.int(1, 2), d.int(1, 2), steps, keys))
    options = attention_options(d) | {"outputs": 2 if past_steps else 1}
    x, mask = d.floats(2, steps, 6), key_mask(d, steps, keys)
    if sizes is None and bias is None and d.flag():
        operands = d.bytes(np.uint8, *x.shape), d.bytes(np.int8, 6, width), d.floats(width)
        scales = d.uniform(0.005, 0.01), d.uniform(0.005, 0.01, *d.pick([], [width]))
        zeros = d.bytes(np.uint8), d.bytes(np.int8)
        return Node("QAttention", *operands, *scales, mask, *zeros, past, **options)
    inputs = x, 0.5 * d.floats(6, width), d.floats(width), mask, past, bias
    return Node("Attention", *inputs, qkv_hidden_sizes=sizes, **options)


def make_multi_head_attention(d):
    steps, past_steps = d.int(1, 4), d.pick(0, 3)
    new = d.pick(steps, 5)
    keys, projected = new + past_steps, [d.floats(2, size, 8) for size in (steps, new, new)]
    past = [d.floats(2, 2, past_steps, 4) if past_steps else None for _ in range(2)]
    mask = key_mask(d, steps, keys)
    mask = None if mask is not None and mask.shape == (4,) else mask
    biases = d.maybe(d.floats(24)), mask, d.maybe(d.floats(1, 2, steps, keys))
    options = attention_options(d) | {"outputs": 3 if past_steps else 1}
    options["unidirectional"] &= new == steps
    return Node("MultiHeadAttention", *projected, *biases, *past, **options)


def make_rotary_embedding(d):
    x, partial_size = d.floats(*d.pick([2, 3, 16], [2, 2, 3, 8])), d.maybe(4)
    positions = d.pick(d.integers(0, 8, 2, 3), int64([d.int(0, 5)]))
    caches = d.floats(2, 9, (partial_size or 8) // 2)
    options = {"rotary_embedding_dim": partial_size, "num_heads": partial_size and 2}
    return Node("RotaryEmbedding", x, positions, *caches, interleaved=d.flag(), **options)


def make_group_query_attention(d):
    steps, past_steps = d.pick((4, 0), (1, 5), (3, 2))
    batch, total = 1 if steps == 3 else 2, steps + past_steps
    operands = [d.floats(batch, steps, heads * 16) for heads in (4, 2, 2)]
    if d.flag():
        operands = [np.concatenate(operands, 2), None, None]
    past = d.floats(2, batch, 2, past_steps, 16) if past_steps else (None, None)
    last = d.integers(1 if steps == 1 else total - 1, total - 1, batch, dtype=np.int32)
    rotary = d.flag()
    inputs = *operands, *past, last, np.int32(total), *(d.uniform(-1, 1, 2, 9, 8) if rotary else ())
    options = {"num_heads": 4, "kv_num_heads": 2, "scale": d.maybe(0.3), "softcap": d.maybe(2.0)}
    options |= {
        "do_rotary": rotary,
        "rotary_interleaved": d.flag(),
        "local_window_size": d.maybe(2),
    }
    return Node("GroupQueryAttention", *inputs, outputs=3, **options)


def make_wide_quantisation(d):
    x, parameters = (
        d.floats(3, 4),
        (d.uniform(1e-5, 1e-3, 4), d.integers(0, 999, 4, dtype=np.uint16)),
    )
    if d.flag():
        return Node("QuantizeLinear", x, *parameters, axis=1)
    return Node(
        "DequantizeLinear", d.integers(0, 65535, 3, 4, dtype=np.uint16), *parameters, axis=1
    )


def make_quantised_matmul(d):
    dtype, columns = d.pick(np.uint8, np.int8), d.pick([], [1], [5])
    b, scale = d.bytes(dtype, 7, 5), d.uniform(0.001, 0.01, *columns)
    zero, bias = d.maybe(d.bytes(dtype, *columns)), d.maybe(d.floats(5))
    if d.flag():
        return Node("DynamicQuantizeMatMul", d.floats(2, 3, 7), b, scale, zero, bias)
    a, a_scale, a_zero = d.bytes(np.uint8, 2, 3, 7), d.uniform(0.01, 0.1), d.bytes(np.uint8)
    return Node("MatMulIntegerToFloat", a, b, a_scale, scale, d.maybe(a_zero), zero, bias)


def make_matmul_n_bits(d):
    k, n, bits, size = d.int(10, 100), d.int(1, 6), d.pick(2, 4, 8), d.pick(16, 32)
    blocks = -(-k // size)
    b, scales = d.bytes(np.uint8, n, blocks, size * bits // 8), d.uniform(0.001, 0.01, n, blocks)
    zero = d.maybe(d.bytes(np.uint8, n, -(-blocks * bits // 8)))
    if bits == 4 and d.flag():
        zero = d.uniform(0, 15, n, blocks)
    inputs = d.floats(2, 3, k), b, scales, zero, None, d.maybe(d.floats(n))
    return Node("MatMulNBits", *inputs, K=k, N=n, bits=bits, block_size=size)


def make_attention_with_sinks(d):
    node = make_group_query_attention(d)
    batch, steps, total = *node.inputs[0].shape[:2], int(node.inputs[6])
    inputs = [*node.inputs, None, None][:9]
    positions = d.maybe(d.integers(0, 8, batch, steps)) if node.attributes["do_rotary"] else None
    bias = d.maybe(d.floats(d.pick(1, batch), d.pick(1, 4), steps, total))
    options = node.attributes | {"smooth_softmax": d.flag(), "outputs": 3}
    return Node("GroupQueryAttention", *inputs, positions, bias, d.maybe(d.floats(4)), **options)


def make_left_padded_attention(d):
    steps = d.int(2, 5)
    mask = (np.arange(steps) >= d.integers(0, steps - 1, 2, 1)).astype(np.int32)
    lowest = float(np.finfo(np.float32).min)
    options = {"mask_filter_value": d.pick(lowest, -3.4e38, -1e30, -np.inf), "unidirectional": 1}
    bias = d.maybe(d.floats(1, 2, steps, steps))
    return Node(
        "MultiHeadAttention", *d.floats(3, 2, steps, 8), None, mask, bias, num_heads=2, **options
    )


def make_gather_block_quantized(d):
    bits, blocks, front = d.pick(2, 4, 8), d.int(1, 3), d.pick([5], [5, 2])
    data, scales = d.bytes(np.uint8, *front, blocks * 2 * bits), d.uniform(0.1, 1, *front, blocks)
    zeros = d.maybe(d.bytes(np.uint8, *front, -(-blocks * bits // 8)))
    indices = d.integers(-5, 4, *d.shape(0, 2), dtype=d.pick(np.int32, np.int64))
    options = {"bits": bits, "block_size": 16, "quantize_axis": len(front)}
    return Node("GatherBlockQuantized", data, indices, scales, zeros, **options)


def make_tokenizer(d):
    texts = np.array(["a cat, 42 dogs", "", "héllo  wor_ld", "x", "on;the mat "], object)
    x = texts[d.integers(0, 4, *d.pick([3], [2, 2]))]
    how = d.pick({"tokenexp": "[a-zA-Z0-9_]+"}, {"separators": [" ", "[,;]"]}, {"separators": [""]})
    least = 1 if how == {"separators": [""]} else d.int(1, 2)
    return Node("Tokenizer", x, mark=d.flag(), mincharnum=least, pad_value="#", **how)
