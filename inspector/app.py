"""The entry for `panel serve app.py [--args FILE… --inputs FILE --root DIR]`.

Panel runs this file once for each browser tab. A visitor can open uploads, the examples, the files
named here and those under the root, and nothing else.
"""

import sys

from nanscope.server.startup import Startup
from nanscope.server.visit import TITLE, whole_page

if __name__.startswith("bokeh_app"):
    whole_page(lambda: Startup.parse(sys.argv[1:]).workspace()).servable(title=TITLE)
