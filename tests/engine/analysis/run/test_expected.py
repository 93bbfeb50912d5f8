import json

import numpy as np
import onnx
import pytest
from onnx.numpy_helper import from_array

import nanscope as ns
from nanscope.cli import main
from nanscope.engine.access import AccessPolicy
from nanscope.engine.errors import FileError, NanscopeError, UsageError
from nanscope.engine.models.job import Job
from support.commands import check, spoil_plain_runs, trace
from support.models import CASES, parse, save

X = np.arange(1, 7, dtype=np.float32).reshape(2, 3)
ONE = "g (float[2, 3] x) => (float[2, 3] y) {y = Neg(x)}"
THREE = """g (float[2, 3] x) => (float[2, 3] y, float[2, 3] z, int64[2, 1] top)
    {y = Neg(x)  z = Sqrt(x)  top = ArgMax<axis = 1>(x)}"""
CLASSIFIER = """g (float[2, 3] x) => (string[2] label, seq(map(string, float)) scores) {
    i = ArgMax<axis = 1, keepdims = 0>(x)
    label = ai.onnx.ml.LabelEncoder<keys_int64s = [0, 1, 2], values_strings = ["b", "c", "a"]>(i)
    scores = ai.onnx.ml.ZipMap<classlabels_strings = ["b", "c", "a"]>(x)}"""
SPLIT = "g (float[2, 3] x) => (seq(float[3]) rows) {rows = SplitToSequence<keepdims = 0>(x)}"
Y, Z, TOP = -X, np.sqrt(X.astype(np.float64)), np.array([2, 2])


def run(text, expect, *sets, **options):
    model = parse(text, imports='"ai.onnx.ml": 3')
    return check(Job(model, sets or ({"x": X},)), expect=expect, **options)


def compared(report):
    return [output.name for output in report.outputs if output.expected]


@pytest.mark.parametrize("with_reference", [True, False])
@pytest.mark.parametrize(
    ("text", "expect", "names"),
    [
        (ONE, Y, ["y"]),
        (ONE, Y.tolist(), ["y"]),
        (ONE, {"logits": Y, "x": X}, ["y"]),
        (ONE, (Y * 1.001).astype(np.float16), ["y"]),
        (THREE, {"z": Z}, ["z"]),
        (THREE, [Y, Z, TOP], ["y", "z", "top"]),
        (THREE, {"output_1": Z, "top": TOP.astype(float)}, ["z", "top"]),
        (THREE, TOP, ["top"]),
        (SPLIT, X, ["rows[0]", "rows[1]"]),
        (SPLIT, list(X), ["rows[0]", "rows[1]"]),
    ],
)
def test_what_is_expected_finds_its_output(text, expect, names, with_reference):
    report = run(text, expect, check=with_reference)
    assert (report.verdict, compared(report)) == ("agrees", names)


@pytest.mark.parametrize(
    ("expect", "names"),
    [
        (X.astype(np.float64), ["scores.values"]),
        (np.array(["a", "a"], object), ["label"]),
        ({"label": np.array([b"a", b"a"])}, ["label"]),
        (
            [dict(zip("bca", row.tolist(), strict=True)) for row in X],
            ["scores.keys", "scores.values"],
        ),
    ],
)
def test_a_classifiers_labels_and_scores_are_compared(expect, names):
    report = run(CLASSIFIER, expect, check=False)
    assert (report.verdict, compared(report)) == ("agrees", names)


@pytest.mark.parametrize(
    ("text", "expect"),
    [
        (ONE, Y * 1.01),
        (ONE, Y.T),
        (ONE, np.where(X == 1, np.nan, Y)),
        (THREE, {"y": Y, "top": [2, 1]}),
        (SPLIT, X[:1]),
        (CLASSIFIER, {"label": ["a", "b"]}),
        (CLASSIFIER, {"label": [2, 2]}),
        (CLASSIFIER, {"scores": X[:, ::-1]}),
    ],
)
def test_another_answer_differs(text, expect):
    assert run(text, expect).verdict == run(text, expect, check=False).verdict == "differs"


@pytest.mark.parametrize(
    ("text", "expect", "message"),
    [
        (THREE, Y, "it fits 'y', 'z'"),
        (THREE, np.ones(7), "it has the shape of none"),
        (THREE, {"a": Y, "b": Z}, "matches no output: it holds 'a', 'b'"),
        (THREE, {"y": Y, "arr_0": Y}, "both 'y' and 'arr_0'"),
        (ONE, {"x": X}, "matches no output"),
        (THREE, {"output_1": Y, "output_2": Z, "output_3": TOP}, "count from 0"),
        (ONE, {"y": None}, "is not an array"),
        (ONE, {"y": {"a": X}}, "is not an array"),
        (ONE, {}, "it holds nothing"),
        (ONE, [[1, 2], [3]], "is not an array"),
        (ONE, {"set2/y": Y}, "outputs for set 2"),
    ],
)
def test_an_expectation_that_cannot_be_placed_is_refused(text, expect, message):
    with pytest.raises(UsageError, match=message):
        run(text, expect)


def test_what_was_not_compared_never_agrees():
    report = run(THREE, {"y": Y, "hidden": Z})
    assert (report.verdict, "'hidden'" in report.headline) == ("incomplete", True)
    noisy = "g (float[2, 3] x) => (float[2, 3] r, float[2, 3] y) {r=RandomNormalLike(x) y=Neg(x)}"
    assert "'r' depends on random draws" in run(noisy, {"r": X, "y": Y}).headline
    assert run(noisy, {"r": X, "y": X}, check=False).verdict == "differs"


@pytest.mark.parametrize(
    ("runtime", "expected", "culprit"),
    [(1, 2, "export"), (2, 1, "runtime"), (2, 3, "both"), (2, 2, "reference"), (1, 1, None)],
)
def test_the_third_party_tells_who_is_at_fault(runtime, expected, culprit, monkeypatch):
    spoil_plain_runs(monkeypatch, lambda outputs: {"y": outputs["y"] * runtime})
    document = json.loads(run(ONE, Y * expected).to_json())
    assert document["verdict"] == ("differs" if culprit else "agrees")
    assert document["expected"]["at_fault"] == culprit
    found = document["outputs"][0]["expected"]
    assert found["relative_error"] == pytest.approx(abs(runtime / expected - 1))
    assert found["reference"]["relative_error"] == pytest.approx(abs(1 / expected - 1))


def test_the_reference_is_not_doubted_for_rounding_to_float16():
    text = "g (float16[2] x) => (float16[2] y) {s = Mul(x, x)  y = Div(s, x)}"
    report = run(text, np.float32([300, 2]), {"x": np.float16([300, 2])})
    if report.verdict == "non_finite":
        pytest.skip("this CPU computes in float16")
    assert (report.verdict, report.worst.culprit) == ("differs", "rounding")


def test_without_the_reference_nobody_is_blamed():
    assert run(ONE, X, check=False).worst.culprit == "unknown"


def test_a_float16_model_gets_its_own_tolerance_without_the_reference():
    text = "g (float[2, 3] x) => (float[2, 3] y) {h = Cast<to=10>(x) r = Sqrt(h) y = Cast<to=1>(r)}"
    assert run(text, Z * 1.001, check=False).verdict == "agrees"


@pytest.mark.parametrize("text", [THREE, CLASSIFIER, SPLIT])
def test_what_save_writes_for_several_sets_is_read_back(text, tmp_path):
    sets, path = ({"x": X}, {"x": X * 2}), tmp_path / "saved.npz"
    run(text, None, *sets, save=path, check=False)
    report = run(text, path, *sets, check=False)
    assert (report.verdict, len(compared(report))) == ("agrees", len(report.outputs))
    assert run(text, path, *sets[::-1]).verdict == "differs"
    with pytest.raises(NanscopeError, match=r"saved\.npz"):
        run(text, path, *sets, save=path, force=True)


def test_each_set_needs_its_own_expectation():
    sets = {"x": X}, {"x": X * 2}
    assert [one.verdict for one in run(ONE, [Y, Y], *sets).sets] == ["agrees", "differs"]
    with pytest.raises(UsageError, match="2 input sets, and expected outputs for 1"):
        run(ONE, Y, *sets)


def test_the_command_line_takes_files_of_any_format(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    save(THREE, "m.onnx")
    np.savez("x.npz", x=X)
    np.save("z.npy", Z)
    np.savetxt("top.csv", TOP, delimiter=",")
    np.savez("all.npz", Y, Z, TOP - 1)
    start = ["run", "m.onnx", "--inputs", "x.npz", "--expect"]
    assert main([*start, "z.npy", "--expect", "top.csv"]) == 0
    assert "on 2 of 3 outputs" in capsys.readouterr().out
    assert main([*start, "all.npz"]) == 1
    assert "'top' is not what all.npz holds: the export is at fault" in capsys.readouterr().out
    assert main([*start, "m.onnx"]) == main([*start, "absent.npz"]) == 2
    assert ns.run("m.onnx", ["x.npz", "x.npz"], expect=["z.npy", {"y": Y}]).verdict == "agrees"


def test_the_access_policy_covers_the_expected_file(tmp_path):
    np.save(tmp_path / "y.npy", Y)
    with pytest.raises(FileError, match="outside"):
        check(Job(parse(ONE), policy=AccessPolicy(())), expect=tmp_path / "y.npy")


def test_a_test_data_folder_brings_its_own_outputs(tmp_path):
    for number, z in enumerate((Z, Z + 1)):
        folder = tmp_path / f"test_data_set_{number}"
        folder.mkdir()
        onnx.save_tensor(from_array(X), folder / "input_0.pb")
        onnx.save_tensor(from_array(z), folder / "output_1.pb")
    assert [one.verdict for one in run(THREE, None, tmp_path).sets] == ["agrees", "differs"]
    assert run(THREE, {"y": Y}, folder).verdict == "agrees"
    assert run(THREE, folder).verdict == "differs"
    np.save(tmp_path / "x.npy", X * 2)
    fed = check(Job(parse(THREE), (folder,), feeds={"x": tmp_path / "x.npy"}))
    assert (fed.verdict, "were not compared" in fed.warnings[0]) == ("agrees", True)


def test_our_own_repros_tell_their_story_again(tmp_path):
    def repro_of(command, case):
        folder = tmp_path / case
        command(Job(CASES / case / "model.onnx", (CASES / case / "inputs.npz",)), repro=folder)
        return check(Job(folder / "model.onnx", (folder,)))

    traced = repro_of(trace, "sqrt_of_negative_variance")
    assert (traced.verdict, traced.worst.culprit) == ("non_finite", None)
    assert "This run gives what" in str(traced)
    assert repro_of(check, "reducemax_drops_nan_only_in_onnxruntime").worst.culprit == "runtime"
