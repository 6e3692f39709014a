"""`SvmBlend`: the estimator inside an automatic model that has SVMs beside its trees."""

from typing import Any, ClassVar

import numpy as np
from sklearn.base import is_classifier
from sklearn.utils import Tags
from sklearn.utils.metaestimators import available_if

from breakeven.auto.automl.svm_features import SvmFeatures
from breakeven.base.onnx_graph import Value
from breakeven.base.state import VersionedState
from breakeven.planner.report import Report
from breakeven.trees import onnx
from breakeven.trees.link import predicted_classes, probabilities
from breakeven.utils.arrays import HostArray

_MIN_PROBABILITY = 1e-4  # Platt scaling cannot be trusted below this.


def svm_raw(svm: Any, features: HostArray) -> HostArray:
    """An SVM's raw predictions, but for a factor.

    A regressor's are in standard deviations of the target, and a linear classifier's are margins.
    """
    if not is_classifier(svm):
        return svm.predict(features)[:, None]
    if not hasattr(svm, "predict_proba"):
        return svm.decision_function(features).reshape(len(features), -1)
    logs = np.log(np.maximum(svm.predict_proba(features), _MIN_PROBABILITY))
    return logs if logs.shape[1] > 2 else np.diff(logs)


class SvmBlend(VersionedState):
    """Adds weighted SVMs to the raw predictions of a booster, whose classes are 0, 1, 2, ...

    Attributes
    ----------
    booster_ : estimator
        All the trees. Alone, it is only a part of the model.
    svms_ : list of (float, estimator)
        Each SVM, after its weight.
    """

    _parameter_constraints: ClassVar[dict[str, list[Any]]] = {}
    _takes_infinity = True
    booster_: Any
    svms_: list[tuple[float, Any]]
    _features: tuple[HostArray, ...]  # `SvmFeatures`, as a plain tuple

    def predict(self, X: HostArray) -> HostArray:
        raw = self._raw(X)
        return (predicted_classes(raw) if is_classifier(self) else raw)[:, 0]

    @available_if(is_classifier)
    def predict_proba(self, X: HostArray) -> HostArray:
        return probabilities(self._raw(X))

    @property
    def classes_(self) -> HostArray:
        return self.booster_.classes_

    @property
    def n_features_in_(self) -> int:
        return self.booster_.n_features_in_

    @property
    def report_(self) -> Report:
        return self.booster_.report_

    def __sklearn_tags__(self) -> Tags:
        return self.booster_.__sklearn_tags__()

    def _raw(self, X: HostArray) -> HostArray:
        features = SvmFeatures(*self._features).transform(X)
        parts = (weight * svm_raw(svm, features) for weight, svm in self.svms_)
        return sum(parts, self.booster_._sum_trees(X))

    def _onnx_outputs(self, X: Value) -> dict[str, Value]:
        features, raw = SvmFeatures(*self._features).to_onnx(X), self.booster_._onnx_raw(X)
        for weight, svm in self.svms_:
            raw = raw + _onnx_svm_raw(svm, features) * weight
        if is_classifier(self):
            return onnx.classifier_outputs(self.booster_._link, raw, [self.classes_])
        return onnx.regressor_outputs(raw, keeps_axis=False)


def _onnx_svm_raw(svm: Any, features: Value) -> Value:
    outputs = svm._onnx_outputs(features)
    if not is_classifier(svm):
        return outputs["predict"].expand_dims(1)
    if not hasattr(svm, "predict_proba"):
        margins = outputs["decision_function"]
        return margins if len(svm.classes_) > 2 else margins.expand_dims(1)
    logs = outputs["predict_proba"].op("Max", _MIN_PROBABILITY).op("Log")
    return logs if len(svm.classes_) > 2 else logs.take([1]) - logs.take([0])
