"""A typical XGBoost notebook, in which only the import has changed. It needs pandas and Optuna.

Usage: python xgboost_notebook.py [ROWS or FILE] [TRIALS]
"""

import sys

import optuna
from loans import load
from sklearn.metrics import roc_auc_score

import breakeven.xgboost as xgb

source, n_trials = [*sys.argv[1:], *["100000", "30"][len(sys.argv) - 1 :]]
X_train, X_test, y_train, y_test = load(source)
FIXED = {"objective": "binary:logistic", "eval_metric": "auc"}

# %% Tune on five folds, with early stopping on AUC.
training = xgb.DMatrix(X_train, y_train, enable_categorical=True)


def objective(trial: optuna.Trial) -> float:
    params = {
        "learning_rate": trial.suggest_float("learning_rate", 0.03, 0.3, log=True),
        "max_depth": trial.suggest_int("max_depth", 3, 10),
        "min_child_weight": trial.suggest_int("min_child_weight", 1, 20),
        "subsample": trial.suggest_float("subsample", 0.5, 1),
        "colsample_bytree": trial.suggest_float("colsample_bytree", 0.4, 1),
        "gamma": trial.suggest_float("gamma", 1e-8, 5, log=True),
        "alpha": trial.suggest_float("alpha", 1e-8, 10, log=True),
        "lambda": trial.suggest_float("lambda", 1e-8, 10, log=True),
    }
    scores = xgb.cv(
        FIXED | params, training, 500, nfold=5, stratified=True, early_stopping_rounds=20
    )
    trial.set_user_attr("n_rounds", len(scores))
    return scores["test-auc-mean"].iloc[-1]


optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.RandomSampler(0))
study.optimize(objective, n_trials=int(n_trials))

# %% Fit the best settings, plot, save and reload.
params = FIXED | study.best_params
model = xgb.XGBClassifier(
    **params, n_estimators=study.best_trial.user_attrs["n_rounds"], enable_categorical=True
)
model.fit(X_train, y_train)
xgb.plot_importance(model, importance_type="gain").figure.savefig("importance.png")
model.save_model("model.json")
(loaded := xgb.XGBClassifier(enable_categorical=True)).load_model("model.json")
auc = roc_auc_score(y_test, loaded.predict_proba(X_test)[:, 1])
print(f"AUC: {study.best_value:.4f} in cross-validation, {auc:.4f} on the test rows")
