"""The nodes that an optimiser has fused, and how far each fusion is from what it replaces.

The optimised graph keeps the names of many of the source's tensors. Between those, each part that
the optimiser changed is run both ways on the same inputs.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Container, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...errors import ModelError
from ...execution.backend import Backend
from ...execution.events import Returned, Step
from ...execution.stepper import Stepper, constant_value, strict_run
from ...models.providers import Optimisation
from ...onnx.graph import Graph, Node
from ...onnx.model import Model
from ...onnx.traits import Trait
from ...tensors.agreement import Agreement, Precision, Tolerance
from ...tensors.dtypes import Array
from ...tensors.values import Pair, Value
from ...wording import counted
from .cures import find_cure
from .difference import Difference, by_how_much
from .pairs import judge_pair
from .results import Fusion, OptimiserFault

_BEFORE_LAYOUT = "ORT_ENABLE_EXTENDED"


class Parts:
    """Cuts a model's main graph at given tensors."""

    def __init__(self, model: Model) -> None:
        self.model = model
        self._nodes = model.graph.nodes
        self.writers = {name: i for i, n in enumerate(self._nodes) for name in n.outputs if name}

    def writer(self, name: str) -> Node | None:
        return self._nodes[self.writers[name]] if name in self.writers else None

    def constant(self, name: str) -> Array | None:
        """The value of a weight or a Constant."""
        if name in self.model.graph.weights:
            return self.model.read(self.model.graph.weights[name])
        node = self.writer(name)
        return constant_value(self.model, node) if node and node.is_constant else None

    def before(self, name: str, cuts: Container[str]) -> Graph:
        """The part that computes a tensor from the nearest of `cuts`, which are its inputs."""
        found: set[int] = set()
        inputs: set[str] = set()
        waiting = [self.writers[name]]
        while waiting:
            if (index := waiting.pop()) not in found:
                found.add(index)
                reads = self._nodes[index].reads
                inputs.update(read for read in reads if read in cuts)
                waiting += (self.writers[x] for x in reads if x in self.writers and x not in cuts)
        nodes = tuple(self._nodes[index] for index in sorted(found))
        return replace(self.model.graph, nodes=nodes, inputs=tuple(inputs), outputs=(name,))

    def run(self, part: Graph, known: Mapping[str, Value], backend: Backend) -> Value:
        given = {name: known[name] for name in part.inputs}
        return strict_run(self.model, given, backend, graph=part)[part.outputs[0]]


def find_fusions(difference: Difference, fault: OptimiserFault) -> tuple[Fusion, ...]:
    """The fusions that the remedy undoes and that change any number, worst first."""
    model, runtime = difference.model, difference.executor.runtime
    # A change of layout renames nearly every tensor, so it is left out unless it is the fault.
    level = _BEFORE_LAYOUT if fault.level == "ORT_ENABLE_BASIC" else fault.level
    remedy = replace(fault.remedy, level=level) if fault.remedy.disabled else fault.remedy
    with TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        with_it, without = Path(folder, "with"), Path(folder, "without")
        with_it.mkdir()
        without.mkdir()
        fused = Parts(runtime.optimised(model, with_it, Optimisation(level)))
        undone = Parts(runtime.optimised(model, without, remedy))
        found = list(_measure(difference, Parts(model), fused, undone))
    return tuple(sorted(found, key=lambda one: one.gap.badness(), reverse=True))


def _measure(
    difference: Difference, source: Parts, fused: Parts, undone: Parts
) -> Iterator[Fusion]:
    named = source.writers.keys() & fused.writers.keys()
    shared = {name for name in named if not _is_requantised(name, source, fused)}
    cuts = shared | difference.values.keys()
    parts = {}
    for name in shared:
        new = fused.before(name, cuts)
        if name not in undone.writers or _form(new) != _form(undone.before(name, cuts)):
            parts[name] = source.before(name, cuts), new
    uses = Counter(name for both in parts.values() for part in both for name in part.inputs)
    known = dict(difference.values)
    backend = replace(difference.executor).backend()  # its own, so its nodes are in no report
    for event in Stepper(fused.model, difference.values, backend):
        if not isinstance(event, Step | Returned) or event.place.within:
            continue
        results = {n: h.value for n, h in zip(event.node.outputs, event.outputs, strict=False)}
        known |= {name: value for name, value in results.items() if uses[name]}
        for name in (name for name in results if name in parts):
            old, new = parts[name]
            # A tensor that kept its name may have another type or layout, or not be there yet.
            with suppress(ModelError):
                if known.keys() >= set(old.inputs):
                    both = (source, old), (fused, new)
                    yield from _compared(difference, *both, known, results[name], backend)
            uses.subtract([*old.inputs, *new.inputs])
            for read in (*old.inputs, *new.inputs):
                if not uses[read]:
                    known.pop(read, None)


def _is_requantised(name: str, source: Parts, fused: Parts) -> bool:
    """Whether a tensor kept its name, but not its scale or zero point, and so not its meaning."""
    settings = []
    for parts in (source, fused):
        node = parts.writer(name)
        if node is None or node.op_type != "QuantizeLinear":
            return False
        settings.append([parts.constant(read) for read in node.inputs[1:]])
    pairs = zip(*settings, strict=False)
    return any(a is not None and b is not None and not np.array_equal(a, b) for a, b in pairs)


def _compared(
    difference: Difference,
    before: tuple[Parts, Graph],
    after: tuple[Parts, Graph],
    known: Mapping[str, Value],
    value: Value,
    backend: Backend,
) -> Iterator[Fusion]:
    (source, old), (fused, new) = before, after
    wanted = source.run(old, known, backend)
    if not (isinstance(value, np.ndarray) and isinstance(wanted, np.ndarray)):
        return
    tolerance = Tolerance.for_precision(Precision.of(wanted))
    pair = Pair(old.outputs[0], value, wanted)
    gap = judge_pair(pair, tolerance)
    if gap.comparison is None or gap.comparison.identical or value.dtype != wanted.dtype:
        return

    def measure(cured: Backend) -> Agreement:
        return judge_pair(Pair("", np.asarray(fused.run(new, known, cured)), wanted), tolerance)

    cure = None if gap.agrees else find_cure(_all_nodes(new), backend, gap, measure)
    replaced, made = _only_in(old, new), _only_in(new, old)
    steps = steps_apart(source, pair.name, gap)
    yield Fusion(
        address=difference.address(_main_node(replaced, made)),
        nodes=tuple(node.name for node in sorted(replaced, key=lambda n: n.has(Trait.RECODES))),
        fused_into=tuple(dict.fromkeys(node.op_type for node in made)),
        gap=gap,
        steps=steps,
        distance=distance(pair, gap, steps),
        cure=None if cure is None else cure.if_fused or cure.advice,
    )


def steps_apart(source: Parts, name: str, gap: Agreement) -> int | None:
    """The largest difference in quantisation steps, for a tensor that is quantised."""
    node = source.writer(name)
    while node is not None and (node.has(Trait.LAYOUT) or node.op_type == "Identity"):
        node = source.writer(node.inputs[0]) if node.op_type != "Concat" else None
    if node is None or gap.comparison is None:
        return None
    if gap.comparison.exact:
        return round(gap.max_abs_error) if node.has(Trait.QUANTISES) else None
    if node.op_type != "DequantizeLinear" or gap.comparison.mismatched:
        return None
    scale = source.constant(node.inputs[1])
    if scale is None or scale.size != 1 or not abs(float(scale.item())) > 0:
        return None
    return round(gap.max_abs_error / abs(float(scale.item())))


def distance(pair: Pair, gap: Agreement, steps: int | None) -> str:
    """The words that follow 'they differ', in steps where there are any."""
    if steps is None:
        return by_how_much(gap)
    count = int(np.count_nonzero(pair.value != pair.reference))
    most = "one quantisation step" if steps == 1 else f"{steps:,} quantisation steps"
    return (
        f"in {count:,} of {counted(np.asarray(pair.value).size, 'value')}, none by more than {most}"
    )


def _all_nodes(part: Graph) -> list[Node]:
    return [node for graph in part.walk() for node in graph.nodes if not node.is_constant]


def _form(part: Graph) -> Counter[tuple[object, ...]]:
    """What a part does, without the names that the optimiser makes up."""
    stored = part.weights
    return Counter(
        (node.op_type, *_settings(node), *(name for name in node.inputs if name in stored))
        for node in _all_nodes(part)
    ) + Counter((name,) for name in part.inputs)


def _settings(node: Node) -> list[bytes]:
    return sorted(a.SerializeToString() for a in node.proto.attribute if not a.HasField("g"))


def _only_in(part: Graph, other: Graph) -> list[Node]:
    """The nodes that `other` does not have as they are; all, if only their settings changed."""
    theirs = {(node.op_type, node.inputs, node.outputs) for node in _all_nodes(other)}
    nodes = _all_nodes(part)
    changed = [node for node in nodes if (node.op_type, node.inputs, node.outputs) not in theirs]
    return changed or nodes or list(part.nodes)


def _main_node(replaced: Collection[Node], made: Iterable[Node]) -> Node:
    """The one that does the work: a product, or else the one whose name the fusion took."""
    names = {node.name for node in made}
    return max(
        replaced,
        key=lambda node: (
            not node.has(Trait.RECODES, Trait.LAYOUT),
            node.has(Trait.PRODUCT_SUM, Trait.COSTLY),
            node.name in names,
        ),
    )
