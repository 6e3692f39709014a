"""The peers of the automatic models. Each takes `Examples`, and returns a fitted model."""

import lightgbm
import numpy as np
import scipy.sparse
from sklearn.metrics import log_loss
from sklearn.model_selection import KFold, StratifiedKFold

from breakeven.utils.config import n_threads

N_OPTUNA_TRIALS, N_FOLDS = 100, 5


def has_classes(y):
    return y.dtype.kind == "U"


class CatBoost:
    """CatBoost at its defaults. It takes categories as text, and none may be missing."""

    def __init__(self, examples, device="cpu"):
        import catboost

        X, y, weights = examples
        cls = catboost.CatBoostClassifier if has_classes(y) else catboost.CatBoostRegressor
        options = {"task_type": "GPU"} if device == "cuda" else {"thread_count": n_threads()}
        self._text = [] if scipy.sparse.issparse(X) else list(X.select_dtypes("category"))
        self._model = cls(verbose=0, allow_writing_files=False, **options)
        self._model.fit(self._convert(X), y, self._text, sample_weight=weights)
        self.classes_ = self._model.classes_

    def predict(self, X):
        return self._model.predict(self._convert(X))

    def predict_proba(self, X):
        return self._model.predict_proba(self._convert(X))

    def _convert(self, X):
        if not self._text:
            return X
        return X.assign(**{name: X[name].astype(object).map(str) for name in self._text})


def tuned_lightgbm(examples):
    """Search with Optuna's default sampler and five folds that stop early, and then refit."""
    import optuna

    X, y, weights = examples
    fixed, labels = {"objective": "regression"}, y
    if has_classes(y):
        classes, labels = np.unique(y, return_inverse=True)
        fixed = {"objective": "multiclass", "num_class": len(classes)}
        fixed = fixed if len(classes) > 2 else {"objective": "binary"}
    fixed |= {"verbose": -1, "subsample_freq": 1, "n_jobs": n_threads()}
    data = lightgbm.Dataset(X, labels, weight=weights, params={"feature_pre_filter": False})
    folds = list(KFold(N_FOLDS, shuffle=True, random_state=0).split(y))

    def objective(trial):
        params = {
            "learning_rate": trial.suggest_float("learning_rate", 0.01, 0.3, log=True),
            "num_leaves": trial.suggest_int("num_leaves", 4, 256, log=True),
            "min_child_samples": trial.suggest_int("min_child_samples", 2, 100, log=True),
            "colsample_bytree": trial.suggest_float("colsample_bytree", 0.4, 1),
            "subsample": trial.suggest_float("subsample", 0.5, 1),
            "reg_alpha": trial.suggest_float("reg_alpha", 1e-8, 10, log=True),
            "reg_lambda": trial.suggest_float("reg_lambda", 1e-8, 10, log=True),
        }
        stop = lightgbm.early_stopping(50, verbose=False)
        means, _ = lightgbm.cv(fixed | params, data, 2000, folds, callbacks=[stop]).values()
        trial.set_user_attr("n_estimators", len(means))
        return means[-1]

    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    study.optimize(objective, N_OPTUNA_TRIALS)
    cls = lightgbm.LGBMClassifier if has_classes(y) else lightgbm.LGBMRegressor
    best = cls(**fixed, **study.best_params, **study.best_trial.user_attrs)
    return best.fit(X, y, sample_weight=weights)


def flaml_automl(examples, seconds):
    """FLAML, searching for the loss that is reported. Its CatBoost would overrun by minutes."""
    import flaml

    X, y, weights = examples
    task, metric = ("classification", "log_loss") if has_classes(y) else ("regression", "rmse")
    model = flaml.AutoML(task=task, metric=metric, time_budget=seconds, seed=0, verbose=0)
    options = {} if weights is None else {"sample_weight": weights}
    learners = ["lgbm", "xgboost", "xgb_limitdepth", "rf", "extra_tree"]
    model.fit(X, y, n_jobs=n_threads(), estimator_list=learners, **options)
    return model


def tune_depth_wise(evaluate, n_trials, batch_size):
    """Return the trials of an Optuna study. `evaluate` gives candidates' negative losses."""
    import optuna

    space = {
        "learning_rate": optuna.distributions.FloatDistribution(0.03, 0.3, log=True),
        "max_depth": optuna.distributions.IntDistribution(3, 8),
        "subsample": optuna.distributions.FloatDistribution(0.5, 1),
        "colsample_bytree": optuna.distributions.FloatDistribution(0.4, 1),
    }
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))
    for _ in range(n_trials // batch_size):
        trials = [study.ask(space) for _ in range(batch_size)]
        for trial, score in zip(trials, evaluate([trial.params for trial in trials]), strict=True):
            study.tell(trial, -score)
    return study.trials


def xgboost_folds(X, y, device="cuda"):
    """Make an `evaluate` for `tune_depth_wise`, on folds that XGBoost bins only once."""
    import xgboost

    folds = [
        (xgboost.QuantileDMatrix(X[training], y[training]), xgboost.DMatrix(X[test]), y[test])
        for training, test in StratifiedKFold(N_FOLDS).split(X, y)
    ]

    def score(parameters):
        parameters = parameters | {"objective": "binary:logistic", "device": device}
        return -np.mean(
            [
                log_loss(labels, xgboost.train(parameters, training, 100).predict(test))
                for training, test, labels in folds
            ]
        )

    return lambda candidates: list(map(score, candidates))
