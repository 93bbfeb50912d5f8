"""Random numbers that are the same in both models, in any dtype and in every repeat of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper

from ...execution.backend import Backend, WithDraws
from ...onnx.graph import Node
from ...onnx.traits import Trait
from ...tensors.values import Value
from .flat import FlatModel


def number_streams(a: FlatModel, b: FlatModel) -> dict[Node, int]:
    """The random stream of each random node. A node of B shares that of its twin in A.

    Its twin is its namesake, or else the next of its operator.
    """
    ours, theirs = (
        [node for node in flat.positions if node.has(Trait.RANDOM) or node.op_type == "Dropout"]
        for flat in (a, b)
    )
    streams = {node: number for number, node in enumerate(ours)}
    for by_name in (True, False):
        for node in theirs:
            twins = (
                twin
                for twin in ours
                if twin.op_type.removesuffix("Like") == node.op_type.removesuffix("Like")
                and (twin.name == node.name or not by_name)
            )
            if node not in streams and (twin := next(twins, None)) is not None:
                ours.remove(twin)
                streams[node] = streams[twin]
    strays = [node for node in theirs if node not in streams]
    return streams | {node: number for number, node in enumerate(strays, len(streams))}


class SharedDraws(WithDraws):
    """The backend of one run, in which paired random nodes of A and B draw the same numbers."""

    def __init__(self, backend: Backend, streams: Mapping[Node, int], seed: int) -> None:
        super().__init__(backend)
        self.counts: Counter[int] = Counter()  # how often each stream has been drawn from
        self._streams = streams
        self._seed = seed

    def draw(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        """The node's outputs, from the next draw of its stream."""
        stream = self._streams[node]
        generator = np.random.default_rng([self._seed, stream, self.counts[stream]])
        self.counts[stream] += 1
        with np.errstate(all="ignore"):
            return _draw(node, inputs, generator)


def _draw(node: Node, inputs: Sequence[Any], generator: np.random.Generator) -> list[Value]:
    like = inputs[0] if inputs else np.empty(node.attribute("shape"), np.float32)
    declared = node.attribute("dtype", TensorProto.INT32 if node.op_type == "Multinomial" else 0)
    dtype = helper.tensor_dtype_to_np_dtype(declared) if declared else like.dtype
    drawn: Any
    match node.op_type.removesuffix("Like"):
        case "RandomNormal":
            noise = generator.standard_normal(like.shape)
            drawn = node.attribute("mean", 0.0) + node.attribute("scale", 1.0) * noise
        case "RandomUniform":
            low, high = node.attribute("low", 0.0), node.attribute("high", 1.0)
            drawn = low + (high - low) * generator.random(like.shape)
        case "Bernoulli":
            drawn = generator.random(like.shape) < like.astype(np.float64)
        case "Multinomial":
            shape = (node.attribute("sample_size", 1), *like.shape)
            drawn = (like.astype(np.float64) + generator.gumbel(size=shape)).argmax(-1).T
        case _:
            ratio = 0.5 if inputs[1] is None else float(inputs[1].item())
            kept = np.asarray(generator.random(like.shape) >= ratio)
            return [np.asarray(like.astype(np.float64) * kept / (1 - ratio), dtype), kept]
    return [np.asarray(drawn, dtype, order="C")]
