"""The work that PCA takes: for the choice of device, and for the solver's choice of route."""

from breakeven.pca import chebyshev, lanczos
from breakeven.planner.machine import Machine
from breakeven.planner.work import DataProfile, Work
from breakeven.runtime.arrays import FLOAT64

# What Lanczos takes when the wanted eigenvalues stand clear of the rest.
LEAST_STEPS_ON_DATA = 8
# Where there is no other route, it goes on for this long.
MOST_STEPS = 5000
# What filtered iteration takes when they do not.
LEAST_PRODUCTS_ON_A_GRAM = 120

_GRAM_COPIES = 4  # The matrix, its eigenvectors, and the eigensolver's workspace.


def gram_bytes(data: DataProfile) -> int:
    return _GRAM_COPIES * FLOAT64.itemsize * min(data.n_rows, data.n_columns) ** 2


def steps_worth_a_gram(data: DataProfile, count: int, machine: Machine) -> float:
    """How many Lanczos steps on the data take as long as the direct route."""
    if not lanczos.has_room(data.n_columns, count):
        return 0
    if gram_bytes(data) > machine.spare_bytes:
        return MOST_STEPS
    steps = machine.seconds(_direct(data, count, machine)) / machine.seconds(
        _data_step(data, count)
    )
    return min(steps, MOST_STEPS)


def products_worth_an_eigh(order: int, count: int, machine: Machine) -> float:
    """How many products of filtered iteration take as long as finding all the eigenpairs."""
    if not chebyshev.has_room(order, count):
        return 0
    whole, step = Work.of_eigenproblem(order), _gram_product(order, count)
    return machine.seconds(whole) / machine.seconds(step)


def fit(data: DataProfile, count: int | None, may_iterate: bool, machine: Machine) -> Work:
    """The spectrum is not known beforehand, so this takes the few components to stand out."""
    if may_iterate and count and steps_worth_a_gram(data, count, machine) >= LEAST_STEPS_ON_DATA:
        return _moments(data) + LEAST_STEPS_ON_DATA * _data_step(data, count)
    return _moments(data) + _direct(data, count, machine)


def fit_randomized(data: DataProfile, size: int, n_iterations: int) -> Work:
    return _moments(data) + (n_iterations + 1) * (_normal(data, size) + Work(steps=2))


def fold(data: DataProfile) -> Work:
    """Adding a batch to `partial_fit`'s summary, by QR, which runs at a fraction of peak speed."""
    rows = data.n_rows + data.n_columns
    return Work(passes=1, flops64=20 * rows * data.n_columns**2, steps=4)


def product(data: DataProfile, width: int) -> Work:
    """The data times `width` vectors."""
    dtype = FLOAT64 if data.is_sparse else data.dtype
    gathered = 8 * width * data.n_stored * data.is_sparse
    moved = data.n_bytes + gathered + data.n_rows * width * dtype.itemsize
    return Work(passes=1, bytes=moved, steps=1) + Work.of_flops(2 * data.n_stored * width, dtype)


def _moments(data: DataProfile) -> Work:
    return Work(passes=1, bytes=data.n_bytes * (20 if data.is_sparse else 1), steps=2)


def _normal(data: DataProfile, width: int) -> Work:
    return 2 * product(data, width) + Work(passes=-1, steps=-1)


def _data_step(data: DataProfile, count: int) -> Work:
    width, size = lanczos.block_width(count), lanczos.basis_size(count)
    cells = data.n_columns * size
    upkeep = Work(bytes=32 * cells, flops64=10 * cells * width, steps=2)
    eigenproblems = 0.25 * Work.of_eigenproblem(size) + 2 * Work.of_eigenproblem(width)
    return _normal(data, width) + upkeep + eigenproblems


def _gram_product(order: int, count: int) -> Work:
    """With a share of the tests between filters."""
    width = chebyshev.block_width(count)
    multiply = Work(bytes=8 * order * (order + 10 * width), flops64=2 * order**2 * width, steps=0.3)
    test = 3 * Work.of_eigenproblem(width) + Work(flops64=14 * order * width**2, steps=4)
    return multiply + 0.5 / chebyshev.PRODUCTS_A_TEST * test


def _direct(data: DataProfile, count: int | None, machine: Machine) -> Work:
    order, cells = min(data.n_rows, data.n_columns), data.n_rows * data.n_columns
    work = Work(passes=1, bytes=data.n_bytes + 2 * cells * data.dtype.itemsize, steps=3)
    work += Work.of_flops(1.1 * cells * order, FLOAT64 if data.is_sparse else data.dtype)
    if data.n_rows < data.n_columns:
        work += product(data, count or order)
    if count and products_worth_an_eigh(order, count, machine) >= LEAST_PRODUCTS_ON_A_GRAM:
        return work + LEAST_PRODUCTS_ON_A_GRAM * _gram_product(order, count)
    return work + Work.of_eigenproblem(order)
