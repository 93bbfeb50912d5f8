"""The com.microsoft operators that exported language models decode with."""

import numpy as np

from .attention import from_heads, scaled_scores, to_heads
from .common import Array, refuse
from .reductions import softmax


def rotary_embedding(
    x: Array,
    positions: Array,
    cos: Array,
    sin: Array,
    *,
    interleaved: int = 0,
    is_packed_batching: int = 0,
    num_heads: int = 0,
    rotary_embedding_dim: int = 0,
    scale: float = 1.0,
) -> Array:
    refuse(is_packed_batching=is_packed_batching, scale=scale != 1)
    half = rotary_embedding_dim // 2 or cos.shape[1]
    heads = x if x.ndim == 4 else to_heads(x, num_heads or x.shape[2] // (2 * half))
    if positions.size == 1:  # only the first position is given
        positions = positions.reshape(1, 1) + np.arange(heads.shape[2])
    y = _rotated(heads, positions, cos[:, :half], sin[:, :half], interleaved)
    return y if x.ndim == 4 else from_heads(y)


def group_query_attention(
    query: Array,
    key: Array | None,
    value: Array | None,
    past_key: Array | None,
    past_value: Array | None,
    last_positions: Array,
    total_length: Array,
    cos: Array | None = None,
    sin: Array | None = None,
    position_ids: Array | None = None,
    attention_bias: Array | None = None,
    head_sink: Array | None = None,
    *,
    num_heads: int,
    kv_num_heads: int,
    causal: int = 1,
    do_rotary: int = 0,
    k_quant_type: str = "NONE",
    local_window_size: int = -1,
    qk_norm_epsilon: float = 1e-6,
    qk_output: int = 0,
    rotary_interleaved: int = 0,
    scale: float = 0.0,
    sliding_window_cache: int = 0,
    smooth_softmax: int = 0,
    softcap: float = 0.0,
    v_quant_type: str = "NONE",
) -> tuple[Array, Array, Array]:
    del qk_norm_epsilon  # only for the norm weights, which are inputs that we refuse
    refuse(
        causal=not causal,
        k_quant_type=k_quant_type != "NONE",
        qk_output=qk_output,
        sliding_window_cache=sliding_window_cache,
        v_quant_type=v_quant_type != "NONE",
    )
    if key is None or value is None:
        packed = to_heads(query, num_heads + 2 * kv_num_heads)
        q, k, v = np.split(packed, [num_heads, num_heads + kv_num_heads], 1)
    else:
        q, k, v = (
            to_heads(query, num_heads),
            to_heads(key, kv_num_heads),
            to_heads(value, kv_num_heads),
        )
    batch, _, steps, _ = q.shape
    ends = last_positions.reshape(batch, 1) + 1
    # A first prompt starts at 0, and may be padded at its end.
    starts = np.zeros_like(ends) if total_length.item() == steps else ends - steps
    positions = starts + np.arange(steps)
    if do_rotary:
        if cos is None or sin is None:
            raise ValueError("do_rotary needs the cosine and sine caches")
        turns = positions if position_ids is None else position_ids[:, :steps]
        q, k = (_rotated(x, turns, cos, sin, rotary_interleaved) for x in (q, k))
    present = [
        _appended(past, new, starts.ravel(), total_length.item())
        for past, new in ((past_key, k), (past_value, v))
    ]

    if head_sink is None and smooth_softmax == 1:
        head_sink = np.zeros(num_heads, q.dtype)
    y = np.empty(q.shape, q.dtype)
    for row, end in enumerate(ends.ravel()):
        # The cache past a sequence's end is never read, whatever it holds.
        k, v = (x[row : row + 1, :, :end].repeat(num_heads // kv_num_heads, 1) for x in present)
        scores = scaled_scores(q[row : row + 1], k, scale)
        if softcap:
            scores = softcap * np.tanh(scores / softcap)
        if attention_bias is not None:
            scores += attention_bias[row % len(attention_bias), :, :, :end]
        age = positions[row, :, None] - np.arange(end)
        hidden = (age < 0) | (age >= local_window_size if local_window_size > 0 else False)
        scores = np.where(hidden, -np.inf, scores)
        if head_sink is not None:  # one more score in each row, whose share goes to no value
            sinks = np.broadcast_to(head_sink.reshape(-1, 1, 1), (*scores.shape[:3], 1))
            scores = np.concatenate([scores, sinks], -1)
        y[row] = softmax(scores, -1)[0, :, :, :end] @ v[0]
    return from_heads(y), present[0], present[1]


def _rotated(heads: Array, positions: Array, cos: Array, sin: Array, interleaved: int) -> Array:
    half = cos.shape[1]
    first, second = slice(0, half), slice(half, 2 * half)
    if interleaved:
        first, second = slice(0, 2 * half, 2), slice(1, 2 * half, 2)
    cos, sin = cos[positions][:, None], sin[positions][:, None]
    y = heads.copy()
    y[..., first] = heads[..., first] * cos - heads[..., second] * sin
    y[..., second] = heads[..., first] * sin + heads[..., second] * cos
    return y


def _appended(past: Array | None, new: Array, starts: Array, total: int) -> Array:
    """A cache in which each sequence's new steps follow its past ones, with zeros after them."""
    batch, heads, steps, size = new.shape
    cache = np.zeros(
        (batch, heads, max(total, 0 if past is None else past.shape[2]), size), new.dtype
    )
    for row, start in enumerate(starts):
        if past is not None:
            cache[row, :, :start] = past[row, :, :start]
        cache[row, :, start : start + steps] = new[row]
    return cache
