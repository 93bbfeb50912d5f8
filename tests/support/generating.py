"""A tiny text generator around one of onnxruntime's search operators."""

import numpy as np
from onnx.helper import make_tensor_value_info
from onnx.numpy_helper import from_array

from support.models import parse

PROMPT = {"input_ids": np.array([[3, 4, 5]], np.int32)}

_DECODER = """decoder (
        int32[b,s] input_ids, int32[b,s] position_ids, int32[b,t] attention_mask,
        float[2,b,2,p,16] past_0
    ) => (float[b,s,40] logits, float[2,b,2,t,16] present_0) {
        embedded = Gather(table, input_ids)
        hidden, present_0 = com.microsoft.Attention<num_heads=2, unidirectional=1>(
            embedded, qkv, bias, attention_mask, past_0)
        logits = MatMul(hidden, head)
    }"""


def generator(operator, *, shared=False):
    """With `shared`, the decoder reads its embeddings from the main graph."""
    counts = ", two, one, penalty, penalty" if operator == "BeamSearch" else ""
    model = parse(
        f"""g (int32[n,m] input_ids) => (int32{"[n,1,8]" if counts else "[n,8]"} sequences)
        <int32[1] eight = {{8}}, int32[1] one = {{1}}, int32[1] two = {{2}},
         float[1] penalty = {{1}}> {{
            sequences = com.microsoft.{operator}<
                eos_token_id=1, pad_token_id=0, model_type=0, decoder={_DECODER}
            >(input_ids, eight, one{counts})
        }}""",
        imports='"com.microsoft": 1',
    )
    rng = np.random.default_rng(0)
    decoder = next(a.g for a in model.graph.node[0].attribute if a.name == "decoder")
    for name, shape in {"table": (40, 32), "qkv": (32, 96), "bias": 96, "head": (32, 40)}.items():
        owner = model.graph if shared and name == "table" else decoder
        owner.initializer.append(from_array(rng.normal(0, 0.3, shape).astype("f"), name))
    if shared:  # as onnxruntime's own converter does
        decoder.value_info.append(make_tensor_value_info("table", 1, (40, 32)))
    return model
