import math

import numpy as np
import pytest

from nanscope import init
from nanscope.engine.errors import CancelledError, UsageError
from nanscope.engine.init.activations import ACTIVATIONS
from nanscope.engine.init.distributions import Normal
from nanscope.engine.init.network import Network, Normalisation, Passes
from nanscope.engine.init.precision import precision_of
from nanscope.engine.init.propagation import layer_values, propagate
from nanscope.engine.init.results import Direction, Fault, Mark
from nanscope.engine.init.schemes import initialiser

SMALL = {"width": 64, "batch": 32}


def test_he_keeps_thirty_relu_layers_alive_and_xavier_leaves_two_to_the_minus_15():
    he, xavier = (init.propagate(name, batch=64) for name in ("kaiming_normal", "xavier_normal"))
    assert len(he.forward_rms) == len(he.backward_rms) == 30
    assert np.abs(np.log2([he.forward_rms, he.backward_rms])).max() < 1
    assert np.log2(xavier.forward_rms[-1]) == pytest.approx(-15, abs=1)
    assert np.log2(xavier.backward_rms[0]) == pytest.approx(-15, abs=1)
    assert he.layers[-1].forward.predicted_rms == pytest.approx(1)
    assert xavier.layers[-1].forward.predicted_rms == pytest.approx(2**-15)
    assert xavier.layers[0].backward.predicted_rms == pytest.approx(2**-15)


@pytest.mark.parametrize(
    ("name", "options", "kept"),
    [("uniform", {"low": -1 / 16, "high": 1 / 16}, 1 / 3), ("xavier_uniform", {}, 1)],
)
def test_the_variance_that_each_linear_layer_keeps(name, options, kept):
    result = init.propagate(name, activation="linear", depth=6, width=256, **options)
    for rms in (result.forward_rms, result.backward_rms[::-1]):
        variances = np.concatenate([[1], rms**2])
        np.testing.assert_allclose(variances[1:] / variances[:-1], kept, rtol=0.05)


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("normalisation", [None, *Normalisation])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_match_finite_differences(activation, normalisation, residual):
    network = Network(
        activation=activation,
        normalisation=normalisation,
        residual=residual,
        depth=3,
        width=7,
        batch=5,
        dtype="float64",
    )
    direction = np.random.default_rng(1).standard_normal((5, 7))

    def loss(step):
        passes = Passes(Normal(0, 0.6), network)
        passes.inputs = passes.inputs + step * direction
        return (list(passes.forward())[-1] * passes.output_gradient).sum(), passes

    gradient = list(loss(0)[1].backward())[-1]
    slope = (loss(1e-6)[0] - loss(-1e-6)[0]) / 2e-6
    assert (gradient * direction).sum() == pytest.approx(slope, rel=1e-5)


@pytest.mark.parametrize(
    "extras", [{}, {"residual": True}, {"normalisation": "layer"}, {"normalisation": "rms"}]
)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_theory_predicts_a_wide_network(activation, extras):
    result = init.propagate(
        "kaiming_uniform", activation=activation, depth=4, width=512, batch=32, **extras
    )
    for direction in Direction:
        for signal in (layer.signal(direction) for layer in result.layers):
            assert signal.rms == pytest.approx(signal.predicted_rms, rel=0.12)


@pytest.mark.parametrize(
    ("name", "extras"), [("uniform", {}), ("ones", {}), ("normal", {"normalisation": "batch"})]
)
def test_there_is_no_prediction_where_the_formula_does_not_hold(name, extras):
    layer = init.propagate(name, depth=2, **SMALL, **extras).layers[1]
    assert layer.forward.predicted_rms is layer.backward.predicted_rms is None


@pytest.mark.parametrize("direction", Direction)
def test_statistics_describe_the_recomputed_tensor(direction):
    result = init.propagate("normal", std=30, activation="selu", depth=12, **SMALL)
    index = 10 if direction is Direction.FORWARD else 1
    values = layer_values(result, direction, index).astype(np.float64)
    signal = result.layers[index].signal(direction)
    assert signal.rms > 1e20  # its squares are past float32
    assert signal.rms == pytest.approx(np.sqrt(np.mean(values**2)), rel=1e-5)
    counts, edges = signal.histogram
    assert counts.sum() == values.size
    assert np.abs(counts - np.histogram(values, edges)[0]).sum() <= 2


def test_float16_overflow_is_marked_where_the_first_inf_is():
    result = init.propagate("normal", dtype="float16", depth=12, **SMALL)
    mark = result.marks[0]
    assert (mark.direction, mark.fault) == (Direction.FORWARD, Fault.OVERFLOW)
    before, at = (layer_values(result, mark.direction, mark.layer + i) for i in (-1, 0))
    assert at.dtype == np.float16
    assert np.isfinite(before).all()
    assert result.layers[mark.layer].forward.counts.pos_inf_count == np.isposinf(at).sum() > 0
    assert result.forward_rms[mark.layer] == math.inf
    assert math.isnan(result.forward_rms[-1])
    assert not init.propagate("normal", depth=12, **SMALL).marks


def test_float16_underflows_and_then_vanishes():
    result = init.propagate("normal", std=0.01, activation="linear", dtype="f2", depth=9, **SMALL)
    # Each layer multiplies by 0.01 · √64: 0.08⁴ is below 2⁻¹⁴, and 0.08⁸ far below 2⁻²⁵.
    assert result.marks == (
        Mark(Direction.FORWARD, Fault.UNDERFLOW, 3),
        Mark(Direction.FORWARD, Fault.VANISH, 7),
        Mark(Direction.BACKWARD, Fault.UNDERFLOW, 5),
        Mark(Direction.BACKWARD, Fault.VANISH, 1),
    )
    assert "signal vanishes at layer 7" in str(result)


def test_dead_and_saturated_units():
    result = init.propagate("kaiming_normal", depth=20, **SMALL)
    silent = ~layer_values(result, Direction.FORWARD, 19).any(axis=0)
    assert result.layers[19].dead_share == silent.mean() > 0
    assert result.layers[0].dead_share == 0
    # z is N(0, 8²), and tanh's slope is under 0.05 past |z| = 2.178.
    first = init.propagate("normal", activation="tanh", depth=1, width=64).layers[0]
    assert first.saturated_share == pytest.approx(math.erfc(2.178 / 8 / math.sqrt(2)), abs=0.02)


def test_the_slope_of_leaky_relu_reaches_the_network_and_the_gain():
    leaky = {"activation": "leaky_relu", "nonlinearity": "leaky_relu", "negative_slope": 0.5}
    result = init.propagate("kaiming_normal", depth=5, **leaky, **SMALL)
    assert result.layers[-1].forward.predicted_rms == pytest.approx(1)


@pytest.mark.parametrize(
    "dtype", ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"]
)
def test_rounding_equals_a_cast(dtype):
    precision = precision_of(dtype)
    # Every exponent, with every tie and near tie of the narrow types.
    bits = (np.arange(1 << 20, dtype=np.uint32) << 12)[::3, None] + np.uint32([0, 1])
    x = bits.view(np.float32)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(precision.round(x), x.astype(precision.dtype).astype("f4"))


def test_the_work_can_be_stopped_between_layers():
    calls = []

    def stop():
        calls.append(1)
        raise CancelledError

    with pytest.raises(CancelledError):
        propagate(initialiser("normal"), Network(**SMALL), on_layer=stop)
    assert len(calls) == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scheme": "kaiming"}, "did you mean 'kaiming_normal'"),
        ({"activation": "swish"}, "unknown activation 'swish'"),
        ({"normalisation": "group"}, "layer, rms, batch"),
        ({"depth": 0}, "depth must be"),
        ({"width": 2.5}, "width must be"),
        ({"dtype": "int8"}, "not int8"),
        ({"low": 0}, "normal has no option 'low': it takes mean, std"),
        ({"width": 10**6}, "lower its depth, width or batch"),
    ],
)
def test_nonsense_is_refused(arguments, message):
    with pytest.raises(UsageError, match=message):
        init.propagate(**{"scheme": "normal", **arguments})


def test_near_misses_name_what_was_meant():
    with pytest.raises(UsageError, match="did you mean 'normalisation'"):
        init.propagate("normal", normalization="layer")
    with pytest.raises(UsageError, match="float8_e4m3fn or float8_e5m2"):
        init.propagate("normal", dtype="float8")
