"""The automatic models, which blend the fold models of several recipes.

`estimators` reads the table, and `folds` divides its rows and adds each fold's target statistics.
A `portfolio.PortfolioSearch` fits the `recipes` on those folds. `selection` weighs them by their
out-of-fold predictions, and `blend` joins their models into one estimator.

Every model here predicts on one scale, called raw: the target itself, the log-odds of the second of
two classes, or a logit for each of more. A blend is a weighted mean on that scale, so a blend of
trees is one more sum of trees.
"""
