"""The CPU backend: the solver's stages, dot products and the decision function, in Numba."""
