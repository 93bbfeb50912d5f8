"""The origin is found in each way of training: checkpointed, by hand, scaled, with a closure."""

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from support.faults import BACKWARD, FORWARD, zero
from support.training import (
    Apply,
    around,
    caught,
    either_path,  # noqa: F401
    is_finite,
    line_of,
    train,
)

both_paths = pytest.mark.usefixtures("either_path")


@both_paths
@pytest.mark.parametrize("reentrant", [True, False])
@pytest.mark.parametrize(
    ("name", "phase"), [("root of 0", "backward"), ("where hides it", "forward")]
)
def test_checkpointing(reentrant, name, phase):
    function = {**FORWARD, **BACKWARD}[name][0]
    inner = around(function)
    model = Apply(lambda x: checkpoint(inner, x.requires_grad_(), use_reentrant=reentrant))
    model.inner = inner
    primary = caught(lambda: train(model), model).primary
    assert (primary.phase, primary.module, primary.step) == (phase, "inner.1", 0)
    assert primary.source == line_of(function)


@both_paths
def test_a_gradient_penalty_is_one_step_with_its_loss():
    model = around(torch.relu)
    optimiser = torch.optim.SGD(model.parameters(), 0.01)

    def penalised():
        for step in range(4):
            x = torch.randn(3, 4, requires_grad=True)
            (slope,) = torch.autograd.grad(model(x).sum(), x, create_graph=True)
            (slope * (step != 2)).square().sum(1).sqrt().mean().backward()
            optimiser.step()

    primary = caught(penalised, model).primary
    assert (primary.op_type, primary.step) == ("SqrtBackward0", 2)


@both_paths
@pytest.mark.parametrize("by_grad", [True, False])
def test_an_update_by_hand_is_stopped_before_the_weights(by_grad):
    weight = torch.zeros(3, requires_grad=True)

    def descend():
        loss = weight.sqrt().sum()
        gradient = (
            torch.autograd.grad(loss, weight)[0] if by_grad else loss.backward() or weight.grad
        )
        weight.data -= 0.1 * gradient

    assert caught(descend).primary.op_type == "SqrtBackward0"
    assert weight.isfinite().all()


@both_paths
def test_a_bad_gradient_counts_when_the_block_ends_before_the_update():
    model = around(BACKWARD["root of 0"][0])
    report = caught(lambda: model(torch.ones(3, 4)).sum().backward(), model)
    assert report.primary.op_type == "SqrtBackward0"


@both_paths
def test_accumulation_and_clipping_keep_the_step_and_operands_of_the_origin():
    steps = iter(range(9))
    model = around(lambda x: (zero(x) + (next(steps) != 1)).sqrt())
    optimiser = torch.optim.Adam(model.parameters())

    def accumulate():
        for _ in range(6):
            model(torch.randn(3, 4)).sum().backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        optimiser.step()

    report = caught(accumulate, model)
    assert (report.primary.op_type, report.step) == ("SqrtBackward0", 1)
    assert is_finite(model)
    assert not report.source.tensors(report.primary.address)[-1].value.any()


@both_paths
def test_a_closure_is_forward_and_backward_inside_the_optimisers_step():
    calls = iter(range(99))
    model = around(lambda x: (zero(x) + (next(calls) < 2)).sqrt() * x)
    optimiser, x = torch.optim.LBFGS(model.parameters()), torch.randn(3, 4)

    def closure():
        optimiser.zero_grad()
        loss = model(x).square().mean()
        loss.backward()
        return loss

    primary = caught(lambda: optimiser.step(closure), model).primary
    assert (primary.phase, primary.step, primary.module) == ("backward", 2, "1")
    assert is_finite(model)


@both_paths
@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
@pytest.mark.parametrize("name", ["cast", "masked row", "product", "by zero in place"])
def test_inference(mode, name):
    function, cause, _ = FORWARD[name]
    model = around(function)
    primary = caught(mode()(lambda: model(torch.ones(3, 4))), model).primary
    assert (primary.cause, primary.source) == (cause, line_of(function))


@both_paths
@pytest.mark.parametrize("then", [torch.Tensor.backward, torch.Tensor.item, id])
def test_a_loss_over_ignored_targets(then):
    model, targets = around(torch.relu), torch.full((3,), -100)
    report = caught(lambda: then(functional.cross_entropy(model(torch.ones(3, 4)), targets)), model)
    assert report.primary.cause == "zero_over_zero"
    assert report.watched.harm.victims == ("the loss",)


@both_paths
def test_a_sparse_gradient():
    model = nn.Embedding(5, 2, sparse=True)
    optimiser = torch.optim.SparseAdam(model.parameters())

    def step():
        zero(model(torch.tensor([1, 3]))).sqrt().sum().backward()
        optimiser.step()

    assert caught(step, model).primary.op_type == "SqrtBackward0"


@both_paths
@pytest.mark.parametrize("fused", [True, False])
def test_a_scale_that_collapses(fused):
    model = around(BACKWARD["root of 0"][0])
    optimiser = torch.optim.Adam(model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler("cpu", init_scale=4)

    def skip_for_ever():
        for _ in range(9):
            optimiser.zero_grad()
            scaler.scale(model(torch.ones(3, 4)).sum()).backward()
            scaler.step(optimiser)
            scaler.update()

    report = caught(skip_for_ever, model)
    assert (report.primary.op_type, report.step) == ("SqrtBackward0", 3)  # 4, 2, 1, and then 0.5
    assert "collapsed to 0.5" in str(report)
