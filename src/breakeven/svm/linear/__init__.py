"""Linear SVMs: LIBLINEAR's objectives, solved at a cost that is linear in the stored cells.

Read params.py for the problem and newton.py for the solver. The solver reaches the rows only
through a `LinearBackend`, which `blocks.py` implements as a loop over blocks of rows. The kernels
for one block are in `cpu/` and `cuda/`. On wide or sparse rows, the CPU first tries
`cpu/descent.py`.

Several binary problems are solved at once: a model's classes, and a search's folds. Every array
has a row for each of them, and `live` lists the problems that a call applies to.
"""
