import sys

import gguf
import numpy as np
import pytest

import nanscope as ns
from nanscope.engine.access import NO_FILE
from nanscope.engine.analysis.scan import streaming
from nanscope.engine.analysis.scan.command import scan_files
from nanscope.engine.files import storage
from nanscope.engine.files.reading import read_arrays
from support.files import assert_scanned_as, gguf_arrays, only_error, places, planted, write_gguf
from support.public_reports import answer, expectation

Type = gguf.GGMLQuantizationType
PLAIN = ("f2", "f4", "f8", "i1", "i2", "i4", "i8")
BLOCK_TYPES = [kind for kind in Type if gguf.GGML_QUANT_SIZES[kind][0] > 1 or kind == Type.BF16]


def q4(x):
    return gguf.quantize(x.astype("f4"), Type.Q4_0), Type.Q4_0


def test_a_block_scale_that_is_nan_is_found_in_its_row(capsys):
    found, _ = answer("gguf_block_scale_is_nan", capsys)
    [bad] = [tensor for tensor in found["tensors"] if tensor["nan_count"]]
    assert (bad["name"], bad["nan_count"]) == (
        expectation("gguf_block_scale_is_nan")["primary"],
        256,
    )
    assert bad["locations"][0]["coordinates"] == [4, 0]


@pytest.mark.parametrize("kind", BLOCK_TYPES, ids=lambda kind: kind.name)
def test_every_type_has_the_values_that_gguf_gives_it(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(storage, "CHUNK_BYTES", 9000)
    monkeypatch.setattr(streaming, "_SPAN_BYTES", 20_000)
    width = gguf.GGML_QUANT_SIZES[kind][1]
    random = np.random.default_rng(0)
    # A random scale is bad one time in 32; one made of these bytes is often an Inf.
    noise = random.integers(0, 256, (3, 100, 4 * width), np.uint8)
    edges = random.choice(
        np.array([0, 0, 0x7C, 0xFC, 0x70, 0xC0, 252, 253], "u1"), (200, 2 * width)
    )
    sound = random.integers(0, 0x40, (50, width), np.uint8)
    tensors = {"noise": (noise, kind), "edges": (edges, kind), "sound": (sound, kind)}
    path = write_gguf(tmp_path / "m.gguf", tensors)
    report = scan_files(path)
    try:
        expected = gguf_arrays(path)
    except NotImplementedError:
        assert report.verdict == "incomplete"
        assert "cannot dequantise" in report.errors[0].message
        return
    assert_scanned_as(report, expected)
    assert report.counts.has_issues == (kind.name != "NVFP4")
    np.testing.assert_array_equal(read_arrays(path)["noise"].astype("f4"), expected["noise"])


@pytest.mark.parametrize("order", list(gguf.GGUFEndian), ids=lambda order: order.name)
def test_plain_types_are_read_in_either_byte_order(tmp_path, order):
    arrays = {t: planted((2, 3, 5), {(1, 2, 3): np.nan if "f" in t else 7}, t) for t in PLAIN}
    path = write_gguf(
        tmp_path / "m.gguf", {t: x.copy() for t, x in arrays.items()}, endianess=order
    )
    assert_scanned_as(scan_files(path), arrays)
    np.testing.assert_equal(read_arrays(path), arrays)


def test_a_clean_tensor_is_not_dequantised_and_its_largest_value_is_found(tmp_path, monkeypatch):
    x = np.random.default_rng(0).standard_normal((500, 256))
    path = write_gguf(tmp_path / "m.gguf", {"w": q4(x)})
    largest = np.abs(gguf_arrays(path)["w"]).max()
    sizes, original = [], gguf.dequantize
    monkeypatch.setattr(gguf, "dequantize", lambda x, t: sizes.append(x.size) or original(x, t))
    report = scan_files(path)
    assert (report.verdict, report.tensors[0].largest) == ("clean", largest)
    assert sum(sizes) <= 2 * 18  # two blocks of the 4,000


@pytest.fixture
def splits(tmp_path):
    tensors = {"a": q4(np.ones((2, 32))), "b": np.ones(3, "f4"), "c": planted(4, {2: np.nan})}
    write_gguf(tmp_path / "m.gguf", tensors, split_max_tensors=1)
    return sorted(tmp_path.iterdir())


def test_any_file_of_a_split_model_stands_for_all(tmp_path, splits):
    for named in ([splits[0]], [splits[1]], [tmp_path], splits):
        report = scan_files(named, policy=NO_FILE.also(*named))
        assert (len(report.tensors), places(report), report.errors) == (3, {"c": [(2,)]}, ())


def test_a_split_model_with_a_file_missing_is_not_clean(tmp_path, splits):
    splits[2].unlink()
    for named in (splits[0], tmp_path):
        assert "m-00003-of-00003.gguf is missing" in only_error(scan_files(named))
    assert "one of 3 files" in only_error(scan_files(splits[0].rename(tmp_path / "m.gguf")))


def test_a_quantised_model_is_compared_with_its_source(tmp_path):
    x = np.random.default_rng(0).standard_normal((4, 64)).astype("f4")
    path = write_gguf(tmp_path / "m.gguf", {"w": q4(x)})
    assert ns.diff(gguf_arrays(path), path).verdict == "agrees"
    assert ns.diff({"w": x}, path).verdict == "differs"


def test_without_gguf_the_message_says_what_to_install(tmp_path, monkeypatch):
    path = write_gguf(tmp_path / "m.gguf", {"w": np.ones(2, "f4")})
    monkeypatch.setitem(sys.modules, "gguf", None)
    assert "pip install 'nanscope[gguf]'" in only_error(scan_files(path))


def with_metadata(path, base, scores, order=gguf.GGUFEndian.LITTLE):
    def add(writer):
        writer.add_rope_freq_base(base)
        writer.add_token_scores(scores)
        writer.add_float64("sound", 1.5)
        writer.add_array("nested", [[0.0], scores])

    return write_gguf(path, {"w": np.ones(4, "f4")}, add, endianess=order)


@pytest.mark.parametrize("order", list(gguf.GGUFEndian), ids=lambda order: order.name)
def test_nan_or_inf_in_the_metadata_is_a_warning(tmp_path, order):
    assert not scan_files(with_metadata(tmp_path / "a.gguf", 1e4, [0.0, -1.0], order)).warnings
    [warning] = scan_files(
        with_metadata(tmp_path / "b.gguf", np.inf, [0.0, np.nan], order)
    ).warnings
    assert warning.endswith("'llama.rope.freq_base', 'tokenizer.ggml.scores', 'nested'")


def test_a_diff_names_the_metadata_floats_that_differ(tmp_path):
    a, b = (with_metadata(tmp_path / f"{base}.gguf", base, [0.0]) for base in (1e4, 5e5))
    [warning] = ns.diff(a, b).warnings
    assert warning.endswith(": 'llama.rope.freq_base'")
