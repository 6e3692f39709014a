"""A typical LightGBM notebook, in which only the import has changed. It needs pandas and Optuna.

Usage: python lightgbm_notebook.py [ROWS or FILE] [TRIALS]
"""

import sys

import optuna
from loans import load
from sklearn.metrics import roc_auc_score

import breakeven.lightgbm as lgb

source, n_trials = [*sys.argv[1:], *["100000", "30"][len(sys.argv) - 1 :]]
X_train, X_test, y_train, y_test = load(source)
FIXED = {"objective": "binary", "metric": "auc", "verbosity": -1, "bagging_freq": 1}

# %% Tune on five folds, with early stopping on AUC.
training = lgb.Dataset(X_train, y_train, params={"feature_pre_filter": False})


def objective(trial: optuna.Trial) -> float:
    params = {
        "learning_rate": trial.suggest_float("learning_rate", 0.03, 0.3, log=True),
        "num_leaves": trial.suggest_int("num_leaves", 8, 256, log=True),
        "max_depth": trial.suggest_int("max_depth", 3, 12),
        "min_child_samples": trial.suggest_int("min_child_samples", 5, 100),
        "feature_fraction": trial.suggest_float("feature_fraction", 0.4, 1),
        "bagging_fraction": trial.suggest_float("bagging_fraction", 0.5, 1),
        "lambda_l1": trial.suggest_float("lambda_l1", 1e-8, 10, log=True),
        "lambda_l2": trial.suggest_float("lambda_l2", 1e-8, 10, log=True),
    }
    stopping = lgb.early_stopping(20, verbose=False)
    scores = lgb.cv(FIXED | params, training, 500, nfold=5, callbacks=[stopping])["valid auc-mean"]
    trial.set_user_attr("n_rounds", len(scores))
    return scores[-1]


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
study.optimize(objective, n_trials=int(n_trials))

# %% Fit the best settings, plot, save and reload.
booster = lgb.train(FIXED | study.best_params, training, study.best_trial.user_attrs["n_rounds"])
lgb.plot_importance(booster, importance_type="gain").figure.savefig("importance.png")
booster.save_model("model.txt")
auc = roc_auc_score(y_test, lgb.Booster(model_file="model.txt").predict(X_test))
print(f"AUC: {study.best_value:.4f} in cross-validation, {auc:.4f} on the test rows")
