"""PyTorch's default exporter names nodes like node_Conv_761, and keeps the module in metadata."""

import json

import numpy as np
import onnx
import pytest

from nanscope.engine.errors import ModelError
from nanscope.engine.execution.onnxruntime_backend import OnnxRuntimeBackend
from nanscope.engine.models.job import Job
from nanscope.engine.onnx.address import Address, Kind
from nanscope.engine.onnx.metadata import module_of
from nanscope.present.page import page_of, render
from support.commands import check, diff, fix, trace
from support.models import parse

TEXT = """g (float[2, 2] x) => (float[2, 2] y) <float[2, 2] w = {WEIGHT, 1, 2, 3}> {
    [node_MatMul_1] h = MatMul(x, w)  [node_mul] s = Mul(h, h)
    [node_sqrt] r = Sqrt(s)  [node_div] y = Div(h, r)}"""
MODULES = {
    "node_MatMul_1": "block.project",
    "node_mul": "block.norm.square",
    "node_sqrt": "block.norm.root",
    "node_div": "block.norm.divide",
}
X = ({"x": np.float32([[100, 200], [3, 4]])},)


def exported(weight=4):
    model = parse(TEXT.replace("WEIGHT", str(weight)))
    for node in model.graph.node:
        scopes = ["", "block", MODULES[node.name], "operation"]
        onnx.helper.set_metadata_props(node, {"pkg.torch.onnx.name_scopes": repr(scopes)})
    return model


def shows(report, name):
    """Whether the text and the saved page both give a node's module."""
    return all(MODULES[name] in text for text in (str(report), render(page_of(report))))


def modules(rows):
    return {row["name"]: row["module"] for row in rows if row["name"] in MODULES}


def test_a_suspect_has_its_module():
    report = diff(Job(exported(), X), exported(-40))
    document = json.loads(report.to_json())
    assert modules(document["suspects"]) == {"node_MatMul_1": "block.project"}
    assert {row["name"]: row["module"] for row in document["tensors"]}["s"] == "block.norm.square"
    assert report.headline.endswith("node_MatMul_1 in block.project")
    assert shows(report, "node_MatMul_1")


def test_a_kept_node_has_its_module():
    report = fix(Job(exported(), X))
    kept = modules(json.loads(report.to_json())["kept"])
    assert "node_mul" in kept
    assert kept.items() <= MODULES.items()
    assert shows(report, report.kept[0].name)


def test_the_headroom_list_and_an_origins_end_have_their_modules():
    report = trace(Job(exported(), X), as_dtype="float16")
    document = json.loads(report.to_json())
    assert modules(document["forecast"]["headroom"]) == MODULES
    assert document["origins"][0]["fate_module"] == "block.norm.divide"
    assert "node_mul in block.norm.square overflows" in report.headline
    assert all(shows(report, name) for name in MODULES)


def test_a_divergent_node_has_its_module(monkeypatch):
    honest = OnnxRuntimeBackend.run

    def doubling_roots(self, node, inputs):
        return [y * 2 if node.op_type == "Sqrt" else y for y in honest(self, node, inputs)]

    monkeypatch.setattr(OnnxRuntimeBackend, "run", doubling_roots)
    report = check(Job(exported(), X), every_node=True)
    assert modules(json.loads(report.to_json())["divergences"]) == {"node_sqrt": "block.norm.root"}
    assert shows(report, "node_sqrt")


@pytest.mark.parametrize(("name", "module"), [("/block/norm/Log", "block.norm"), ("log", None)])
def test_a_name_that_spells_its_module_or_has_none_stands_alone(name, module):
    model = parse(f'g (float x) => (float y) {{ ["{name}"] y = Log(x) }}')
    report = trace(Job(model, ({"x": np.array(0, np.float32)},)))
    assert report.primary.module == module
    assert f"because {name} takes" in report.headline


def test_a_node_that_fails_a_plain_run_has_its_module():
    model = parse("g (float[2] x, int64[1] i) => (float[1] y) { [node_take] y = Gather(x, i) }")
    scopes = {"pkg.torch.onnx.name_scopes": "['', 'encoder.emb', 'embedding']"}
    onnx.helper.set_metadata_props(model.graph.node[0], scopes)
    with pytest.raises(ModelError, match=r"node_take \(Gather in encoder.emb\)"):
        check(Job(model, ({"i": np.array([9])},)))


def test_an_operation_outside_any_module_has_none():
    node = onnx.helper.make_node("Exp", ["x"], ["y"])
    recorded = {"namespace": "exp: aten.exp.default", "pkg.torch.onnx.name_scopes": "['exp']"}
    onnx.helper.set_metadata_props(node, recorded)
    assert module_of(node, "node_exp") is None


def test_a_long_module_is_shortened_at_a_dot():
    module = "a_tower_with_a_long_name." * 4 + "blocks.1.norm"
    label = Address(Kind.NODE, "", "mul", "Mul", module).label
    assert label == "mul in …a_tower_with_a_long_name.blocks.1.norm"
