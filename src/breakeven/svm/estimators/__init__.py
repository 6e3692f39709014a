"""The five scikit-learn estimators, and the base classes that fit and predict for them."""
