"""`import_model`: other libraries' tree models, read through Treelite and run by our predictor.

`loading` picks the library's parser (`lightgbm`, `xgboost` or `scikit_learn`), which returns a
`ParsedModel`. `conversion` turns that into an `Ensemble`, for one of the classes in `estimators`.
"""
