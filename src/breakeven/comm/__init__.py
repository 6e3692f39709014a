"""Collective operations between the processes of one fit, with MPI's names."""
