import json

import nbformat
import pytest

from support.browser import Server, expect, free_port, show_tab, visible_text

CELLS = [
    "import numpy as np, nanscope as ns\n"
    "ns.inspect({'first': np.array([np.nan, 1.0]), 'second': np.arange(777.0)})",
    "from nanscope.assets.examples import TRANSFORMER_FP16 as example\n"
    "ns.inspect(ns.trace(example.path, example.inputs))",
    "x = np.ones((900, 900))\nx[800, 7] = np.nan\nns.inspect(x)",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
    "notebook-extension/tracker": {"windowingMode": "none"},
}


@pytest.fixture
def lab(browser, tmp_path):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS])
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, tmp_path / "a.ipynb")
    for name, values in SETTINGS.items():
        path = tmp_path / "settings" / "@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True)
        path.write_text(json.dumps(values))
    port = free_port()
    command = [
        *("-m", "jupyterlab", "--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}"),
        *("--IdentityProvider.token=test", "--ServerApp.port_retries=0"),
        *("--LabApp.extension_manager=readonly", "--LabApp.news_url=None"),
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    homes = ("JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTERLAB_WORKSPACES_DIR", "IPYTHONDIR")
    env = {name: str(tmp_path / name.lower()) for name in homes}
    env["JUPYTERLAB_SETTINGS_DIR"] = str(tmp_path / "settings")
    path = "/doc/tree/a.ipynb?token=test"
    with Server(command, port=port, folder=tmp_path, path=path, env=env) as server:
        yield server


def test_inspect_is_live_in_jupyterlab_with_no_other_line(lab, browse):
    page = browse(lab.url, viewport={"width": 1440, "height": 2400})
    expect(page.get_by_text("| Idle")).to_be_visible()
    page.get_by_role("menuitem", name="Run", exact=True).click()
    page.get_by_text("Run All Cells", exact=True).click()
    arrays, report = (page.locator(".jp-CodeCell").nth(index) for index in range(2))
    expect(arrays.locator(".ns-banner")).to_have_attribute("data-verdict", "non_finite")
    expect(report.locator(".ns-banner").first).to_be_visible()

    # Only the kernel can know the chosen tensor's mean, or build another tab.
    arrays.locator("tbody tr").filter(has_text="second").click()
    expect(visible_text(arrays, "388")).to_be_visible()
    show_tab(report, "Tensors")
    expect(visible_text(report, "mlp.down.weight")).to_be_visible()

    alone = page.locator(".jp-CodeCell").nth(2)
    alone.scroll_into_view_if_needed()
    expect(alone.locator(".bk-Figure")).to_be_visible()
    assert 300 < alone.locator(".ns-frame").bounding_box()["height"] < 430
    alone.get_by_role("button", name="Show more").click()
    alone.get_by_role("button", name="Next bad value").click()
    expect(visible_text(alone, "NaN at [800, 7]")).to_be_visible()
    assert page.locator("[data-mime-type='application/vnd.jupyter.stderr']").count() == 0
