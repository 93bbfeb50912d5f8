"""A step's results as the trace's timeline, and its findings as a report's origins."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import cast

from ...analysis.trace.results import Cause, Fate, Health, Origin, Record
from ...tensors.detection import survey
from ...tensors.results import Counts
from ..results import Harm, Phase, Watched, WatchOrigin
from . import advice
from .findings import Finding, address_of
from .ledger import Result, kinds_between, one_of_each
from .tensors import dtype_name, limit_of

_LONGEST_TIMELINE = 20_000


def harmful_origins(found: Sequence[Finding], harm: Harm) -> list[WatchOrigin]:
    """The primary first. Masks are left out, unless one is itself to blame."""
    kept = [found[0], *(one for one in found[1:] if not (one.is_mask or one.origin.is_remote))]
    origins = [replace(x.origin, fate=Fate.REACHES_OUTPUT, outputs=harm.victims) for x in kept]
    is_gradient = harm.victims[0].startswith(("the gradient", "a gradient"))
    is_hidden = is_gradient and origins[0].phase is Phase.FORWARD and origins[0].operands
    if is_hidden and origins[0].cause is not Cause.OVERFLOW:
        origins[0] = replace(origins[0], cure=advice.HIDDEN_FORWARD)
    return origins


def numbered(origins: Iterable[WatchOrigin]) -> tuple[WatchOrigin, ...]:
    """With an id for each that no other has."""
    seen: Counter[str] = Counter()
    named = []
    for origin in origins:
        seen[origin.name] += 1
        count = seen[origin.name]
        named.append(replace(origin, id=f"{origin.name} #{count}" if count > 1 else origin.name))
    return tuple(named)


def with_timeline(watched: Watched, results: Sequence[Result], trail: Collection[int]) -> Watched:
    """Add a record for each result, and for each origin that is not one."""
    by_address = {origin.address.key: origin for origin in watched.origins}
    harmful = {key for key, origin in by_address.items() if origin.fate is Fate.REACHES_OUTPUT}
    results = [result for result in results if not result.operator.is_unmeasured][
        -_LONGEST_TIMELINE:
    ]
    keys = {str(result.serial) for result in results}
    loose = [origin for key, origin in by_address.items() if key not in keys]
    records = [_record_of_origin(origin) for origin in loose]
    phases = [cast("WatchOrigin", origin).phase for origin in loose]
    positions = {result.serial: i for i, result in enumerate(results, len(records))}
    for result in results:
        origin = by_address.get(str(result.serial))
        sources = tuple(dict.fromkeys(positions[i] for i in result.sources if i in positions))
        spoilt = (Health.ORIGIN, Health.NON_FINITE)
        health = Health.HARMLESS if result.is_bad else Health.CLEAN
        if str(result.serial) in harmful:
            health = Health.ORIGIN
        elif result.is_bad and (
            result.serial in trail or any(records[i].health in spoilt for i in sources)
        ):
            health = Health.NON_FINITE
        counts, largest = _statistics(result)
        records.append(
            Record(
                origin.address if origin else address_of(result),
                dtype_name(result.dtype),
                tuple(result.shape),
                largest,
                limit_of(result.dtype) if result.is_measured else None,
                origin.counts if origin else counts,
                health,
                sources,
            )
        )
        phases.append(result.moment.phase)
    return replace(watched, timeline=tuple(records), phases=tuple(phases))


def _statistics(result: Result) -> tuple[Counts, float]:
    total = math.prod(result.shape)
    if result.is_bad and result.kept is not None and result.kept.tensor is not None:
        return survey(result.kept.tensor)
    kinds = kinds_between(result.low, result.high)
    finite = [abs(x) for x in (result.low, result.high) if math.isfinite(x)]
    return one_of_each(kinds, total), max(finite, default=0.0)


def _record_of_origin(origin: Origin) -> Record:
    health = Health.ORIGIN if origin.fate is Fate.REACHES_OUTPUT else Health.HARMLESS
    return Record(origin.address, origin.dtype, origin.shape, counts=origin.counts, health=health)
