import gc
import io
import weakref

import numpy as np
import panel as pn
import pytest
from bokeh.document import Document

import nanscope as ns
from nanscope.engine.access import NO_FILE
from nanscope.engine.analysis.scan.memory import scan_arrays
from nanscope.engine.analysis.scan.overview import layers
from nanscope.engine.analysis.scan.report import TensorScan
from nanscope.engine.files.options import ReadOptions
from nanscope.engine.tensors.results import Counts
from nanscope.engine.tensors.view import Window
from nanscope.plots.overview import bad_share_by_layer
from nanscope.present.page import page_of, render
from nanscope.present.scan import describe
from nanscope.views.tensors.options import ReadingForm
from nanscope.views.tensors.view import TensorsView
from nanscope.workspace.state import Tab, Workspace
from nanscope.workspace.uploads import Upload
from nanscope.workspace.work import Request


@pytest.fixture
def workspace():
    with Workspace() as opened:
        opened.tab = Tab.TENSORS
        yield opened


@pytest.fixture
def checkpoint(tmp_path):
    bad = np.ones((30, 40), np.float16)
    bad[7, 9], bad[8, 1] = np.nan, -np.inf
    np.savez(tmp_path / "model.npz", **{"h.0.w": np.ones((4, 4)), "h.1.w": bad})
    return tmp_path / "model.npz"


def opened(workspace, *paths):
    workspace.open(paths)
    return TensorsView(workspace)


def names(view):
    return [cells[0][0] for cells in view.table.cells]


def test_the_worst_tensor_is_shown_as_soon_as_a_file_opens(workspace, checkpoint):
    view = opened(workspace, checkpoint)
    assert "1 NaN, 1 -Inf in 1 of 2 tensors" in view.banner.object
    assert names(view) == ["h.1.w", "h.0.w"]
    assert np.argwhere(view.explorer.picture.nan).tolist() == [[7, 9]]
    view.table.selected = 1
    assert view.explorer.picture.shape == (4, 4)


def test_each_kind_has_its_own_colour_in_the_table(workspace, checkpoint):
    table = opened(workspace, checkpoint).table
    assert table.columns[2:4] == ["NaN", "−Inf"]
    assert table.cells[0][2:4] == [["✕ 1", "nan", 1], ["▼ 1", "neg-inf", 1]]


def test_files_that_were_passed_over_are_named(workspace, checkpoint):
    (checkpoint.parent / "README.md").write_text("# A model")
    assert "README.md" in opened(workspace, checkpoint.parent).banner.object


@pytest.mark.parametrize("bad", [0, 37, 99])
def test_a_bad_layer_is_labelled(bad):
    report = scan_arrays({f"h.{i}.w": [np.nan if i == bad else 1.0] for i in range(100)})
    assert (bad, f"h.{bad}") in bad_share_by_layer(layers(report.tensors)).opts["xticks"]


def test_the_example_is_never_blank(workspace):
    assert TensorsView(workspace).explorer.picture is not None


def test_arrays_in_memory_are_explored(workspace):
    workspace.param.update(files=(), arrays={"fine": [1.0], "loss": np.array([1, np.inf])})
    view = TensorsView(workspace)
    assert names(view) == ["loss", "fine"]
    assert view.explorer.picture.pos_inf.tolist() == [[0, 1]]
    assert not pn.panel(view.repair).visible


def test_an_array_changed_in_place_is_never_drawn_under_its_old_verdict(workspace):
    first, second = np.full((40, 40), 2.0), np.ones((40, 40))
    workspace.param.update(files=(), arrays={"first": first, "second": second})
    view = TensorsView(workspace)
    first[3, 3] = second[5, 6] = np.nan
    view.explorer.zoom(Window(range(9), range(9)))
    assert 'data-verdict="clean"' in view.banner.object
    assert not view.explorer.picture.counts.has_issues
    view.table.selected = 1
    assert "2 NaN in 2 of 2 tensors" in view.banner.object
    assert np.argwhere(view.explorer.picture.nan).tolist() == [[5, 6]]
    first[:] = second[:] = 0
    view.again.clicks += 1
    assert 'data-verdict="clean"' in view.banner.object
    assert names(view)[view.table.selected] == "second"


def test_a_closed_tab_lets_go_of_its_arrays():
    x = np.full((3, 3), np.nan)
    alive = weakref.ref(x)
    with Workspace() as workspace:
        workspace.param.update(files=(), arrays={"h.0.w": x, "h.1.w": [1.0]}, tab=Tab.TENSORS)
        layout = pn.panel(TensorsView(workspace))
        root = layout.get_root(Document())
        layout._cleanup(root)
        del pn.state._views[root.ref["id"]]  # as Panel does when a session ends
    del x, workspace, layout, root
    gc.collect()
    assert alive() is None


def test_a_report_that_is_handed_in_is_explored(workspace, checkpoint):
    workspace.report = ns.scan_files(checkpoint)
    assert TensorsView(workspace).explorer.picture.shape == (30, 40)


def test_a_damaged_file_leaves_no_clean_verdict_standing(workspace, tmp_path):
    np.save(tmp_path / "good.npy", np.ones(100))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "good.npy").read_bytes()[:-9])
    view = opened(workspace, tmp_path / "good.npy")
    assert 'data-verdict="clean"' in view.banner.object
    workspace.open([tmp_path / "cut.npy"])
    assert 'data-verdict="incomplete"' in view.banner.object
    assert view.explorer.picture is None


@pytest.mark.parametrize(
    ("text", "rows", "columns"),
    [
        ("run,loss,acc\nbase,1.5,0.5\nwide,nan,0.7\n", ["base", "wide"], ["loss", "acc"]),
        (",a,b\n10,1.5,2\n20,nan,3\n", ["10", "20"], ["a", "b"]),
        ("x,tag,y\n1.5,p,2\nnan,q,3\n", ["p", "q"], ["x", "y"]),
        ("a,b\n1.5,2\nnan,3\n", [], ["a", "b"]),
        ("1.5,2\nnan,3\n", [], []),
    ],
)
def test_a_text_tables_axes_have_its_own_names(workspace, tmp_path, text, rows, columns):
    (tmp_path / "table.csv").write_text(text)
    explorer = opened(workspace, tmp_path / "table.csv").explorer

    def names_shown():
        figure = pn.panel(explorer).select(pn.pane.Bokeh)[0].object
        return [x.formatter.args["labels"].data["text"] for x in (*figure.left, *figure.below)]

    assert names_shown() == [rows, columns]
    explorer.axes.rows.value = 1
    assert names_shown() == [columns, rows]


def test_a_raw_dump_is_read_once_its_type_and_shape_are_given(workspace, tmp_path):
    np.float32([1, 2, 3, 4, np.nan, 6]).tofile(tmp_path / "dump.raw")
    view = opened(workspace, tmp_path / "dump.raw")
    assert pn.panel(view.reading).visible
    view.reading.fields["dtype"].value, view.reading.fields["shape"].value = "float32", "2,3"
    view.reading.button.clicks += 1
    assert np.argwhere(view.explorer.picture.nan).tolist() == [[1, 1]]


def test_how_to_read_it_is_offered_for_a_table_that_reads_well(workspace, checkpoint, tmp_path):
    (tmp_path / "t.csv").write_text("a,b\n1.5,2\n,\n3,4\n")
    view = opened(workspace, tmp_path / "t.csv")
    assert view.reading.offer.visible
    assert not pn.panel(view.reading).visible
    view.reading.offer.clicks += 1
    assert pn.panel(view.reading).visible
    view.reading.fields["empty_rows"].value = "nan"
    assert np.argwhere(view.explorer.picture.nan).tolist() == [[1, 0], [1, 1]]
    workspace.open([checkpoint])
    assert not view.reading.offer.visible
    assert set(view.reading.keywords().values()) == {None}


def test_a_gap_in_one_column_opens_the_form_which_takes_both_new_flags(workspace, tmp_path):
    (tmp_path / "t.csv").write_bytes("потери\n1.5\n\n3\n".encode("cp1251"))
    view = opened(workspace, tmp_path / "t.csv")
    assert pn.panel(view.reading).visible
    view.reading.fields["empty_rows"].value = "skip"
    view.reading.fields["encoding"].value = "ascii"
    assert view.explorer.picture is None
    view.reading.fields["encoding"].value = "cp1251"
    assert view.explorer.picture.nan.size == 2


@pytest.mark.parametrize(
    "keywords",
    [
        {"dtype": ">f4", "shape": (-1, 3)},
        {"dtype": "bfloat16", "shape": ()},
        {"delimiter": "\t", "decimal": "comma", "skip_rows": 0, "empty_rows": "nan"},
    ],
)
def test_the_form_holds_the_options_of_a_report_that_it_is_given(keywords):
    form = ReadingForm(lambda: pytest.fail("filling the form must not scan"))
    form.reset(options := ReadOptions.parse(**keywords))
    assert ReadOptions.parse(**form.keywords()) == options


def test_replace_and_save_writes_a_copy_and_overwrites_nothing(workspace, checkpoint):
    before = checkpoint.read_bytes()
    form = opened(workspace, checkpoint).repair
    form.fields["nan"].value, form.fields["neg_inf"].value = "0.5", "-inf"
    form.button.clicks += 1
    with np.load(checkpoint.with_name("model_repaired.npz")) as repaired:
        assert (repaired["h.1.w"][7, 9], repaired["h.1.w"][8, 1]) == (0.5, -np.inf)
    form.button.clicks += 1
    assert "already exists" in form.task.error
    assert "--force" not in form.task.error
    form.target.value = str(checkpoint)
    form.button.clicks += 1
    assert "being read" in form.task.error
    assert checkpoint.read_bytes() == before


@pytest.mark.parametrize(("typed", "cause"), [("1e9", "does not fit"), ("zero", "not a number")])
def test_a_bad_replacement_writes_nothing(workspace, checkpoint, typed, cause):
    form = opened(workspace, checkpoint).repair
    form.fields["nan"].value = typed
    form.button.clicks += 1
    assert cause in form.task.error
    assert list(checkpoint.parent.iterdir()) == [checkpoint]


def test_the_repair_of_an_upload_outlasts_its_tab(checkpoint, tmp_path, monkeypatch):
    (home := tmp_path / "home").mkdir()
    monkeypatch.chdir(home)
    with Workspace() as workspace:
        upload = Upload(workspace.scratch(), [("model.npz", checkpoint.stat().st_size)])
        upload.append(0, checkpoint.read_bytes())
        (uploaded,) = upload.finish()
        form = opened(workspace, uploaded).repair
        form.target.value = str(uploaded.with_name("lost.npz"))
        form.button.clicks += 1
        assert "goes when its page closes" in form.task.error
        form.target.value = "plain.npz"
        form.button.clicks += 1
        assert str(home / "plain.npz") in form.outcome.object
    assert not ns.scan_files(home / "plain.npz").counts.has_issues


def test_the_saved_page_holds_the_chosen_tensor_though_it_is_clean(workspace, checkpoint):
    view = opened(workspace, checkpoint)
    view.table.selected = 1
    assert [section.title for section in view._page().sections[:2]] == ["h.0.w", "h.1.w"]


def test_a_visitor_gets_a_download_and_cannot_write(checkpoint):
    with Workspace(NO_FILE.also(checkpoint.parent)) as workspace:
        form = opened(workspace, checkpoint).repair
        assert form.button not in pn.panel(form).select(pn.widgets.Button)
        form.target.value = str(checkpoint.with_name("mine.npz"))
        form.button.clicks += 1
        name, content = form.repaired_bytes(Request(workspace.runner, print))
        assert list(workspace.scratch().glob("**/*.npz")) == []
    assert list(checkpoint.parent.iterdir()) == [checkpoint]
    with np.load(io.BytesIO(content)) as repaired:
        assert (name, repaired["h.1.w"][7, 9]) == ("model_repaired.npz", 0)


def test_the_saved_page_locates_and_pictures_what_is_bad(checkpoint):
    report = ns.scan_files(checkpoint)
    page = render(page_of(report))
    assert "NaN at [7, 9]" in page
    assert page.count('class="ns-figure"') == 3  # the heatmap, and the two by layer
    checkpoint.unlink()
    assert "No picture" in render(page_of(report))


def test_a_distributed_checkpoints_tensor_is_said_to_be_in_its_folder(tmp_path):
    scan = TensorScan(tmp_path / "step_9" / ".metadata", "w", "float32", (2,), Counts(), 0, ())
    assert "in step_9/<" in describe(scan)


def test_a_mistyped_number_of_rows_takes_the_verdict_away(workspace, tmp_path):
    (tmp_path / "t.csv").write_text("1,2\n3,4\n")
    view = opened(workspace, tmp_path / "t.csv")
    view.reading.fields["skip_rows"].value = "1,5"
    assert not view.banner.object
    assert "--skip-rows is '1,5'" in view.task.error
