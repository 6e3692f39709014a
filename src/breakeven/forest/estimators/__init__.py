"""The four forest estimators, with scikit-learn's interface."""
