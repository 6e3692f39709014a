"""The docstring sections that the boosting estimators share."""

from breakeven.utils.docstrings import with_sections

_PARAMETERS = """
learning_rate : float, array-like or callable, default=0.1
    The factor that shrinks each leaf's value. It may be given for each round, or as a function of
    the round's number, counted from 0.
max_iter : int, default=100
    The maximum number of rounds. A round grows one tree for each output.
max_leaf_nodes, max_depth : int or None, default=31 and None
    Limits on each tree.
grow_policy : {"lossguide", "depthwise"}, default="lossguide"
    Which leaf is split first: that with the highest gain, or that nearest to the root.
extra_trees : bool, default=False
    Whether a node tries just one random split of each column.
path_smooth : float, default=0.0
    Moves each node's value towards its parent's, as if this many more rows had that value.
min_samples_leaf : int, default=20
    The minimum number of rows in a leaf.
l1_regularization, l2_regularization : float, default=0.0
    Penalties on the leaves' values.
min_child_weight : float or "auto", default="auto"
    The minimum sum of hessians in a leaf. "auto" is 1e-3, scaled down in proportion if the mean
    weight times a row's typical hessian is under 1.
min_split_gain : float, default=0.0
    The minimum gain of a split, in LightGBM's units.
max_delta_step : float or "auto", default="auto"
    The bound on a leaf's Newton step, before `learning_rate`; 0 for none. "auto" is 30 for the
    log loss, or 10 with over 30 classes, a log link or ranking, and at most 3 / `learning_rate`.
    Other losses cannot diverge, and get none.
subsample : float, default=1.0
    The probability that a row is used in a round.
data_sample_strategy : {"bagging", "goss"}, default="bagging"
    "goss" keeps the rows with the largest gradients, and samples the others.
top_rate, other_rate : float, default=0.2 and 0.1
    For "goss", the fractions of all rows that are kept, and that are sampled.
colsample_bytree, colsample_bylevel, max_features : float, default=1.0
    The fraction of the columns that a tree may use, the fraction of those for one of its levels,
    and the fraction of those for a node.
boosting_type : {"gbdt", "dart", "rf"}, default="gbdt"
    "dart" fits each round without some earlier ones. "rf" is a random forest: it averages rounds
    that all start from the baseline, and ignores `learning_rate`.
drop_rate, max_drop, skip_drop : float, int and float, default=0.1, 50 and 0.5
    For "dart": the fraction of the earlier rounds to drop, their greatest number, and the
    probability that a round drops none.
num_parallel_tree : int, default=1
    The trees that a round averages for each output. Each has its own sample of rows and columns.
max_bins : int, array-like or dict, default=255
    The number of bins of a numeric column, up to 65,535, besides one for missing values. It may be
    given for each column, or for some of them by name or position.
subsample_for_bin : int, default=200_000
    The number of rows from which the bins are found.
categorical_features : array-like of bool, int or str, "from_dtype" or None
    The categorical columns. The default, "from_dtype", takes a frame's or Table's categorical and
    text columns. Each may have up to 100,000 categories.
cat_smooth, cat_l2 : float, default=10.0 and 0.0
    At a node, a category needs `cat_smooth` rows' worth of hessian to go left, and is sorted as if
    it had that much more. `cat_l2` adds to `l2_regularization` in a split of sorted categories.
max_cat_threshold, min_data_per_group : int or None, and int, default=None and 1
    The most categories that such a split sends left, and the fewest rows between two that it tries.
max_cat_to_onehot : int, default=0
    A column with up to this many categories is split only as one against the rest.
min_samples_category : int, default=1
    A category with fewer rows counts as missing.
monotonic_cst : array-like, dict or None, default=None
    For each column, by position or name: 1 if the prediction must not fall as the column rises,
    -1 if it must not rise, and 0 for no constraint.
interaction_cst : "pairwise", "no_interactions", sequence of sets or None, default=None
    The sets of columns that may appear together on a path. Unlisted columns form one more set.
warm_start : bool, default=False
    Add to the trees of the last fit, up to `max_iter`.
early_stopping : "auto" or bool, default="auto"
    "auto" turns it on with over 10,000 rows, or with a validation set. It stays off for "dart" and
    "rf", and for a custom loss unless `scoring` is set.
scoring : str, callable or None, default="loss"
    The score that decides early stopping. None uses the estimator's `score`.
validation_fraction : float, int or None, default=0.1
    The fraction or number of rows held out for early stopping. None scores the training rows.
n_iter_no_change, tol : int and float, default=10 and 1e-7
    Stop when this many rounds in a row have not raised the score by `tol`.
verbose : int, default=0
    1 prints a summary, and 2 also prints each round.
random_state : int, RandomState or None, default=None
    Seeds the sample for the bins, the held-out rows, and the sampling of rows and columns.
device : {"auto", "cpu", "cuda", "cuda:N", "cuda:0,1", "cuda:all"}, default="auto"
    "auto" runs each call on the device that is expected to finish first.
"""
_ATTRIBUTES = """
n_iter_, n_trees_per_iteration_, n_features_in_ : int
do_early_stopping_ : bool
train_score_, validation_score_ : ndarray
    With early stopping, the scores before the first round and after each. Otherwise empty.
evals_result_ : list of dict
    For each validation set, its scores by `eval_metric` after each round.
best_iteration_ : int
    The round, counted from 1, that scored best, or `n_iter_` without early stopping. Predictions
    use all rounds regardless.
feature_importances_ : ndarray of shape (n_features_in_,)
is_categorical_ : ndarray of shape (n_features_in_,), or None if no column is
feature_names_in_ : ndarray, if X had string column names
report_ : Report
    Where the last fit ran, why, and where its time went.
"""

_MULTI_STRATEGY = """
multi_strategy : {"one_output_per_tree", "multi_output_tree"}, default="one_output_per_tree"
    With several classes or targets, whether each has its own trees, or all share trees whose leaves
    are vectors.
"""

with_shared_sections = with_sections(
    parameters=_PARAMETERS, multi_strategy=_MULTI_STRATEGY, attributes=_ATTRIBUTES
)
