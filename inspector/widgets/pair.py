"""A compared tensor in an explorer: its values, the reference's, or the error between them."""

from __future__ import annotations

from enum import StrEnum

from nanscope.engine.reports.tensors import Fetched
from nanscope.engine.tensors.comparison import absolute_error
from nanscope.engine.tensors.dtypes import is_numeric

from ..plots.theme import ERROR_SCALE, FINITE
from ..workspace.state import Workspace
from .explorer import TensorExplorer


class PairPart(StrEnum):
    """What can be shown of a tensor that was compared with a reference."""

    VALUES = "Values"
    REFERENCE = "Reference"
    ERROR = "Error"

    @property
    def palette(self) -> list[str]:
        """Errors have colours of their own, so as not to be taken for values."""
        return ERROR_SCALE if self is PairPart.ERROR else FINITE


def explorer_for(workspace: Workspace, part: PairPart, height: int | str = 260) -> TensorExplorer:
    return TensorExplorer(workspace, compact=True, height=height, palette=part.palette)


def show_part(explorer: TensorExplorer, pair: Fetched, part: PairPart) -> None:
    """Draw one part of a pair, or say why it cannot be drawn."""
    sides = {PairPart.VALUES: pair.value, PairPart.REFERENCE: pair.reference}
    needed = [array for side, array in sides.items() if part in (side, PairPart.ERROR)]
    arrays = [array for array in needed if array is not None]
    if len(arrays) < len(needed):
        explorer.clear("Nothing to show", "Only one of the two sides has this tensor.")
    elif not all(is_numeric(array.dtype) for array in arrays):
        explorer.clear("This tensor holds strings", str(arrays[0].ravel()[:8].tolist())[:300])
    elif arrays[0].shape != arrays[-1].shape:
        explorer.clear("The shapes differ", "The two cannot be laid over one another.")
    else:
        names = pair.axis_names if len(pair.axis_names) == arrays[0].ndim else ()
        is_error = part is PairPart.ERROR
        explorer.load(lambda _: (absolute_error(*arrays) if is_error else arrays[0], names))
