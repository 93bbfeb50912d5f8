import subprocess
import sys

COUNT = """
import sys
from panel.custom import JSComponent
from nanscope.views import dashboard
from nanscope.views.tabs import Tab, view_of

assert "holoviews" not in sys.modules
known = set(JSComponent.__subclasses__())
for tab in Tab:
    view_of(tab)
print(*set(JSComponent.__subclasses__()) - known)
"""


def test_the_frame_needs_no_holoviews_yet_knows_every_component_of_every_tab():
    late = subprocess.run([sys.executable, "-c", COUNT], capture_output=True, text=True)
    assert (late.returncode, late.stdout.strip()) == (0, ""), late.stderr
