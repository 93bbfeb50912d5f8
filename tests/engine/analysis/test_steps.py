"""`--steps`, `--carry` and `--outputs`, in every command."""

import json
import tracemalloc

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import nanscope as ns
from nanscope.engine.errors import ModelError, ShapeError, UsageError
from nanscope.engine.models.job import Job
from nanscope.engine.onnx.address import Address, Kind
from support.commands import check, diff, fix, trace
from support.decoders import OVERFLOWING, PAST, PRESENT, decoder, plain_loop, prompt
from support.models import parse

PROMPT = prompt([3, 1, 4], [1, 5, 9])
COMMANDS = {
    "trace": trace,
    "run": check,
    "diff": lambda job: diff(job, job.model),
    "fix": fix,
}
every_command = pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
ONES = {"h": np.ones(4, np.float32)}


def recurrent(factor, steps, **options):
    """A model whose state is multiplied at each step, and shows in its other output."""
    model = parse(f"""rnn (float[4] h) => (float[4] h_out, float[4] y) <float k = {{{factor}}}> {{
        [grow] h_out = Mul(h, k)
        [show] y = Neg(h)
    }}""")
    return Job(model, (ONES,), steps=steps, carry={"h_out": "h"}, **options)


@every_command
def test_the_tokens_are_those_of_a_plain_loop(command):
    report = command(Job(decoder(), (PROMPT,), steps=8))
    tokens = plain_loop(decoder(), PROMPT, 8)[1]
    assert len(set(tokens[0])) > 3
    document = json.loads(report.to_json())
    assert report.ok
    assert (document["tokens"], document["step"], document["steps"]) == (tokens, 0, 8)
    assert "over 8 steps" in report.headline


def test_an_overflow_at_the_fortieth_step_is_caught_there():
    model, start = decoder(OVERFLOWING), prompt([7])
    assert trace(Job(model, (start,), steps=39)).verdict == "clean"
    report = trace(Job(model, (start,), steps=45))
    assert (report.verdict, report.step, report.primary.name) == ("suspect", 39, "energy")
    assert report.primary.cause == "overflow"
    assert "at step 39" in report.headline
    energy, count, _ = report.source.tensors(report.primary.address)
    assert (energy.value.item(), count.value.item()) == (np.inf, 40)


def test_a_trace_carries_the_strict_run_which_a_plain_run_would_hide():
    # 2,048 + 1 is 2,048 in float16, so the state climbs only where each node rounds.
    model = parse("""g (float16[1] h) => (float16[1] next, float16[1] y) <float k = {2048.0}> {
        big = Cast<to = 10>(k)
        one = Div(big, big)
        up = Add(big, one)
        rise = Sub(up, big)
        fall = Sub(one, rise)
        next = Add(h, fall)
        y = Abs(h)
    }""")
    job = Job(model, ({"h": np.full(1, 500, np.float16)},), steps=4, carry={"next": "h"})
    (seen,) = (source := trace(job).source).tensors(Address(Kind.INPUT, "h", "h"))
    assert (source.shown_steps, seen.value.item()) == ((3,), 503)


def test_a_trace_holds_only_a_step_or_two_however_many_it_runs():
    model = parse("g (float[n] h) => (float[n] next) { next = Neg(h) }")
    state = {"h": np.ones(1 << 18, np.float32)}

    def peak(steps):
        tracemalloc.start()
        try:
            trace(Job(model, (state,), steps=steps, carry={"next": "h"}, provider="reference"))
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(4) + 5 * state["h"].nbytes > peak(40)


def test_a_forecast_sees_the_step_at_which_state_would_overflow():
    report = trace(recurrent(2.0, 30), as_dtype="float16")
    assert (report.verdict, report.step, report.primary.name) == ("non_finite", 15, "grow")  # 2¹⁶
    assert "Ran 16 of 30 steps" in str(report)


@pytest.mark.parametrize("name", ["trace", "run", "fix"])
def test_the_first_step_with_an_inf_is_named(name):
    report = COMMANDS[name](recurrent(1e10, 9))
    assert (report.ok, json.loads(report.to_json())["step"]) == (False, 3)
    assert "step 3" in report.headline


def test_in_a_diff_each_side_keeps_its_own_state():
    other = recurrent(1.00003, 1).model
    assert diff(recurrent(1.0, 3), other).verdict == "agrees"
    report = diff(recurrent(1.0, 9), other)
    assert (report.verdict, report.step) == ("differs", 3)  # 1.00003⁴ is past 1 + 1e-4
    assert report.headline.startswith("output 'y' agrees, but state output 'h_out' is off")
    assert "largest at step 8: 0.00024" in str(report)
    assert [suspect.name for suspect in report.suspects] == ["grow"]
    (shown,) = report.source.tensors(Address(Kind.TENSOR, "h_out", "h_out"))
    assert shown.value == pytest.approx(1.00003**4, abs=1e-6)
    assert (shown.reference == 1).all()


def test_a_diff_feeds_b_the_tokens_of_a_and_counts_the_top_choices():
    a, b = decoder(), decoder(keys=1.5)
    ours, tokens = plain_loop(a, PROMPT, 12)
    theirs, own_tokens = plain_loop(b, PROMPT, 12, forced=tokens)
    assert own_tokens != tokens
    same = np.hstack([x.argmax(-1) == y.argmax(-1) for x, y in zip(ours, theirs, strict=True)])
    report = diff(Job(a, (PROMPT,), steps=12), b)
    assert report.tokens == tokens
    assert json.loads(report.to_json())["top_choice_agreement"] == pytest.approx(same.mean())
    assert f"agrees in {same.sum()} of {same.size} places" in str(report)


def test_a_cache_does_not_lead_a_report_even_without_steps():
    report = diff(Job(decoder(), (PROMPT,)), decoder(keys=1.5))
    errors = {row.name: row.relative_error for row in report.tensors}
    assert errors[PRESENT] > errors["logits"]
    assert report.headline.startswith("output 'logits' is off")
    assert report.suspects[0].output_error == pytest.approx(errors["logits"], rel=1e-3)
    assert report.step is None


def test_a_fix_holds_at_the_steps_that_it_was_given():
    def at_step_20(report):
        model = onnx.load_from_string(report.content)
        return trace(Job(model, (ONES,), steps=20, carry={"h_out": "h"})).verdict

    def job(steps):
        model = parse("""g (float[4] h) => (float[4] h_out, float[4] y) <float k = {2.0}> {
            h_out = Mul(h, k)
            y = Sigmoid(k)
        }""")
        return Job(model, (ONES,), steps=steps, carry={"h_out": "h"})

    assert at_step_20(fix(job(1))) == "non_finite"
    assert at_step_20(fix(job(20))) == "clean"


def test_a_fix_is_not_verified_while_its_own_state_drifts():
    # In float16 the factor is 1, which no single step shows.
    assert fix(recurrent(1.0004, 1)).kept == ()
    report = fix(recurrent(1.0004, 40))
    assert "grow" in [kept.name for kept in report.kept] or report.verdict == "failed"


def test_a_quantised_decoder_is_repaired_for_every_step(tmp_path):
    onnx.save(decoder(), tmp_path / "a.onnx")
    quantize_dynamic(tmp_path / "a.onnx", tmp_path / "b.onnx", op_types_to_quantize=["MatMul"])
    wanted, tokens = plain_loop(decoder(), PROMPT, 6)

    def worst_error(model):
        pairs = zip(plain_loop(model, PROMPT, 6, forced=tokens)[0], wanted, strict=True)
        return max(np.linalg.norm(x - y) / np.linalg.norm(y) for x, y in pairs)

    before = worst_error(onnx.load(tmp_path / "b.onnx"))
    job = Job(decoder(), (PROMPT,), steps=6, outputs=("logits",))
    report = fix(job, quantised=tmp_path / "b.onnx", tolerance=0.9 * before)
    assert (report.verdict, report.tokens, len(report.kept)) == ("verified", tokens, 1)
    assert report.error_before == pytest.approx(before, rel=0.01)
    assert worst_error(onnx.load_from_string(report.content)) <= 0.9 * before


def test_save_and_expect_are_of_the_last_step(tmp_path):
    check(recurrent(2.0, 5), save=tmp_path / "out.npz")
    assert np.load(tmp_path / "out.npz")["h_out"].tolist() == [32] * 4
    report = check(recurrent(2.0, 5), expect=tmp_path / "out.npz", check=False)
    assert report.verdict == "agrees"
    report = check(recurrent(2.0, 4), expect=tmp_path / "out.npz")
    assert (report.verdict, report.step) == ("differs", 3)


def test_a_run_shows_the_tensors_of_its_own_step():
    report = check(recurrent(2.0, 5), every_node=True)
    assert report.source.tensors(report.worst.nodes[0].address)[0].value.tolist() == [32] * 4


def test_a_step_that_cannot_run_is_never_clean():
    job = Job(decoder(), (prompt([1] * 62),), steps=5)  # there are 64 positions
    assert [(r.verdict, r.step) for r in (trace(job), diff(job, decoder()), fix(job))] == [
        ("incomplete", 3),
        ("incomplete", 3),
        ("failed", 3),
    ]
    with pytest.raises(ModelError, match="at step 3"):
        check(job)


def test_a_sequence_padded_on_the_right_goes_on_from_its_last_token():
    padded = prompt([3, 1, 0, 0]) | {"attention_mask": np.array([[1, 1, 0, 0]], np.int64)}
    report = check(Job(decoder(), (padded,), steps=6), check=False)
    assert report.tokens == plain_loop(decoder(), prompt([3, 1]), 6)[1]


def test_a_decoder_without_a_cache_gets_the_whole_sequence_again():
    model = parse("""g (int64[1, n] input_ids) => (float[1, n, 9] logits)
    <int64 axis = {1}, int64 words = {9}, float[2] flags = {0, 1}> {
        sums = CumSum(input_ids, axis)
        next = Mod(sums, words)
        logits = OneHot(next, words, flags)
    }""")
    job = Job(model, ({"input_ids": np.array([[1]], np.int64)},), steps=5)
    assert trace(job).tokens == [[1, 2, 4, 8, 7]]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"steps": 0}, "from 1 up"),
        ({"steps": 2}, "nothing to carry"),
        ({"carry": {"h_out": "h"}}, "needs --steps"),
        ({"steps": 2, "carry": {"h_ou": "h"}}, "did you mean 'h_out'"),
        ({"steps": 2, "carry": {"h_out": "h", "y": "h"}}, "two outputs"),
        ({"outputs": ("z*",)}, "matches no output"),
    ],
)
@every_command
def test_a_mistake_is_named(command, options, message):
    with pytest.raises((UsageError, ShapeError), match=message):
        command(Job(recurrent(1.0, 1).model, (ONES,), **options))


def test_state_of_another_shape_is_refused():
    job = Job(decoder(), (PROMPT,), steps=2, carry={"logits": PAST})
    with pytest.raises(ShapeError, match="step 1 cannot follow"):
        trace(job)


TWO_HEADS = """g (float[4] x) => (float[4] good, float[4] bad) <float w = {2.0}> {
    good = Mul(x, w)
    bad = OPERATOR(x)
}"""


@pytest.mark.parametrize("name", COMMANDS)
def test_only_the_outputs_that_are_named_are_judged(name):
    model, other = (parse(TWO_HEADS.replace("OPERATOR", op)) for op in ("Sqrt", "Abs"))
    command = (lambda job: diff(job, other)) if name == "diff" else COMMANDS[name]
    inputs = ({"x": np.array([-1, 1, 2, 3], np.float32)},)
    assert not command(Job(model, inputs)).ok
    assert not command(Job(model, inputs, outputs=("good", "b*"))).ok
    report = command(Job(model, inputs, outputs=("g*",)))
    assert report.ok
    if name in ("trace", "run"):
        assert "NaN or Inf in 'bad', which --outputs leaves out" in str(report)


def test_bad_state_that_is_not_judged_is_caught_when_it_comes_out():
    report = trace(recurrent(1e10, 9, outputs=("y",)))
    assert (report.verdict, report.step) == ("non_finite", 4)
    assert "'h' is carried state" in str(report)


def test_no_line_lists_every_cache():
    names = [f"present_{layer}_key" for layer in range(60)]
    inputs = ", ".join(f"float[1] past_{layer}_key" for layer in range(60))
    outputs = ", ".join(f"float[1] {name}" for name in [*names, "logits"])
    body = "\n".join(f"{name} = Add(root, past_{n}_key)" for n, name in enumerate(names))
    text = f"g (float[1] x, {inputs}) => ({outputs}) {{ root = OP(x)\n{body}\nlogits = Abs(root) }}"
    job = Job(parse(text.replace("OP", "Sqrt")), ({"x": -np.ones(1, np.float32)},))
    for report in (trace(job), check(job), diff(job, parse(text.replace("OP", "Abs"))), fix(job)):
        assert max(map(len, str(report).splitlines())) < 350
        assert len(str(report).splitlines()) < 25
        assert "logits" in str(report)


def test_state_that_is_not_carried_gets_a_warning():
    model = parse("""g (float[2] x, float[2] h, float[2] c) => (float[2] h_out, float[2] c_out) {
        h_out = Add(h, x) \n c_out = Add(c, x)
    }""")
    (warning,) = ns.trace(model, steps=2, carry={"h_out": "h"}).warnings
    assert "--carry c_out=c" in warning
    assert not ns.trace(model, steps=2, carry={"h_out": "h", "c_out": "c"}).warnings


def test_a_warning_that_lasts_names_its_first_step():
    model = parse(
        "g (float[4] h) => (float[4] h_out, int64[1] y) { h_out = Add(h, h) y = Shape(h) }"
    )
    start = {"h": np.full(4, 2.0**124, np.float32)}  # the fourth doubling gives 2¹²⁸
    report = trace(Job(model, (start,), steps=9, carry={"h_out": "h"}, outputs=("y",)))
    assert "first at step 3, there is NaN or Inf in 'h_out'" in "".join(report.warnings)
