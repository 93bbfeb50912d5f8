import io
import json
import shutil

import numpy as np
import pytest

import nanscope as ns
from nanscope import progress
from nanscope.assets.examples import CHECKPOINT, TRANSFORMER_FP16, TRANSFORMER_FP32
from nanscope.cli import main
from nanscope.server.startup import Startup
from support.models import save

HALF, SINGLE = str(TRANSFORMER_FP16.path), str(TRANSFORMER_FP32.path)
INPUTS = ["--inputs", str(TRANSFORMER_FP16.inputs)]
LOG = "g (float[n] x) => (float[n] y) { y = Log(x) }"


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(
    ("arguments", "verdict", "code"),
    [
        (["scan", INPUTS[1]], "clean", 0),
        (["scan", str(CHECKPOINT.path)], "non_finite", 1),
        (["scan", INPUTS[1], "missing.npy"], "incomplete", 2),
        (["run", SINGLE, *INPUTS], "agrees", 0),
        (["run", SINGLE, "--no-check"], "clean", 0),
        (["run", HALF, *INPUTS], "differs", 1),
        (["trace", SINGLE, *INPUTS], "clean", 0),
        (["trace", HALF, *INPUTS], "suspect", 1),
        (["trace", SINGLE, *INPUTS, "--as", "float16"], "suspect", 1),
        (["diff", SINGLE, SINGLE], "agrees", 0),
        (["diff", SINGLE, HALF, *INPUTS], "differs", 1),
        (["fix", SINGLE, *INPUTS, "-o", "mixed.onnx"], "verified", 0),
    ],
)
def test_the_exit_code_follows_the_verdict(arguments, verdict, code, capsys):
    assert main([*arguments, "--json"]) == code
    document = json.loads(capsys.readouterr().out)
    assert (document["command"], document["verdict"]) == (arguments[0], verdict)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["trace", "missing.onnx"], "missing.onnx does not exist"),
        (["trace", "."], "is a folder"),
        (["run", str(CHECKPOINT.path)], "not an ONNX model"),
        (["trace", HALF, "--provider", "tpu"], "unknown provider 'tpu'"),
        (["trace", HALF, "--timeout", "-1"], "positive number of seconds"),
        (["trace", HALF, "--dim", "bacth=2"], "did you mean 'batch'?"),
        (["trace", HALF, "--html", "no/such/page.html"], "there is no folder"),
        (["trace", "\x1b[2Jm.onnx"], "\\x1b[2Jm.onnx does not exist"),
    ],
)
def test_bad_input_is_one_line_and_exit_code_2(arguments, message, capsys):
    assert main(arguments) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n")) == ("", 1)
    assert message in err


@pytest.mark.parametrize(
    "arguments",
    [["trace", HALF, "--js"], ["trace", HALF, "--dim", "batch"], ["fix", HALF], ["scan"], ["x"]],
)
def test_bad_usage_and_abbreviated_flags_exit_2(arguments):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)


def test_feeds_and_dimensions_reach_the_model(capsys):
    save(LOG, "m.onnx")
    np.save("x.npy", np.float32([1, 0]))
    assert main(["trace", "m.onnx", "--feed", "x=x.npy"]) == 1
    assert "log(0) is -Inf" in capsys.readouterr().out
    main(["run", "m.onnx", "--dim", "n=7", "--json"])
    assert json.loads(capsys.readouterr().out)["outputs"][0]["shape"] == [7]


def test_all_lists_the_harmless_origins(capsys):
    main(["trace", HALF, *INPUTS])
    assert "causal_mask" not in capsys.readouterr().out
    main(["trace", HALF, *INPUTS, "--all"])
    assert "attn.causal_mask" in capsys.readouterr().out


def test_a_page_replaces_a_file_only_with_force_and_never_an_input(tmp_path):
    page = tmp_path / "page.html"
    page.write_text("mine")
    shutil.copy(CHECKPOINT.path, "c.npz")
    assert main(["scan", "c.npz", "--html", "page.html"]) == 2
    assert main(["scan", "c.npz", "--html", "c.npz", "--force"]) == 2
    assert page.read_text() == "mine"
    assert (tmp_path / "c.npz").read_bytes() == CHECKPOINT.path.read_bytes()
    assert main(["scan", "c.npz", "--html", "page.html", "--force"]) == 1
    assert "layers.3.mlp.weight" in page.read_text(encoding="utf-8")


def test_a_page_never_replaces_a_file_that_was_read_without_being_named(tmp_path):
    (tmp_path / "folder").mkdir()
    np.save("folder/x.npy", np.ones(2))
    assert main(["scan", "folder", "--html", "folder/x.npy", "--force"]) == 2
    assert np.load("folder/x.npy").tolist() == [1, 1]
    for _ in range(2):  # a page is known by its content too
        assert main(["scan", "folder", "--html", "page", "--force"]) == 0


def test_a_trace_of_empty_inputs_says_that_it_checked_nothing(tmp_path):
    model = save(LOG, tmp_path / "m.onnx")
    report = ns.trace(model, {"x": np.ones(0, np.float32)})
    assert "inputs are empty" in report.warnings[0]
    assert "inputs are empty" in str(report).splitlines()[0]
    assert ns.trace(model, {"x": np.ones(1, np.float32)}).warnings == ()


def test_the_functions_take_dicts_paths_and_lists_of_them():
    save(LOG, "m.onnx")
    np.savez("zero.npz", x=np.float32([0]))
    report = ns.trace("m.onnx", [{"x": np.float32([1])}, "zero.npz"])
    assert [one.verdict for one in report.sets] == ["clean", "non_finite"]
    with pytest.raises(ns.NanscopeError, match="a dict of arrays by name"):
        ns.trace("m.onnx", np.float32([1]))
    with pytest.raises(TypeError, match="'dims'"):
        ns.trace("m.onnx", dims={"n": 1})


@pytest.mark.parametrize("on_terminal", [True, False])
def test_a_progress_bar_is_drawn_only_on_a_terminal(on_terminal, monkeypatch):
    stream = io.StringIO()
    stream.isatty = lambda: on_terminal
    monkeypatch.setattr("sys.stderr", stream)
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    ns.scan_files(CHECKPOINT.path)
    assert ("%|" in stream.getvalue()) == on_terminal


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_a_damaged_file_is_one_line_on_standard_error(tmp_path, flags, capsys):
    np.save("good.npy", np.ones(2))
    (tmp_path / "bad.npy").touch()
    assert main(["scan", ".", *flags]) == 2
    out, err = capsys.readouterr()
    assert err == "nanscope: bad.npy is empty\n"
    assert "1 file not fully read" in out
    assert ("bad.npy is empty" in out) == bool(flags)
    assert "error: bad.npy is empty" in str(ns.scan_files("."))


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"feed": {"x": np.ones(2)}}, r"feed\['x'\] takes a path, not ndarray"),
        ({"feed": "x.npy"}, "feed takes a dict by name, not str"),
        ({"dim": [1]}, "dim takes a dict by name, not list"),
        ({"save": 3}, "save takes a path, not int"),
    ],
)
def test_a_keyword_of_the_wrong_type_is_named(keywords, message):
    with pytest.raises(ns.NanscopeError, match=message):
        ns.run("unread.onnx", **keywords)


def test_a_set_whose_tensor_a_feed_replaces_is_not_called_clean_as_it_stands(capsys):
    save(LOG, "m.onnx")
    np.savez("bad.npz", x=np.float32([-1]))
    np.save("good.npy", np.float32([1]))
    sets = ["--inputs", "bad.npz", "--inputs", "bad.npz"]
    assert main(["trace", "m.onnx", *sets, "--feed", "x=good.npy"]) == 0
    text = capsys.readouterr().out
    assert "bad.npz: clean" not in text
    assert "--feed replaces 'x'" in text


@pytest.mark.parametrize(
    "arguments",
    [["scan", ""], ["trace", HALF, "--inputs", ""], ["serve", "--root", ""], ["lessons", ""]],
)
def test_an_empty_path_is_not_the_current_folder(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "an empty path names no file" in capsys.readouterr().err


def test_an_empty_path_is_refused_in_python_and_after_args():
    for call in (lambda: ns.trace(HALF, ""), lambda: Startup.parse(["--root", ""])):
        with pytest.raises(ns.FileError, match="an empty path"):
            call()


def test_two_files_after_one_inputs_flag_get_a_hint(capsys):
    with pytest.raises(SystemExit, match="2"):
        main(["trace", HALF, *INPUTS, "second.npz"])
    assert "second.npz (repeat --inputs" in capsys.readouterr().err
