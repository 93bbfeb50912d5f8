"""Lining the tensors of two models up: by name, and by structure where the names were changed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence

import numpy as np

from ...onnx.graph import Node
from ...onnx.traits import Trait
from .boundary import Boundary
from .flat import FlatModel
from .handover import Link, Quantised, cast
from .quantised import absorbed_clip, quantised_activation, quantised_weight


def link_tensors(a: FlatModel, b: FlatModel, boundary: Boundary) -> dict[str, Link]:
    """For each of A's inputs, loop variables and computed tensors, its likely twin in B."""
    fixed = dict(boundary.inputs) | dict(_loop_variables(a, b))
    named = {name: name for name in a.producers if _is_namesake(a, b, name)}
    for node in b.positions:  # optimisers store [0, -1] for a computed shape, under its name
        if node.op_type == "Reshape" and b.is_stored(shape := node.inputs[-1]):
            named.pop(shape, None)
    # Exporters that number their tensors give the same names to different ones, so the names
    # count only if they explain as many of B's nodes as the structure alone does.
    by_name, by_structure = _Matcher(a, b, named | fixed), _Matcher(a, b, fixed)
    matcher = by_structure if by_structure.explained > by_name.explained else by_name
    ends = set(boundary.outputs.values())
    pairs = {ours: theirs for ours, theirs in matcher.pairs.items() if theirs not in ends}
    links = {ours: Link(theirs) for ours, theirs in {**pairs, **fixed, **boundary.outputs}.items()}
    for name, node in a.producers.items():
        if node.is_constant or any(r.op_type == "QuantizeLinear" for r in a.readers[name]):
            continue
        if link := quantised_activation(
            b, name, links.get(name), is_output=name in boundary.outputs
        ):
            links[name] = link
            # In the QOperator form, the integers keep the name from before a dropped Relu.
            if link.quantised and (clipped := absorbed_clip(a, name, b, link.name)):
                links.setdefault(clipped, links.pop(name))
    return links


def link_weights(a: FlatModel, b: FlatModel) -> dict[str, Link]:
    """For each of A's weights and Constants, the twin that B stores, found by name."""
    names = [name for name in (*a.weights, *a.producers) if a.is_stored(name)]
    return {name: link for name in names if (link := _weight_link(a, b, name))}


def _weight_link(a: FlatModel, b: FlatModel, name: str) -> Link | None:
    """`quantize_dynamic` transposes a Gemm's weight for a MatMul; newer releases rename it too."""
    for twin in (name, f"{name}_Transposed"):
        link = Link(twin) if b.is_stored(twin) else quantised_weight(b, twin)
        if link is None or not b.is_stored(link.name):
            continue
        if twin == name and not _has_lost_its_transpose(
            a.readers[name], name, b.readers[link.name]
        ):
            return link
        how = link.quantised
        how = how and Quantised(*(np.atleast_2d(x).T for x in (how.scale, how.zero_point)))
        return Link(link.name, how, is_transposed=True)
    return None


def _has_lost_its_transpose(ours: Sequence[Node], name: str, theirs: Sequence[Node]) -> bool:
    return (
        bool(ours and theirs)
        and all(node.attribute("transB", 0) and node.inputs[1] == name for node in ours)
        and all(node.op_type in ("MatMul", "MatMulInteger") for node in theirs)
    )


def _is_namesake(a: FlatModel, b: FlatModel, name: str) -> bool:
    node = a.producers[name]
    if node.is_constant:
        return False
    if b.is_stored(name):  # an optimiser computed it ahead of time
        return True
    return name in b.producers and b.loop_depth(b.producers[name]) == a.loop_depth(node)


def _loop_variables(a: FlatModel, b: FlatModel) -> Iterator[tuple[str, str]]:
    ours, theirs = (
        [node.subgraphs["body"].inputs for node in flat.positions if "body" in node.subgraphs]
        for flat in (a, b)
    )
    if set(a.body_inputs) != set(b.body_inputs) and [*map(len, ours)] == [*map(len, theirs)]:
        for left, right in zip(ours, theirs, strict=True):
            yield from zip(left, right, strict=True)
    else:
        yield from ((name, name) for name in a.body_inputs if name in b.body_inputs)


class _Matcher:
    """Extends `pairs` (A's name to B's) to nodes that apply one operator to paired tensors."""

    def __init__(self, a: FlatModel, b: FlatModel, pairs: Mapping[str, str]) -> None:
        self.pairs = dict(pairs)
        self.explained = 0  # how many of B's nodes have such a twin
        self._a, self._b = a, b
        self._fixed = {flat: _input_independent(flat) for flat in (a, b)}
        self._meaning = {theirs: ours for ours, theirs in pairs.items()}
        self._twins: dict[Hashable, list[Node]] = defaultdict(list)
        for node in a.positions:
            operands = [None if name in self._fixed[a] else name for name in _operands(node)]
            self._twins[node.op_type, a.loop_depth(node), *operands].append(node)
        for node in b.positions:
            if not self._fixed[b].issuperset(node.outputs):
                self._match(node)

    def _match(self, node: Node) -> None:
        fixed = self._fixed[self._b]
        operands = [None if x in fixed else self._meaning.get(x, "?") for x in _operands(node)]
        twins = self._twins.get((node.op_type, self._b.loop_depth(node), *operands), [])
        known = {self._meaning[name] for name in node.outputs if name in self._meaning}
        if known:
            self.explained += any(known.issubset(twin.outputs) for twin in twins)
            return
        free = [twin for twin in twins if not any(name in self.pairs for name in twin.outputs)]
        if free:
            twin = max(free, key=lambda twin: self._likeness(twin, node))
            self.explained += 1
            for ours, theirs in zip(twin.outputs, node.outputs, strict=False):
                if ours and theirs:
                    meant = absorbed_clip(self._a, ours, self._b, theirs) or ours
                    self._meaning[theirs] = meant
                    self.pairs.setdefault(meant, theirs)
        elif node.has(Trait.RECODES) and operands[0] is not None:
            self._meaning[node.outputs[0]] = operands[0]

    def _likeness(self, ours: Node, theirs: Node) -> tuple[int, ...]:
        """Tells the query's projection from the key's. Among equals, the earliest wins."""
        return (
            len(_samples(self._a, ours) & _samples(self._b, theirs)),
            ours.proto.attribute == theirs.proto.attribute,
            len(set(ours.inputs) & set(theirs.inputs)),
            bool(ours.proto.name) and ours.name == theirs.name,
        )


def _operands(node: Node) -> list[str]:
    return [name for name in node.inputs if name]


def _samples(flat: FlatModel, node: Node) -> set[bytes]:
    """The first values of each weight, rounded so that a float16 copy gives the same."""
    weights = (np.asarray(flat.stored(name)) for name in node.inputs if flat.is_stored(name))
    return {np.asarray(cast(w.flat[:8], np.dtype(np.float16))).tobytes() for w in weights}


def _input_independent(flat: FlatModel) -> set[str]:
    fixed = {"", *flat.weights}
    for node in flat.positions:
        if fixed.issuperset(node.reads) and (node.reads or node.is_constant):
            fixed.update(node.outputs)
    return fixed
