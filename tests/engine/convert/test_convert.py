import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from nanscope.engine.convert.converter import convert
from nanscope.engine.convert.marks import source_key
from nanscope.engine.errors import ModelError, UsageError
from nanscope.engine.onnx.model import load_model
from support.mixed import distance, noise, norm_inputs, norm_model, plainly, stepped, with_weights
from support.models import parse
from support.node_cases import node_cases
from support.versions import OLD_ONNX

X = {"x": np.array([0.5, -1.25, 2.0, 3.5], np.float32)}


def converted(proto, *keep, dtype="float16", **options):
    model = load_model(proto)
    graphs = list(model.graph.walk())
    graphs += filter(None, (model.function_body(n) for g in graphs[:] for n in g.nodes))
    keys = {node.key for graph in graphs for node in graph.nodes if node.name in keep}
    return convert(model, dtype, keys, **options)


def inserted(model):
    return [
        node.name for graph in model.graph.walk() for node in graph.nodes if not source_key(node)
    ]


def weight_types(model):
    return {name: model.read(weight).dtype.name for name, weight in model.graph.weights.items()}


def assert_same_answer(source, model, inputs):
    expected = plainly(source, inputs)
    assert distance(plainly(model.runtime_source(), inputs), expected) < 3e-3
    assert distance(next(iter(stepped(model, inputs)[0].values())), expected) < 3e-3


def test_everything_becomes_float16_behind_the_same_inputs_outputs_and_metadata():
    source = norm_model()
    source.doc_string, source.producer_name, source.model_version = "about", "me", 7
    source.graph.doc_string = source.graph.node[0].doc_string = "more"
    helper.set_model_props(source, {"licence": "MIT"})
    before = source.SerializeToString()
    model = converted(source)
    assert source.SerializeToString() == before
    assert weight_types(model) == dict.fromkeys(["two", "w1", "w2"], "float16")
    assert inserted(model) == ["x_to_float16", "y_to_float32"]
    own = [node for node in model.graph.nodes if source_key(node)]
    assert [(source_key(n), n.name) for n in own] == [
        (n.key, n.name) for n in load_model(source).graph.nodes
    ]
    assert [n.outputs[0] for n in own][:-1] == ["h", "s", "axes", "m", "r", "n"]
    assert own[0].proto.doc_string == "more"
    for proto in (source, model.proto):
        proto.graph.ClearField("node")
        proto.graph.ClearField("initializer")
    assert model.proto == source


def test_a_float32_region_has_casts_only_at_its_edges():
    model = converted(norm_model(), "square", "mean", "root", "divide")
    assert inserted(model) == ["x_to_float16", "h_to_float32", "n_to_float16", "y_to_float32"]
    assert weight_types(model)["two"] == "float32"
    assert_same_answer(norm_model(), model, norm_inputs())


def test_a_node_without_a_name_keeps_the_name_of_its_output():
    model = converted(
        parse("g (float[4] x) => (float[4] y, float[4] z) { y = Relu(x) z = Neg(y) }")
    )
    assert [n.name for n in model.graph.nodes if source_key(n)] == ["y", "z"]
    assert "y_to_float16" not in inserted(model)


def test_new_names_avoid_those_that_are_taken():
    source = parse("""g (float[4] x) => (float[4] y) {
        [x_to_float16] x_float16 = Relu(x)  y_float16 = Neg(x)  y = Add(x_float16, y_float16) }""")
    assert_same_answer(source, converted(source), X)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_finite_constants_saturate_and_infinite_ones_stay(dtype):
    values = np.array([np.finfo(np.float32).min, np.inf, 1e-45, np.nan], np.float32)
    source = with_weights("g (float[4] x) => (float[4] y) { y = Add(x, c) }", c=values)
    model = converted(source, dtype=np.dtype(dtype).name)
    stored = model.read(model.graph.weights["c"])
    assert stored.dtype == dtype
    expected = [-float(ml_dtypes.finfo(dtype).max), np.inf, 0, np.nan]
    np.testing.assert_array_equal(stored.astype(np.float32), np.float32(expected))


def test_bfloat16_rounds_even_in_an_opset_that_lacks_it():
    source = parse("g (float[1] x) => (float[1] y) { y = Add(x, x) }", opset=11)
    outputs, _ = stepped(converted(source, dtype="bfloat16"), {"x": np.float32([1 + 2**-9])})
    assert outputs["y"] == 2


def test_a_small_shared_constant_is_exact_for_its_float32_reader():
    source = parse("""g (float[4] x) => (float[4] a, float[4] b) <float c = {1e6}> {
        a = Min(x, c)  [wide] b = Max(x, c) }""")
    outputs, _ = stepped(converted(source, "wide"), {"x": np.full(4, np.inf, np.float32) * X["x"]})
    assert (outputs["a"][0], outputs["b"][1]) == (65504, 1e6)


def test_a_large_shared_weight_is_stored_once():
    text = "g (float[4, 64] x) => (float[4, 64] y) { h = MatMul(x, w) [wide] y = MatMul(h, w) }"
    source = with_weights(text, w=noise(64, 64))
    model = converted(source, "wide")
    assert weight_types(model) == {"w": "float32"}
    assert model.proto.ByteSize() < 1.05 * source.ByteSize()
    assert_same_answer(source, model, norm_inputs(1))


@pytest.mark.parametrize(
    "maker",
    [
        "Cast<to = 1>(shape)",
        "Constant<value_float = 2.5>()",
        "Constant<value_floats = [1.0, 2.0, 3.0, 4.0]>()",
        "Constant<value = float[1] {2.5}>()",
        "ConstantOfShape(shape)",
        "ConstantOfShape<value = float[1] {2.5}>(shape)",
        "CastLike(shape, x)",
        "HannWindow(size)",
    ],
)
def test_nodes_that_name_their_type_change_it(maker):
    source = parse(f"""g (float[4] x) => (float[4] y) {{
        shape = Shape(x)  size = Size(x)  c = {maker}  y = Add(x, c) }}""")
    model = converted(source)
    assert stepped(model, X)[1]["c"] == "float16"
    assert inserted(model) == ["x_to_float16", "y_to_float32"]
    onnx.checker.check_model(model.proto, full_check=True)


def test_sizes_are_computed_in_float32():
    source = parse("""g (float[1, N] x) => (float[1, M] y, float[K] count)
        <float[2] scales = {1, 1.0004}, float zero = {0}, float one = {1}, int64 last = {1}> {
        y = Resize(x, , scales)
        shape = Shape(x)  size = Gather(shape, last)  length = Cast<to = 1>(size)
        limit = Add(length, one)  count = Range(zero, limit, one) }""")
    outputs, dtypes = stepped(converted(source), {"x": noise(1, 5001)})
    assert outputs["y"].shape == (1, 5003)
    np.testing.assert_array_equal(outputs["count"], np.arange(5002))
    assert dtypes["y"] == "float16"


def test_operators_without_a_float16_form_stay_float32():
    source = parse("g (float[4] x) => (float[4] y) { a = Neg(x) b = Celu(a) y = Neg(b) }")
    model = converted(source)
    assert [stepped(model, X)[1][name] for name in "aby"] == ["float16", "float32", "float16"]
    assert_same_answer(source, model, X)


def test_onnxruntimes_own_operators_are_converted_too():
    text = "g (float[4] x) => (float[4] y) { a = com.microsoft.Gelu(x) y = Neg(a) }"
    source = parse(text, imports='"com.microsoft": 1')
    model = converted(source)
    assert stepped(model, X)[1]["a"] == "float16"
    assert_same_answer(source, model, X)


def test_an_unknown_operator_keeps_the_types_that_it_had():
    text = "g (float[4] x) => (float[4] y) { a = Neg(x) b = mine.Op(a) y = Neg(b) }"
    model = converted(parse(text, imports='"mine": 1'))
    assert [n.inputs for n in model.graph.nodes[-2:]] == [("a_float32",), ("b",)]


LOOP = """g (float[4] x) => (float[4] y, float[3, 4] rows) <int64 n = {3}, float k = {0.5}> {
    [before] outer = Tanh(x)
    [loop] y, rows = Loop(n, , x) <body = b (int64 i, bool go, float[4] s) => (bool on, t, row) {
        on = Identity(go)
        [scale] u = Mul(s, k)
        [branch] t = If(go) <
            then_branch = yes () => (float[4] sum) { [add] sum = Add(u, outer) },
            else_branch = no () => (float[4] same) { same = Identity(outer) }>
        [row] row = Add(t, k)
    }>
}"""


@pytest.mark.parametrize(
    "keep", [(), ("before",), ("loop",), ("scale",), ("branch", "row"), ("add", "loop", "before")]
)
def test_subgraphs_take_any_mix_of_precisions(keep):
    source = parse(LOOP)
    model = converted(source, *keep)
    dtypes = stepped(model, X)[1]
    for name in ("before", "scale", "add", "row"):
        assert dtypes[name] == ("float32" if name in keep else "float16")
    assert_same_answer(source, model, X)


def test_onnxruntime_finds_a_cast_tensor_that_only_a_subgraph_reads():
    source = parse("""g (float16[4] x) => (float[4] y) <bool go = {1}> {
        [widen] w = Cast<to = 1>(x)  int = Cast<to = 7>(w)  size = Size(int)
        y = Loop(size, go, w) <body = b (int64 i, bool c, float[4] s) => (bool d, float[4] t) {
            d = Identity(c)  t = Add(s, w) }> }""")
    assert_same_answer(source, converted(source, "widen"), {"x": np.float16([1, 2, 3, 4])})


CALLS = """g (float[4] x) => (float[4] y, int64[1] twice) <float[4] w = {1, 2, 3, 4}> {
    a = local.Affine<alpha = 0.1>(x, w)
    y = local.Affine<alpha = 0.2>(a, w)
    shape = Shape(x)
    twice = local.Double(shape)
    unused = local.Double(a)
}
<domain: "local", opset_import: ["": 18]>
Affine <alpha> (v, scale) => (r) {
    [mul] m = Mul(v, scale) [leak] r = LeakyRelu<alpha: float = @alpha>(m) }
<domain: "local", opset_import: ["": 18]>
Double (v) => (r) { [double] r = Add(v, v) }"""


@pytest.mark.parametrize("keep", [(), ("mul",), ("leak", "double")])
def test_functions_stay_functions_with_their_attributes(keep):
    source = parse(CALLS, imports='"local": 1')
    model = converted(source, *keep)
    assert [function.name for function in model.proto.functions] == ["Affine", "Double"]
    assert weight_types(model) == {"w": "float32" if "mul" in keep else "float16"}
    assert stepped(model, X)[1]["leak"] == ("float32" if "leak" in keep else "float16")
    assert_same_answer(source, model, X)


def test_a_function_whose_calls_need_different_bodies_is_copied():
    text = """g (float[4] x) => (float[4] y) {
        a = local.Plus<c = 1.5>(x)  y = local.Plus<c = 4.0>(a) }
        <domain: "local", opset_import: ["": 18]>
        Plus <c> (v) => (r) { k = Constant<value_float: float = @c>() r = Add(v, k) }"""
    model = converted(parse(text, imports='"local": 1'))
    assert [function.name for function in model.proto.functions] == ["Plus", "Plus_2"]
    np.testing.assert_array_equal(plainly(model.proto, X), X["x"] + 5.5)


def test_a_function_that_calls_itself_is_an_error():
    text = """g (float[4] x) => (float[4] y) { y = local.F(x) }
        <domain: "local", opset_import: ["": 18, "local": 1]> F (v) => (r) { r = local.F(v) }"""
    with pytest.raises(ModelError, match="calls itself"):
        converted(parse(text, imports='"local": 1'))


def test_sequences_pass_through_in_float32():
    source = parse("""g (float[4] x) => (float[4] y) {
        a = Neg(x)  s = SplitToSequence(a)
        m = SequenceMap(s) <body = b (float[1] v) => (float[1] r) { r = Exp(v) }>
        c = ConcatFromSequence<axis = 0>(m)  y = Neg(c) }""")
    model = converted(source)
    assert [stepped(model, X)[1][name] for name in "rcy"] == ["float16", "float32", "float16"]
    assert_same_answer(source, model, X)


def test_sparse_weights_are_converted():
    source = parse("g (float[4] x) => (float[4] y) { y = Add(x, w) }")
    values = numpy_helper.from_array(np.float32([7]), "w")
    sparse = helper.make_sparse_tensor(values, numpy_helper.from_array(np.int64([2])), [4])
    source.graph.sparse_initializer.append(sparse)
    model = converted(source)
    assert weight_types(model) == {"w": "float16"}
    np.testing.assert_array_equal(stepped(model, X)[0]["y"], [0.5, -1.25, 9, 3.5])


def test_an_input_with_a_default_keeps_its_type_if_it_is_small_or_fed():
    source = norm_model()
    for name, shape in (("two", []), ("w1", [64, 64]), ("w2", [64, 64])):
        source.graph.input.append(helper.make_tensor_value_info(name, TensorProto.FLOAT, shape))
    model = converted(source, fed={"w2"})
    assert weight_types(model) == {"two": "float32", "w1": "float16", "w2": "float32"}
    assert_same_answer(source, model, {**norm_inputs(1), "w2": noise(64, 64, seed=5)})


def test_weights_on_disk_stay_there_until_they_are_read(tmp_path):
    source = with_weights(
        "g (float[4, 256] x) => (float[4, 256] y) { y = MatMul(x, w) }", w=noise(256, 256)
    )
    onnx.save(source, tmp_path / "m.onnx", save_as_external_data=True)
    model = convert(load_model(tmp_path / "m.onnx"), "float16")
    assert model.proto.ByteSize() < 2000
    expected = noise(256, 256).astype(np.float16)
    np.testing.assert_array_equal(model.read(model.graph.weights["w"]), expected)
    again = convert(model, "float32")
    np.testing.assert_array_equal(again.read(again.graph.weights["w"]), np.float32(expected))


def test_an_unknown_dtype_is_refused():
    with pytest.raises(UsageError, match="float16 or bfloat16"):
        converted(norm_model(), dtype="int8")


def test_each_of_onnxs_node_cases_converts_to_a_valid_model():
    refused = {}
    for name, case in node_cases().items():
        if "expanded" in name and not any(
            a.g.node for n in case.model.graph.node for a in n.attribute
        ):
            continue
        if OLD_ONNX and name == "mvn":  # its checker refuses the source too
            continue
        model = load_model(case.model)
        keep = [node.key for graph in model.graph.walk() for node in graph.nodes[1::3]]
        try:
            onnx.checker.check_model(convert(model, "float16", keep).proto, full_check=True)
        except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
            refused[name] = error
    assert refused == {}


def test_an_operator_that_is_defined_with_float32_constants_stays_valid():
    text = "g (float[2,3] x) => (float[2,3] y) {y = MeanVarianceNormalization<axes=[1]>(x)}"
    onnx.checker.check_model(convert(load_model(parse(text)), "float16").proto, full_check=True)
