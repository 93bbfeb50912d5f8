import numpy as np
import pytest
from scipy import stats

from nanscope import init
from nanscope.engine.init.activations import ACTIVATIONS
from nanscope.engine.init.conventions import Convention
from nanscope.engine.init.distributions import Normal
from nanscope.engine.init.framework_lines import framework_line
from nanscope.engine.init.network import Network, Normalisation, Passes
from nanscope.engine.init.sampling import sample
from nanscope.engine.init.schemes import PRESETS, SCHEMES, initialiser

torch = pytest.importorskip("torch")
functional = torch.nn.functional


@pytest.mark.parametrize("shape", [(3, 5), (8, 4, 3), (8, 4, 3, 5), (2, 3, 4, 5, 6)])
def test_fans(shape):
    assert init.fans(shape) == torch.nn.init._calculate_fan_in_and_fan_out(torch.empty(shape))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_gains(name):
    assert init.gain(name) == pytest.approx(torch.nn.init.calculate_gain(name), rel=1e-15)
    expected = torch.nn.init.calculate_gain(name, 0.2)
    assert init.gain(name, negative_slope=0.2) == pytest.approx(expected, rel=1e-15)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("kaiming_uniform", {"nonlinearity": "relu"}),
        ("kaiming_uniform", {"nonlinearity": "selu", "mode": "fan_out"}),
        ("xavier_uniform", {"gain": 1.5}),
    ],
)
def test_bounds(name, options, monkeypatch):
    monkeypatch.setattr(torch.Tensor, "uniform_", lambda _, low, high, **rest: (low, high))
    bounds = getattr(torch.nn.init, f"{name}_")(torch.empty(8, 4, 3), **options)
    law = initialiser(name, **options).law((8, 4, 3)).distribution
    assert (law.low, law.high) == pytest.approx(bounds, rel=1e-14)


def test_the_preset_is_what_a_linear_layer_does():
    torch.manual_seed(0)
    theirs = torch.nn.Linear(300, 100).weight.detach().numpy()
    ours = init.preset("pytorch_default", theirs.shape, seed=0)
    assert stats.ks_2samp(ours.ravel(), theirs.ravel()).pvalue > 0.01


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in SCHEMES),
        *((name, {}) for name in PRESETS),
        ("kaiming_normal", {"mode": "fan_avg"}),
        ("kaiming_normal", {"gain": 3, "mode": "fan_out"}),
        ("kaiming_uniform", {"nonlinearity": "leaky_relu", "negative_slope": 1, "mode": "fan_out"}),
        ("truncated_normal", {"mean": 1, "std": 0.02}),
    ],
)
def test_the_pytorch_line_draws_from_the_same_law(name, options):
    chosen = initialiser(name, **options)
    shape = (60, 240) if chosen.options.framework.outputs_first else (240, 60)
    torch.manual_seed(0)
    line = framework_line(chosen, shape, Convention.PYTORCH)
    theirs = eval(line, {"torch": torch, "w": torch.empty(60, 240)}).numpy()
    ours = sample(chosen, shape, seed=0)
    assert stats.ks_2samp(ours.ravel(), theirs.ravel(), method="asymp").pvalue > 0.001


NORMALISE = {
    None: lambda z: z,
    Normalisation.LAYER: lambda z: functional.layer_norm(z, z.shape[1:]),
    Normalisation.RMS: lambda z: functional.rms_norm(z, z.shape[1:], eps=1e-5),
    Normalisation.BATCH: lambda z: functional.batch_norm(z, None, None, training=True),
}


@pytest.mark.parametrize("residual", [False, True])
@pytest.mark.parametrize("normalisation", NORMALISE)
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_gradients_equal_autograds(activation, normalisation, residual):
    network = Network(
        activation=activation,
        normalisation=normalisation,
        residual=residual,
        depth=4,
        width=9,
        batch=6,
        dtype="float64",
    )
    passes = Passes(Normal(0, 0.5), network)
    outputs, gradients = list(passes.forward()), list(passes.backward())[::-1]

    activate = (lambda z: z) if activation == "linear" else getattr(functional, activation)
    xs = [torch.tensor(passes.inputs, requires_grad=True)]
    for saved in passes.saved:
        y = activate(NORMALISE[normalisation](xs[-1] @ torch.tensor(saved.weight)))
        xs.append(xs[-1] + y if residual else y)
    expected = torch.autograd.grad(xs[-1], xs[:-1], torch.tensor(passes.output_gradient))
    np.testing.assert_allclose(outputs, [x.detach().numpy() for x in xs[1:]], atol=1e-10)
    np.testing.assert_allclose(gradients, [g.numpy() for g in expected], atol=1e-10)
