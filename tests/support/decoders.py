"""Toy decoders under Optimum's names, and the loop that a user would write for them."""

import numpy as np
import onnxruntime
from onnx import numpy_helper

from support.models import parse

PAST, PRESENT = "past_key_values.0.key", "present.0.key"
WORDS, WIDTH, PLACES = 50, 16, 64

_GRAPH = """
decoder (int64[batch, new] input_ids, int64[batch, total] attention_mask,
         int64[batch, new] position_ids, float[batch, old, 16] past)
    => (float[batch, new, 50] logits, float[batch, total, 16] present)
<int64[1] one = {1}, int64[1] two = {2}>
{
    word = Gather(words, input_ids)
    place = Gather(places, position_ids)
    embedded = Add(word, place)
    [key] key = MatMul(embedded, keys)
    present = Concat<axis = 1>(past, key)
    flags = Cast<to = 1>(attention_mask)
    mask = Unsqueeze(flags, two)
    seen = Mul(present, mask)
    sum = ReduceSum(seen, one)
    count = ReduceSum(mask, one)
    context = Div(sum, count)
    hidden = Add(embedded, context)
    TAIL
}
"""
HEALTHY = "[head] logits = MatMul(hidden, head)"
# With one token in the prompt, 40 × 1,650 is the first energy past 65,504.
OVERFLOWING = """
    each = Constant<value_float = 1650.0>()
    each16 = Cast<to = 10>(each)
    count16 = Cast<to = 10>(count)
    hidden16 = Cast<to = 10>(hidden)
    [energy] energy = Mul(count16, each16)
    loud = Mul(hidden16, each16)
    [norm] normed = Div(loud, energy)
    wide = Cast<to = 1>(normed)
    [head] logits = MatMul(wide, head)
"""


def decoder(tail=HEALTHY, **scales):
    """`scales` multiplies weights: `keys=1.1`."""
    model, rng = parse(_GRAPH.replace("TAIL", tail)), np.random.default_rng(0)
    shapes = {"words": (WORDS, WIDTH), "places": (PLACES, WIDTH)}
    for name, shape in (shapes | {"keys": (WIDTH, WIDTH), "head": (WIDTH, WORDS)}).items():
        weight = (rng.standard_normal(shape) * scales.get(name, 1)).astype(np.float32)
        model.graph.initializer.append(numpy_helper.from_array(weight, name))
    model.graph.input[3].name, model.graph.output[1].name = PAST, PRESENT
    for node in model.graph.node:
        for names in (node.input, node.output):
            names[:] = [{"past": PAST, "present": PRESENT}.get(name, name) for name in names]
    return model


def prompt(*rows):
    ids = np.array(rows, np.int64)
    return {
        "input_ids": ids,
        "attention_mask": np.ones_like(ids),
        "position_ids": np.tile(np.arange(ids.shape[1], dtype=np.int64), (len(ids), 1)),
        PAST: np.zeros((len(ids), 0, WIDTH), np.float32),
    }


def plain_loop(model, feeds, steps, forced=None):
    """Each step's logits, and each sequence's tokens. `forced` tokens are fed instead."""
    session = onnxruntime.InferenceSession(model.SerializeToString())
    every, tokens = [], []
    for step in range(steps):
        logits, cache = session.run(None, feeds)
        every.append(logits)
        tokens.append(logits[:, -1].argmax(-1))
        fed = tokens[-1] if forced is None else np.array(forced)[:, step]
        feeds = {
            "input_ids": fed[:, None].astype(np.int64),
            "attention_mask": np.ones((len(fed), cache.shape[1] + 1), np.int64),
            "position_ids": np.full((len(fed), 1), cache.shape[1], np.int64),
            PAST: cache,
        }
    return every, np.transpose(tokens).tolist()
