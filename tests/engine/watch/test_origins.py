"""Each cause in each phase: the watch names the operator, the module, the line and the step."""

import math
import runpy
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

torch = pytest.importorskip("torch")

from torch import nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

import nanscope as ns
from support.training import Apply, around, caught, either_path, is_finite, train  # noqa: F401

both_paths = pytest.mark.usefixtures("either_path")
PROGRAMS = Path(__file__).parent / "programs"
INF, NAN = math.inf, math.nan


def line_of(function):
    return f"{__file__}:{function.__code__.co_firstlineno}"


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


class NumpyRoot(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        root = torch.from_numpy(np.sqrt(x.detach().numpy()))
        ctx.save_for_backward(root)
        return root

    @staticmethod
    def backward(ctx, gradient):
        return gradient / (2 * ctx.saved_tensors[0])


def zero(x):
    return x - x.detach()


def steep(x, slope):
    """The value of x, with this slope."""
    return x.detach() + zero(x) * slope


EVERY, NONE = torch.ones(3, 4, dtype=torch.bool), torch.zeros(3, 4, dtype=torch.bool)
FORWARD = {
    "log of 0": (lambda x: (x * 0).log(), "division_by_zero", "log"),
    "entropy of 0": (lambda x: (x * 0) * (x * 0).log(), "division_by_zero", "log"),
    "log of a negative": (lambda x: (-x).log(), "domain", "log"),
    "root in place": (lambda x: (-x).sqrt_(), "domain", "sqrt_"),
    "acos past 1": (lambda x: x.acos(), "domain", "acos"),
    "fractional power": (lambda x: (-x) ** 0.5, "domain", "pow"),
    "exp": (lambda x: (x * 100).exp(), "overflow", "exp"),
    "naive softmax": (lambda x: (e := (x * 100).exp()) / e.sum(-1, True), "overflow", "exp"),
    "cast": (lambda x: (x * 1e5).half().float(), "overflow", "_to_copy"),
    "square": (lambda x: (x * 300).half().pow(2).float(), "overflow", "pow"),
    "product": (lambda x: (x * 1e30) @ torch.full((4, 4), 1e30), "overflow", "mm"),
    "by zero": (lambda x: x / (x * 0), "division_by_zero", "div"),
    "by zero in place": (lambda x: (x * 1).div_(0), "division_by_zero", "div_"),
    "rsqrt": (lambda x: (x * 0).rsqrt(), "division_by_zero", "rsqrt"),
    "zero norm": (lambda x: (x * 0) / (x * 0).norm(dim=1, keepdim=True), "zero_over_zero", "div"),
    "deviation of one": (lambda x: x * x[:, :1].var(1, keepdim=True), "zero_over_zero", "var"),
    "no spread": (lambda x: functional.layer_norm(x * 0, [4], eps=0), "zero_over_zero", "layer"),
    "masked row": (lambda x: x.masked_fill(EVERY, -INF).softmax(-1), "masked_row", "softmax"),
    "mask by product": (lambda x: x + NONE.float() * -INF, "zero_times_inf", "mul"),
    "two masks": (lambda x: (m := x.masked_fill(EVERY, -INF)) - m, "inf_minus_inf", "sub"),
    "ratio of masks": (lambda x: (m := x.masked_fill(EVERY, -INF)) / m, "inf_over_inf", "div"),
    "empty mean": (lambda x: x * x[NONE].mean(), "empty_reduction", "mean"),
    "filler": (lambda x: x.masked_fill(EVERY, NAN), "stored", "masked_fill"),
    "used mask": (lambda x: x.masked_fill(EVERY, -INF), "stored", "masked_fill"),
    "complex": (lambda x: (torch.complex(x * 0, x * 0).log()).real, "division_by_zero", "log"),
    "where hides it": (lambda x: torch.where(x < 0, (-x).sqrt(), x), "domain", "sqrt"),
    "nan_to_num hides it": (lambda x: (-x).sqrt().nan_to_num(), "domain", "sqrt"),
}
BACKWARD = {
    "root of 0": (lambda x: zero(x).sqrt(), "division_by_zero", "SqrtBackward0"),
    "root in a view": (lambda x: (y := zero(x))[1].sqrt_() + y, "division_by_zero", "CopySlices"),
    "power": (lambda x: zero(x) ** 0.5, "division_by_zero", "PowBackward0"),
    "acos of 1": (lambda x: (zero(x) + 1).acos(), "division_by_zero", "AcosBackward0"),
    "log behind where": (lambda x: zero(x).log().where(NONE, x), "zero_over_zero", "LogBackward0"),
    "steep": (lambda x: zero(x) * 1e30 * 1e30 + x, "overflow", "MulBackward0"),
    "half": (lambda x: steep(x.half().float(), 1e9), "overflow", "ToCopyBackward0"),
    "custom": (lambda x: NumpyRoot.apply(zero(x)), "division_by_zero", "NumpyRootBackward"),
}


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


BLOCKS = {
    "linear": lambda: nn.Linear(4, 4),
    "norm": lambda: nn.LayerNorm(4),
    "batch": lambda: nn.BatchNorm1d(4),
    "gelu": nn.GELU,
    "residual": lambda: Apply(lambda x: x + x.tanh()),
    "masked": lambda: Apply(
        lambda x: x + (x @ x.T + torch.full((3, 3), -INF).triu(1)).softmax(1) @ x
    ),
}
PLANTS = {
    "forward": [
        FORWARD[name][:2] for name in ("log of 0", "zero norm", "masked row", "empty mean")
    ],
    "backward": [BACKWARD[name][:2] for name in ("root of 0", "acos of 1", "log behind where")],
    "optimiser": [(None, "zero_over_zero")],
}


@both_paths
@settings(max_examples=30)
@given(data=st.data())
def test_a_fault_planted_anywhere_is_named(data):
    blocks = data.draw(st.lists(st.sampled_from(list(BLOCKS)), min_size=1, max_size=5))
    position, step = data.draw(st.integers(1, len(blocks))), data.draw(st.integers(0, 3))
    phase = data.draw(st.sampled_from(list(PLANTS)))
    fault, cause = data.draw(st.sampled_from(PLANTS[phase]))
    torch.manual_seed(data.draw(st.integers(0, 99)))
    now = [0]
    culprit = Apply(lambda x: fault(x) + x if fault and now[0] == step else x + culprit.spare * 0)
    culprit.spare = nn.Parameter(torch.ones(4))  # its gradient is 0
    layers = [nn.Linear(4, 4), *(BLOCKS[name]() for name in blocks)]
    model = nn.Sequential(*layers[:position], culprit, *layers[position:], nn.Linear(4, 4))
    others = [x for x in model.parameters() if x is not culprit.spare]
    optimiser = torch.optim.Adam([{"params": others}, {"params": [culprit.spare]}])

    def program():
        for now[0] in range(5):
            optimiser.param_groups[1]["eps"] = 0 if (phase, now[0]) == ("optimiser", step) else 1e-8
            train(model, 1, optimiser)

    with ns.watch(model, stop=False) as watching:
        program()
    primary = watching.report.primary
    assert (primary.module, primary.phase, primary.step) == (str(position), phase, step)
    assert primary.cause == cause
