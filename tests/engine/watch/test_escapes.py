"""NaN that takes another way than loss, backward pass and optimiser, and the words for it."""

import copy
import math
from collections import UserDict

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.nn import functional

import nanscope as ns
from support.training import (
    around,
    bits,
    caught,
    either_path,  # noqa: F401
    line_of,
    train,
    watched,
)

pytestmark = pytest.mark.usefixtures("either_path")
NAN = math.nan


def guard_report(model, step, batch):
    with pytest.raises(ns.NonFiniteError) as raised:
        ns.guard(model, torch.optim.SGD(model.parameters()))(step)(batch)
    return raised.value.report


def descend(steps, repair=lambda g: g, transform=torch.func.grad):
    weight = torch.ones(4)
    for step in range(steps):
        x = torch.ones(2, 4) * (step != 1)
        gradient = transform(lambda w, x: (w * x).square().sum().sqrt())(weight, x)
        weight = weight - 0.1 * repair(gradient).view(-1, 4).mean(0)


@pytest.mark.parametrize("steps", [2, 4])
@pytest.mark.parametrize(
    "transform", [torch.func.grad, lambda f: torch.vmap(torch.func.grad(f), (None, 0))]
)
def test_training_with_torch_func(steps, transform):
    report = caught(lambda: descend(steps, transform=transform))
    assert (report.primary.op_type, report.step, report.warnings) == ("SqrtBackward0", 1, ())


@pytest.mark.parametrize("steps", [2, 4])
def test_a_repaired_gradient_of_torch_func_is_harmless(steps):
    report = watched(lambda: descend(steps, torch.nan_to_num))
    assert (report.verdict, report.watched.backward_passes) == ("clean", steps)


def test_a_nan_that_is_read_as_a_number_is_warned_of_once():
    labels = torch.tensor([1, NAN])
    validate = torch.no_grad()(read := lambda: (torch.ones(2) - labels).abs().mean().item())
    (warning,) = watched(lambda: [validate(), validate()]).warnings
    assert f"reads a NaN as a number at {line_of(read)}" in warning


@pytest.mark.parametrize(
    "put",
    [
        lambda p, x: setattr(p, "data", x),
        lambda p, x: p.data.copy_(x),
        lambda p, x: p.detach().lerp_(x, 0.1),
        torch.no_grad()(lambda p, x: p.add_(x)),
    ],
)
def test_an_average_of_the_weights_is_a_parameter_too(put):
    model = around(torch.relu)
    average = copy.deepcopy(model)

    def program(divisor):
        train(model, 1)
        put(average[2].bias, model[2].bias.detach() / divisor)

    assert watched(lambda: program(1), model).ok
    report = caught(lambda: program(0), model)
    assert (report.primary.op_type, report.primary.cause) == ("div", "division_by_zero")
    assert "parameter" in report.watched.harm.victims[0]
    assert "data" not in vars(nn.Parameter)


def test_an_unreduced_loss_may_hold_missing_labels():
    model, labels = around(torch.relu), torch.tensor([[NAN, 1], [1, 1], [1, 1]])

    def terms():
        return nn.L1Loss(reduction="none")(model(torch.ones(3, 4)), labels)

    assert watched(lambda: terms()[~labels.isnan()].mean().backward(), model).ok
    assert caught(lambda: terms().mean().backward(), model).watched.harm.victims == ("the loss",)


STRICT = [
    lambda x: functional.binary_cross_entropy(x.sigmoid(), torch.ones_like(x)),
    lambda x: torch.distributions.Normal(x, 1).rsample().sum(),
    lambda x: torch.multinomial(x.exp(), 1),
]


@pytest.mark.parametrize("strict", STRICT)
def test_the_nan_behind_pytorchs_own_exception_is_named(strict):
    with pytest.raises((RuntimeError, ValueError)) as raised, ns.watch() as watching:
        strict((-torch.ones(3, 2)).sqrt())
    report = watching.report
    assert (report.verdict, report.primary.op_type, report.warnings) == ("incomplete", "sqrt", ())
    assert "probably because sqrt" in report.headline
    assert report.headline in raised.value.__notes__[0]


@pytest.mark.parametrize("strict", STRICT)
def test_the_guard_replays_a_step_that_a_nan_made_raise(strict):
    model = nn.Sequential(nn.BatchNorm1d(2))
    before = bits(model)
    report = guard_report(model, lambda x: strict(model(x.sqrt())), -torch.ones(3, 2))
    assert (report.verdict, report.primary.op_type, bits(model)) == ("non_finite", "sqrt", before)


def test_the_guard_explains_error_if_nonfinite():
    model = around(lambda x: (x - x.detach()).sqrt())

    def step(x):
        model(x).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1, error_if_nonfinite=True)

    assert guard_report(model, step, torch.ones(3, 4)).primary.op_type == "SqrtBackward0"


def test_a_nan_is_not_blamed_for_an_error_of_shape():
    def step(x):
        return x + torch.ones(3)

    with pytest.raises(RuntimeError, match="size"):
        ns.guard(nn.ReLU())(step)(torch.full((2,), NAN))
    with pytest.raises(RuntimeError, match="size"), ns.watch() as watching:
        step(torch.full((2,), NAN))
    assert watching.report.primary is None


@pytest.mark.parametrize("kind", [dict, UserDict])
def test_the_replay_gets_containers_as_they_were(kind):
    model = around(lambda x: (-x).sqrt())
    batch = [kind(x=[torch.ones(3, 4)])]
    report = guard_report(model, lambda b: model(b[0].pop("x").pop()).sum().backward(), batch)
    assert (report.primary.op_type, batch) == ("sqrt", [{}])


def test_a_batch_that_the_step_changed_is_not_replayed():
    model = around(lambda x: (x - x.detach()).sqrt())
    batch = {"x": torch.full((3, 4), 0.5)}
    report = guard_report(model, lambda b: model(b["x"].log_()).sum().backward(), batch)
    assert (report.verdict, report.primary) == ("non_finite", None)
    assert "changed an argument of shape [3, 4] in place" in str(report)


def test_values_that_were_bad_before_watching_began():
    model = around(lambda x: (x - x.detach()).sqrt())
    with ns.watch(model, stop=False, from_step=2) as watching:
        train(model, 4)
    assert (watching.report.primary.cause, watching.report.primary.rows) == ("stored", ())
    assert "bad already" in str(watching.report)
    assert "Lower --from-step" in str(watching.report)


@pytest.mark.parametrize("foreach", [False, True])
def test_an_infinite_second_moment_stops_learning(foreach):
    model = nn.Linear(1, 1, bias=False)
    optimiser = torch.optim.Adam(model.parameters(), foreach=foreach)

    def program():
        for size in (1e25, 1.0):
            optimiser.zero_grad()
            model(torch.tensor([size])).backward()
            optimiser.step()

    (warning,) = watched(program, model).warnings
    assert "exp_avg_sq holds Inf after the update of step 0" in warning
    assert "of weight stop learning" in warning


def test_a_scaler_that_skips_every_step_is_warned_of():
    model = around(root := lambda x: (x - x.detach()).sqrt())
    optimiser, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler("cpu")

    def program():
        for _ in range(3):
            optimiser.zero_grad()
            scaler.scale(model(torch.ones(3, 4)).sum()).backward()
            scaler.step(optimiser)
            scaler.update()

    warning = watched(program, model).warnings[0]
    assert "skipped every step" in warning
    assert line_of(root) in warning


@pytest.mark.parametrize(("label", "words"), [(1, "has a label that"), (0, "label smoothing")])
def test_the_cross_entropy_that_misuses_a_mask_is_named(label, words):
    mask, labels = torch.tensor([False, True]), torch.tensor([label])
    losses = [lambda x: functional.cross_entropy(x, labels, label_smoothing=0.1 * (1 - label))]
    logits = torch.ones(1, 2, requires_grad=True)
    report = caught(lambda: losses[0](logits.masked_fill(mask, -math.inf)).backward())
    assert f"The cross-entropy at {line_of(losses[0])}" in str(report)
    assert words in str(report)


@pytest.mark.parametrize("rate", [1e3, NAN])
def test_advice_on_the_learning_rate(rate):
    torch.manual_seed(0)
    model = nn.Linear(4, 2)
    optimiser = torch.optim.SGD(model.parameters(), rate)
    assert "learning rate" in str(caught(lambda: train(model, 30, optimiser), model))


def test_plain_words_for_inputs_constants_and_places():
    model, batch = around(torch.relu), torch.full((3, 4), NAN)
    assert "input batch holds" in caught(lambda: model(batch), model).headline
    assert "a constant holds" in caught(lambda: model(torch.ones(4) * torch.tensor(NAN))).headline
    model = around(lambda x: (x - x.detach()).sqrt() * torch.tensor([0.0, 1, 1, 1]))
    assert "every value; first at [0, 0]" in str(caught(lambda: train(model), model))
