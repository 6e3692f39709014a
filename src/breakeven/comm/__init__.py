"""Collective operations between the workers of one fit, with MPI's names."""
