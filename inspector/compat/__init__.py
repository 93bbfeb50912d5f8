"""Every patch of Bokeh and Panel, and every use of their private names.

| patch | the library's fault |
|---|---|
| documents.single_recompute | Bokeh walks a whole page for each plot that is replaced |
| documents.send_queued_messages | Panel leaves unsent a message that is queued during a write |
| documents.use_local_stylesheets | Panel sends a session that had no page request to its CDN |
| server_log.ignore_closing_tabs | Bokeh and Panel log a closing tab as an error |
| stylesheets.share_stylesheet | a layout's stylesheet does not reach the components in it |
| stylesheets.HtmlPane | Panel resets a pane's stylesheets when its text changes |
| notebook.extension_is_loaded | Panel does not load itself in a notebook, nor say if it has |
| bokehjs.renew_hover | BokehJS stops renewing a tooltip once the plot's frame has moved |
| bokehjs.js: layOutOnce | BokehJS lays out a whole page after every change |
| bokehjs.js: guardUndrawnWidgets | a widget throws if it changes before it is drawn |
| bokehjs.js: clearWholeCanvases | a canvas keeps old paint along its edges |
| bokehjs.js: makeLabelsClickable | a checkbox ignores a click on its label |

Each has a test that shows the fault on the unpatched library, and says to delete the patch once no
supported release has it: see tests/inspector/compat and tests/browser/test_compat.py.
"""
