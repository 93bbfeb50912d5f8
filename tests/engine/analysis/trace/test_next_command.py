"""The fix that a trace suggests is one that can be pasted."""

import shlex
from dataclasses import fields

import numpy as np
import pytest

import nanscope as ns
from nanscope.cli import main
from nanscope.cli.arguments import parse as parse_arguments
from nanscope.engine.models.job import Job
from support.models import save

SQUARE = """g (float[n] x, float[n] other, float[k] drawn) => (float[n] y, float[n] a, float[k] b) {
    s = Mul(x, x)  y = Sqrt(s)  a = Neg(other)  b = Neg(drawn)}"""
X = np.float32([300, 1])


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(SQUARE, "-my model.onnx")
    np.savez("in.npz", x=X)
    np.save("other.npy", np.float32([1, 2, 3]))


def test_the_suggested_fix_repeats_every_option_of_the_job_and_works():
    options = {"dim": {"k": 5}, "seed": 7, "provider": "reference", "loose_dims": True}
    options |= {"steps": 2, "carry": {"a": "other"}, "outputs": ["y", "a"]}
    feed = {"other": "other.npy"}
    report = ns.trace("-my model.onnx", "in.npz", as_="float16", feed=feed, **options)
    (line,) = (line for line in str(report).splitlines() if "Next: " in line)
    words = shlex.split(line)[2:]
    assert options.items() <= parse_arguments(words).items()
    assert main(words) == 0
    assert "--no-generate" in Job("m.onnx", generates=False).arguments()


def test_every_field_of_a_job_has_been_considered_for_its_command_line():
    spelled = {"model", "inputs", "feeds", "dims", "seed", "provider", "loose_dims", "tf32"}
    spelled |= {"generates", "outputs", "steps", "carry"}
    assert {field.name for field in fields(Job)} == spelled | {"policy"}


def test_no_command_is_suggested_that_would_run_on_other_inputs():
    report = ns.trace("-my model.onnx", {"x": X}, as_="float16")
    assert report.primary.overflows_float16
    assert "Next:" not in str(report)
