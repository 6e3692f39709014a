"""The path that every estimator takes: validate, plan, prepare, compute, report."""
