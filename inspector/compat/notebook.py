"""The state of Panel in a notebook, for which it has no public name."""

import panel as pn


def extension_is_loaded() -> bool:
    """Whether `pn.extension` has run. Until then Panel displays nothing in a notebook."""
    return pn.extension._loaded
