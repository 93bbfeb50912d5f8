"""One tensor of A and its twin in B, computed again for a heatmap."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from ...errors import UsageError
from ...execution import activity
from ...execution.stepper import Stepper, strict_run
from ...models.inputs import InputSet
from ...onnx.address import Address, Kind
from ...reports.tensors import Fetched
from ...tensors.dtypes import is_numeric
from ...tensors.values import Value, paired_leaves
from ..pairing.distance import tensor_diff
from ..pairing.flat import FlatModel
from ..pairing.pair import ModelPair, load_pair
from ..pairing.tensor_diff import Role
from .analysis import are_models, file_pair
from .command import DiffCommand
from .own_state import OwnState


def tensor_pair(command: DiffCommand, address: Address, set_index: int) -> Fetched:
    """B's tensor and A's. Of a loop's iterations and a sequence's items, the worst."""
    job, other, name = command.job, command.other, address.key
    if are_models(job, other):
        with activity.stage("recomputation of a tensor"):
            candidates = _computed(load_pair(job, other), address, set_index, command.shown_steps)
            a, b = max(candidates, key=_badness, default=(None, None))
    else:
        a, b = file_pair(job, other).read(name)
    items = [
        (ours, theirs)
        for _, theirs, ours in paired_leaves(name, b, a)
        if ours is not None and theirs is not None
        if is_numeric(ours.dtype) and is_numeric(theirs.dtype)
    ]
    if not items:
        raise UsageError(f"{name!r} holds no numbers that both sides have")
    ours, theirs = max(items, key=_badness) if len(items) > 1 else items[0]
    return Fetched(name, theirs, reference=ours)


def _badness(twins: tuple[Value, Value]) -> tuple[bool, float, float]:
    return tensor_diff("", Role.ACTIVATION, twins[1], twins[0]).badness()


def _computed(
    pair: ModelPair, address: Address, set_index: int, shown: Sequence[int]
) -> Iterator[tuple[Value, Value]]:
    name = address.key
    if name in pair.weight_links:
        return iter([pair.weights(name)])
    if (link := pair.links.get(name)) is None:
        raise UsageError(f"B has no twin of {name!r}")
    state = OwnState(pair)

    def step(inputs: InputSet) -> dict[str, Value]:
        both = state.feeds(inputs)
        state.keep(both, strict_run(pair.b.model, both.b, pair.fresh_backend(), graph=pair.b.graph))
        return strict_run(pair.a.model, both.a, pair.fresh_backend(), graph=pair.a.graph)

    feeds = state.feeds(pair.job.inputs_at(set_index, shown, step))
    ours, theirs = _values(pair, pair.a, feeds.a, name), _values(pair, pair.b, feeds.b, link.name)
    return zip(ours, map(link.decoded, theirs), strict=False)


def _values(
    pair: ModelPair, flat: FlatModel, feeds: Mapping[str, Value], name: str
) -> Iterator[Value]:
    """Each value that a tensor takes, from a run of only the nodes that it needs."""
    if name in feeds or flat.is_stored(name):
        yield feeds[name] if name in feeds else flat.stored(name)
        return
    writer = flat.producers[name]
    outermost = (*flat.positions[writer].owners, writer)[0]
    graph = flat.part(filter(None, outermost.outputs), feeds.__contains__)
    stepper = Stepper(flat.model, feeds, pair.fresh_backend(), graph=graph)
    for step in stepper.steps_at(Address(Kind.TENSOR, name, name)):
        yield step.outputs[writer.outputs.index(name)].value
