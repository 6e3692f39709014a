"""Dask's collections as input, and Dask's workers as a place to run."""
