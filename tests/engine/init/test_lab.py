import math

import pytest

from nanscope.engine.errors import UsageError
from nanscope.engine.init.conventions import Convention
from nanscope.engine.init.lab import run_trials
from nanscope.engine.init.network import Network
from nanscope.engine.init.preview import parse_shape, preview
from nanscope.engine.init.schemes import initialiser

NETWORK = Network(depth=3, width=16, batch=4)
HE, XAVIER = initialiser("kaiming_normal"), initialiser("xavier_normal")


def trials(schemes, network=NETWORK, known=()):
    steps = []
    outcomes = run_trials(
        schemes,
        network,
        shape="",
        framework=Convention.PYTORCH,
        known=known,
        progress=lambda done, total: steps.append((done, total)),
    )
    return outcomes, steps


def test_only_what_changed_is_computed_again():
    (he,), _ = trials([HE])
    (again, _, twin), steps = trials([HE, XAVIER, XAVIER], known=[he.propagation])
    assert again.propagation is he.propagation
    assert twin.propagation.initialiser == XAVIER
    assert steps == [(done, 6) for done in range(1, 7)]
    (wider,), _ = trials([HE], Network(depth=3, width=32, batch=4), known=[he.propagation])
    assert wider.propagation.network.width == 32


def test_one_bad_scheme_leaves_the_others_standing():
    (bad, off, good), _ = trials([initialiser("normal", std=-1), None, HE])
    assert isinstance(bad, UsageError)
    assert off is None
    assert len(good.propagation.layers) == 3


@pytest.mark.parametrize("text", ["64, 3,7", "(64, 3, 7)", "[64 3 7]", " 64x3×7 "])
def test_a_shape_is_read_however_it_is_written(text):
    assert parse_shape(text) == (64, 3, 7)


@pytest.mark.parametrize("text", ["-3, 4", "3.5, 2", "a, b", "9" * 400])
def test_what_is_no_shape_is_refused(text):
    with pytest.raises(UsageError, match="is not a shape"):
        parse_shape(text)


@pytest.mark.parametrize(
    ("framework", "shape"), [(Convention.PYTORCH, (8, 4, 5)), (Convention.KERAS, (5, 4, 8))]
)
def test_a_preset_reads_the_shape_in_the_chosen_layout(framework, shape):
    for name, variance in (("pytorch_default", 1 / 60), ("jax_default", 1 / 20)):
        law = preview(initialiser(name), shape, framework, seed=0).law
        assert law.distribution.std == pytest.approx(math.sqrt(variance))


@pytest.mark.parametrize("name", ["lecun_normal", "orthogonal"])
def test_a_huge_weight_is_previewed_from_a_part(name):
    sample = preview(initialiser(name), (40_000, 40_000), Convention.PYTORCH, seed=0).sample
    assert sample.finite_count < 10**6
    assert sample.std == pytest.approx(1 / 200, rel=0.01)
