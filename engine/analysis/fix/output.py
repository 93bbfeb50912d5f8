"""The converted model as files: one if it fits in a protobuf, else with its weights beside it."""

from __future__ import annotations

import copy
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from onnx import ModelProto, TensorProto

from ...convert.marks import remove_marks
from ...convert.scope import SMALL
from ...errors import UsageError
from ...onnx.external_data import append_tensor, data_path
from ...onnx.model import Model
from ...onnx.weights import packed_bytes, stored_tensors
from ...wording import spell_size
from ...writing import atomic_write, check_target

# Protobuf stops at 2 GiB, of which the graph itself needs some.
MAX_INLINE_BYTES = 2_000_000_000


@dataclass(frozen=True, slots=True)
class Draft:
    """The new model, as a runtime can load it, before it takes the name that the user chose."""

    source: bytes | Path
    size: int


@dataclass(frozen=True, slots=True)
class Destination:
    """Where the new model is to be written; nowhere if `path` is None."""

    path: Path | None
    force: bool
    sources: Sequence[Path | str]  # the files being read, which nothing may replace

    def check(self, weight_bytes: int) -> None:
        """Refuse what cannot take a model with this many bytes of weights."""
        is_large = weight_bytes > MAX_INLINE_BYTES
        if self.path is None and is_large:
            raise UsageError(
                f"the new model takes {spell_size(weight_bytes)} or more, too much to hand over in "
                "memory: name a file for it (-o, or output=)"
            )
        if self.path is not None:
            check_target(self.path, force=self.force, sources=self.sources)
            if is_large:
                check_target(data_path(self.path), force=self.force, sources=self.sources)

    @contextmanager
    def drafting(self, model: Model) -> Iterator[Draft]:
        """Yield the model as a draft, and write it only if the block succeeds."""
        self.check(weight_bytes(model))
        if self.path is not None and weight_bytes(model) > MAX_INLINE_BYTES:
            with self._drafting_apart(model, self.path) as draft:
                yield draft
            return
        whole = model.file.whole()
        remove_marks(whole)
        content = whole.SerializeToString()
        del whole
        yield Draft(content, len(content))
        if self.path is not None:
            with atomic_write(self.path, force=self.force, sources=self.sources) as scratch:
                scratch.write_bytes(content)

    @contextmanager
    def _drafting_apart(self, model: Model, path: Path) -> Iterator[Draft]:
        proto = copy.copy(model.proto)
        remove_marks(proto)
        with (
            atomic_write(path, force=self.force, sources=self.sources) as graph,
            atomic_write(data_path(path), force=self.force, sources=self.sources) as data,
        ):
            _move_weights(model, proto, data)
            graph.write_bytes(proto.SerializeToString())
            final = _pointing_at(proto, data_path(path).name)
            yield Draft(graph, len(final) + data.stat().st_size)
            graph.write_bytes(final)


def weight_bytes(model: Model) -> int:
    """About how many bytes a model's tensors take, whether they lie on disk or not."""
    return sum(packed_bytes(t.data_type, t.dims) for t in stored_tensors(model.proto))


def model_files(model: Model) -> list[Path]:
    """The model's own file, then those of its external data; none for a model in memory."""
    if model.path is None:
        return []
    outside = (t for t in stored_tensors(model.proto) if t.data_location == TensorProto.EXTERNAL)
    return list(dict.fromkeys([model.path, *(model.file.extent(t)[0].path for t in outside)]))


def model_size(model: Model) -> int:
    """A model's size in bytes, with its external data."""
    if files := model_files(model):
        return sum(path.stat().st_size for path in files)
    weights = weight_bytes(model)
    return weights if weights > MAX_INLINE_BYTES else int(model.proto.ByteSize())


def _move_weights(model: Model, proto: ModelProto, data: Path) -> None:
    """Stream the weights to `data`. Small tensors stay inside, where shape inference needs them."""
    with data.open("wb") as file:
        for tensor in stored_tensors(proto):
            whole = model.file.inline(tensor)
            if math.prod(tensor.dims) > SMALL and whole.HasField("raw_data"):
                append_tensor(file, data.name, tensor, [whole.raw_data])
            elif whole is not tensor:
                tensor.CopyFrom(whole)


def _pointing_at(proto: ModelProto, location: str) -> bytes:
    for tensor in stored_tensors(proto):
        if tensor.data_location == TensorProto.EXTERNAL:
            tensor.external_data[0].value = location
    return bytes(proto.SerializeToString())
