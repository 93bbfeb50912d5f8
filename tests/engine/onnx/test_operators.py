import onnx

from nanscope.engine.models.providers import runtime
from nanscope.engine.onnx.operators import OPERATORS, operator_of
from nanscope.engine.onnx.traits import Trait
from support.versions import OLD_ONNX

SINCE_ONNX_1_19 = (
    *("BitCast", "CausalConvWithState", "CumProd", "DequantizePacked"),
    *("GroupedMatMul", "LinearAttention", "LogCumSumExp"),
)


def schemas():
    own = runtime().capi.onnxruntime_pybind11_state.get_all_operator_schema()
    return [*onnx.defs.get_all_schemas_with_history(), *own]


def test_every_row_is_an_operator_of_its_domain():
    known = {(schema.domain, schema.name) for schema in schemas()}
    if OLD_ONNX:
        known |= {("", name) for name in SINCE_ONNX_1_19}
    for domain in ("", "ai.onnx.ml", "com.microsoft"):
        own = OPERATORS[domain].keys() - (OPERATORS[""].keys() if domain else set())
        assert {name for name in own if (domain, name) not in known} == set()


def test_a_namesake_in_a_strangers_domain_has_no_traits():
    assert operator_of("", "Softmax").has(Trait.SOFTMAX, Trait.CAST)
    assert operator_of("com.microsoft.nchwc", "MaxPool").has(Trait.CAPS_INF)
    assert not operator_of("my.domain", "Softmax").traits
