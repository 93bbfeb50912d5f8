import json

import numpy as np
import onnx
import pytest

from nanscope.assets.examples import TRANSFORMER_FP16, TRANSFORMER_FP32
from nanscope.engine.errors import FileError, UsageError
from nanscope.engine.models.job import Job
from support.commands import trace
from support.models import parse
from support.tracing import findings, traced
from support.versions import root_of_inf_is_nan

HALF = Job(TRANSFORMER_FP16.path, (TRANSFORMER_FP16.inputs,))
SINGLE = Job(TRANSFORMER_FP32.path, (TRANSFORMER_FP32.inputs,))
FAILING = """g (float[2] x, int64[1] shape) => (float[] y) {
    bad = Sqrt(x) \n %s \n [reshape] y = Reshape(h, shape)
}"""


def test_the_text_leads_with_the_answer_and_stays_short():
    lines = str(trace(HALF)).splitlines()
    if root_of_inf_is_nan():
        assert "warning: this onnxruntime's CPU provider gives NaN" in lines.pop()
    assert lines[0].startswith("SUSPECT  the output is finite but wrong")
    assert "² is past 65,504" in lines[2]
    assert any("hides this" in line for line in lines)
    assert lines[-1].startswith("  Next: nanscope fix ")
    assert len(lines) <= 12


def test_the_suggested_fix_gets_the_same_inputs(tmp_path):
    model, feed = tmp_path / "m.onnx", tmp_path / "x.npy"
    onnx.save(parse("g (float16[N] x) => (float16[N] y) { y = Exp(x) }"), model)
    np.save(feed, np.float16([20]))
    assert f"--feed x={feed} -o m_mixed.onnx" in str(trace(Job(model, feeds={"x": feed})))


def test_the_tensors_of_a_step_are_computed_again_on_request():
    report = trace(HALF)
    origin = report.primary
    square, x, _ = (tensor.value for tensor in report.source.tensors(origin.address))
    assert np.array_equal(np.isinf(square), np.abs(x) >= 256)
    assert origin.pos_inf_count == np.isinf(square).sum() > 0


def test_a_failed_node_leaves_the_trace_incomplete():
    report = traced(FAILING % "h = Neg(bad)", x=[1, -1], shape=[3])
    assert (report.verdict, findings(report)) == ("incomplete", [("bad", "domain", None)])
    assert "reshape (Reshape) failed" in str(report)


def test_a_failed_node_does_not_hide_worse_findings():
    report = traced(FAILING % "i = Cast<to=7>(bad) \n h = Cast<to=1>(i)", x=[1, -1], shape=[3])
    assert report.verdict == "suspect"


def test_an_unknown_operator_is_never_clean():
    text = "g (float x) => (float y) { y = custom.Mystery(x) }"
    assert traced(text, imports='"custom": 1', x=1).verdict == "incomplete"


def test_a_fault_of_the_plain_run_alone_is_found_in_the_optimised_graph():
    # Folding the Mul into the convolution's weights overflows; in their own order all is finite.
    report = traced(
        """g (float[1,1,2,2] x) => (float[1,1,2,2] y)
        <float[1,1,1,1] w = {1e30}, float scale = {1e30}> {
            c = Conv(x, w) \n y = Mul(c, scale)
        }""",
        x=np.full((1, 1, 2, 2), 1e-30),
    )
    assert (report.verdict, report.plain_run_finite) == ("non_finite", False)
    assert report.primary.address.optimised
    assert "Only a plain run shows this" in str(report)


def test_bfloat16_is_traced_without_a_cpu_kernel_and_says_so():
    report = traced("g (bfloat16[1] x) => (bfloat16[1] y) { y = MatMul(x, x) }", x=[1e30])
    assert findings(report) == [("y", "overflow", "reaches_output")]
    assert any("reference computed" in warning for warning in report.warnings)


def test_the_worst_input_set_leads_and_all_are_listed():
    model = parse("g (float x) => (float y) { y = Log(x) }")
    sets = tuple({"x": np.array(x, np.float32)} for x in (1, -1, 2))
    document = json.loads(trace(Job(model, sets)).to_json())
    assert (document["verdict"], document["primary"]) == ("non_finite", "y")
    assert [one["verdict"] for one in document["sets"]] == ["clean", "non_finite", "clean"]


def test_generated_inputs_are_admitted():
    report = trace(Job(parse("g (float[2] x) => (float[2] y) { y = Abs(x) }")))
    assert "generated inputs: x" in str(report).splitlines()[0]
    assert json.loads(report.to_json())["generated_inputs"] == ["x"]


def test_the_exporters_module_and_source_line_are_given():
    model = parse("g (float x) => (float y) { y = Log(x) }")
    stack = 'File "/src/net.py", line 41, in forward\nFile "/lib/torch/nn/loss.py", line 9, in f'
    onnx.helper.set_metadata_props(
        model.graph.node[0],
        {
            "pkg.torch.onnx.name_scopes": "['', 'head', 'head.mel', 'log']",
            "pkg.torch.onnx.stack_trace": stack,
        },
    )
    origin = trace(Job(model, ({"x": np.array(0, np.float32)},))).primary
    assert (origin.module, origin.source) == ("head.mel", "/src/net.py:41")


def test_a_repro_never_overwrites(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(FileError, match="already exists"):
        trace(HALF, repro=tmp_path)


def test_a_forecast_names_the_origin_of_the_converted_model():
    assert trace(SINGLE).verdict == "clean"
    assert trace(SINGLE, as_dtype="float16").primary.name == trace(HALF).primary.name
    assert trace(SINGLE, as_dtype="bfloat16").verdict == "clean"
    with pytest.raises(UsageError, match="float16 or bfloat16"):
        trace(SINGLE, as_dtype="int8")


def test_a_forecast_ranks_headroom_and_reports_both_ends_of_the_range():
    model = parse(
        """g (float[2] x) => (float[2] y) <float eps = {1e-12}, float[2] mask = {0, -1e30}> {
            square = Mul(x, x) \n sum = Add(square, eps) \n root = Sqrt(sum)
            scores = Add(root, mask) \n y = Softmax(scores)
        }"""
    )
    sets = tuple({"x": np.array([top, 1], np.float32)} for top in (2, 16, 4))
    report = trace(Job(model, sets), as_dtype="float16")
    forecast = report.worst.forecast
    assert (report.verdict, report.worst.label) == ("clean", "set 2")
    assert (forecast.headroom[0].name, forecast.least_headroom) == ("square", 65504 / 256)
    assert (
        [row.name for row in forecast.flushed],
        tuple(one.name for one in forecast.saturated),
    ) == (["eps"], ("mask",))


def test_a_kernel_that_refuses_only_when_it_runs_is_replaced_too():
    report = traced(
        """g (float16[1] x, int64[1] at) => (float16[1] y) {
            y = ScatterElements<reduction="add">(x, at, x)
        }""",
        x=[4e4],
        at=[0],
    )
    assert findings(report) == [("y", "overflow", "reaches_output")]


def test_a_forecast_admits_that_it_leaves_float64_alone():
    model = parse("g (double x) => (double y) { y = Exp(x) }")
    report = trace(Job(model, ({"x": np.array(20.0)},)), as_dtype="float16")
    assert any("does not cover 1 float64 node" in warning for warning in report.warnings)
