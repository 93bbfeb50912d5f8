"""Tensors of A and their twins in B, computed again for a heatmap."""

from __future__ import annotations

from collections.abc import Sequence

from ...errors import UsageError
from ...execution import activity
from ...execution.stepper import strict_run
from ...models.inputs import InputSet
from ...onnx.address import Address
from ...reports.tensors import Fetched
from ...tensors.dtypes import Array, is_numeric
from ...tensors.values import Value, paired_leaves
from ..pairing.pair import Feeds, ModelPair, load_pair
from .analysis import are_models, file_pair
from .command import DiffCommand
from .node_pairs import Twins, badness, twins_at
from .own_state import OwnState


def tensor_pairs(command: DiffCommand, address: Address, set_index: int) -> list[Fetched]:
    """One tensor, or a node's outputs and then its inputs. Of a sequence's items, the worst."""
    job, other = command.job, command.other
    if are_models(job, other):
        with activity.stage("recomputation of a tensor"):
            pair = load_pair(job, other)
            named = twins_at(pair, _feeds(pair, set_index, command.shown_steps), address)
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


def _feeds(pair: ModelPair, set_index: int, shown: Sequence[int]) -> Feeds:
    """What each model was given at the step that the report shows."""
    state = OwnState(pair)

    def step(inputs: InputSet) -> dict[str, Value]:
        both = state.feeds(inputs)
        state.keep(both, strict_run(pair.b.model, both.b, pair.fresh_backend(), graph=pair.b.graph))
        return strict_run(pair.a.model, both.a, pair.fresh_backend(), graph=pair.a.graph)

    return state.feeds(pair.job.inputs_at(set_index, shown, step))


def _worst_item(name: str, twins: Twins) -> tuple[Array, Array | None] | None:
    a, b = twins
    items = [
        (ours, theirs if theirs is not None and is_numeric(theirs.dtype) else None)
        for _, theirs, ours in paired_leaves(name, b, a)
        if ours is not None and is_numeric(ours.dtype)
    ]
    shared = [item for item in items if item[1] is not None]
    return max(shared, key=badness) if shared[1:] else next(iter(shared or items), None)
