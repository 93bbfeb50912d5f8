"""The attention operators of com.microsoft. Heads are (batch, heads, sequence, head size)."""

import math
from typing import Any

import numpy as np

from .common import Array, Ints, plus, refuse
from .products import matmul
from .quantised_products import matmul_integer_to_float
from .reductions import softmax

_MASK_FILTER = -10000.0


def attention(
    x: Array,
    weights: Array,
    bias: Array | None = None,
    mask: Array | None = None,
    past: Array | None = None,
    attention_bias: Array | None = None,
    *,
    outputs: int,
    **attributes: Any,
) -> tuple[Array, ...]:
    projected = plus(matmul(x, weights), bias)
    return _self_attention(projected, mask, past, attention_bias, outputs, **attributes)


def quantised_attention(
    x: Array,
    weights: Array,
    bias: Array,
    x_scale: Array,
    weight_scale: Array,
    mask: Array | None = None,
    x_zero_point: Array | None = None,
    weight_zero_point: Array | None = None,
    past: Array | None = None,
    *,
    outputs: int,
    **attributes: Any,
) -> tuple[Array, ...]:
    projected = matmul_integer_to_float(
        x, weights, x_scale, weight_scale, x_zero_point, weight_zero_point, bias
    )
    return _self_attention(projected, mask, past, None, outputs, **attributes)


def multi_head_attention(
    query: Array,
    key: Array | None = None,
    value: Array | None = None,
    bias: Array | None = None,
    mask: Array | None = None,
    attention_bias: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    *,
    num_heads: int,
    mask_filter_value: float = _MASK_FILTER,
    scale: float = 0.0,
    unidirectional: int = 0,
) -> tuple[Array, ...]:
    if key is None:  # packed as (batch, sequence, heads, 3, head size)
        query, key, value = np.moveaxis(query, 3, 0).swapaxes(2, 3)
    elif value is None:
        key, value = np.moveaxis(key, 3, 0).swapaxes(2, 3)
    else:
        # Keys and values that come as heads are projected already, bias included.
        refuse(bias_with_keys_as_heads=key.ndim == 4 and bias is not None)
    q, k, v = (x if x.ndim == 4 else to_heads(x, num_heads) for x in (query, key, value))
    if bias is not None:
        parts = np.split(bias, [num_heads * q.shape[3], 2 * num_heads * q.shape[3]])
        q, k, v = (x + b.reshape(num_heads, 1, -1) for x, b in zip((q, k, v), parts, strict=True))
    if past_key is not None and past_value is not None:
        k, v = np.concatenate([past_key, k], 2), np.concatenate([past_value, v], 2)
    scores = plus(scaled_scores(q, k, scale), attention_bias)
    if mask is not None:
        scores += np.where(_attended(mask, scores.shape), 0, mask_filter_value).astype(q.dtype)
    if unidirectional:
        past = 0 if past_key is None else past_key.shape[2]
        refuse(unidirectional_cross_attention=past + q.shape[2] != k.shape[2])
        # As in onnxruntime, the future is hidden by the least float32. That shows only for a query
        # whose own keys are all masked by as low a value, as left padding is: it then sees all.
        hidden = plus(np.array(np.finfo(np.float32).min, q.dtype), attention_bias)
        np.copyto(scores, hidden, where=~np.tri(q.shape[2], k.shape[2], past, bool))
    return from_heads(softmax(scores, -1) @ v), k, v


def to_heads(x: Array, heads: int) -> Array:
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def from_heads(x: Array) -> Array:
    batch, heads, sequence, size = x.shape
    return x.swapaxes(1, 2).reshape(batch, sequence, heads * size)


def scaled_scores(q: Array, k: Array, scale: float) -> Array:
    scores: Array = q @ k.swapaxes(-1, -2)
    scores *= scale or 1 / math.sqrt(q.shape[3])
    return scores


def _self_attention(
    projected: Array,
    mask: Array | None,
    past: Array | None,
    attention_bias: Array | None,
    outputs: int,
    *,
    do_rotary: int = 0,
    past_present_share_buffer: int = 0,
    qkv_hidden_sizes: Ints = (),
    rotary_embedding_dim: int = 0,
    **attributes: Any,
) -> tuple[Array, ...]:
    refuse(
        do_rotary=do_rotary,
        past_present_share_buffer=past_present_share_buffer,
        rotary_embedding_dim=rotary_embedding_dim,
    )
    q, k, v = np.split(projected, np.cumsum(qkv_hidden_sizes[:2]) if qkv_hidden_sizes else 3, -1)
    past_key, past_value = (None, None) if past is None else past
    y, *present = multi_head_attention(
        q, k, v, None, mask, attention_bias, past_key, past_value, **attributes
    )
    return (y, np.stack(present)) if outputs > 1 else (y,)


def _attended(mask: Array, shape: tuple[int, ...]) -> Array:
    """Which keys each query may see, from any form of mask, to broadcast over the scores."""
    batch, keys = shape[0], np.arange(shape[3])
    if mask.shape == (batch,):  # where each sequence ends
        return keys < mask.reshape(batch, 1, 1, 1)
    if mask.shape == (2 * batch,):  # and then where each starts
        ends, starts = mask.reshape(2, batch, 1, 1, 1)
        return np.asarray((starts <= keys) & (keys < ends))
    if mask.ndim == 2:
        return mask[:, None, None] > 0
    if mask.ndim == 3:
        return mask[:, None] > 0
    raise NotImplementedError(f"a mask of shape {mask.shape}")
