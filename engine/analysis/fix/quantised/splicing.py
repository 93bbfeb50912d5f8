"""Building B again, with A's float nodes in place of some of its regions."""

from __future__ import annotations

import copy
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from onnx import GraphProto, ModelProto, NodeProto, SparseTensorProto, TensorProto, helper
from onnx.numpy_helper import from_array

from ....naming import UniqueNames
from ....onnx.file import OnnxFile
from ....onnx.graph import Graph, Node
from ....onnx.model import Model
from ....tensors.dtypes import Array
from ...pairing.handover import DType, Link
from ...pairing.pair import ModelPair
from ...pairing.regions import Region

_FROM_A = "nanscope.from_a"  # an entry of `external_data`


def can_be_spliced(pair: ModelPair, region: Region) -> bool:
    """An If or Loop is not taken as a whole: the regions inside it are."""
    written = (pair.links[name].name in pair.b.producers for name in region.ours.outputs)
    return all(written) and not any(node.subgraphs for node in region.ours.nodes)


def spliced(
    pair: ModelPair, dtypes: Sequence[Mapping[str, DType]], regions: Collection[Region]
) -> Model:
    """The mixed model. `dtypes` are those of each shared tensor in A and in B, by A's name.

    As after onnxruntime's `nodes_to_exclude`, a tensor stays quantised between a float node and
    one that is not. Functions are inlined.
    """
    splicer = _Splicer(pair, dtypes)
    for region in sorted(regions, key=lambda one: pair.a.positions[one.last].index):
        splicer.restore(region)
    return splicer.model()


class _JoinedFile(OnnxFile):
    """The weights of both models, which stay on disk."""

    def __init__(self, proto: ModelProto, a: OnnxFile, b: OnnxFile) -> None:
        super().__init__(proto, b.version or a.version)
        self.edited, self._a, self._b = True, a, b

    def read(self, tensor: TensorProto | SparseTensorProto) -> Array:
        return self._home(tensor).read(tensor)

    def inline(self, tensor: TensorProto) -> TensorProto:
        return self._home(tensor).inline(tensor)

    def _home(self, tensor: TensorProto | SparseTensorProto) -> OnnxFile:
        entries = tensor.external_data if isinstance(tensor, TensorProto) else ()
        return self._a if any(entry.key == _FROM_A for entry in entries) else self._b


class _Splicer:
    def __init__(self, pair: ModelPair, dtypes: Sequence[Mapping[str, DType]]) -> None:
        self._pair, (self._a_dtypes, self._b_dtypes) = pair, dtypes
        b = pair.b
        self._names = UniqueNames([*b.producers, *b.weights, *b.body_inputs, *b.graph.inputs], "_")
        self._added: dict[Graph, list[NodeProto]] = defaultdict(list)
        self._weights: dict[str, TensorProto] = {}  # new ones, for the main graph
        self._retired: set[str] = set()  # B's tensors that new nodes write instead
        self._floats: dict[tuple[Graph, str], str] = {}  # the new name of each of A's tensors
        self._opsets = {k: v for n in b.positions for k, v in n.opsets.items()} | b.model.opsets

    def restore(self, region: Region) -> None:
        """Add A's nodes for a region, after those of the regions before it."""
        links = [self._pair.links[name] for name in region.ours.outputs]
        scope = (self._pair.b.graph, *self._pair.b.scope_of(links[0].name))
        graph = scope[-1]
        for name, link in zip(region.ours.outputs, links, strict=True):
            if not link.quantised and self._a_dtypes.get(name) == self._b_dtypes.get(name):
                self._floats[graph, name] = link.name
        for node in region.ours.nodes:
            if node is region.last or not all(self._known(scope, x) for x in node.outputs if x):
                self._add_node(node, scope)
        for name, link in zip(region.ours.outputs, links, strict=True):
            for form in link.forms:
                self._retired.add(form.name)
                if (own := self._floats[graph, name]) != form.name:
                    self._convert(graph, own, form.name, form, self._b_dtypes.get(name), "Q")

    def model(self) -> Model:
        source, proto = self._pair.b.model, ModelProto()
        proto.CopyFrom(source.proto)
        proto.ClearField("functions")
        proto.ClearField("opset_import")
        proto.opset_import.extend(helper.make_opsetid(*entry) for entry in self._opsets.items())
        proto.ir_version = max(proto.ir_version, 4)  # from which weights need not be inputs
        graph, read = self._written(self._pair.b.graph, UniqueNames(separator="_"))
        graph.initializer.extend(w for name, w in self._weights.items() if name in read)
        proto.graph.CopyFrom(graph)
        return Model(_JoinedFile(proto, self._pair.a.model.file, source.file))

    def _add_node(self, node: Node, scope: Sequence[Graph]) -> None:
        graph, proto = scope[-1], copy.copy(node.proto)
        proto.input[:] = [name and self._float(name, scope) for name in node.inputs]
        for name in filter(None, node.outputs):
            if (graph, name) not in self._floats:
                self._floats[graph, name] = self._names.fresh(name)
        proto.output[:] = [name and self._floats[graph, name] for name in node.outputs]
        for attribute in proto.attribute:
            if attribute.t.external_data:
                attribute.t.external_data.add(key=_FROM_A)
        self._opsets.setdefault(node.domain, node.opset)
        self._added[graph].append(proto)

    def _known(self, scope: Sequence[Graph], name: str) -> str | None:
        return next((self._floats[g, name] for g in scope if (g, name) in self._floats), None)

    def _float(self, name: str, scope: Sequence[Graph]) -> str:
        """The name under which a float node can read one of A's tensors."""
        if known := self._known(scope, name):
            return known
        a, link = self._pair.a, self._pair.links.get(name)
        if link is None:
            weight = a.weights[name]
            is_dense = isinstance(weight, TensorProto)
            stored: Any = copy.copy(weight) if is_dense else from_array(a.model.read(weight))
            if stored.external_data:
                stored.external_data.add(key=_FROM_A)
            self._floats[scope[0], name] = self._store(name, stored)
            return self._floats[scope[0], name]
        if not link.quantised and self._a_dtypes.get(name) == self._b_dtypes.get(name):
            return link.name
        own = self._floats[scope[-1], name] = self._names.fresh(f"{name}_float")
        self._convert(scope[-1], link.name, own, link, self._a_dtypes.get(name), "Deq")
        return own

    def _convert(
        self, graph: Graph, source: str, target: str, form: Link, dtype: DType, way: str
    ) -> None:
        """Add a Cast, or for a quantised form a QuantizeLinear or a DequantizeLinear."""
        if (how := form.quantised) is None:
            assert dtype is not None
            node = helper.make_node(
                "Cast", [source], [target], to=helper.np_dtype_to_tensor_dtype(dtype)
            )
        else:
            parts = {"scale": how.scale, "zero_point": how.zero_point}
            stored = [self._store(f"{form.name}_{n}", from_array(x)) for n, x in parts.items()]
            # The operator of the domain that B uses, which may take more types than ONNX's.
            writer = self._pair.b.producers[form.name]
            domain = writer.domain if writer.op_type == "QuantizeLinear" else ""
            node = helper.make_node(
                f"{way}uantizeLinear", [source, *stored], [target], domain=domain
            )
        node.name = f"{target}_{node.op_type}"
        self._added[graph].append(node)

    def _store(self, stem: str, tensor: TensorProto) -> str:
        tensor.name = name = self._names.fresh(stem)
        self._weights[name] = tensor
        return name

    def _written(self, graph: Graph, node_names: UniqueNames) -> tuple[GraphProto, set[str]]:
        """A graph with only the nodes that its outputs need, in order, and the names it reads."""
        own = [(self._copy(node), node) for node in graph.nodes]
        entries: list[tuple[NodeProto, Node | None]] = [
            *own,
            *((p, None) for p in self._added[graph]),
        ]
        writers = {name: i for i, (proto, _) in enumerate(entries) for name in proto.output if name}
        reads: dict[int, list[str]] = {}
        order: dict[int, None] = {}
        waiting = [writers[name] for name in reversed(graph.outputs) if name in writers]
        while waiting:
            index = waiting[-1]
            if index not in reads:
                reads[index] = self._reads(*entries[index], node_names)
                waiting += (writers[x] for x in reversed(reads[index]) if x in writers)
            else:
                order[waiting.pop()] = None
        read = {*graph.outputs, *(name for names in reads.values() for name in names)}
        result = GraphProto(name=graph.proto.name, node=[entries[index][0] for index in order])
        for proto in result.node:
            proto.name = proto.name and node_names.fresh(proto.name)
        for name, declared in zip(graph.inputs, graph.proto.input, strict=True):
            if name in read or name not in graph.weights:
                result.input.add(name=name, type=declared.type)
        for name, declared in zip(graph.outputs, graph.proto.output, strict=True):
            result.output.add(name=name, type=declared.type)
        for name in (name for name in graph.weights if name in read):
            weight = graph.weights[name]
            dense = (
                weight
                if isinstance(weight, TensorProto)
                else from_array(self._pair.b.model.read(weight))
            )
            result.initializer.append(dense)
            result.initializer[-1].name = name
        return result, read

    def _copy(self, node: Node) -> NodeProto:
        proto = copy.copy(node.proto)
        proto.input[:] = node.inputs
        proto.output[:] = [
            self._names.fresh(f"{name}_unused") if name in self._retired else name
            for name in node.outputs
        ]
        return proto

    def _reads(self, proto: NodeProto, node: Node | None, node_names: UniqueNames) -> list[str]:
        """What a node reads. Its subgraphs are written on the way."""
        names = list(proto.input)
        for attribute in proto.attribute:
            if node is not None and attribute.name in node.subgraphs:
                inner, read = self._written(node.subgraphs[attribute.name], node_names)
                attribute.g.CopyFrom(inner)
                names += sorted(read)
        return names
