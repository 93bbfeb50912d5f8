"""Several schemes in the same network, side by side."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import count

from ..errors import UsageError
from .conventions import Convention
from .network import Network
from .preview import Preview, parse_shape, preview
from .propagation import propagate
from .results import Propagation
from .schemes import Initialiser


@dataclass(frozen=True, slots=True)
class Trial:
    weights: Preview | UsageError  # or why the scheme has no weight of that shape
    propagation: Propagation


def run_trials(
    schemes: Sequence[Initialiser | None],
    network: Network,
    *,
    shape: str,
    framework: Convention,
    known: Iterable[Propagation] = (),
    progress: Callable[[int, int], None],
) -> list[Trial | UsageError | None]:
    """One outcome for each scheme. `known` results are reused, and `progress` may raise.

    `shape` is that of the previewed weight; when blank, the network's own.
    """
    square = (network.width, network.width)
    results = {old.initialiser: old for old in known if old.network == network}
    total = 2 * network.depth * len(set(schemes) - {None, *results})
    steps = count(1)

    def on_shape(chosen: Initialiser, text: str) -> Preview | UsageError:
        try:
            sizes = parse_shape(text) if text.strip() else square
            return preview(chosen, sizes, framework, seed=network.seed)
        except UsageError as error:
            return error

    def attempt(chosen: Initialiser) -> Trial | UsageError:
        weights = on_shape(chosen, shape)
        # The network has shapes of its own, so only a fault of the scheme itself stops it.
        if isinstance(weights, UsageError) and isinstance(own := on_shape(chosen, ""), UsageError):
            return own
        if chosen not in results:
            results[chosen] = propagate(
                chosen, network, on_layer=lambda: progress(next(steps), total)
            )
        return Trial(weights, results[chosen])

    return [attempt(chosen) if chosen else None for chosen in schemes]
