"""Two models lined up, and a way to run either."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...errors import NanscopeError, ShapeError
from ...execution.prepared import PreparedJob, prepare, with_roles
from ...models.job import Job, ModelSource
from ...models.outputs import OutputRoles
from ...onnx.model import Model, load_model
from ...onnx.traits import Trait
from ...tensors.dtypes import Array
from ...tensors.values import Value
from .boundary import feeds_for, match_boundary
from .draws import SharedDraws, number_streams
from .flat import FlatModel
from .links import link_tensors, link_weights
from .quantised import is_quantised


@dataclass(frozen=True, slots=True)
class Feeds:
    """One input set, as each model takes it."""

    a: Mapping[str, Value]
    b: Mapping[str, Value]


class ModelPair:
    """Two models, with their inputs, outputs, tensors, weights and random nodes paired."""

    def __init__(self, job: PreparedJob, other: Model) -> None:
        self.job = job
        self.a = FlatModel(job.model)
        self.b = FlatModel(other)
        self.boundary = match_boundary(self.a.model, self.b.model)
        self.links = link_tensors(self.a, self.b, self.boundary)
        self.weight_links = link_weights(self.a, self.b)
        self.streams = number_streams(self.a, self.b)
        self.backend = job.executor.backend()  # one for both, so that they share sessions

    @property
    def has_random_nodes(self) -> bool:
        return any(node.has(Trait.RANDOM) for node in self.streams)

    @property
    def can_be_repaired(self) -> bool:
        """Whether B is quantised, so that `fix --quantised` takes it."""
        return any(map(is_quantised, self.b.positions))

    @cached_property
    def near_outputs(self) -> frozenset[str]:
        """A's tensors that reach an output with no product on the way to mix their channels."""
        waiting = [name for graph in self.a.graph.walk() for name in graph.outputs]
        found: set[str] = set()
        while waiting:
            if (name := waiting.pop()) not in found:
                found.add(name)
                node = self.a.producers.get(name)
                if node is not None and node.op_type not in ("Conv", "Gemm", "MatMul"):
                    waiting += node.inputs
        return frozenset(found)

    def feeds(self, values: Mapping[str, Value]) -> Feeds:
        """One of A's input sets, as each model takes it."""
        return Feeds(values, feeds_for(self.b.model, self.boundary, values))

    @property
    def roles_in_b(self) -> OutputRoles:
        return self.job.roles.renamed(self.boundary.outputs, self.boundary.inputs)

    def weights(self, name: str) -> tuple[Array, Array]:
        """A's weight and B's, less any axes of length 1 that an optimiser gave it."""
        link = self.weight_links[name]
        ours = np.asarray(self.a.stored(name))
        stored = np.asarray(self.b.stored(link.name))
        theirs = np.asarray(link.decoded(stored.T if link.is_transposed else stored))
        alike = ours.squeeze().shape == theirs.squeeze().shape
        return ours, theirs.reshape(ours.shape) if alike else theirs

    def fresh_backend(self) -> SharedDraws:
        """A backend whose random nodes start from the beginning."""
        return SharedDraws(self.backend, self.streams, self.job.executor.seed)


def load_pair(job: Job, other: ModelSource) -> ModelPair:
    """Prepare A's job, load B, and line the two up. The inputs may be typed for either."""
    try:
        prepared = prepare(job)
    except ShapeError as error:
        try:
            prepared = _prepared_through(job, other)
        except NanscopeError:
            raise error from None
    return ModelPair(prepared, load_model(other, job.policy))


def _prepared_through(job: Job, other: ModelSource) -> PreparedJob:
    """A's job, with inputs that were read for B and then given A's dtypes."""
    a = load_model(job.model, job.policy)
    for_b = prepare(replace(job, model=other, outputs=(), carry={}, steps=None))
    boundary = match_boundary(for_b.model, a)
    if boundary.warnings:  # other names are a mistake, which A's own error explains
        raise ShapeError(boundary.warnings[0])
    sets = [replace(one, values=feeds_for(a, boundary, one.values)) for one in for_b.sets]
    return with_roles(replace(for_b, model=a, sets=sets), job)
