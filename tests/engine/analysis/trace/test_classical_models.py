"""The operators of `ai.onnx.ml` keep their weights in attributes."""

from math import inf, nan

import pytest

from support.tracing import findings, traced

TREE = """ai.onnx.ml.TreeEnsembleRegressor<n_targets=1,
    nodes_treeids=[0,0,0], nodes_nodeids=[0,1,2],
    nodes_featureids=[0,0,0], nodes_modes=["BRANCH_LEQ","LEAF","LEAF"], nodes_values=[0.5,0.0,0.0],
    nodes_truenodeids=[1,0,0], nodes_falsenodeids=[2,0,0], target_treeids=[0,0],
    target_nodeids=[1,2], target_ids=[0,0], target_weights=[1.0,nan]>"""


def findings_of(output, body, x):
    text = f"g (float[1,2] x) => ({output} y) <int64[1] first = {{0}}> {{ {body} }}"
    return findings(traced(text, imports='"ai.onnx.ml": 3', x=[x]))


def test_a_label_chosen_among_nan_scores_is_wrong():
    body = """y, scores = ai.onnx.ml.LinearClassifier<coefficients=[nan,1.0,2.0,2.0],
        intercepts=[0.0,0.0], classlabels_ints=[0,1]>(x)"""
    assert findings_of("int64[1]", body, [1, 2]) == [("y", "stored", "absorbed")]


def test_a_nan_coefficient_is_stored():
    body = "y = ai.onnx.ml.LinearRegressor<coefficients=[nan,1.0], intercepts=[0.0]>(x)"
    assert findings_of("float[1,1]", body, [1, 2]) == [("y", "stored", "reaches_output")]


@pytest.mark.parametrize(("feature", "fate"), [(0, "dormant"), (1, "reaches_output")])
def test_a_nan_leaf_is_dormant_until_it_is_reached(feature, fate):
    assert findings_of("float[1,1]", f"y = {TREE}(x)", [feature, 0]) == [("y", "stored", fate)]


@pytest.mark.parametrize(("x", "fate"), [([1, nan], "masked"), ([nan, 1], "reaches_output")])
def test_a_column_that_is_not_extracted_is_dropped(x, fate):
    body = "y = ai.onnx.ml.ArrayFeatureExtractor(x, first)"
    assert findings_of("float[1,1]", body, x) == [("x", "stored", fate)]


@pytest.mark.parametrize(("threshold", "found"), [(nan, [("y", "stored", "dormant")]), (inf, [])])
def test_a_threshold_may_be_infinite_but_not_nan(threshold, found):
    tree = TREE.replace("nan", "2.0").replace("0.5", str(threshold))
    assert findings_of("float[1,1]", f"y = {tree}(x)", [0, 0]) == found


def test_an_inf_that_a_linear_model_reads_and_hides_is_absorbed():
    body = """y, scores = ai.onnx.ml.LinearClassifier<coefficients=[1.0,inf,3.0,inf,5.0,6.0],
        intercepts=[0.0,0.0,0.0], classlabels_ints=[0,1,2], post_transform="LOGISTIC">(x)"""
    assert findings_of("int64[1]", body, [1, 2]) == [("y", "stored", "absorbed")]


@pytest.mark.parametrize(("routes", "fate"), [("1,0,0", "masked"), ("0,0,0", "absorbed")])
def test_a_tree_that_routes_missing_values_expects_nan(routes, fate):
    tree = TREE.replace("nan]", f"2.0], nodes_missing_value_tracks_true=[{routes}]")
    assert findings_of("float[1,1]", f"y = {tree}(x)", [nan, 0]) == [("x", "stored", fate)]


def test_an_imputer_that_fills_with_nan_is_the_origin_and_not_the_missing_value():
    body = "y = ai.onnx.ml.Imputer<imputed_value_floats=[1.0,nan], replaced_value_float=nan>(x)"
    found = findings_of("float[1,2]", body, [nan, nan])
    assert found == [("x", "stored", "masked"), ("y", "stored", "reaches_output")]


def test_a_bad_threshold_is_placed_in_its_own_attribute():
    tree = TREE.replace("nan", "2.0").replace("[0.5,0.0,0.0]", "[nan,0.0,0.0]")
    text = f"g (float[1,2] x) => (float[1,1] y) {{ y = {tree}(x) }}"
    report = traced(text, imports='"ai.onnx.ml": 3', x=[[0, 0]])
    assert (report.primary.shape, report.primary.first_place) == ((3,), (0,))
    assert "nodes_values[0]" in report.primary.detail
    assert "did not read" not in str(report)
