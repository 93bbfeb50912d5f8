"""From one step of a stateful model to the next: its state, and a decoder's tokens and mask."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from ..errors import ShapeError, UsageError
from ..tensors.dtypes import Array, is_float
from ..tensors.values import Value, holds_values
from ..wording import some
from .inputs import InputSet
from .outputs import OutputRoles, is_cache
from .signature import Declared, Signature
from .validation import check_inputs

_TOKENS = re.compile(r"(decoder_)?(input_ids?|(input_)?tokens?|token_ids?|ids|idx)")
_SCORES = re.compile(r"logit|score|prob")
_FEATURES = re.compile(r"hidden|embed|feature")
_MASK = re.compile(r"mask")
_POSITIONS = re.compile(r"position|(^|_)pos(_ids)?$")
_PAST_LENGTH = re.compile(r"(past|cache)\w*_len|start_pos|(^|_)offset$")
_TOTAL_LENGTH = re.compile(r"total\w*_len|seqlens")
_SEGMENTS = re.compile(r"token_type|segment")
_CACHE_SWITCH = re.compile(r"use_cache|use_past")
_ENCODER = re.compile(r"encoder|cross")


@dataclass(frozen=True, slots=True)
class Carrier:
    """Makes each step's inputs from the last step's inputs and outputs."""

    signature: Signature
    carried: Mapping[str, str]  # the input that each output goes back to
    tokens: str | None  # the input that gets the likeliest token of `logits`
    logits: str | None

    def choice(self, inputs: InputSet, outputs: Mapping[str, Value]) -> Array | None:
        """The likeliest next token of each sequence; None if the model is no decoder."""
        if self.tokens is None or self.logits is None:
            return None
        rows, scores = self._rows(inputs.values), np.asarray(outputs[self.logits])
        if not (scores.size and rows.size) or scores[..., 0].size % len(rows):
            raise ShapeError(
                f"{inputs.place}: output {self.logits!r} has the shape {list(scores.shape)}, "
                f"which gives no next token for {self.tokens!r}"
            )
        scores = scores.reshape(len(rows), -1, scores.shape[-1])
        last = self._last(inputs.values) if scores.shape[1] == rows.shape[1] else -1
        return np.asarray(scores[np.arange(len(rows)), last].astype(np.float64).argmax(-1))

    def following(self, inputs: InputSet, outputs: Mapping[str, Value]) -> InputSet:
        """The inputs of the next step."""
        state = carried_state(self.carried, inputs.values, outputs)
        values = {**inputs.values, **self._advanced(inputs, outputs, state), **state}
        try:
            checked = check_inputs(self.signature, values, loose_dims=True)
        except ShapeError as error:
            raise ShapeError(f"step {inputs.step + 1} cannot follow: {error}") from error
        empty = tuple(name for name in inputs.empty if not holds_values([values[name]]))
        step = inputs.step + 1
        return replace(inputs, values=values, bindings=checked.bindings, empty=empty, step=step)

    def forgotten(self) -> list[str]:
        """A warning for each input that looks like an output's state, and is not carried."""
        return [
            f"input {given.name!r} was the same at every step: if it is state, "
            f"add --carry {output.name}={given.name}"
            for given in self._own_inputs()
            for output in self.signature.outputs
            if output.name not in self.carried
            and (output.dtype, output.dims) == (given.dtype, given.dims)
            and _stem(output.name) == _stem(given.name)
        ]

    def _advanced(
        self, inputs: InputSet, outputs: Mapping[str, Value], state: Mapping[str, Value]
    ) -> dict[str, Value]:
        """The inputs that are not state, and change all the same."""
        values, new = inputs.values, dict[str, Value]()
        if (choice := self.choice(inputs, outputs)) is not None:
            assert self.tokens is not None
            ids, rows = np.asarray(values[self.tokens]), self._rows(values)
            fed = choice[:, None] if self.carried else np.column_stack([rows, choice])
            shape = (*ids.shape[:-1], -1) if ids.ndim else ()
            new[self.tokens] = fed.astype(ids.dtype).reshape(shape)
            length, added = rows.shape[1], 1
        else:  # the same input comes again, and so a cache grows as it just did
            caches = (name for name in state if is_cache(name))
            length = added = max((_growth(values[x], state[x]) for x in caches), default=0)
        for declared in self._own_inputs():
            name, x = declared.name.lower(), values[declared.name]
            if not isinstance(x, np.ndarray):
                continue
            if _CACHE_SWITCH.search(name):
                new[declared.name] = np.ones_like(x)
            elif not added:
                continue
            elif _PAST_LENGTH.search(name):
                new[declared.name] = np.asarray(x + length * bool(self.carried), x.dtype)
            elif _TOTAL_LENGTH.search(name):
                new[declared.name] = np.asarray(x + added, x.dtype)
            elif _MASK.search(name) and x.ndim and x.size:
                new[declared.name] = self._grown(declared, x, added)
            elif _POSITIONS.search(name) and (self.tokens is None or not x.ndim):
                new[declared.name] = np.asarray(x + length, x.dtype)
            elif self.tokens and (_POSITIONS.search(name) or _SEGMENTS.search(name)):
                step = length if x.shape[-1] == 1 else 1  # one number is the first position
                last = self._at_last(values, x) + step * bool(_POSITIONS.search(name))
                parts = [last] if self.carried else [x, last]
                new[declared.name] = np.concatenate(parts, -1).astype(x.dtype)
        return new

    def _own_inputs(self) -> list[Declared]:
        """The decoder's inputs besides its tokens and state. An encoder's stay as they are."""
        taken = {self.tokens, *self.carried.values()}
        rest = [d for d in self.signature.inputs if d.name not in taken]
        if (self.tokens or "").startswith("decoder_"):
            rest = [d for d in rest if d.name not in ("attention_mask", "position_ids")]
        return [declared for declared in rest if not _ENCODER.search(declared.name.lower())]

    def _rows(self, values: Mapping[str, Value]) -> Array:
        """The tokens, with a row for each sequence."""
        assert self.tokens is not None
        ids = np.atleast_1d(np.asarray(values[self.tokens]))
        is_batch = ids.ndim == 1 and "batch" in str(self.signature.input(self.tokens).dims)
        return ids[:, None] if is_batch else np.atleast_2d(ids)

    def _last(self, values: Mapping[str, Value]) -> Array:
        """Where each sequence's last token is, which padding on the right moves."""
        count, length = self._rows(values).shape[:2]
        for declared in self._own_inputs():
            mask = values[declared.name]
            if _MASK.search(declared.name) and isinstance(mask, np.ndarray) and mask.ndim == 2:
                is_padded = len(mask) == count and mask.shape[1] >= length
                if is_padded and not _is_fixed(declared):
                    return np.asarray(length - 1 - mask[:, ::-1][:, :length].argmax(1))
        return np.full(count, length - 1)

    def _at_last(self, values: Mapping[str, Value], x: Array) -> Array:
        rows = self._rows(values)
        if x.shape == rows.shape:
            return np.take_along_axis(x, self._last(values)[:, None], 1)
        return x if x.shape == (len(rows),) and rows.shape[1] == 1 else x[..., -1:]

    def _grown(self, declared: Declared, mask: Array, added: int) -> Array:
        # A mask that is added to the scores has 0 where the others have 1.
        attended = 0 if is_float(mask.dtype) and mask.max() <= 0 and mask.ndim > 2 else 1
        attended = 0 if mask.min() < 0 else attended
        if mask.ndim > 2 and mask.shape[-2] > 1:  # a row for each query
            if not self.carried or self.tokens is None:
                raise UsageError(f"--steps cannot grow the mask {declared.name!r}, {declared}")
            mask = mask[..., -1:, :]
        more = np.full((*mask.shape[:-1], added), attended, mask.dtype)
        if not _is_fixed(declared):
            return np.concatenate([mask, more], -1)
        # A cache of fixed size fills from the left, or else slides.
        is_used = (mask == attended).reshape(-1, mask.shape[-1]).any(0)
        if not (free := int(is_used[::-1].argmax())):
            return np.concatenate([mask, more], -1)[..., added:]
        filled = mask.copy()
        filled[..., -free:][..., :added] = attended
        return filled


def carrier_for(signature: Signature, roles: OutputRoles) -> Carrier:
    """How a model goes on from step to step. It is an error if nothing would change."""
    free = [d for d in signature.inputs if d.name not in roles.carried.values()]
    integers = [d for d in free if "int" in (d.dtype or "")]
    tokens = [d for d in integers if _TOKENS.fullmatch(d.name.lower())]
    floats = [d for d in signature.outputs if "float" in (d.dtype or "float")]
    floats = [d for d in floats if d.name not in roles.state]
    scores = [d for d in floats if d.name == roles.logits]
    scores = scores or [d for d in floats if _SCORES.search(d.name.lower())]
    if any(map(is_cache, roles.carried.values())):  # a decoder, whatever the rest is called
        kinds = (_MASK, _POSITIONS, _PAST_LENGTH, _TOTAL_LENGTH, _SEGMENTS, _CACHE_SWITCH)
        tokens = tokens or _sole(d for d in integers if not any(k.search(d.name) for k in kinds))
        scores = scores or _sole(d for d in floats if not _FEATURES.search(d.name))
    if tokens and scores:
        ids = max(tokens, key=lambda declared: declared.name.startswith("decoder_"))
        # Without a cache, the whole sequence is fed again.
        if roles.carried or (len(scores[0].dims or ()) == 3 and not _is_fixed(ids)):
            return Carrier(signature, roles.carried, ids.name, scores[0].name)
    if roles.carried:
        return Carrier(signature, roles.carried, None, None)
    outputs, inputs = ([d.name for d in side] for side in (signature.outputs, signature.inputs))
    raise UsageError(
        f"--steps finds nothing to carry: say which output ({some(outputs, 3)}) goes back to "
        f"which input ({some(inputs, 3) or 'there is none'}) with --carry OUTPUT=INPUT"
    )


def carried_state(
    carried: Mapping[str, str], values: Mapping[str, Value], outputs: Mapping[str, Value]
) -> dict[str, Value]:
    """The next step's state by input name, from one step's inputs and outputs."""
    uses_cache = any(
        np.asarray(x).all() for name, x in values.items() if _CACHE_SWITCH.search(name)
    )
    state: dict[str, Value] = {}
    for output, name in carried.items():
        old, new = values.get(name), outputs[output]
        if isinstance(old, np.ndarray) and isinstance(new, np.ndarray):
            # An encoder's cache is computed once. After that, its output is only a placeholder.
            if (
                is_cache(name)
                and old.size
                and _ENCODER.search(name)
                and (uses_cache or not new.size)
            ):
                new = old
            elif is_float(old.dtype) and is_float(new.dtype):
                with np.errstate(over="ignore"):
                    new = new.astype(old.dtype, copy=False)
        state[name] = new
    return state


def _stem(name: str) -> str:
    """A name less what tells old state from new: `c` for `c_in`, `c0`, `cn` and `new_c`."""
    words = re.split(r"[\W_]+", name.lower())
    stem = "_".join(w for w in words if w not in ("in", "out", "new", "next", "prev", "n", "0"))
    return re.sub("[0n]$", "", stem)


def _growth(old: Value, new: Value) -> int:
    shapes = getattr(old, "shape", ()), getattr(new, "shape", ())
    return max((int(after - before) for before, after in zip(*shapes, strict=False)), default=0)


def _is_fixed(declared: Declared) -> bool:
    return bool(declared.dims and isinstance(declared.dims[-1], int))


def _sole(found: Iterable[Declared]) -> list[Declared]:
    listed = list(found)
    return [] if listed[1:] else listed
