"""The only code that uses private names of scikit-learn, Numba and Dask."""
