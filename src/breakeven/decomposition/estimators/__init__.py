"""The scikit-learn classes `PCA` and `TruncatedSVD`, and the steps that they share."""
