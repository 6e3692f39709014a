"""Tune a booster with Optuna's ask and tell, eight trials at a time, on folds that are binned once.

Usage: python optuna_in_batches.py [ROWS or FILE] [BATCHES]
"""

import sys

import optuna
from loans import load
from sklearn.metrics import roc_auc_score

import breakeven as be

source, n_batches = [*sys.argv[1:], *["100000", "8"][len(sys.argv) - 1 :]]
X_train, X_test, y_train, y_test = load(source)
model = be.HistGradientBoostingClassifier(max_iter=500, early_stopping=True, random_state=0)
SPACE = {
    "learning_rate": optuna.distributions.FloatDistribution(0.03, 0.3, log=True),
    "max_leaf_nodes": optuna.distributions.IntDistribution(4, 128, log=True),
    "min_samples_leaf": optuna.distributions.IntDistribution(5, 100, log=True),
    "max_features": optuna.distributions.FloatDistribution(0.3, 1),
}

optuna.logging.set_verbosity(optuna.logging.WARNING)
study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=0))
with be.CrossValidator(model, X_train, y_train, cv=5, scoring="roc_auc") as folds:
    for _ in range(int(n_batches)):
        trials = [study.ask(SPACE) for _ in range(8)]
        scores = folds.evaluate(trial.params for trial in trials)
        for trial, score in zip(trials, scores, strict=True):
            study.tell(trial, score)

model.set_params(**study.best_params).fit(X_train, y_train)
auc = roc_auc_score(y_test, model.predict_proba(X_test)[:, 1])
print(f"AUC: {study.best_value:.4f} in cross-validation, {auc:.4f} on the test rows")
