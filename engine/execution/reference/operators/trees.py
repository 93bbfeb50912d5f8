"""The tree ensembles of ai.onnx.ml. All rows descend each tree together."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from .classical import POST_TRANSFORMS, as_rows, class_labels, transformed
from .common import Array, Ints, choose, refuse

# Each in the order in which TreeEnsemble numbers them.
_TESTS = {
    "BRANCH_LEQ": np.less_equal,
    "BRANCH_LT": np.less,
    "BRANCH_GTE": np.greater_equal,
    "BRANCH_GT": np.greater,
    "BRANCH_EQ": np.equal,
    "BRANCH_NEQ": np.not_equal,
}
_AGGREGATES = {"AVERAGE": np.add, "SUM": np.add, "MIN": np.minimum, "MAX": np.maximum}
_MEMBER, _LEAF = len(_TESTS), len(_TESTS) + 1
_MODES = {name: number for number, name in enumerate(_TESTS)} | {"LEAF": _LEAF}
_BATCH = 1 << 20


@dataclass(frozen=True, slots=True)
class _Forest:
    """The nodes of all trees in one list, leaves too, and the votes that the leaves cast."""

    roots: Array
    modes: Array
    features: Array
    splits: Array
    if_true: Array
    if_false: Array
    nan_is_true: Array
    voters: Array  # for each vote, its leaf
    columns: Array
    weights: Array
    members: Mapping[int, Array] = field(default_factory=dict)

    def scores(self, x: Array, width: int, aggregate: str) -> tuple[Array, Array]:
        """The score of each row in each column, and whether any leaf voted for it."""
        combine = choose("aggregate_function", aggregate, _AGGREGATES)
        start = {"MIN": np.inf, "MAX": -np.inf}.get(aggregate, 0.0)
        scores, voted = np.full((len(x), width), start), np.zeros((len(x), width), bool)
        order = np.argsort(self.voters, kind="stable")
        counts = np.bincount(self.voters, minlength=len(self.modes))
        ends = counts.cumsum()
        step = max(_BATCH // max(len(self.roots) * width, 1), 1)
        for first in range(0, len(x), step):
            rows, leaves = self._leaves(x[first : first + step])
            cast = counts[leaves]
            votes = order[np.repeat(ends[leaves] - cast.cumsum(), cast) + np.arange(cast.sum())]
            places = first + np.repeat(rows, cast), self.columns[votes]
            combine.at(scores, places, self.weights[votes])
            voted[places] = True
        trees = len(self.roots) if aggregate == "AVERAGE" else 1
        return np.where(voted, scores / trees, 0), voted

    def _leaves(self, x: Array) -> tuple[Array, Array]:
        rows, at = np.repeat(np.arange(len(x)), len(self.roots)), np.tile(self.roots, len(x))
        moving = np.arange(len(at))
        for _ in range(len(self.modes) + 1):
            moving = moving[self.modes[at[moving]] != _LEAF]
            if not moving.size:
                return rows, at
            nodes = at[moving]
            holds = self._holds(nodes, x[rows[moving], self.features[nodes]])
            at[moving] = np.where(holds, self.if_true[nodes], self.if_false[nodes])
        raise ValueError("one of its trees has a cycle")

    def _holds(self, nodes: Array, values: Array) -> Array:
        modes, splits = self.modes[nodes], self.splits[nodes]
        holds: Array = np.isnan(values) & self.nan_is_true[nodes]
        for mode, test in enumerate(_TESTS.values()):
            holds |= (modes == mode) & test(values, splits)
        for node in np.unique(nodes[modes == _MEMBER]):
            holds |= (nodes == node) & np.isin(values, self.members[node])
        return holds


def tree_ensemble_regressor(
    x: Array,
    *,
    aggregate_function: str = "SUM",
    n_targets: int = 1,
    post_transform: str = "NONE",
    **trees: Any,
) -> Array:
    scores, _ = _listed(trees, "target").scores(as_rows(x), n_targets, aggregate_function)
    base = _floats(trees, "base_values")
    return transformed(scores + base if base.size else scores, post_transform)


def tree_ensemble_classifier(
    x: Array,
    *,
    classlabels_int64s: Ints = (),
    classlabels_strings: Sequence[str] = (),
    post_transform: str = "NONE",
    **trees: Any,
) -> tuple[Array, Array]:
    labels, forest = class_labels(classlabels_int64s, classlabels_strings), _listed(trees, "class")
    scores, voted = forest.scores(as_rows(x), len(labels), "SUM")
    base = _floats(trees, "base_values")
    if len(labels) > 2:
        scores = (scores + base if base.size else scores).astype(_score_type(x))
        chosen = np.where(voted | bool(base.size), scores, -np.inf).argmax(1)
        return labels[chosen], transformed(scores, post_transform)
    # ONNX does not define two classes. Converters put the second one's score in the first column:
    # a probability if no weight is negative, and otherwise a margin.
    is_probability = not (forest.weights < 0).any()
    transforms = ("NONE",) if is_probability else ("NONE", "LOGISTIC")
    if len(labels) < 2 or forest.columns.any() or base.size > 1 or post_transform not in transforms:
        raise NotImplementedError("this form of the scores of two classes")
    score = (scores[:, 0] + base.sum()).astype(_score_type(x))
    both = np.stack([is_probability - score, score], 1)
    return labels[(score > is_probability / 2).astype(int)], transformed(both, post_transform)


def tree_ensemble(
    x: Array,
    *,
    aggregate_function: int = 1,
    n_targets: int = 1,
    post_transform: int = 0,
    **trees: Any,
) -> Array:
    refuse(
        aggregate_function=aggregate_function not in range(len(_AGGREGATES)),
        post_transform=post_transform not in range(len(POST_TRANSFORMS)),
    )
    modes, weights = _integers(trees, "nodes_modes"), _floats(trees, "leaf_weights")
    refuse(nodes_modes=bool((modes > _MEMBER).any()))
    if_true, if_false = (
        _integers(trees, f"nodes_{side}nodeids")
        + len(modes) * _integers(trees, f"nodes_{side}leafs")
        for side in ("true", "false")
    )
    values = _floats(trees, "membership_values")
    sets = np.split(values, np.flatnonzero(np.isnan(values)))  # NaN is in no set
    forest = _Forest(
        roots=_integers(trees, "tree_roots"),
        modes=np.concatenate([modes, np.full(len(weights), _LEAF)]),
        features=_integers(trees, "nodes_featureids"),
        splits=_floats(trees, "nodes_splits"),
        if_true=if_true,
        if_false=if_false,
        nan_is_true=_nan_is_true(trees, len(modes)),
        voters=len(modes) + np.arange(len(weights)),
        columns=_integers(trees, "leaf_targetids"),
        weights=weights,
        members=dict(zip(np.flatnonzero(modes == _MEMBER).tolist(), sets, strict=False)),
    )
    scores, _ = forest.scores(as_rows(x), n_targets, [*_AGGREGATES][aggregate_function])
    return transformed(scores, [*POST_TRANSFORMS][post_transform])


def _listed(trees: Mapping[str, Any], prefix: str) -> _Forest:
    """The forest of the older operators, which name a node by its tree and its number there."""

    def keys(owner: str, attribute: str) -> Array:
        return np.asarray(
            (_integers(trees, f"{owner}_treeids") << 32) + _integers(trees, attribute)
        )

    own = keys("nodes", "nodes_nodeids")
    order = np.argsort(own)
    names = trees.get("nodes_modes", ())
    modes = np.array([choose("nodes_modes", name, _MODES) for name in names], int)

    def positions(wanted: Array, used: Array | bool) -> Array:
        found: Array = order[np.searchsorted(own[order], wanted).clip(max=len(own) - 1)]
        if ((own[found] != wanted) & used).any():
            raise ValueError("one of its trees names a node that it does not have")
        return found

    return _Forest(
        roots=np.unique(own >> 32, return_index=True)[1],
        modes=modes,
        features=_integers(trees, "nodes_featureids"),
        splits=_floats(trees, "nodes_values"),
        if_true=positions(keys("nodes", "nodes_truenodeids"), modes != _LEAF),
        if_false=positions(keys("nodes", "nodes_falsenodeids"), modes != _LEAF),
        nan_is_true=_nan_is_true(trees, len(modes)),
        voters=positions(keys(prefix, f"{prefix}_nodeids"), True),
        columns=_integers(trees, f"{prefix}_ids"),
        weights=_floats(trees, f"{prefix}_weights"),
    )


def _score_type(x: Array) -> type[np.floating[Any]]:
    """Votes that add up to a tie must not be told apart by digits that the scores lack."""
    return np.float64 if x.dtype == np.float64 else np.float32


def _nan_is_true(trees: Mapping[str, Any], count: int) -> Array:
    flags = _integers(trees, "nodes_missing_value_tracks_true")
    return flags.astype(bool) if flags.size else np.zeros(count, bool)


def _integers(trees: Mapping[str, Any], name: str) -> Array:
    return np.asarray(trees.get(name, ()), np.int64).ravel()


def _floats(trees: Mapping[str, Any], name: str) -> Array:
    return np.asarray(trees.get(f"{name}_as_tensor", trees.get(name, ())), np.float64).ravel()
