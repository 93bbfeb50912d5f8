"""The next step's inputs, for the forms in which decoders are exported."""

import numpy as np
import pytest

from nanscope.engine.models.carrying import carrier_for
from nanscope.engine.models.inputs import InputSet
from nanscope.engine.models.outputs import output_roles
from nanscope.engine.models.signature import read_signature
from support.models import parse

LOGITS = np.float32([[[9, 0, 0], [0, 0, 9]]])
CACHE = np.ones((1, 2), np.float32)


def following(inputs, outputs, values, **results):
    """After a step on two tokens, whose logits choose token 2."""
    text = f"g ({inputs}) => (float[1, n, 3] logits, {outputs}) {{}}"
    signature = read_signature(parse(text).graph)
    given = InputSet(label="", values=values, generated=(), warnings=(), files=(), bindings={})
    carrier = carrier_for(signature, output_roles(signature, (), {}))
    after = carrier.following(given, {"logits": LOGITS, **results})
    return {name: value.tolist() for name, value in after.values.items()}


@pytest.mark.parametrize(
    ("mask", "wanted"), [([1, 1, 0, 0], [1, 1, 1, 0]), ([0, 0, 1, 1], [0, 1, 1, 1])]
)
def test_a_mask_of_fixed_size_fills_or_slides(mask, wanted):
    after = following(
        "int64[1, n] input_ids, int64[1, 4] attention_mask, int64 past_length, float[1, 2] past_0",
        "float[1, 2] present_0",
        {
            "input_ids": np.int64([[5, 6]]),
            "attention_mask": np.int64([mask]),
            "past_length": np.array(0, np.int64),
            "past_0": 0 * CACHE,
        },
        present_0=CACHE,
    )
    assert after == {
        "input_ids": [[2]],
        "attention_mask": [wanted],
        "past_length": 2,
        "past_0": [[1, 1]],
    }


@pytest.mark.parametrize("is_first", [True, False])
def test_an_encoders_mask_and_cache_stay_as_they_are(is_first):
    after = following(
        "int64[1, n] input_ids, int64[1, e] encoder_attention_mask, bool[1] use_cache_branch, "
        "float[1, p] past_0_decoder, float[1, q] past_0_encoder",
        "float[1, t] present_0_decoder, float[1, r] present_0_encoder",
        {
            "input_ids": np.int64([[5, 6]]),
            "encoder_attention_mask": np.int64([[1, 0]]),
            "use_cache_branch": np.array([not is_first]),
            "past_0_decoder": CACHE[:, :0],
            "past_0_encoder": CACHE[:, :0] if is_first else 7 * CACHE,
        },
        present_0_decoder=CACHE,
        present_0_encoder=7 * CACHE if is_first else CACHE[:, :0],
    )
    assert after == {
        "input_ids": [[2]],
        "encoder_attention_mask": [[1, 0]],
        "use_cache_branch": [True],
        "past_0_decoder": [[1, 1]],
        "past_0_encoder": [[7, 7]],
    }
