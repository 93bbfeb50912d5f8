"""The ai.onnx.ml operators."""

from functools import partial

import numpy as np

from support.single_node import SingleNode

Node = partial(SingleNode, domain="ai.onnx.ml")


def transform(d):
    return d.pick("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO")


def make_preprocessing(d):
    x = d.floats(4, 3)
    name, options = d.pick(
        ("Scaler", {"offset": d.floats(3).tolist(), "scale": d.floats(3).tolist()}),
        ("Normalizer", {"norm": d.pick("MAX", "L1", "L2")}),
        ("Binarizer", {"threshold": 0.2}),
        ("Imputer", {"imputed_value_floats": [1.0], "replaced_value_float": float(x[0, 0])}),
    )
    return Node(
        name,
        x.astype(np.float32 if name in ("Imputer", "Binarizer") else d.pick("f4", "f8")),
        **options,
    )


def make_linear_model(d):
    x, rows = d.floats(5, 3), d.int(2, 3)
    options = {"coefficients": d.floats(rows * 3).tolist(), "intercepts": d.floats(rows).tolist()}
    if d.flag():
        return Node("LinearRegressor", x, targets=rows, **options)
    labels = list(range(10, 10 + rows))
    options |= {"classlabels_ints": labels, "post_transform": transform(d)}
    return Node("LinearClassifier", x, outputs=2, **options)


def make_support_vectors(d):
    x, kernel = d.floats(5, 3), d.pick("LINEAR", "RBF", "POLY", "SIGMOID")
    options = {"kernel_type": kernel, "kernel_params": [0.3, 0.5, 2.0]}
    options["support_vectors"] = d.floats(6 * 3).tolist()
    if d.flag():
        return Node(
            "SVMRegressor", x, n_supports=6, coefficients=d.floats(6).tolist(), rho=[0.2], **options
        )
    options |= {"coefficients": d.floats(6 * 2).tolist(), "rho": d.floats(3).tolist()}
    options |= {"vectors_per_class": [2, 2, 2], "classlabels_ints": [4, 5, 6]}
    return Node("SVMClassifier", x, outputs=2, **options)


def make_trees(d):
    trees, width = d.int(1, 3), d.int(1, 3)
    branch = d.pick("BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT")
    options = {
        "nodes_treeids": np.repeat(range(trees), 3).tolist(),
        "nodes_nodeids": [0, 1, 2] * trees,
        "nodes_modes": [branch, "LEAF", "LEAF"] * trees,
        "nodes_featureids": d.ints(0, 2, 3 * trees),
        "nodes_values": d.floats(3 * trees).tolist(),
        "nodes_truenodeids": [1, 0, 0] * trees,
        "nodes_falsenodeids": [2, 0, 0] * trees,
        "nodes_missing_value_tracks_true": d.ints(0, 1, 3 * trees),
        "base_values": d.maybe(d.floats(width).tolist()),
    }
    tree, leaf, column = np.indices((trees, 2, width)).reshape(3, -1)
    weights = d.pick(d.floats(len(tree)), d.uniform(0, 1 / trees, len(tree)))
    leaves = {"treeids": tree, "nodeids": leaf + 1, "ids": column, "weights": weights}
    x = d.floats(6, 3)
    x[0, 0] = np.nan
    if width < 3 or d.flag():
        options |= {f"target_{key}": values.tolist() for key, values in leaves.items()}
        aggregate = d.pick("SUM", "AVERAGE", "MIN", "MAX")
        return Node(
            "TreeEnsembleRegressor", x, n_targets=width, aggregate_function=aggregate, **options
        )
    options |= {f"class_{key}": values.tolist() for key, values in leaves.items()}
    options |= {"classlabels_int64s": [0, 1, 2], "post_transform": transform(d)}
    return Node("TreeEnsembleClassifier", x, outputs=2, **options)


def make_support_vector_classes(d):
    classes = d.int(2, 4)
    pairs = classes * (classes - 1) // 2
    options = {
        "kernel_type": d.pick("LINEAR", "RBF", "POLY", "SIGMOID"),
        "kernel_params": [0.3, 0.5, 2.0],
        "support_vectors": d.floats(classes * 2 * 3).tolist(),
        "vectors_per_class": [2] * classes,
        "coefficients": d.floats(classes * 2 * (classes - 1)).tolist(),
        "rho": d.floats(pairs).tolist(),
    }
    if d.flag():
        options |= {"prob_a": d.floats(pairs).tolist(), "prob_b": d.floats(pairs).tolist()}
    options |= d.pick(
        {"classlabels_ints": [*range(4, 4 + classes)]}, {"classlabels_strings": [*"wxyz"[:classes]]}
    )
    return Node("SVMClassifier", d.floats(5, 3), outputs=2, **options)


def make_two_class_trees(d):
    is_margin = d.flag()
    weights = [-1.0, *d.floats(3).tolist()] if is_margin else d.uniform(0, 0.5, 4).tolist()
    options = {
        "nodes_treeids": [0, 0, 0, 1, 1, 1],
        "nodes_nodeids": [0, 1, 2] * 2,
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"] * 2,
        "nodes_featureids": d.ints(0, 2, 6),
        "nodes_values": d.floats(6).tolist(),
        "nodes_truenodeids": [1, 0, 0] * 2,
        "nodes_falsenodeids": [2, 0, 0] * 2,
        "class_treeids": [0, 0, 1, 1],
        "class_nodeids": [1, 2] * 2,
        "class_ids": [0] * 4,
        "class_weights": weights,
        "base_values": d.maybe([0.1]),
        "post_transform": d.pick("NONE", "LOGISTIC") if is_margin else "NONE",
    }
    options |= d.pick({"classlabels_int64s": [3, 7]}, {"classlabels_strings": ["no", "yes"]})
    return Node("TreeEnsembleClassifier", d.floats(6, 3), outputs=2, **options)
