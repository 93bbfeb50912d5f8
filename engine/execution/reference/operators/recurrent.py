"""RNN, GRU and LSTM: three cells under one loop over directions and time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from .common import Array, choose, plus
from .elementwise import named_activation

_State: TypeAlias = tuple[Array, ...]

# Whether each pass runs backwards in time.
_DIRECTIONS = {"forward": (False,), "reverse": (True,), "bidirectional": (False, True)}


@dataclass(frozen=True, slots=True)
class _Pass:
    """What a cell needs for one direction."""

    index: int
    recurrence: Array  # (hidden, gates × hidden)
    bias: Array  # of the recurrence
    activations: Sequence[Callable[[Array], Array]]
    clip: float | None

    def activate(self, which: int, x: Array) -> Array:
        return self.activations[which](x if self.clip is None else x.clip(-self.clip, self.clip))


def rnn(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    **attributes: Any,
) -> _State:
    def cell(way: _Pass, projected: Array, state: _State) -> _State:
        return (way.activate(0, projected + state[0] @ way.recurrence + way.bias),)

    return _recur(cell, ["Tanh"], x, w, r, b, lengths, [initial_h], **attributes)


def gru(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    *,
    linear_before_reset: int = 0,
    **attributes: Any,
) -> _State:
    size = r.shape[2]
    gates, candidate = slice(0, 2 * size), slice(2 * size, None)

    def cell(way: _Pass, projected: Array, state: _State) -> _State:
        def recur(values: Array, part: slice) -> Array:
            return plus(values @ way.recurrence[:, part], way.bias[part])

        (h,) = state
        opened = way.activate(0, projected[:, gates] + recur(h, gates))
        update, reset = opened[:, :size], opened[:, size:]
        past = reset * recur(h, candidate) if linear_before_reset else recur(reset * h, candidate)
        return ((1 - update) * way.activate(1, projected[:, candidate] + past) + update * h,)

    return _recur(cell, ["Sigmoid", "Tanh"], x, w, r, b, lengths, [initial_h], **attributes)


def lstm(
    x: Array,
    w: Array,
    r: Array,
    b: Array | None = None,
    lengths: Array | None = None,
    initial_h: Array | None = None,
    initial_c: Array | None = None,
    peepholes: Array | None = None,
    *,
    input_forget: int = 0,
    **attributes: Any,
) -> _State:
    def cell(way: _Pass, projected: Array, state: _State) -> _State:
        h, c = state
        sums = (projected + h @ way.recurrence + way.bias).reshape(len(h), 4, h.shape[1])

        def gate(which: int, seen: Array) -> Array:
            if peepholes is None:
                return way.activate(0, sums[:, which])
            return way.activate(
                0, sums[:, which] + peepholes[way.index].reshape(3, -1)[which] * seen
            )

        admit = gate(0, c)
        keep = 1 - admit if input_forget else gate(2, c)
        c = keep * c + admit * way.activate(1, sums[:, 3])
        return gate(1, c) * way.activations[2](c), c

    defaults = ["Sigmoid", "Tanh", "Tanh"]
    return _recur(cell, defaults, x, w, r, b, lengths, [initial_h, initial_c], **attributes)


def _recur(
    cell: Callable[[_Pass, Array, _State], _State],
    default_activations: list[str],
    x: Array,
    w: Array,
    r: Array,
    b: Array | None,
    lengths: Array | None,
    initial: Sequence[Array | None],
    *,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float | None = None,
    direction: str = "forward",
    hidden_size: int | None = None,
    layout: int = 0,
) -> _State:
    """All the hidden states, and then the last value of each part of the state."""
    passes = choose("direction", direction, _DIRECTIONS)
    if hidden_size not in (None, r.shape[2]):
        raise ValueError(f"hidden_size is {hidden_size}, but the weights have {r.shape[2]}")
    if layout:
        x = x.swapaxes(0, 1)
        initial = [None if part is None else part.swapaxes(0, 1) for part in initial]
    alphas, betas, per_pass = (
        list(activation_alpha),
        list(activation_beta),
        len(default_activations),
    )
    names = activations or default_activations * len(passes)
    functions = [named_activation(name, alphas, betas) for name in names]
    if b is None:
        b = np.zeros((len(passes), 2 * w.shape[1]), x.dtype)

    steps, batch = x.shape[:2]
    y = np.zeros((steps, len(passes), batch, r.shape[2]), x.dtype)
    last = [np.zeros(y.shape[1:], x.dtype) if part is None else part.copy() for part in initial]
    for index, backwards in enumerate(passes):
        input_bias, bias = np.split(b[index], 2)
        own = functions[index * per_pass : (index + 1) * per_pass]
        way = _Pass(index, r[index].T, bias, own, clip)
        projected = x.reshape(steps * batch, x.shape[2]) @ w[index].T + input_bias
        projected = projected.reshape(steps, batch, w.shape[1])
        for step in reversed(range(steps)) if backwards else range(steps):
            # A sequence that has ended keeps its state, and its output stays 0.
            live = slice(None) if lengths is None else step < lengths
            state = cell(way, projected[step, live], tuple(part[index, live] for part in last))
            y[step, index, live] = state[0]
            for part, values in zip(last, state, strict=True):
                part[index, live] = values
    if layout:
        return y.transpose(2, 0, 1, 3), *(part.swapaxes(0, 1) for part in last)
    return y, *last
