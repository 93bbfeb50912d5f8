"""Closing the gaps between float32 nodes, so that a region has casts only at its edges."""

from __future__ import annotations

from collections.abc import Collection, Mapping

from ...onnx.traits import Trait
from .calibration import OUTSIDE
from .planning import Planner, Reason, reachable
from .results import Ground


def joined(planner: Planner, plan: Mapping[str, Reason]) -> dict[str, Reason]:
    """The plan, and the nodes without which a float32 region would have casts inside it."""
    wide = {*plan, OUTSIDE}
    movers = {key for key in planner.computing if key not in wide and _moves(planner, key)}
    fed = [key for key in movers if _is_fed(planner, key, wide)]
    after = reachable(fed, planner.readers.__getitem__, movers)
    feeding = [key for key in movers if planner.readers[key] & wide]
    before = reachable(feeding, planner.sources, movers)
    between = after & before
    wide = {*plan, *between}
    for key in planner.computing:
        sides = (planner.sources(key), planner.readers[key])
        if not planner.records[key].weights and all(side and side <= wide for side in sides):
            between.add(key)
    reason = Reason(Ground.REGION, "it lies between float32 tensors, which it would only round")
    result = dict.fromkeys(between, reason) | dict(plan)
    scaling = [
        key for key in planner.computing if key not in result and _scales(planner, key, result)
    ]
    text = "it scales or shifts a float32 tensor, which is better rounded after it than before"
    result |= dict.fromkeys(scaling, Reason(Ground.REGION, text))
    for key in planner.computing:
        for outer in planner.records[key].within if key in result else ():
            if outer in planner.precisions:
                inner = planner.nodes[key].address.label
                text = f"it passes values to and from {inner}, which is float32"
                result.setdefault(outer, Reason(Ground.REGION, text))
    return result


def _moves(planner: Planner, key: str) -> bool:
    """Whether a node only hands values on, and is not a look-up in a table of weights."""
    record = planner.records[key]
    is_table = record.weights and record.varies(outputs=True)
    return planner.nodes[key].has(Trait.LAYOUT) and not is_table


def _scales(planner: Planner, key: str, wide: Collection[str]) -> bool:
    record = planner.records[key]
    has_constant = any(tensor.constant for tensor in record.ranges.values())
    is_cheap = planner.nodes[key].has(Trait.ARITHMETIC) and not record.weights
    follows = bool(record.sources) and all(source in wide for source in record.sources)
    return is_cheap and has_constant and follows


def _is_fed(planner: Planner, key: str, wide: Collection[str]) -> bool:
    record = planner.records[key]
    is_first = not record.sources and not record.varies(outputs=False)
    return is_first or any(source in wide for source in record.sources)
