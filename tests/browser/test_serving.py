import json
import platform
import signal

import numpy as np
import onnx
import psutil
import pytest
from safetensors.numpy import save_file

from support.browser import (
    Server,
    expect,
    free_port,
    is_alive,
    launch,
    open_path,
    panel_serve,
    shown_banner,
    upload,
    visible_text,
    wait_until,
)
from support.models import parse, save

SECRET = {"classified": np.full(2, np.nan, np.float32)}
ENDLESS = """g (float[1] x) => (float[1] y) {
    go = Constant<value = bool {1}>()
    y = Loop("", go, x) <body = b (int64 i, bool c, float[1] v) => (bool d, float[1] w) {
        d = Identity(c)
        w = Neg(v)
    }>
}"""


def model_with_data_at(location, path):
    model = parse("g (float[2] x) => (float[2] y) <float[2] w = {0, 0}> { y = Add(x, w) }")
    weight = model.graph.initializer[0]
    weight.ClearField("float_data")
    weight.data_location = onnx.TensorProto.EXTERNAL
    weight.external_data.add(key="location", value=str(location))
    path.write_bytes(model.SerializeToString())
    return path


def test_the_files_under_the_root_are_suggested(visit, served):
    np.savez(served / "<b>week 1.npz", homework=np.ones(2))
    page = visit()
    box = page.get_by_placeholder("Path to a model or tensor file")
    offered = box.evaluate("box => [...box.list.options].map((option) => option.value)")
    assert f"{served.name}/<b>week 1.npz" in offered
    open_path(page, f"{served.name}/<b>week 1.npz")
    expect(visible_text(page, "homework")).to_be_visible()


def test_there_is_no_way_out_of_the_root(visit, served, root):
    outside = root.parent / f"outside-{served.name}"
    outside.mkdir()
    save_file(SECRET, outside / "secret.safetensors")
    (outside / "secret.bin").write_bytes(SECRET["classified"].tobytes())
    up = f"../../{outside.name}"
    (served / "link.safetensors").symlink_to(outside / "secret.safetensors")
    (served / "link.bin").symlink_to(outside / "secret.bin")
    (served / "door").symlink_to(outside)
    index = served / "model.safetensors.index.json"
    index.write_text(json.dumps({"weight_map": {"w": f"{up}/secret.safetensors"}}))
    refusals = {
        outside / "secret.safetensors": "secret.safetensors is outside the files",
        f"{served}/{up}": f"{outside.name} is outside the files",
        served / "link.safetensors": "link.safetensors is outside the files",
        served / "door" / "secret.safetensors": "door/secret.safetensors is outside the files",
        index: "secret.safetensors', which is outside its folder",
    }
    for number, location in enumerate([f"{up}/secret.bin", outside / "secret.bin", "link.bin"]):
        model = model_with_data_at(location, served / f"m{number}.onnx")
        refusals[model] = f"{str(location)!r}, which is outside its folder"

    page = visit("tab=tensors")
    for path, refusal in refusals.items():
        open_path(page, path)
        expect(visible_text(page, refusal)).to_be_visible()
        assert page.get_by_text("classified").count() == 0
    assert page.locator("[data-verdict=non_finite]").filter(visible=True).count() == 0


def test_visitors_share_nothing_and_leave_nothing(browse, tmp_path):
    np.savez(tmp_path / "mine.npz", **SECRET)
    (tmp_path / "server").mkdir()
    # The root holds the server's temporary folder, and so both visitors' uploads.
    with panel_serve(tmp_path / "server", "--root", tmp_path / "server") as server:
        first, second = browse(f"{server.url}?tab=tensors"), browse(server.url)
        upload(first, tmp_path / "mine.npz")
        expect(visible_text(first, "classified")).to_be_visible()
        expect(shown_banner(second)).to_be_visible()
        expect(second.get_by_role("tab", selected=True)).to_have_text("Trace")

        (uploaded,) = server.temporary.rglob("mine.npz")
        open_path(second, uploaded)
        expect(visible_text(second, "mine.npz is outside the files")).to_be_visible()
        np.savez(server.temporary / "shared.npz", for_everyone=np.ones(2))
        open_path(second, server.temporary)
        expect(visible_text(second, "for_everyone")).to_be_visible()
        assert second.get_by_text("classified").count() == 0
        (server.temporary / "shared.npz").unlink()

        upload(first, save(ENDLESS, tmp_path / "endless.onnx"))
        expect(first.get_by_role("button", name="Cancel")).to_be_visible()
        assert server.children
        first.close()
        second.close()
        wait_until(lambda: not server.children, "the closed tabs' processes are gone")
        wait_until(lambda: not any(server.temporary.iterdir()), "their files are gone")
        assert "Traceback" not in server.log


def test_the_launcher_serves_both_names_and_its_death_leaves_nothing(browse, tmp_path):
    np.savez(tmp_path / "start.npz", named_at_start=np.ones(2))
    np.savez(tmp_path / "anywhere.npz", not_named=np.ones(2))
    endless = save(ENDLESS, tmp_path / "endless.onnx")
    with launch(tmp_path, tmp_path / "start.npz") as server:
        for host in ("localhost", "127.0.0.1"):
            page = browse(f"http://{host}:{server.port}/")
            expect(visible_text(page, "named_at_start")).to_be_visible()
        assert server.addresses == {"127.0.0.1"}
        open_path(page, tmp_path / "anywhere.npz")
        expect(visible_text(page, "not_named")).to_be_visible()

        upload(page, endless)
        page.get_by_role("button", name="Cancel").click()
        expect(visible_text(page, "Cancelled.")).to_be_visible()
        open_path(page, endless)
        children = wait_until(lambda: len(found := server.children) > 1 and found, "it runs")
        assert any(server.temporary.rglob("endless.onnx"))
        if platform.libc_ver()[0] == "glibc":
            assert psutil.Process(server.process.pid).environ()["PYTHONMALLOC"] == "malloc"
            assert not any("PYTHONMALLOC" in child.environ() for child in children)
        assert "Traceback" not in server.log

        server.process.send_signal(signal.SIGKILL)
        expect(visible_text(page, "The connection to the server is lost")).to_be_visible()
        wait_until(lambda: not any(map(is_alive, children)), "its children are gone")
        wait_until(lambda: not any(server.temporary.iterdir()), "its files are gone")


@pytest.mark.parametrize("way", ["servable", "show"])
def test_inspect_can_be_served_from_a_script(browse, tmp_path, way):
    script, port = tmp_path / "mine.py", free_port()
    call = "servable()" if way == "servable" else f"show(port={port}, open=False)"
    script.write_text(f"import nanscope as ns\nns.inspect({{'given': [float('nan')]}}).{call}\n")
    if way == "servable":
        starting = panel_serve(tmp_path, script=script)
    else:
        starting = Server([script], port=port, folder=tmp_path)
    with starting as server:
        page = browse(server.url)
        expect(shown_banner(page)).to_have_attribute("data-verdict", "non_finite")
        expect(visible_text(page, "given")).to_be_visible()
        assert server.addresses == {"127.0.0.1"}
