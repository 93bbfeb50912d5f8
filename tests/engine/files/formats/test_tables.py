import tracemalloc

import numpy as np
import pandas as pd
import pytest

from nanscope import FileError, NanscopeError, scan_files
from nanscope.cli import main
from nanscope.engine.files.formats.text import reader as table
from nanscope.engine.files.formats.text import rows
from nanscope.engine.files.options import ReadOptions
from nanscope.engine.files.reading import open_tensors

NAN, INF = np.nan, np.inf
VALUES = [[1.5, -2.25, 1200.5], [4, NAN, 6], [0.125, 8, INF]]
PLAIN = "1.5,-2.25,1200.5\n4,nan,6\n0.125,8,inf\n"
LABELLED = "".join(f"größe {n},{line}\n" for n, line in enumerate(PLAIN.splitlines()))


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8", **options):
        path = tmp_path / "t.csv"
        path.write_bytes(text.encode(encoding))
        contents = open_tensors(path, options=ReadOptions.parse(**options))
        return contents.tensors[0].read(), "\n".join(contents.notes)

    return read


def same(found, expected):
    np.testing.assert_array_equal(found, np.array(expected, float), strict=True)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "cp1252"])
@pytest.mark.parametrize("separator", [",", ", ", ";", "\t", "|"])
@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
def test_a_table_reads_the_same_however_it_was_saved(read, encoding, separator, newline):
    text = f"Run 3 of 12\n\nmaß,a,b,c\n{LABELLED}".replace(",", separator).replace("\n", newline)
    values, notes = read(text if "," in separator else text.replace(".", ","), encoding)
    same(values, VALUES)
    assert "left out as labels: column 1 ('maß')" in notes


@pytest.mark.parametrize(
    "text",
    [
        PLAIN.rstrip(),
        PLAIN.replace(",", "   "),
        PLAIN.replace(",", " ").replace(".", ","),
        PLAIN.replace("\n", ",\n"),
        PLAIN.replace("\n", "\n\n,,\n  \n"),
        PLAIN.replace("nan", ""),
        "sep=;\n" + PLAIN.replace(",", ";"),
        "Results\n" + PLAIN,
        "Results,,\n,,\na,b,c\nms,ms,kg\n" + PLAIN,
        "a,b,c\n-,-,-\n" + PLAIN,
        "Results, run 3\na,b,c\n" + PLAIN,
        "Epoch,5,,\nSeed,1,,\nlayer,a,b,c\n" + LABELLED,
        "Losses of run 3\n\n" + PLAIN.replace(",", " "),
        "a,nan,inf\n" + PLAIN,
        "a,b,c\n" + PLAIN + "\nSource: the second run\n",
        "```csv\n" + PLAIN + "```\n",
        LABELLED,
        ",,,\n,a,b,c\n" + "".join(f",{line}\n" for line in PLAIN.splitlines()),
        '"1,5","-2,25","1.200,5"\n"4","nan","6"\n"0,125","8","inf"\n',
        '1.5,(2.25),"$1,200.50"\n400%,nan,6.0D+00\n.125,+8,1e999\n',
        "1,5\t−2,25\t1 200,5\n4\tnan\t6\n0,125\t8\tinf\n",
        "| a | b | c |\n|---|---|---|\n"
        + "".join(f"|{x}|\n" for x in PLAIN.replace(",", "|").split()),
        '"a" "b" "c"\n"1" 1.5 -2.25 1200.5\n"2" 4 NA 6\n"3" 0.125 8 Inf\n',
        str(np.array(VALUES)),
        repr(np.array(VALUES)),
        pd.DataFrame(VALUES).to_csv(),
        pd.DataFrame(VALUES, columns=list("abc")).to_csv(sep=";", decimal=","),
    ],
)
def test_dressing_changes_no_value_and_no_coordinate(read, text):
    same(read(text)[0], VALUES)


def test_what_numpy_savetxt_wrote_reads_back_exactly(tmp_path):
    x = np.random.default_rng(0).normal(size=(700, 4))
    x[650, 2] = -INF
    np.savetxt(tmp_path / "x.out", x, header="a b c d", footer="the end")
    same(open_tensors(tmp_path).tensors[0].read(), x)


@pytest.mark.parametrize(
    ("spellings", "value"),
    [
        ("nan NaN -nan NA N/A <NA> null None -nan(ind) nan(snan) -1.#IND00 1.#QNAN - ?", NAN),
        ("#DIV/0! #N/A #NUM! #VALUE! #NAME? #WERT! #NV #¡DIV/0! Err:502", NAN),
        ("inf +Inf Infinity 1.#INF 1.#INF00e+000 ∞", INF),
        ("-inf -Infinity -1.#INF −∞", -INF),
    ],
)
def test_the_usual_spellings_even_in_the_first_cell(read, spellings, value):
    for spelling in spellings.split():
        same(read(f"{spelling},1.5\n2.5,{spelling}\n")[0], [[value, 1.5], [2.5, value]])
        same(read(f"{spelling}\n1.5\n")[0], [[value], [1.5]])


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7", [[7]]),
        ("name a\nx nan\ny 57,76\n", [[NAN], [57.76]]),
        ("name,a\nlayer 1,5\nlayer 2,NA\n", [[5], [NAN]]),
        ("name,a\nlayer 0,NA\n", [[NAN]]),
        ("Run 3 losses\n\nx 4 nan\ny 7 3\n", [[4, NAN], [7, 3]]),
        ("Results\n1;5\n2;7\n", [[1, 5], [2, 7]]),
        ("Two words\n4 5 6\n7 8 9\n", [[4, 5, 6], [7, 8, 9]]),
        ("1 2 nan", [[1, 2, NAN]]),
        ("a,b\nnan,nan\n", [[NAN, NAN]]),
        ("a,b\n1,5\n2,5\n", [[1, 5], [2, 5]]),
        ("1,5\nnan\n2,25\n", [[1.5], [NAN], [2.25]]),
        ("1,5\n0,05\n", [[1.5], [0.05]]),
        ("1,5\n2,\n", [[1, 5], [2, NAN]]),
        ('loss\n1.5\n""\n2\n', [[1.5], [NAN], [2]]),
        ("a,b\n1.5,\n2.5,\n", [[1.5, NAN], [2.5, NAN]]),
        ("1.5,,3\n2.5,,4\n", [[1.5, NAN, 3], [2.5, NAN, 4]]),
        ("n,a,b\nx,,\ny,1,2\n", [[NAN, NAN], [1, 2]]),
        ("id,a\n1_1,2.5\n1_2,3.5\n", [[2.5], [3.5]]),
        ("id,a\nx,1\n7,2\ny,3\nNA,4\n", [[1], [2], [3], [4]]),
        ("id,a\n#1,2.5\n#2,nan\n", [[2.5], [NAN]]),
        ("a,b\n1.5,2\nNA,NA\n", [[1.5, 2], [NAN, NAN]]),
    ],
)
def test_small_tables(read, text, expected):
    same(read(text)[0], expected)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "a,b\n1,2\n3,oops\n5,6\n",
            r"row 3, column 2 \('b'\): 'oops' is not a number \(cell \[1, 1\]",
        ),
        ("1,oops,3\n4,5,6\n", "row 1, column 2: 'oops' .* --skip-rows 1"),
        ("loss\n1.5\n2.5\noops\n", "row 4, column 1"),
        ("loss\n1.5\n2.5\nnot measured\n", "row 4, column 1"),
        ("a,b\n1,2\nx,y\n3,4\n", "row 3, column 1"),
        ("a,b\n1,lost\n2,lost\n3,0.5\n", "row 2, column 2"),
        ("1.5,2\n" * 500 + "3,oops\n", "row 501, column 2"),
        ("1,2,3\n4,5,6\n7,8", "line 3 has 2 cells where others have 3"),
        ("1,2,3\n4,5,6,nan\n7,8,9", "line 2 has 4 cells"),
        ("1 loss=0.5\n2 loss=nan\n", "'loss=nan' is in a column that mixes numbers with text"),
        ('a,n\n1.5,x\n2.5,"y\nnan,z\n', "quote .* never closed"),
        ("1,0.5 ms\n2,nan\n3,0.7 ms\n", "'nan' is in a column that mixes numbers with text"),
        ("a,b\n", "not a table of numbers"),
        ("just some words\nand more of them\n", "not a table of numbers"),
    ],
)
def test_what_cannot_be_read_is_named_with_its_place(read, text, message):
    with pytest.raises(FileError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "flag", "options", "expected"),
    [
        ("1,234\t5\n", "--decimal point", {"decimal": "point"}, [[1234, 5]]),
        ("1,234\t5\n", "--decimal comma", {"decimal": "comma"}, [[1.234, 5]]),
        ("1,5\n2\n3,5\n", "--decimal comma", {"decimal": ","}, [[1.5], [2], [3.5]]),
        ("x,10,20\n1,2,3\n", "--skip-rows 1", {"skip_rows": 1}, [[1, 2, 3]]),
    ],
)
def test_the_flag_that_a_refusal_names_settles_it(read, text, flag, options, expected):
    with pytest.raises(FileError, match=flag):
        read(text)
    same(read(text, **options)[0], expected)


@pytest.mark.parametrize(
    ("text", "guess", "flag", "options", "other"),
    [
        ("1,5\n2,5\n", [[1, 5], [2, 5]], "--decimal comma", {"decimal": ","}, [[1.5], [2.5]]),
        ("x\n1,5\n", [[1.5]], "--delimiter ,", {"delimiter": ","}, [[1, 5]]),
        ("4.000\n7\n", [[4], [7]], "--decimal comma", {"decimal": ","}, [[4000], [7]]),
        ("0,1,2\n5,6,7\n", [[0, 1, 2], [5, 6, 7]], "--skip-rows 1", {"skip_rows": 1}, [[5, 6, 7]]),
    ],
)
def test_a_likely_reading_is_never_silent(read, text, guess, flag, options, other):
    values, notes = read(text)
    same(values, guess)
    assert flag in notes
    same(read(text, **options)[0], other)


def test_an_empty_row_that_might_be_nan_is_mentioned(read):
    assert "line 2" in read("1.5,2\n,\n3,4\n")[1]
    assert "line 2" in read("1.5\n  \n3\n")[1]


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r", "\r\r\n"])
@pytest.mark.parametrize("above", [0, 300])
def test_an_empty_line_in_one_column_is_for_the_user_to_explain(read, newline, above):
    text = newline.join(["loss", *["0.5"] * above, "1.5", "", "", "3", "", ""])
    with pytest.raises(FileError, match=r"line \d+ is empty.* spreadsheet .*--empty-rows nan"):
        read(text)
    for meaning, between in (("nan", [[NAN]] * 2), ("skip", [])):
        values, notes = read(text, empty_rows=meaning)
        same(values, [[0.5]] * above + [[1.5], *between, [3]])
        assert not notes


@pytest.mark.parametrize(
    "text",
    ["\n1.5\n3\n\n\n", "1.5\n# epoch 2\n3\n", "1.5\r\r\n3\r\r\n", "[[[1.5]]\n\n [[3. ]]]\n"],
)
def test_these_are_no_empty_rows_among_the_numbers(read, text):
    for meaning in (None, "nan"):
        values, notes = read(text, empty_rows=meaning)
        same(values, [[1.5], [3]])
        assert not notes


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("row", [0, 1, 2])
def test_empty_rows_nan_reads_back_what_pandas_wrote(read, separator, row):
    values = np.insert([[1.5, 2.5], [3.5, 4.5]], row, NAN, axis=0)
    text = pd.DataFrame(values, columns=["a", "b"]).to_csv(sep=separator, index=False)
    same(read(text, empty_rows="nan")[0], values)


def test_a_gap_in_a_folder_is_not_clean_and_the_flags_reach_the_reader(tmp_path, capsys):
    np.save(tmp_path / "fine.npy", np.ones(1))
    (tmp_path / "t.csv").write_bytes("потери\n1.5\n\n3\n".encode("cp1251"))
    assert main(["scan", str(tmp_path)]) == 2
    assert main(["scan", str(tmp_path), "--empty-rows", "nan", "--encoding", "cp1251"]) == 1
    assert "NaN at [1, 0]" in capsys.readouterr().out


def test_the_frame_of_a_markdown_table_is_no_empty_column(read):
    assert read("| a | b |\n|---|---|\n| 1.5 | 2 |\n")[1] == ""


@pytest.mark.parametrize(
    "encoding", ["utf-8", "cp1252", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-be"]
)
@pytest.mark.parametrize("name", ["é", "Größe", "µs", "€", "Température °C", "\x1b[1mÎle\x1b[0m"])
def test_an_accented_name_in_the_smallest_table_reads_right(read, encoding, name):
    values, notes = read(f"{name},b\nx,1", encoding)
    same(values, [[1]])
    assert repr(name.removeprefix("\x1b[1m").removesuffix("\x1b[0m")) in notes


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16-le"])
def test_the_first_character_past_ascii_may_come_late(read, encoding):
    values, _ = read(f"{'x' * 1000},1.5\n" * 300 + "y,€5\n", encoding)
    same(values, [[1.5]] * 300 + [[5]])


@pytest.mark.parametrize(
    ("encoding", "name"), [("shift_jis", "ポ"), ("cp1251", "я"), ("cp037", "é")]
)
def test_an_encoding_that_is_given_is_used(tmp_path, encoding, name):
    (tmp_path / "t.csv").write_bytes(f"{name}|b\nx|nan\n".encode(encoding))
    report = scan_files(tmp_path / "t.csv", encoding=encoding)
    assert report.counts.nan_count == 1
    assert repr(name) in report.warnings[0]


@pytest.mark.parametrize("wrong", ["utf-8", "ascii", "utf-16", "utf-16-le"])
def test_a_wrong_encoding_is_an_error_even_in_a_folder(tmp_path, wrong):
    np.save(tmp_path / "fine.npy", np.ones(1))
    (tmp_path / "t.csv").write_bytes("größe,b\n1.5,nan\n".encode("cp1252"))
    [error] = scan_files(tmp_path, encoding=wrong).errors
    assert "--encoding" in error.message


@pytest.mark.parametrize(
    "options", [{"encoding": "klingon"}, {"encoding": "base64"}, {"encoding": 8}, {"empty_rows": 0}]
)
def test_a_mistyped_option_is_named(options):
    with pytest.raises(NanscopeError, match=r"--(encoding|empty-rows) is"):
        scan_files("t.csv", **options)


@pytest.mark.parametrize("separator", [",", ", ", "\t", "   "])
@pytest.mark.parametrize("piece", [1, 2, 5])
def test_a_long_line_is_split_as_a_short_one_is(read, monkeypatch, separator, piece):
    monkeypatch.setattr(rows, "_PIECE_CHARACTERS", piece)
    lines = [["name", "a", "b", "c"], *(['"x, y z"', *line.split(",")] for line in PLAIN.split())]
    text = "".join(separator.join(line) + "\n" for line in lines)
    same(read(text if separator.isspace() else text.replace("nan", ""))[0], VALUES)


@pytest.mark.parametrize("cell", ["0.125", "nan"])
def test_one_long_row_costs_its_values_and_a_few_copies_of_its_text(read, monkeypatch, cell):
    monkeypatch.setattr(rows, "_PIECE_CHARACTERS", 1000)
    read("1.5,2")  # imports
    cells = 20_000
    text = ",".join([cell] * cells) + "\n"
    tracemalloc.start()
    values, _ = read(text)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    same(values, [[float(cell)] * cells])
    assert peak < 64 * cells  # less than a string for each cell


def test_a_line_without_end_is_past_the_limit(read, monkeypatch):
    monkeypatch.setattr(table, "MAX_LINE_CHARACTERS", 100)
    with pytest.raises(FileError, match="past the limit of 100 characters"):
        read("1," * 60)


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize("header", [True, False])
@pytest.mark.parametrize("row", [0, 1, 2])
def test_a_row_of_nan_from_pandas_is_left_out_but_never_silently(read, separator, header, row):
    values = [[1.5, 2.5], [3.5, 4.5]]
    frame = pd.DataFrame([*values[:row], [NAN, NAN], *values[row:]], columns=["a", "b"])
    found, notes = read(frame.to_csv(sep=separator, header=header, index=False))
    same(found, values)
    assert f"not read as NaN; the first is line {row + header + 1}" in notes


@pytest.mark.parametrize(
    "text",
    [
        "tensor(nan)\n1.0\n2.0\n",
        "np.float32(0.5)\n1.0\n",
        "(1+2j),(nan+0j)\n1,2\n3,4\n",
        "(1.0e+00+2.0e+00j), (nan+0.0e+00j)\n",
        "step,z\n1,(1+2j)\n2,(nan+0j)\n",
        "step,z\n1,tensor(1)\n2,tensor(inf)\n",
    ],
)
def test_printed_values_pass_for_no_header_label_or_prose(tmp_path, text):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(FileError, match=r"t\.csv: row \d, column \d"):
        open_tensors(tmp_path)


@pytest.mark.parametrize(
    ("text", "note"),
    [
        ("step,z\n1,(1+2j)\n2,(3+0j)\n", "'(1+2j)' is not read"),
        ("n,state\n1,ok\n2,nan\n3,ok\n", "row 3, column 2 ('state'): 'nan' spells NaN"),
        ("loss=nan\n1.5\n2.5\n", "left out as a title and header"),
        ("loss\n\n1.5\n2.5\n", "the first is line 2"),
        ('Results\n""\n1.5\n', "pass --skip-rows 2"),
        ("about 1.5\n2.5\n", "left out as a title and header"),
        ("run,a,b\nx,1.5,2\nTotal,1.5,\n", "the last row, 'Total', was read as values"),
        ("1.5,2,\n2.5,3,\n", "the last column is empty"),
        ("a,b,\n1.5,2,\n2.5,3,\n", "the last column is empty"),
        (",1.5,2\n,2.5,3\n", "the first column is empty"),
    ],
)
def test_what_was_left_out_but_may_be_values_is_mentioned(read, text, note):
    assert note in read(text)[1]


def test_headings_with_brackets_are_only_headings(read):
    assert read('x[0],f(1),num_nan,"[0.0, 0.5)"\n1.5,2,3,4\n')[1] == ""


@pytest.mark.parametrize("separator", [",", ";", "\t"])
@pytest.mark.parametrize(
    "columns",
    [
        {"a": [NAN] * 3},
        {"a": [NAN] * 3, "b": [NAN] * 3},
        {"run": list("xyz"), "loss": [NAN] * 3},
        {"run": ["x"] * 300, "loss": [NAN] * 250 + [1.5] * 50},
    ],
)
def test_a_frame_that_starts_with_only_nan_is_not_passed_over(tmp_path, columns, separator):
    np.save(tmp_path / "fine.npy", np.ones(1))
    frame = pd.DataFrame(columns)
    frame.to_csv(tmp_path / "t.csv", sep=separator)
    assert scan_files(tmp_path).counts.nan_count == frame.isna().to_numpy().sum()
    frame.to_csv(tmp_path / "t.csv", sep=separator, index=False)
    assert scan_files(tmp_path).verdict != "clean"


def test_a_table_of_words_in_a_folder_is_passed_over(tmp_path):
    np.save(tmp_path / "fine.npy", np.ones(1))
    (tmp_path / "labels.csv").write_text("name,colour\ncat,black\ndog,\nfox,red\n")
    report = scan_files(tmp_path)
    assert (report.verdict, report.passed_over) == ("clean", (tmp_path / "labels.csv",))


@pytest.mark.parametrize("shape", [(4000,), (4, 1000)])
@pytest.mark.parametrize("show", [str, repr])
def test_an_array_that_numpy_abridged_is_refused(read, shape, show):
    with pytest.raises(FileError):
        read(show(np.full(shape, 1.5)))


@pytest.mark.parametrize("remark", ["final nan", "test loss: -inf", "best loss=NaN"])
def test_a_closing_line_that_reports_nan_is_not_passed_over(read, remark):
    with pytest.raises(FileError, match=r"line 4, .* ends in NaN or Inf"):
        read(f"step,loss\n1,0.5\n2,0.4\n{remark}\n")


def test_a_closing_remark_that_only_mentions_nan_says_so(read):
    values, notes = read("step,loss\n1,0.5\n2,0.4\nNaN would mean not measured\n")
    same(values, [[1, 0.5], [2, 0.4]])
    assert "mentions NaN" in notes


@pytest.mark.parametrize("width", [1, 2])
def test_dashes_under_the_header_may_be_missing_values(read, width):
    text = "".join(",".join([cell] * width) + "\n" for cell in ("loss", "-", "1", "2"))
    values, notes = read(text)
    same(values, [[1] * width, [2] * width])
    assert "if they are missing values, pass --skip-rows 1" in notes
    same(read(text, skip_rows=1)[0], [[NAN] * width, [1] * width, [2] * width])
