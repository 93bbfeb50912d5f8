import gc
import weakref

import panel as pn
from bokeh.document import Document

from nanscope.views.dashboard import Dashboard
from nanscope.workspace.state import Tab, Workspace


def visit_every_tab():
    with Workspace() as workspace:
        dashboard = Dashboard(workspace)
        page = dashboard.__panel__()
        root = page.get_root(Document())
        dashboard.start()
        for tab in Tab:
            workspace.tab = tab
        page._cleanup(root)  # as Panel does when a session ends
        pn.state._views.pop(root.ref["id"])
    return weakref.ref(workspace)


def test_no_library_keeps_a_closed_tab_alive():
    workspace = visit_every_tab()
    for _ in range(3):  # HoloViews lets go of its hooks only once their plots are gone
        gc.collect()
    assert workspace() is None
