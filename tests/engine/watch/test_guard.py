"""The guard replays a step that fails its check, and says what it knows if it cannot."""

import math
import random

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn

import nanscope as ns
from support.training import Apply, around, bits, is_finite


def report_of(step, batches):
    with pytest.raises(ns.NonFiniteError) as raised:
        for batch in batches:
            step(batch)
    return raised.value.report


def rooted():
    """Its gradient is bad for a row of zeros."""
    torch.manual_seed(0)
    root = Apply(lambda x: x.square().sum(1, keepdim=True).sqrt())
    return nn.Sequential(nn.Linear(4, 4, bias=False), root, nn.BatchNorm1d(1), nn.Linear(1, 1))


def batches(bad):
    data = torch.randn(8, 3, 4)
    data[bad, 1] = 0
    return data


@pytest.mark.parametrize("accumulate", [1, 3])
@pytest.mark.parametrize("amp", [False, True])
def test_the_replay_names_the_origin_and_leaves_the_model_as_before_the_step(accumulate, amp):
    model = rooted()
    optimiser, before = torch.optim.Adam(model.parameters()), []

    @ns.guard(model, optimiser)
    def step(batch):
        number, x = batch
        before.append(bits(model))
        with torch.autocast("cpu", torch.bfloat16, enabled=amp):
            model(x).float().square().mean().backward()
        if number % accumulate == accumulate - 1:
            nn.utils.clip_grad_norm_(model.parameters(), 1)
            optimiser.step()
            optimiser.zero_grad()

    report = report_of(step, enumerate(batches(4)))
    assert (report.step, report.primary.op_type, report.primary.rows) == (4, "SqrtBackward0", (1,))
    assert bits(model) == before[4] == before[5]
    assert [peaks.step for peaks in report.history] == [0, 1, 2, 3, 4]


@pytest.mark.parametrize("draw", [lambda: torch.rand(()).item(), random.random, np.random.rand])
def test_the_replay_draws_the_same_numbers(draw):
    draws = []
    model = around(lambda x: (x * (draws.append(draw()) or len(set(draws)) != 3)).log())
    optimiser = torch.optim.SGD(model.parameters(), 0.01)

    @ns.guard(model, optimiser)
    def step(x):
        model(x).sum().backward()
        optimiser.step()

    assert report_of(step, batches(0)).primary.op_type == "log"
    assert draws[2] == draws[3]


@pytest.mark.parametrize("fused", [False, True])
def test_a_scalers_skips_pass_and_a_spoilt_buffer_does_not(fused):
    model = nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6), nn.Linear(6, 1))
    nn.init.ones_(model[0].weight)
    optimiser = torch.optim.Adam(model.parameters(), fused=fused)
    scaler, data = torch.amp.GradScaler("cpu", init_scale=2.0**30), batches(0)
    data[3, 2] = 30000

    @ns.guard(model, optimiser)
    def step(x):
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = model(x).float().square().mean()
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        norm = nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimiser)
        scaler.update()
        return loss, norm

    report = report_of(step, data)
    assert (report.step, report.primary.module, report.primary.cause) == (3, "0", "overflow")
    assert model[1].running_var.isfinite().all()
    assert scaler.get_scale() == 2.0**27
    step(data[0])  # the scaler and the optimiser can go on


def test_a_replay_that_is_clean_still_raises_and_changes_no_weight():
    model, data = rooted(), iter(batches(2))
    optimiser, before = torch.optim.SGD(model.parameters(), 0.1), []

    @ns.guard(model, optimiser)
    def step(_):
        before.append(bits(model))
        optimiser.zero_grad()
        model(next(data)).square().sum().backward()
        optimiser.step()

    report = report_of(step, range(5))
    assert (report.verdict, report.step, report.primary) == ("non_finite", 2, None)
    assert "the gradient of 0.weight" in report.headline
    assert "was clean" in str(report)
    assert bits(model) == before[2]


def test_weights_that_the_optimiser_spoilt():
    model = nn.Sequential(nn.Embedding(5, 2)).half()
    optimiser = torch.optim.Adam(model.parameters())

    @ns.guard(model, optimiser)
    def step(x):
        model(x).sum().backward()
        optimiser.step()

    report = report_of(step, [torch.tensor([1])])
    assert (report.primary.phase, report.primary.cause) == ("optimiser", "zero_over_zero")
    assert "could not be replayed" in str(report)
    assert "eps=1e-08" in str(report)


@pytest.mark.parametrize(("rate", "origin"), [(0.1, "SqrtBackward0"), (math.inf, None)])
def test_an_update_by_hand(rate, origin):
    model = rooted()

    @ns.guard(model)
    def step(x):
        weight = model[0].weight
        weight.data -= rate * torch.autograd.grad(model(x).square().sum(), weight)[0]

    report = report_of(step, batches(2))
    assert (report.primary and report.primary.op_type) == origin
    assert ("could not be replayed" in str(report)) == (origin is None) == (not is_finite(model))


def test_a_bad_checkpoint_is_not_blamed_on_the_optimiser():
    model = nn.Sequential(nn.Embedding(5, 2))
    model[0].weight.data[4] = math.nan
    optimiser = torch.optim.Adam(model.parameters())

    @ns.guard(model, optimiser)
    def step(x):
        model(x).sum().backward()
        optimiser.step()

    primary = report_of(step, [torch.tensor([1])]).primary
    assert (primary.name, primary.cause) == ("0.weight", "stored")


def test_of_two_optimisers_the_first_does_not_update_again():
    model = nn.ModuleList([nn.Linear(4, 1), rooted()])
    optimisers, after = [torch.optim.SGD(part.parameters(), 0.1) for part in model], []

    @ns.guard(model)
    def step(x):
        for part, optimiser in zip(model, optimisers, strict=True):
            optimiser.zero_grad()
            part(x).square().sum().backward()
            optimiser.step()
            after.append(bits(model[0]))

    assert report_of(step, batches(0)).primary.module == "1.1"
    assert after == [bits(model[0])] * 2
    assert is_finite(model)


def test_a_step_without_a_backward_pass_is_judged_by_what_it_returns():
    model = around(lambda x: (-x).log())
    step = ns.guard(model)(lambda x: model(x).sum().item())
    assert report_of(step, batches(0)).primary.op_type == "log"


def test_the_steps_own_exception_passes_through():
    with pytest.raises(ZeroDivisionError):
        ns.guard(rooted())(lambda: 1 / 0)()
