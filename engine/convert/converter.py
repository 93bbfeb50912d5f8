"""Converting a model to float16 or bfloat16, apart from the nodes that are to stay float32."""

from __future__ import annotations

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from onnx import TensorProto

from ..errors import UsageError
from ..onnx.graph import Node
from ..onnx.model import Model
from .rewriting import Rewriter
from .schemas import HALF, WIDE
from .scope import SMALL
from .weights import ConvertingFile, UnroundedFile

_TYPES = {"float16": HALF, "bfloat16": TensorProto.BFLOAT16, "float32": WIDE}


@dataclass(frozen=True, slots=True)
class Conversion:
    """A converted model, and what was learnt about the nodes of its source."""

    model: Model
    precisions: Mapping[Node, int]  # the element type of each node that can be converted
    refusals: Mapping[Node, str]  # why each other float32 node cannot


class Converter:
    """Converts one model again and again. `fed` names the inputs that will be given values.

    Without `rounds` the weights stay as they are, so only the stepper can run the result.
    """

    def __init__(self, model: Model, fed: Collection[str] = (), *, rounds: bool = True) -> None:
        self._model = model
        self._file = (ConvertingFile if rounds else UnroundedFile)(model.file)
        # Some exporters list every weight as an input, and before IR 4 all had to. Only a small
        # one is taken for a setting with a default, whose type must not change.
        self._fed = {*fed} | {
            name
            for name, weight in model.graph.weights.items()
            if model.proto.ir_version >= 4 and math.prod(weight.dims) <= SMALL
        }

    def convert(
        self, dtype: str, keep: Collection[str] = (), halved: Collection[str] = ()
    ) -> Conversion:
        """The model in `dtype`, with the nodes whose keys are in `keep` in float32.

        The weights of those in `halved` are stored in float16 all the same, and cast up.
        """
        if dtype not in _TYPES:
            raise UsageError(f"cannot convert to {dtype!r}: use float16 or bfloat16")
        target, kept = _TYPES[dtype], frozenset(keep)
        rewriter = Rewriter(
            self._model, self._file, lambda key: WIDE if key in kept else target, target, halved
        )
        model = Model(self._file.with_proto(rewriter.rewrite(self._fed)))
        return Conversion(model, rewriter.precisions, rewriter.refusals)


def convert(
    model: Model, dtype: str, keep: Collection[str] = (), *, fed: Collection[str] = ()
) -> Model:
    """The model in `dtype`, but for the nodes whose keys are in `keep`, which are float32.

    Names, inputs and outputs stay. A constant takes the type of its readers, saturating if it must.
    `marks.source_key` relates the result's nodes to the model's.
    """
    return Converter(model, fed).convert(dtype, keep).model
