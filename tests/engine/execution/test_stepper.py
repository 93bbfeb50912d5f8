import weakref

import numpy as np
import onnx
import pytest

from nanscope.engine.errors import FileError, ModelError
from nanscope.engine.execution.events import Step
from nanscope.engine.execution.stepper import NodeError, Stepper, strict_run
from nanscope.engine.models.providers import CPU
from nanscope.engine.onnx.model import load_model
from support.commands import backend_for, plain_run
from support.models import parse


def run(model, **values):
    loaded = load_model(parse(model) if isinstance(model, str) else model)
    return strict_run(loaded, values, backend_for(CPU))


def weighty(weight):
    model = parse(f"g (float[{weight.size}] x) => (float[{weight.size}] y) {{ y = Mul(x, w) }}")
    model.graph.initializer.append(onnx.numpy_helper.from_array(weight, "w"))
    return model


def test_a_strict_run_rounds_float16_where_a_plain_run_does_not():
    model = parse("g (float16 x) => (float16 y) { square = Mul(x, x) \n y = Sqrt(square) }")
    x = np.array(300, np.float16)
    assert run(model, x=x)["y"] == np.inf
    assert plain_run(load_model(model), {"x": x}, CPU)["y"] == 300


def test_dead_tensors_are_freed():
    chain = "\n".join(f"t{i + 1} = Neg(t{i})" for i in range(50))
    model = load_model(parse(f"g (float[9] t0) => (float[9] t50) {{ {chain} }}"))
    seen, most = [], 0
    for event in Stepper(model, {"t0": np.ones(9, np.float32)}, backend_for(CPU)):
        if isinstance(event, Step):
            seen.append(weakref.ref(event.outputs[0]))
            most = max(most, sum(reference() is not None for reference in seen))
    assert (len(seen), most) == (50, 2)


def test_a_loop_carries_state_reads_outer_names_and_stacks_scalars():
    outputs = run(
        """g (float step, int64 n) => (float total, float[] sums) <float zero = {0}> {
            total, sums = Loop(n, , zero) <
                body = b (int64 i, bool go, float s) => (bool on, float t, float row) {
                    on = Identity(go) \n t = Add(s, step) \n row = Identity(t)
                }
            >
        }""",
        step=np.array(2, np.float32),
        n=np.array(3),
    )
    assert (outputs["total"], outputs["sums"].tolist()) == (6, [2, 4, 6])


def test_a_scan_follows_its_axes_and_directions():
    x = np.arange(6, dtype=np.float32).reshape(2, 3)
    outputs = run(
        """g (float[2] start, float[2,3] x) => (float[2] end, float[2,3] sums) {
            end, sums = Scan(start, x) <
                num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
                scan_output_axes = [-1],
                body = b (float[2] s, float[2] item) => (float[2] t, float[2] row) {
                    t = Add(s, item) \n row = Identity(t)
                }
            >
        }""",
        start=np.zeros(2, np.float32),
        x=x,
    )
    assert np.array_equal(outputs["sums"], x[:, ::-1].cumsum(axis=1))


def test_each_call_of_a_function_has_its_own_attributes():
    model = parse(
        """g (float x) => (float y) { h = local.Leak<slope = 0.5>(x) \n y = local.Leak(h) }
        <domain: "local", opset_import: ["": 18]>
        Leak <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }""",
        imports='"local": 1',
    )
    assert run(model, x=np.array(-8, np.float32))["y"] == -1


def test_two_random_nodes_draw_different_numbers_and_the_seed_repeats_them():
    text = """g () => (float[4] a, float[4] b) {
        a = RandomNormal<shape = [4]>() \n b = RandomNormal<shape = [4]>()
    }"""
    first, second = run(text), run(text)
    assert not np.array_equal(first["a"], first["b"])
    assert np.array_equal(first["a"], second["a"])


def test_an_opset_newer_than_onnxruntime_still_steps_on_it():
    model = parse("g (float x) => (float y) { y = Neg(x) }", opset=onnx.defs.onnx_opset_version())
    backend = backend_for(CPU)
    assert strict_run(load_model(model), {"x": np.array(1, np.float32)}, backend)["y"] == -1
    assert backend.notes == []


@pytest.mark.parametrize("external", [False, True])
def test_large_weights_stay_on_disk_until_they_are_read(tmp_path, external):
    weight = np.arange(5000, dtype=np.float32)
    onnx.save(weighty(weight), tmp_path / "m.onnx", save_as_external_data=external)
    assert load_model(tmp_path / "m.onnx").proto.ByteSize() < 500
    assert np.array_equal(run(tmp_path / "m.onnx", x=np.ones(5000, np.float32))["y"], weight)


def test_external_data_may_not_leave_the_folder(tmp_path):
    model = weighty(np.ones(4, np.float32))
    (tmp_path / "secret").write_bytes(model.graph.initializer[0].raw_data)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "../secret")
    model.graph.initializer[0].ClearField("raw_data")
    (tmp_path / "inner").mkdir()
    (tmp_path / "inner" / "m.onnx").write_bytes(model.SerializeToString())
    with pytest.raises(FileError, match="outside its folder"):
        load_model(tmp_path / "inner" / "m.onnx")


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("y = Neg(ghost)", "'ghost' is used, but nothing produces it"),
        ("y = Neg(z) \n z = Neg(y)", "has a cycle"),
        ("y = Neg(x) \n y = Abs(x)", "more than one node writes 'y'"),
    ],
)
def test_a_malformed_graph_is_refused_with_its_cause(body, message):
    with pytest.raises(ModelError, match=message):
        load_model(parse(f"g (float x) => (float y) {{ {body} }}"))


def test_a_function_that_calls_itself_is_stopped():
    model = parse(
        """g (float x) => (float y) { y = local.Again(x) }
        <domain: "local", opset_import: ["local": 1]> Again (a) => (b) { b = local.Again(a) }""",
        imports='"local": 1',
    )
    with pytest.raises(NodeError, match="nested more than 64 deep"):
        run(model, x=np.array(1, np.float32))
