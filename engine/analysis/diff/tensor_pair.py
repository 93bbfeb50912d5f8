"""Tensors of A and their twins in B, computed again for a heatmap."""

from __future__ import annotations

from ...errors import UsageError
from ...execution import activity
from ...onnx.address import Address
from ...reports.tensors import Fetched
from ...tensors.dtypes import Array, is_numeric
from ...tensors.values import paired_leaves
from ..pairing.pair import load_pair
from .analysis import are_models, file_pair
from .command import DiffCommand
from .node_pairs import Twins, badness, twins_at


def tensor_pairs(command: DiffCommand, address: Address, set_index: int) -> list[Fetched]:
    """One tensor, or a node's outputs and then its inputs. Of a sequence's items, the worst."""
    job, other = command.job, command.other
    if are_models(job, other):
        with activity.stage("recomputation of a tensor"):
            pair = load_pair(job, other)
            named = twins_at(pair, pair.feeds(pair.job.sets[set_index].values), address)
    else:
        named = [(address.key, False, file_pair(job, other).read(address.key))]
    found = [
        Fetched(name, worst[1], reference=worst[0], is_input=is_input)
        for name, is_input, twins in named
        if (worst := _worst_item(name, twins))
    ]
    if not found:
        raise UsageError(f"{address.name!r} holds no numbers")
    return found


def _worst_item(name: str, twins: Twins) -> tuple[Array, Array | None] | None:
    a, b = twins
    items = [
        (
            ours,
            theirs if b is not None and theirs is not None and is_numeric(theirs.dtype) else None,
        )
        for _, theirs, ours in paired_leaves(name, a if b is None else b, a)
        if ours is not None and is_numeric(ours.dtype)
    ]
    shared = [item for item in items if item[1] is not None]
    return max(shared, key=badness) if shared[1:] else next(iter(shared or items), None)
