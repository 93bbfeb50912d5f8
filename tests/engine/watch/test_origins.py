"""Each cause in each phase: the watch names the operator, the module, the line and the step."""

import runpy
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn

from support.faults import BACKWARD, EVERY, FORWARD, INF, NAN, NONE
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
PROGRAMS = Path(__file__).parent / "programs"


@both_paths
@pytest.mark.parametrize(
    ("name", "phase", "step", "cause", "op_type", "module", "line", "words"),
    [
        ("adam_epsilon_vanishes_in_float16", "optimiser", 0, "zero_over_zero", "addcdiv_", "0",
         "optimiser.step()", "eps=1e-08 rounds to 0 in float16"),
        ("amp_overflow_poisons_batchnorm", "forward", 2, "overflow", "addmm", "0",
         "loss = model(x)", "the buffer 1.running_mean"),
        ("sqrt_of_zero_distance", "backward", 3, "division_by_zero", "SqrtBackward0", None,
         "loss = (model(left)", "In row 2 of the batch"),
    ],
)  # fmt: skip
def test_public_reports(name, phase, step, cause, op_type, module, line, words):
    model, run_step = runpy.run_path(str(PROGRAMS / f"{name}.py"))["build"]()
    report = caught(lambda: [run_step() for _ in range(6)], model)
    primary = report.primary
    assert (primary.phase, report.step, primary.cause) == (phase, step, cause)
    assert (primary.op_type, primary.module) == (op_type, module)
    file, number = primary.source.rsplit(":", 1)
    assert line in Path(file).read_text().splitlines()[int(number) - 1]
    assert words in str(report)
    assert is_finite(model) or phase == "optimiser"


@both_paths
@pytest.mark.filterwarnings("ignore:var\\(\\)")
@pytest.mark.parametrize("name", [*FORWARD, *BACKWARD])
def test_each_cause(name):
    function, cause, op_type = {**FORWARD, **BACKWARD}[name]
    model = around(function)
    primary = caught(lambda: train(model), model).primary
    assert (primary.cause, primary.module, primary.step) == (cause, "1", 0)
    assert op_type in primary.op_type
    assert primary.phase == ("forward" if name in FORWARD else "backward")
    assert primary.source == line_of(function)
    assert is_finite(model)


@both_paths
@pytest.mark.parametrize(
    ("hook", "cause"),
    [
        (lambda g: (-g.abs() - 1).sqrt(), "domain"),
        (lambda g: g.masked_fill(EVERY, NAN), "stored"),
        (lambda g: g * 0 * INF, "zero_times_inf"),
        (lambda g: (m := g.masked_fill(EVERY, -INF)) - m, "inf_minus_inf"),
        (lambda g: (m := g.masked_fill(EVERY, -INF)) / m, "inf_over_inf"),
        (lambda g: g.masked_fill(EVERY, -INF).softmax(-1), "masked_row"),
        (lambda g: g * g[NONE].mean(), "empty_reduction"),
    ],
)
@pytest.mark.parametrize("phase", ["backward", "optimiser"])
def test_causes_in_the_users_own_gradient_code(hook, cause, phase):
    def hooked(x):
        if phase == "backward":
            x.register_hook(hook)
        return x

    class Odd(torch.optim.SGD):
        def step(self):
            weight = model[0][0].weight
            weight.data[:3] -= hook(weight.grad[:3])

    model = around(hooked)
    primary = caught(lambda: train(model, 1, Odd(model.parameters())), model).primary
    assert (primary.phase, primary.cause, primary.step) == (phase, cause, 0)


@both_paths
@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda p: torch.optim.Adam(p, eps=0), "zero_over_zero"),
        (lambda p: torch.optim.AdamW(p, eps=0, foreach=True), "zero_over_zero"),
        (lambda p: torch.optim.Adam(p, eps=0, fused=True), "zero_over_zero"),
        (lambda p: torch.optim.RMSprop(p, eps=0), "zero_over_zero"),
        (lambda p: torch.optim.SGD(p, 1e38), "overflow"),
        (lambda p: torch.optim.SGD(p, 1e38, foreach=True), "overflow"),
        (lambda p: torch.optim.SGD(p, 1e38, fused=True), "overflow"),
    ],
)
def test_optimisers(make, cause):
    model = around(lambda x: x * torch.tensor([0.0, 1e3, 1e3, 1e3]))
    report = caught(lambda: train(model, 3, make(model.parameters())), model)
    assert (report.primary.phase, report.primary.cause, report.step) == ("optimiser", cause, 0)
    assert ("eps is 0" in str(report)) == (cause == "zero_over_zero")


@both_paths
def test_a_squared_gradient_that_underflows_divides_by_zero():
    model = nn.Linear(1, 1, bias=False).half()
    optimiser = torch.optim.Adam(model.parameters())

    def step():
        model(torch.full((1, 1), 1e-3).half()).sum().backward()
        optimiser.step()

    assert caught(step, model).primary.cause == "division_by_zero"


@both_paths
def test_the_harmful_nan_is_told_from_an_earlier_harmless_one_in_the_same_tensor():
    def both(x):
        y = (x - torch.tensor([9.0, 0, 0, 0])).log()
        y = y / torch.tensor([1.0, 1, 0, 1])
        return torch.where(torch.tensor([False, True, True, True]), y, 0)

    model = around(both)
    primary = caught(lambda: train(model), model).primary
    assert (primary.op_type, primary.cause) == ("div", "division_by_zero")


@both_paths
def test_an_overflow_beside_a_mask_is_not_blamed_on_the_mask():
    def attend(x):
        mask = torch.full((3, 4), -INF).triu(1)
        return (mask + x * torch.tensor([[1.0], [3e38], [1.0]])).softmax(-1)

    model = around(attend)
    primary = caught(lambda: train(model), model).primary
    assert (primary.op_type, primary.cause, primary.rows) == ("mul", "overflow", (1,))


@both_paths
def test_a_write_through_a_view_is_found_through_another():
    def aliased(x):
        y = x * 1
        y.T[2, 1:2].div_(0)
        y[0].mul_(2)
        return y.view(-1).view(3, 4)

    model = around(aliased)
    assert caught(lambda: train(model), model).primary.code == "y.T[2, 1:2].div_(0)"


@both_paths
@pytest.mark.parametrize("is_early", [True, False])
def test_nan_in_the_data(is_early):
    model, data = around(torch.relu), np.ones((3, 4), np.float32)
    data[2, 1] = NAN
    early = torch.from_numpy(data)
    primary = caught(lambda: model(early if is_early else torch.from_numpy(data)), model).primary
    assert (primary.kind, primary.cause, primary.rows) == ("input", "stored", (2,))
    assert primary.first_place == (2, 1)


@both_paths
@pytest.mark.parametrize("row", [1, 4])
def test_nan_in_a_weight_whether_or_not_it_is_read(row):
    model = nn.Sequential(nn.Embedding(5, 2))
    model[0].weight.data[row, 0] = NAN
    primary = caught(lambda: model(torch.tensor([1])), model).primary
    assert (primary.name, primary.kind, primary.cause) == ("0.weight", "initializer", "stored")


@both_paths
def test_nan_in_a_loaded_optimiser_state():
    model = around(torch.relu)
    optimiser = torch.optim.Adam(model.parameters())
    train(model, 1, optimiser)
    optimiser.state[model[2].bias]["exp_avg"][0] = NAN
    primary = caught(lambda: train(model, 1, optimiser), model).primary
    assert (primary.name, primary.cause, primary.phase) == ("Adam's state", "stored", "optimiser")


@both_paths
def test_memory_that_was_never_written(request):
    def half_filled(x):
        y = torch.empty(3, 4)
        y[:2] = x[:2]
        return y

    torch.use_deterministic_algorithms(True)  # which fills empty tensors with NaN
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    model = around(half_filled)
    assert caught(lambda: train(model), model).primary.code == "y = torch.empty(3, 4)"


@both_paths
def test_without_room_for_tensors_the_operator_is_still_named(monkeypatch):
    monkeypatch.setattr("nanscope.engine.watch.pytorch.ledger.KEPT_BYTES", 0)
    model = around(BACKWARD["root of 0"][0])
    report = caught(lambda: train(model), model)
    assert (report.primary.op_type, report.primary.cause) == ("SqrtBackward0", "division_by_zero")
    assert "not kept" in str(report)


def test_the_origins_tensors_are_not_pushed_out_by_those_that_it_spoils(monkeypatch):
    monkeypatch.setattr("nanscope.engine.watch.pytorch.ledger.KEPT_BYTES", 4000)
    wide = [nn.Linear(4, 20), *(nn.Linear(20, 20) for _ in range(9)), nn.Linear(20, 4)]
    model = nn.Sequential(*wide, Apply(BACKWARD["root of 0"][0]), nn.Linear(4, 1))
    primary = caught(lambda: train(model), model).primary
    assert (primary.op_type, primary.operands[1], primary.rows) == ("SqrtBackward0", 0, (0, 1, 2))
