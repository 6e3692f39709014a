"""What `breakeven.lightgbm` and `breakeven.xgboost` share.

Both libraries let a script drive a fit: add one round, read the metrics, change a parameter. Each
module translates its library's parameters into a `spec.FitSpec`, and its datasets into `spec.Rows`.
`training.Training` then runs breakeven's booster on those, a round at a time.
"""
