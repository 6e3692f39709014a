"""Training on a raw table of numbers, text and dates, as `breakeven train` does.

`reading` loads the columns, and `target` decides between classification and regression. A
`training.TrainingTable` encodes the features with an `encoding.TableEncoder`, and fits a
`model.TableModel`, which keeps that encoding for its predictions.
"""
