"""Boosting's stages in Numba. A file of the same name in ../kernels is its twin."""
