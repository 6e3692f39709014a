"""`Session`: a `Training` on XGBoost's matrices, whose trees it turns into a `Model`."""

import numpy as np

from breakeven.translation.spec import Outlook, Rows
from breakeven.translation.training import Training
from breakeven.xgboost import objectives
from breakeven.xgboost.columns import Columns
from breakeven.xgboost.dmatrix import DMatrix
from breakeven.xgboost.errors import refuse
from breakeven.xgboost.model import Model
from breakeven.xgboost.parameters import Params
from breakeven.xgboost.spec import make_spec


class Session(Training):
    """Adds rounds to the model `earlier`, if there is one. `matrices[0]` is trained on."""

    def __init__(
        self,
        params: Params,
        matrices: list[DMatrix],
        columns: Columns,
        earlier: Model | None,
        outlook: Outlook,
        is_custom: bool,
    ) -> None:
        matrices[0]._begin_training(params)
        self.is_custom = is_custom
        self._fields = [matrix._fields for matrix in matrices]
        name, sets = (
            objectives.objective_name(params),
            [read_rows(m, params, columns) for m in matrices],
        )
        n_outputs = objectives.count_outputs(params, sets[0].y)
        loss = objectives.make_loss(params, n_outputs, sets[0].weights, is_custom)
        if earlier is None or earlier.trees is None:
            score = objectives.find_base_score(params, loss, sets[0])
            earlier = Model(objective=name, base_score=score, n_columns=columns.count)
        elif len(earlier.base_score) != n_outputs:
            raise ValueError(
                f"The model has {len(earlier.base_score)} outputs, and not {n_outputs}."
            )
        elif earlier.has_vector_leaves != loss.link.has_vector_leaves:
            refuse("a change of multi_strategy within one model")
        self.earlier = earlier.with_objective(name)
        baseline = earlier.baseline
        sets = [
            rows._replace(offset=m._offset(baseline))
            for rows, m in zip(sets, matrices, strict=True)
        ]
        categorical = {*columns.categorical, *(earlier.trees.categories if earlier.trees else ())}
        spec = make_spec(params, loss, baseline, columns, sorted(categorical))
        super().__init__(spec, sets, self.earlier.trees, earlier.n_rounds, outlook)

    def index_of(self, matrix: DMatrix) -> int | None:
        """The position of a matrix among the sets, unless its fields have changed since."""
        return next((i for i, fields in enumerate(self._fields) if fields is matrix._fields), None)

    def model(self) -> Model:
        if not self.n_rounds:
            return self.earlier
        return self.earlier.with_rounds(
            self.trees(), self.n_rounds, self.spec.loss.link.has_vector_leaves
        )


def read_rows(matrix: DMatrix, params: Params, columns: Columns) -> Rows:
    """Read a matrix for an objective. For ranking without groups, its rows are one query."""
    rows = matrix._rows(columns, takes_bounds=params["objective"] == "survival:aft")
    if params["objective"].startswith("rank:") and rows.query_starts is None:
        return rows._replace(query_starts=np.array([0, len(rows.y)]))
    return rows
