import pytest

from nanscope.engine.init.conventions import Convention
from nanscope.engine.init.framework_lines import framework_line
from nanscope.engine.init.schemes import initialiser


@pytest.mark.parametrize(
    ("name", "options", "line"),
    [
        ("kaiming_normal", {"convention": "keras"}, "keras.initializers.HeNormal()"),
        ("keras_default", {}, "keras.initializers.GlorotUniform()"),
        ("jax_default", {}, "jax.nn.initializers.lecun_normal()"),
        (
            "pytorch_default",
            {},
            'keras.initializers.VarianceScaling(0.333333, "fan_in", "uniform")',
        ),
        (
            "xavier_normal",
            {"convention": "jax", "gain": 2},
            'jax.nn.initializers.variance_scaling(4, "fan_avg", "truncated_normal")',
        ),
        # Keras's HeNormal is cut and PyTorch's is not, so the name would mislead.
        ("kaiming_normal", {}, "keras.initializers.RandomNormal(0, 0.1)"),
        ("kaiming_uniform", {"fan_in": 6}, "keras.initializers.RandomUniform(-1, 1)"),
        ("uniform", {"low": -1}, "lambda *args: jax.nn.initializers.uniform(2)(*args) - 1"),
    ],
)
def test_keras_and_jax_lines(name, options, line):
    framework = Convention.KERAS if "keras." in line else Convention.JAX
    assert framework_line(initialiser(name, **options), (200, 200), framework) == line
