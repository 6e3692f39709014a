"""Fitting the leaves of existing trees to new rows, by LightGBM's rule."""

import numpy as np

from breakeven.lightgbm.errors import refuse
from breakeven.lightgbm.objectives import Params, derivatives, make_loss, objective_name
from breakeven.lightgbm.trees import LGBMTrees
from breakeven.translation.spec import Rows

_MIN_HESSIAN = 1e-15


def refit_leaves(model: LGBMTrees, params: Params, rows: Rows, decay_rate: float) -> LGBMTrees:
    """Move each leaf from its old value towards its Newton step on these rows, round by round."""
    if (name := objective_name(params)) in ("custom", "lambdarank") or model._link.is_average:
        refuse(f"refit with objective={name!r} and boosting={params['boosting']!r}")
    loss, leaves, values = make_loss(params), model._leaf_indices(rows.X), model._leaf_values()
    y, n_outputs = loss.encode(rows.y), params["num_class"]
    weights = np.ones(len(y)) if rows.weights is None else rows.weights
    weights = weights * loss.row_factors(rows.y) if loss.row_factors else weights
    raw = np.zeros((len(y), n_outputs)) if rows.offset is None else rows.offset.copy()
    limit = params["max_delta_step"] if params["max_delta_step"] > 0 else np.inf
    for tree, own in enumerate(values):
        round_, output = divmod(tree, n_outputs)
        if not output:
            both = derivatives(params, y, raw if n_outputs > 1 else raw[:, 0])
            terms = [part.reshape(raw.shape) * weights[:, None] for part in both]
        gradient, hessian = (np.bincount(leaves[:, tree], t[:, output], len(own)) for t in terms)
        gradient -= np.clip(gradient, -params["lambda_l1"], params["lambda_l1"])
        step = np.clip(-gradient / (hessian + params["lambda_l2"] + _MIN_HESSIAN), -limit, limit)
        # The first round holds the baseline, so it is not shrunk.
        rate = 1 if params["boost_from_average"] and not round_ else params["learning_rate"]
        own[:] = decay_rate * own + (1 - decay_rate) * rate * step
        raw[:, output] += own[leaves[:, tree]]
    return model._with_leaf_values(values)
