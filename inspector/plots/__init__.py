"""Result objects in, HoloViews elements out.

Each `opts` names its backend, since a notebook's own may be matplotlib.
"""
