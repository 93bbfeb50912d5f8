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
    weights: Preview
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
    sizes = parse_shape(shape) if shape.strip() else (network.width, network.width)
    results = {old.initialiser: old for old in known if old.network == network}
    total = 2 * network.depth * len(set(schemes) - {None, *results})
    steps = count(1)

    def attempt(chosen: Initialiser) -> Trial | UsageError:
        try:
            weights = preview(chosen, sizes, framework, seed=network.seed)
        except UsageError as error:
            return error
        if chosen not in results:
            results[chosen] = propagate(
                chosen, network, on_layer=lambda: progress(next(steps), total)
            )
        return Trial(weights, results[chosen])

    return [attempt(chosen) if chosen else None for chosen in schemes]
