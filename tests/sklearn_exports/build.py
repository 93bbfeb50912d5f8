"""Writes the models in this folder, with skl2onnx's default options.

Needs scikit-learn and skl2onnx. `answers.npz` holds the features, and what scikit-learn predicts.
"""

import os
from pathlib import Path

os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

import numpy as np
from skl2onnx import to_onnx
from sklearn import ensemble, impute, linear_model, naive_bayes, neighbors, preprocessing, svm, tree
from sklearn.pipeline import make_pipeline

HERE = Path(__file__).parent
X = np.random.default_rng(0).normal(size=(60, 4)).astype(np.float32)
THREE = (X[:, 0] > 0) + (X[:, 1] > 0.3).astype(int)
TWO, WORDS = (THREE > 0).astype(int), np.array(["low", "middle", "high"])[THREE]
SMALL = {"n_estimators": 5, "max_depth": 3, "random_state": 0}
STEPS = impute.SimpleImputer(), preprocessing.StandardScaler(), linear_model.LogisticRegression()
ESTIMATORS = {
    "boosting": (ensemble.GradientBoostingClassifier(**SMALL), TWO),
    "forest": (ensemble.RandomForestClassifier(**SMALL), TWO),
    "forest_regressor": (ensemble.RandomForestRegressor(**SMALL), X.sum(1)),
    "logistic": (linear_model.LogisticRegression(), TWO),
    "naive_bayes": (naive_bayes.GaussianNB(), THREE),
    "neighbours": (neighbors.KNeighborsClassifier(), THREE),
    "pipeline": (make_pipeline(*STEPS), WORDS),
    "svc": (svm.SVC(), TWO),
    "svc_probabilities": (svm.SVC(probability=True, random_state=0), WORDS),
    "tree": (tree.DecisionTreeClassifier(random_state=0), WORDS),
}

if __name__ == "__main__":
    train, answers = X[:48], {"X": X[48:]}
    for name, (estimator, target) in ESTIMATORS.items():
        estimator.fit(train, target[:48])
        (HERE / f"{name}.onnx").write_bytes(to_onnx(estimator, train[:1]).SerializeToString())
        answers[name] = estimator.predict(answers["X"])
    np.savez(HERE / "answers.npz", **answers)
    holes = np.where(np.random.default_rng(1).random(X.shape) < 0.1, np.nan, X)
    imputer = impute.KNNImputer(n_neighbors=3).fit(holes[:48])
    (HERE / "imputer.onnx").write_bytes(to_onnx(imputer, X[:1]).SerializeToString())
    np.savez(HERE / "imputed.npz", X=holes[48:], filled=imputer.transform(holes[48:]))
