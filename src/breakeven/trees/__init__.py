"""What boosting, forests and imported tree models share.

Before a fit, `category_counts` finds the categories and `binning` maps values to bin indices.
A fit produces an `Ensemble`. `TreeModel` holds it, and predicts through `predictor`.
"""
