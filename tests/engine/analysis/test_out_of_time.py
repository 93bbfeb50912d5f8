"""What a command answers if its time runs out."""

import contextvars
import json
import pickle
from functools import partial

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import quantize_dynamic

import nanscope as ns
from nanscope.engine.execution import activity
from nanscope.engine.models.job import Job
from support.commands import check, diff, fix, trace
from support.decoders import decoder, prompt
from support.models import parse

PROMPT = prompt([3, 1, 4])


def answers(monkeypatch, task):
    """Each report that the parent would give if time ran out just then; None for an error."""
    monkeypatch.setattr(activity, "_CHECKPOINT_SHARE", 0)
    sent = []

    def run():
        activity.listen(lambda message: sent.append(pickle.loads(pickle.dumps(message))))
        task()

    contextvars.copy_context().run(run)
    reports = [one.report for one in sent if isinstance(one, activity.Checkpoint)]
    return [None if report is None else report.cut_short("too slow") for report in reports]


@pytest.mark.parametrize("command", [trace, check, partial(diff, other=decoder())])
def test_sets_and_steps_that_were_fine_so_far_are_incomplete(monkeypatch, command):
    job = Job(decoder(), (PROMPT, PROMPT), steps=2)
    found = [one for one in answers(monkeypatch, partial(command, job)) if one is not None]
    assert [one.verdict for one in found] == ["incomplete"] * 3
    assert "time ran out" in found[1].headline
    assert found[1].headline.endswith("of 2 sets, it did not reach 1")
    assert found[2].headline.endswith("of 2 sets, it did not finish the last")
    assert json.loads(found[1].to_json())["unfinished"] == "too slow"


def test_a_diff_gives_its_verdict_and_then_the_suspects_so_far(monkeypatch):
    monkeypatch.setattr("nanscope.engine.analysis.diff.models.is_cheap", lambda _: False)
    unrun, first, *_, last = answers(
        monkeypatch, partial(diff, Job(decoder(), (PROMPT,)), decoder(keys=2))
    )
    assert unrun.verdict == "incomplete"
    assert "of the weights, keys differs most" in str(unrun)
    assert (first.verdict, first.suspects) == ("differs", ())
    assert "no node changes" not in str(first)
    assert "the main suspect so far is key" in last.headline


def test_a_fix_fails_with_its_last_attempt_until_it_writes(monkeypatch):
    *_, last, written = answers(monkeypatch, partial(fix, Job(decoder(), (PROMPT,))))
    assert (last.verdict, last.content, written) == ("failed", None, None)
    assert "the last attempt had a relative error of 0.00" in last.headline


def test_a_repair_names_the_layers_that_it_has_measured(monkeypatch, tmp_path):
    onnx.save(decoder(), tmp_path / "a.onnx")
    quantize_dynamic(tmp_path / "a.onnx", tmp_path / "b.onnx", op_types_to_quantize=["MatMul"])
    task = partial(fix, Job(decoder(), (PROMPT,)), quantised=tmp_path / "b.onnx", tolerance=1e-4)
    first, second = answers(monkeypatch, task)
    assert (first.verdict, second.verdict, sorted(second.kept)) == (
        "failed",
        "failed",
        ["head", "key"],
    )
    assert "unrepaired, the relative error is" in first.headline


def test_a_diff_that_hangs_on_its_second_set_reports_the_first():
    text = """g (int64 n, float[1] x) => (float[1] y) <bool go = {1}> {
        z = Loop(n, go, x) <body = body (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
            d = Identity(c)
            w = Abs(v)
        }>
        y = OP(z)
    }"""
    a, b = (parse(text.replace("OP", op)) for op in ("Abs", "Neg"))
    sets = [{"n": np.array(n, np.int64), "x": np.ones(1, np.float32)} for n in (1, 1 << 60)]
    ns.diff(a, b, sets[0])  # starts the worker
    report = ns.diff(a, b, sets, timeout=3)
    assert (report.verdict, len(report.sets)) == ("differs", 1)
    assert "Unfinished: the run timed out after 3 s" in str(report)
    assert ns.diff(a, a, sets[0]).ok
