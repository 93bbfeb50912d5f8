"""Folders, patterns and iterables of input sets, and reports as gates."""

import json
import warnings

import numpy as np
import pytest

import nanscope as ns
from nanscope.cli import main
from nanscope.engine.models.job import Job
from nanscope.engine.reports import sets as report_sets
from support.commands import diff, trace
from support.models import parse, save

ROOT = "g (float[2] x) => (float[2] y) { [root] y = Sqrt(x) }"
SUM = "g (float[2] a, float[2] b) => (float[2] y) { y = Add(a, b) }"
BAD = (7, 30, 150)


def x(value):
    return np.full(2, value, np.float32)


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save(ROOT, "m.onnx")
    (tmp_path / "val").mkdir()
    for number in range(200):
        np.savez(f"val/{number}.npz", x=x(-number if number in BAD else number))
    (tmp_path / "val" / "README.md").write_text("Two hundred sets.")
    return tmp_path / "val"


@pytest.mark.parametrize("inputs", ["val", "val/*.npz"])
@pytest.mark.parametrize("command", ["trace", "run"])
def test_the_headline_names_the_bad_sets_and_the_clean_ones_are_counted(
    folder, capsys, command, inputs
):
    assert main([command, "m.onnx", "--inputs", inputs]) == 1
    lines = capsys.readouterr().out.replace("\\", "/").splitlines()
    assert "3 of 200 sets: val/7.npz, val/30.npz, val/150.npz" in lines[0]
    assert any("197 other sets" in line for line in lines)
    assert len(lines) < 20


def test_a_heatmap_is_of_the_set_that_was_asked_for(folder, monkeypatch):
    monkeypatch.setattr(report_sets, "_DETAIL_BYTES", 0)
    report = trace(Job("m.onnx", ("val",)))
    late = report.sets[150]
    assert late.timeline[late.position_of(late.primary)].name == "root"
    assert (len(report.sets[0].timeline), len(report.sets[100].timeline)) == (2, 0)
    assert report.source.tensors(late.primary.address, 150)[1].value.tolist() == [-150, -150]


def test_a_diff_counts_the_sets_that_differ(folder):
    other = parse("g (float[2] x) => (float[2] y) { a = Abs(x)\n y = Sqrt(a) }")
    report = diff(Job("m.onnx", ("val/?.npz",)), other)
    assert "1 of 10 sets" in report.headline
    assert len(json.loads(report.to_json())["sets"]) == 10


def test_a_damaged_file_is_not_skipped(folder):
    (folder / "9.npz").write_bytes((folder / "9.npz").read_bytes()[:100])
    with pytest.raises(ns.FileError, match=r"9\.npz"):
        ns.trace("m.onnx", "val")
    np.savez(folder / "9.npz")
    with pytest.raises(ns.FileError, match=r"9\.npz holds no arrays"):
        ns.trace("m.onnx", "val")
    with pytest.raises(ns.FileError, match="no file matches"):
        ns.trace("m.onnx", "val/*.npy")


def test_a_folder_of_one_sets_files_is_one_set_and_a_folder_of_those_is_many(tmp_path):
    for number in (1, 2):
        (tmp_path / str(number)).mkdir()
        for name in "ab":
            np.save(tmp_path / str(number) / f"{name}.npy", x(number))
    for path, sums in ((tmp_path / "2", [4]), (tmp_path, [2, 4])):
        report = ns.run(parse(SUM), path, no_generate=True)
        assert [one.outputs[0].value[0] for one in report.sets] == sums


def test_expected_outputs_may_be_a_folder_too(folder):
    (folder.parent / "wanted").mkdir()
    for number in range(5):
        np.savez(f"wanted/{number}.npz", y=x(9 if number == 3 else number**0.5))
    report = ns.run("m.onnx", "val/[0-4].npz", expect="wanted")
    assert [one.verdict for one in report.sets] == [*["agrees"] * 3, "differs", "agrees"]


def test_a_loader_that_fills_one_buffer_again_gives_a_set_each_time():
    def loader():
        buffer = x(0)
        for value in (1, -1, 1):
            buffer[:] = value
            yield {"x": buffer}

    verdicts = [one.verdict for one in ns.trace(parse(ROOT), loader()).sets]
    assert verdicts == ["clean", "non_finite", "clean"]


@pytest.mark.parametrize("inputs", [None, [], {"a": x(1)}])
def test_with_no_generate_a_missing_input_is_an_error(inputs):
    with pytest.raises(ns.ShapeError, match=r"no value for input .*'b'"):
        ns.trace(parse(SUM), inputs, no_generate=True)


@pytest.mark.parametrize("nothing", [[], iter(())])
def test_no_sets_at_all_still_generates_and_warns(nothing):
    with pytest.warns(UserWarning, match="no input set") as caught:
        assert ns.trace(parse(SUM), nothing).worst.generated_inputs == ("a", "b")
    assert caught[0].filename == __file__


def test_a_report_is_a_gate():
    good, bad = (ns.trace(parse(ROOT), {"x": x(value)}) for value in (1, -1))
    assert (good.ok, bad.ok, good.raise_for_verdict()) == (True, False, None)
    with pytest.raises(ns.NanscopeError) as raised:
        bad.raise_for_verdict()
    assert (raised.value.report, str(raised.value)) == (bad, str(bad))
    with pytest.warns(UserWarning, match="always true"):
        assert bad
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert good


@pytest.mark.parametrize("given", ["photos/cat.png", "photos"])
def test_the_three_lines_for_a_picture_make_inputs_that_work(tmp_path, monkeypatch, capsys, given):
    image = pytest.importorskip("PIL.Image")
    monkeypatch.chdir(tmp_path)
    (tmp_path / "photos").mkdir()
    image.new("RGB", (30, 20)).save("photos/cat.png")
    save("g (float[n, 3, 8, 6] pixels) => (float[n, 3, 8, 6] y) { y = Abs(pixels) }", "m.onnx")
    assert main(["trace", "m.onnx", "--inputs", given]) == 2
    message, *lines = capsys.readouterr().err.splitlines()
    assert "--dtype" not in message
    assert len(lines) == 3
    exec("\n".join(map(str.strip, lines)), {})
    assert main(["trace", "m.onnx", "--inputs", "cat.npz", "--no-generate"]) == 0


def test_a_sound_is_told_how_to_become_an_npz(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"RIFF\x24\0\0\0WAVEfmt " + bytes(32))
    with pytest.raises(ns.FileError, match=r"(?s)is a sound.*soundfile\.read.*np\.savez"):
        ns.trace(parse(ROOT), tmp_path / "a.wav")


def test_the_flags_of_steps_reach_the_engine(tmp_path, capsys):
    model = save(
        "g (float[2] h) => (float[2] y, float[2] z) { y = Exp(h)\n z = Neg(h) }",
        tmp_path / "m.onnx",
    )
    np.save(tmp_path / "h.npy", x(1))
    words = ["--inputs", str(tmp_path / "h.npy"), "--steps", "9", "--carry", "y=h", "--json"]
    assert main(["trace", str(model), *words, "--outputs", "y"]) == 1
    assert json.loads(capsys.readouterr().out)["step"] == 3  # e, 15.2, 3.8e6, Inf


def test_files_that_give_no_set_are_named(folder):
    (folder / "200.json").write_text('{"x": [-1, -1]}')
    [warning] = trace(Job("m.onnx", ("val",))).warnings
    assert warning == "--inputs passed over 2 files, not read as tensors: 200.json, README.md"


def test_a_set_that_is_cut_short_is_not_called_empty(folder):
    (folder / "3.npz").write_bytes((folder / "3.npz").read_bytes()[:100])
    with pytest.raises(ns.FileError, match=r"3\.npz is truncated"):
        trace(Job("m.onnx", ("val",)))
