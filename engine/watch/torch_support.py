"""Whether the installed PyTorch has the private parts that the watch and the guard use."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from operator import attrgetter

from ..errors import UsageError
from ..wording import first_line

# These are first used while the program runs. The lack of any other shows on import.
_USED_LATER = (
    "_C._DisableTorchDispatch",
    "_C.DisableTorchFunction",
    "_C._current_graph_task_id",
    "_C._set_grad_enabled",
    "_C._nn.flatten_dense_tensors",
    "_C._functorch.get_unwrapped",
    "_C._functorch.is_functorch_wrapped_tensor",
    "_C._DisableFuncTorch",
    "autograd._engine_run_backward",
    "amp.GradScaler",
    "nn.Module._call_impl",
    "Tensor._is_zerotensor",
)


class UnsupportedTorchError(UsageError):
    """The installed PyTorch lacks something that the watch needs."""


@contextmanager
def needing_private_parts() -> Iterator[None]:
    """Around the import of our PyTorch code, and its first contact with torch."""
    torch = sys.modules["torch"]
    try:
        attrgetter(*_USED_LATER)(torch)
        yield
    except (ImportError, AttributeError) as error:
        raise UnsupportedTorchError(
            f"PyTorch {torch.__version__} cannot be watched, since it lacks a private part that "
            f"nanscope uses ({first_line(error)}). Install a version from 2.6 to 2.14."
        ) from None
