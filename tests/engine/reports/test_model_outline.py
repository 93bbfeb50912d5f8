import numpy as np
import onnx

from nanscope.engine.models.job import Job
from nanscope.engine.onnx.model import load_model
from nanscope.engine.reports.model_outline import outline_of
from support.commands import check, diff, trace
from support.models import parse

CALLS = """g (float[2] x) => (float[2] y) {
    [first] h = local.twice(x)  [second] y = local.twice(h) }
    <domain: "local", opset_import: ["": 18]>
    twice (a) => (b) { [sum] s = Add(a, a)  [copy] b = Identity(s) }"""
LOOP = """g (float[2] x) => (float[2] y) <int64 n = {3}, bool yes = {1}, float w = {FACTOR}> {
    ["/rnn/Loop"] y = Loop(n, yes, x)
    <body = b (int64 i, bool go, float[2] s) => (bool on, float[2] t) {
        on = Identity(go)  ["/rnn/cell/Mul"] t = Mul(s, w) }> }"""
X = {"x": np.float32([1, 2])}


def described(model):
    nodes = outline_of(load_model(model)).nodes
    return [(n.address.name, n.path, [nodes[i].address.name for i in n.sources]) for n in nodes]


def test_nodes_are_grouped_by_their_names_or_metadata_and_a_weight_goes_with_its_reader():
    model = parse("""g (float[2] x) => (float[2] y) <float[2] w = {1, 2}> {
        ["/enc/layer.0/Mul"] h = Mul(x, w)  [node_neg] y = Neg(h) }""")
    scopes = repr(["", "head", "head.3.act", "neg"])
    onnx.helper.set_metadata_props(model.graph.node[1], {"pkg.torch.onnx.name_scopes": scopes})
    assert described(model) == [
        ("x", (), []),
        ("w", ("enc", "layer.0"), []),
        ("/enc/layer.0/Mul", ("enc", "layer.0"), ["x", "w"]),
        ("node_neg", ("head.3", "act"), ["/enc/layer.0/Mul"]),
    ]


def test_each_call_of_a_function_is_a_group():
    assert described(parse(CALLS, imports='"local": 1'))[3:] == [
        ("first", ("first (twice)",), ["copy"]),
        ("sum", ("second (twice)",), ["first"]),
        ("copy", ("second (twice)",), ["sum"]),
        ("second", ("second (twice)",), ["copy"]),
    ]


def test_a_loops_body_is_a_group_that_reads_from_outside():
    nodes = described(parse(LOOP.replace("FACTOR", "2")))
    assert ("/rnn/cell/Mul", ("rnn", "Loop (Loop)", "cell"), ["x", "w"]) in nodes


def test_attributes_are_spelt_briefly():
    model = parse("""g (float[2] x) => (float16[2] y) {
        h = ai.onnx.ml.Scaler<scale = [0.1, 2., 3., 4., 5., 6., 7., 8., 9., 10.]>(x)
        y = Cast<to = 10>(h) }""")
    assert [node.attributes for node in outline_of(load_model(model)).nodes[1:]] == [
        (("scale", "[0.1, 2, 3, 4, 5, 6, 7, 8 and 2 more]"),),
        (("to", "float16"),),
    ]


def test_every_command_gives_the_tensors_of_a_node_in_its_own_call():
    model = parse(CALLS, imports='"local": 1')
    job = Job(model, (X,))
    for report in (trace(job), check(job), diff(job, model)):
        addresses = (node.address for node in report.outline.nodes)
        (address,) = (one for one in addresses if (one.name, one.within) == ("sum", ("second",)))
        output, given = report.source.tensors(address)[:2]
        assert (output.is_input, given.is_input) == (False, True)
        np.testing.assert_array_equal([given.value, output.value], [[2, 4], [4, 8]])


def test_a_diff_gives_a_nodes_inputs_at_the_iteration_where_its_output_is_worst():
    a, b = (parse(LOOP.replace("FACTOR", factor)) for factor in "23")
    report = diff(Job(a, (X,)), b)
    (node,) = (node for node in report.outline.nodes if node.address.op_type == "Mul")
    found = {one.name: one for one in report.source.tensors(node.address)}
    assert [found[name].reference.tolist() for name in "tsw"] == [[8, 16], [4, 8], 2]
    assert [found[name].value.tolist() for name in "tw"] == [[27, 54], 3]
