"""The tensors that one node of A reads and writes, each with its twin in B, computed again."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping

from ...errors import ModelError
from ...execution.events import Returned, Step
from ...execution.stepper import Stepper
from ...onnx.address import Address, Kind
from ...onnx.graph import Node
from ...tensors.values import Value
from ..pairing.distance import tensor_diff
from ..pairing.flat import FlatModel
from ..pairing.pair import Feeds, ModelPair
from ..pairing.tensor_diff import Role

Twins = tuple[Value, Value]  # A's value, and B's if it has one


def twins_at(pair: ModelPair, feeds: Feeds, address: Address) -> list[tuple[str, bool, Twins]]:
    """Each tensor's name, whether it is read, and its values: in a loop, of the worst iteration."""
    node = _node_at(pair.a, address) if address.kind is Kind.NODE else None
    written = [*filter(None, node.outputs)] if node else [address.name]
    names = list(dict.fromkeys([*written, *filter(None, node.inputs if node else ())]))
    turn = _worst_turn(pair, feeds, written[0]) if written else 0
    found = _twins(pair, feeds, names, turn)
    if not found:
        raise ModelError(f"{address.label} did not run on these inputs")
    return [(name, name not in written, twins) for name, twins in found.items()]


def badness(twins: Twins) -> tuple[bool, float, float]:
    return tensor_diff("", Role.ACTIVATION, twins[1], twins[0]).badness()


def _node_at(flat: FlatModel, address: Address) -> Node:
    for node, within in flat.within.items():
        if (node.key, node.name, within) == (address.key, address.name, address.within):
            return node
    raise ModelError(f"{address.label} is no longer in {flat.model.label}: compare them again")


def _worst_turn(pair: ModelPair, feeds: Feeds, name: str) -> int:
    writer, link = pair.a.producers.get(name), pair.links.get(name)
    if writer is None or link is None or not pair.a.loop_depth(writer):
        return 0
    ours, theirs = (
        _values(pair, pair.a, feeds.a, [name]),
        _values(pair, pair.b, feeds.b, [link.name]),
    )
    both = ((a, link.decoded(b)) for (_, a), (_, b) in zip(ours, theirs, strict=False))
    return max(enumerate(map(badness, both)), key=lambda one: one[1], default=(0, None))[0]


def _twins(pair: ModelPair, feeds: Feeds, names: list[str], turn: int) -> dict[str, Twins]:
    computed = [name for name in names if name not in pair.weight_links]
    links = {name: pair.links[name] for name in computed if name in pair.links}
    ours = _at_turn(_values(pair, pair.a, feeds.a, computed), turn)
    theirs = _at_turn(_values(pair, pair.b, feeds.b, [x.name for x in links.values()]), turn)
    found: dict[str, Twins] = {}
    for name in names:
        if name in pair.weight_links:
            found[name] = pair.weights(name)
        elif name in ours:
            link = links.get(name)
            twin = link.decoded(theirs[link.name]) if link and link.name in theirs else None
            found[name] = ours[name], twin
    return found


def _at_turn(values: Iterable[tuple[str, Value]], turn: int) -> dict[str, Value]:
    """Each tensor's value at that turn, or its last one if it has fewer."""
    found, turns = {}, Counter[str]()
    for name, value in values:
        if turns[name] <= turn:
            found[name] = value
        turns[name] += 1
    return found


def _values(
    pair: ModelPair, flat: FlatModel, feeds: Mapping[str, Value], names: Iterable[str]
) -> Iterator[tuple[str, Value]]:
    """Each value that these tensors take, from one run of only the nodes that they need."""
    watched: dict[Node, list[str]] = defaultdict(list)
    for name in dict.fromkeys(names):
        if name in feeds or flat.is_stored(name):
            yield name, feeds[name] if name in feeds else flat.stored(name)
        # The input of a loop's body has no writer, and is seen where it is read.
        elif node := flat.producers.get(name) or next(iter(flat.readers[name]), None):
            watched[node].append(name)
    outermost = ((*flat.positions[node].owners, node)[0] for node in watched)
    wanted = dict.fromkeys(name for node in outermost for name in node.outputs if name)
    graph = flat.part(wanted, feeds.__contains__)
    for event in Stepper(flat.model, feeds, pair.fresh_backend(), graph=graph):
        if isinstance(event, Step | Returned) and event.node in watched:
            held = dict(zip(event.node.inputs, event.inputs, strict=True))
            held.update(zip(event.node.outputs, event.outputs, strict=False))
            yield from ((name, held[name].value) for name in watched[event.node])
