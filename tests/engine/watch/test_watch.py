"""The watch is silent on healthy programs, changes nothing, and says what it did not see."""

import gc
import json
import math
import pickle
import threading
import tracemalloc
import weakref

import pytest

torch = pytest.importorskip("torch")

from torch import nn
from torch.nn import functional

import nanscope as ns
from nanscope.engine.watch.pytorch import recorder, tensors
from support.training import Attention, around, bits, caught, either_path, train, watched  # noqa: F401

both_paths = pytest.mark.usefixtures("either_path")


def train_attention(wrap, *, fused=False, amp=False, steps=4):
    torch.manual_seed(1)
    model = Attention()
    optimiser = torch.optim.AdamW(model.parameters(), fused=fused)
    scaler = torch.amp.GradScaler("cpu", init_scale=2.0**19, enabled=amp)

    def step():
        tokens = torch.randint(11, (3, 5))
        optimiser.zero_grad()
        with torch.autocast("cpu", torch.float16, enabled=amp):
            loss = functional.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten())
        scaler.scale(loss).backward()
        scaler.unscale_(optimiser)
        nn.utils.clip_grad_norm_(model.parameters(), 1)
        scaler.step(optimiser)
        scaler.update()
        return loss.item()

    report = wrap(model, optimiser, step, steps)
    return (bits(model), torch.get_rng_state().tolist()), scaler.get_scale(), report


def plainly(model, optimiser, step, steps):
    for _ in range(steps):
        step()


def under_watch(model, optimiser, step, steps):
    return watched(lambda: plainly(model, optimiser, step, steps), model)


def guarded(model, optimiser, step, steps):
    plainly(model, optimiser, ns.guard(model, optimiser)(step), steps)


@both_paths
@pytest.mark.parametrize("amp", [False, True])
@pytest.mark.parametrize("fused", [False, True])
def test_weights_and_random_draws_are_those_of_a_plain_run(fused, amp):
    options = {"fused": fused, "amp": amp, "steps": 7}
    expected, scale, _ = train_attention(plainly, **options)
    state, _, report = train_attention(under_watch, **options)
    assert state == expected == train_attention(guarded, **options)[0]
    assert report.ok
    assert not report.warnings
    assert report.watched.skipped_steps == (19 - math.log2(scale) if amp else 0)
    assert 0 < report.watched.skipped_steps < 7 or not amp
    assert {origin.fate for origin in report.origins} == {"masked"}
    assert [peaks.step for peaks in report.history] == list(range(7))


def overwritten(x):
    y = torch.empty(3, 4)
    y[:2], y[2] = x[:2], x[2]
    return y


def half_used(x):
    y = torch.full((6, 4), math.nan)
    y[:3] = x
    return y[:3]


@both_paths
@pytest.mark.parametrize(
    "function",
    [
        overwritten,
        half_used,
        lambda x: x + (-x.detach()).log().nan_to_num(),
        lambda x: x.clamp(max=math.inf) / torch.linalg.vector_norm(x, math.inf),
        lambda x: x.masked_fill(x > 2.2, -math.inf).sigmoid(),
        lambda x: torch.fft.irfft(torch.fft.rfft(x).conj(), 4),
        lambda x: torch.sparse.mm(torch.eye(3).to_sparse(), x),
        lambda x: x + torch.ones(2, device="meta").log().numel(),
        lambda x: x + x.detach().to(torch.float8_e4m3fn).float(),
        lambda x: torch.vmap(torch.func.grad(lambda row: nn.Tanh()(row).sum()))(x),
        lambda x: (
            torch.nested.as_nested_tensor(list(x), layout=torch.jagged).sin().values().view(3, 4)
        ),
        lambda x: x[:0].sum() + x,
    ],
)
def test_healthy_programs_are_clean(function, request):
    torch.use_deterministic_algorithms(True)  # which fills empty tensors with NaN
    request.addfinalizer(lambda: torch.use_deterministic_algorithms(False))
    model = around(function)
    report = watched(lambda: train(model, 3), model)
    assert (report.verdict, report.warnings) == ("clean", ())


@both_paths
def test_masked_logits_and_an_observers_starting_values_are_harmless():
    class Policy(nn.Module):
        def __init__(self):
            super().__init__()
            self.linear = nn.LazyLinear(4)
            self.register_buffer("least", torch.tensor(math.inf))

        def forward(self, x):
            return self.linear(x).masked_fill(torch.tensor([True, False, False, False]), -math.inf)

    def program():
        model = Policy()
        for _ in range(2):
            loss = functional.cross_entropy(model(torch.ones(2, 3)), torch.tensor([1, 2]))
            loss.backward()
            assert (loss * 1e3).exp().item() == math.inf  # a perplexity

    assert watched(program).ok


@both_paths
def test_gradients_that_the_program_repairs_are_not_applied():
    model = around(lambda x: (x - x.detach()).sqrt())
    optimiser = torch.optim.SGD(model.parameters(), 0.1)

    def program():
        model(torch.ones(3, 4)).sum().backward()
        for parameter in model.parameters():
            parameter.grad.nan_to_num_(0, 0, 0)
        optimiser.step()

    assert watched(program, model).ok


@both_paths
def test_an_overflow_that_a_division_turns_into_zeros_is_warned_of():
    model = around(lambda x: x + 1 / (x.detach() * 1e3).half().pow(2))
    report = watched(lambda: train(model), model)
    assert [origin.fate for origin in report.origins] == ["absorbed"]
    assert "turns that into zeros" in report.warnings[0]


def test_nan_that_reaches_nothing_is_warned_of():
    report = watched(lambda: torch.tensor([-1.0, 1.0]).sqrt())
    assert "sqrt gets an operand outside its domain" in report.warnings[0]


def test_without_stopping_the_program_runs_on_and_the_first_harm_stays():
    model = around(lambda x: (-x).sqrt())
    with ns.watch(model, stop=False) as watching:
        train(model, 3)
        assert watching.report.step == 0
    assert model[2].weight.isnan().all()
    assert watching.report.primary.op_type == "sqrt"


def test_the_error_and_its_report_survive_pickling():
    model = around(lambda x: (-x).sqrt())
    error = pickle.loads(pickle.dumps(caught(lambda: train(model)).error()))
    document = json.loads(error.report.to_json())
    assert (document["command"], document["origins"][0]["phase"]) == ("watch", "forward")
    assert str(error) == str(error.report)


def test_a_block_that_computes_nothing_is_incomplete():
    assert watched(lambda: torch.arange(3) + 1).verdict == "incomplete"


def test_a_program_that_fails_keeps_its_exception_and_is_incomplete():
    with pytest.raises(KeyError), ns.watch() as watching:
        train(around(torch.relu))
        raise KeyError("mine")
    assert watching.report.verdict == "incomplete"
    assert "KeyError" in str(watching.report)


def test_work_in_another_thread_is_not_called_clean():
    def program():
        model = around(lambda x: (-x).sqrt())
        thread = threading.Thread(target=train, args=(model,))
        thread.start()
        thread.join()

    report = watched(program)
    assert report.verdict == "incomplete"
    assert "another thread" in report.headline


@pytest.mark.filterwarnings("ignore:The .grad attribute")  # dynamo hides it by itself
def test_compiled_code_stays_compiled_and_is_said_to_be_unseen():
    def unseen(graph, inputs):
        def run(*args):
            with torch._C._DisableTorchDispatch():  # as a generated kernel is
                return graph.forward(*args)

        return run

    model = around(torch.compile(lambda x: x.sin() + 2, backend=unseen))
    assert "torch.compile" in watched(lambda: train(model), model).warnings[0]
    root, negative = torch.compile(lambda x: x.sqrt(), backend=unseen), -torch.ones(2)
    root(negative)  # compiled before the watch
    assert watched(lambda: root(negative * 1)).verdict == "incomplete"
    model = torch.compile(around(lambda x: (-x).sqrt()), backend=unseen)
    primary = caught(lambda: train(model), model).primary
    is_eager = torch.__version__.startswith("2.6.")  # which compiles nothing under a mode
    expected = ("sqrt", "domain") if is_eager else ("unseen code", "unknown")
    assert (primary.name, primary.cause) == expected


@pytest.mark.parametrize(
    ("start", "verdict"), [(2, "non_finite"), (3, "non_finite"), (9, "incomplete")]
)
def test_from_a_later_step(start, verdict):
    steps = iter(range(9))
    model = around(lambda x: (x if next(steps) != 3 else -x).sqrt())
    with ns.watch(model, stop=False, from_step=start) as watching:
        train(model, 1)
        assert torch._C._len_torch_dispatch_stack() == 0
        train(model, 4)
    assert (watching.report.verdict, watching.report.step) == (verdict, 3 if start < 9 else None)


def test_nothing_is_left_behind():
    def state():
        from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

        hooks = len(_global_optimizer_pre_hooks), len(_global_optimizer_post_hooks)
        patched = (
            torch.autograd._engine_run_backward,
            nn.Module._call_impl,
            torch.amp.GradScaler.scale,
        )
        return hooks, patched, torch._C._len_torch_dispatch_stack(), torch.is_grad_enabled()

    before, model = state(), around(lambda x: (-x).sqrt())
    with ns.watch(stop=False) as watching:
        train(model)
    weight = weakref.ref(model[2].weight)
    del model
    gc.collect()
    assert (state(), weight(), watching.report.verdict) == (before, None, "non_finite")


def test_a_device_is_read_once_a_step(monkeypatch):
    reads = []
    monkeypatch.setattr(tensors, "IMMEDIATE_DEVICES", set())
    monkeypatch.setattr(recorder, "read_back", lambda x: reads.append(x) or tensors.read_back(x))
    model = around(torch.relu)
    with ns.watch(model), monkeypatch.context() as patch:
        for name in ("item", "__float__", "__bool__"):
            patch.setattr(torch.Tensor, name, None)
        train(model, 5)
        assert len(reads) == 5


@both_paths
def test_memory_is_flat(monkeypatch):
    monkeypatch.setattr("nanscope.engine.watch.pytorch.archive.HISTORY_STEPS", 10)
    model = around(lambda x: x.masked_fill(x > 2.2, -math.inf).sigmoid())
    total = torch.zeros(())

    def held_after(steps):
        nonlocal total
        for _ in range(steps):
            train(model, 1)
            total = total + torch.tensor(-1.0).sqrt()  # a NaN that lives on from step to step
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        with ns.watch(model):
            first, second = held_after(20), held_after(60)
    finally:
        tracemalloc.stop()
    assert second - first < 100_000  # the record of a single step takes 20 kB


@pytest.mark.parametrize("start", [lambda model: ns.watch(model).__enter__(), ns.guard])
def test_a_torch_without_a_private_part_is_named(start, monkeypatch):
    monkeypatch.delattr(torch.autograd, "_engine_run_backward")
    with pytest.raises(ns.NanscopeError, match="_engine_run_backward") as raised:
        start(nn.ReLU())
    assert f"PyTorch {torch.__version__} cannot be watched" in str(raised.value)


def test_the_model_must_be_a_module():
    with pytest.raises(ns.NanscopeError, match="Module, not function"):
        ns.watch(train)


@both_paths
@pytest.mark.parametrize("run", [under_watch, guarded])
def test_a_buffer_that_is_a_mask_is_still_checked_when_it_changes(run):
    model, steps = around(torch.relu), iter(range(9))
    model.register_buffer("mask", torch.tensor([0, -math.inf]))

    def step():
        if next(steps) >= 2:
            model.mask.mul_(0)
        train(model, 1)

    with pytest.raises(ns.NonFiniteError) as raised:
        run(model, None, step, 4)
    assert "mask" in raised.value.report.watched.harm.victims[0]
    assert raised.value.report.primary.cause == "zero_times_inf"
