"""`Session`: a `Training` on LightGBM's Datasets, whose trees it turns into LightGBM's form."""

from dataclasses import replace

import numpy as np

from breakeven.boosting.estimators.init_model import check_columns
from breakeven.lightgbm.categories import CategoricalColumns
from breakeven.lightgbm.dataset import Dataset
from breakeven.lightgbm.errors import refuse
from breakeven.lightgbm.objectives import Params, header_objective
from breakeven.lightgbm.spec import make_spec
from breakeven.lightgbm.trees import LGBMTrees
from breakeven.translation.spec import Outlook
from breakeven.translation.training import Training
from breakeven.trees.ensemble import Ensemble


class Session(Training):
    """Adds rounds to the model `earlier`, if there is one. `datasets[0]` is trained on."""

    def __init__(
        self, params: Params, datasets: list[Dataset], earlier: LGBMTrees | None, outlook: Outlook
    ) -> None:
        self._params, self._names = params, datasets[0].feature_name
        columns = CategoricalColumns.from_dataset(datasets[0], params["categorical_feature"])
        self._columns = columns.continuing(earlier) if earlier else columns
        sets = [dataset._rows(params["num_class"]) for dataset in datasets]
        sets = [rows._replace(X=self._columns.encode_ordinals(rows.X)) for rows in sets]
        spec = make_spec(params, sets[0], self._columns.categorical)
        self._is_forest = spec.parameters["boosting_type"] == "rf"
        if earlier and (self._is_forest or earlier._link.is_average):
            refuse("going on from a model, or changing the parameters, with boosting='rf'")
        init = self._initial_trees(earlier, datasets[0]) if earlier else None
        super().__init__(spec, sets, init, earlier._n_rounds if earlier else 0, outlook)

    def next_learning_rate(self, params: Params) -> float:
        """A forest's trees take whole steps."""
        return self.spec.loss.hessian_scale if self._is_forest else params["learning_rate"]

    def model(self) -> LGBMTrees:
        """Return the trees so far, as a model that only predicts."""
        learner, columns, trees = self.learner, self._columns, self.trees()
        model = LGBMTrees(device="cpu" if learner.device == "cpu" else "auto")
        model.n_features_in_, model.report_ = learner.n_features_in_, self.report
        model._frame_kinds = learner._frame_kinds | columns.ordinal_types
        model._objective = header_objective(self._params)
        if not isinstance(self._names, str):
            model.feature_names_in_ = np.array(list(map(str, self._names)), object)
        elif hasattr(learner, "feature_names_in_"):
            model.feature_names_in_ = learner.feature_names_in_
        if self._is_forest:  # Each of LightGBM's trees is a whole model, and they are averaged.
            values = trees.values * self.n_rounds + trees.baseline[trees.outputs]
            trees = replace(trees, values=values, baseline=np.zeros_like(trees.baseline))
        trees = replace(trees, categories=trees.categories | columns.ordinal_labels)
        link = self.spec.loss.link._replace(is_average=self._is_forest)
        return model._set_trees(trees, link, "breakeven")

    def _initial_trees(self, earlier: LGBMTrees, train_set: Dataset) -> Ensemble:
        """As in LightGBM, the earlier trees give raw predictions, whatever their objective was."""
        trees, n_outputs = earlier._ensemble, self._params["num_class"]
        if len(trees.baseline) != n_outputs:
            raise ValueError(f"init_model has {len(trees.baseline)} classes, and not {n_outputs}.")
        check_columns(earlier, train_set.data, self._columns.categorical)
        ordinal = self._columns.ordinal_labels
        labelled = {i: labels for i, labels in trees.categories.items() if i not in ordinal}
        return replace(trees, categories=labelled)
