"""Boosting's stages in Numba. Each has a twin of the same name in ../kernels."""
