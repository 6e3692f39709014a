"""The work that PCA takes: for the choice of device, and for the solver's choice of route."""

from collections.abc import Callable

from breakeven.decomposition import chebyshev, gpu, lanczos
from breakeven.decomposition.algebra import LEAST_GPU_EIGEN_ORDER
from breakeven.decomposition.cpu import stages as cpu
from breakeven.planner import traffic
from breakeven.planner.cards import has_fast_float64
from breakeven.planner.machine import Machine
from breakeven.planner.products import multiplying
from breakeven.planner.work import Amount, DataProfile, Limit, Operation, Work, repeated
from breakeven.utils.arrays import FLOAT64, DType, round_up

# When the wanted eigenvalues stand clear of the rest: what Lanczos takes, and must be allowed.
_USUAL_STEPS_ON_DATA, LEAST_STEPS_ON_DATA = 5, 8
# Where there is no other route, it goes on for this long.
MOST_STEPS = 5000
# What filtered iteration takes, and must be allowed in case they do not.
_USUAL_PRODUCTS_ON_A_GRAM, LEAST_PRODUCTS_ON_A_GRAM = 50, 120

_STATISTICS = Operation("setting up the statistics", serial=1.3e-4, gpu=5e-4, limit=Limit.LATENCY)
_MEASURED_BYTE = Operation("finding means", 3.8e-10, 5.3e-12, 3.9e-12, Limit.MEMORY)
_SOLVING = Operation("setting up PCA", serial=6.3e-4, gpu=6.5e-4, limit=Limit.LATENCY)
_PASS = Operation("starting passes over X", serial=4.6e-5, gpu=1.1e-3, limit=Limit.LATENCY)
_JOINED_THREAD = Operation("waking threads", serial=2e-4)
_THIN_BYTE = Operation("multiplying X by a few vectors", 2.5e-10, 2.3e-13, 4.8e-13, Limit.MEMORY)
_TILED_BYTE = Operation("centring tiles of X", 6.3e-10, 9.2e-11, 3.7e-12, Limit.MEMORY)
_TILED_ROW = Operation("going from row to row", shared=1.1e-9, serial=1.3e-8)
_GATHERED_BYTE = Operation("multiplying sparse rows", 4e-11, 6e-12, 5e-13, Limit.MEMORY)
_GRAM_CELL = Operation("adding up the Gram matrix", 2.7e-9, 1.2e-9, 2.5e-11, Limit.MEMORY)
_HOST_FLOP = Operation("tending the basis", serial=6.5e-11)
_BASIS_STEP = Operation("tending the basis on the GPU", gpu=6e-4, limit=Limit.LATENCY)
_FILTER = Operation("filtering", serial=3e-5, gpu=8e-5, limit=Limit.LATENCY)
_FILTERED_BYTE = Operation("reading the Gram matrix", 1e-10, 1e-11, 5e-13, Limit.MEMORY)
_SMALL_EIGEN_CELL = Operation("solving eigenproblems", serial=1.9e-7)
_EIGEN_CUBE = Operation("solving large eigenproblems", shared=5.3e-11, serial=1.6e-11)
_GPU_EIGEN_ORDER = Operation("stepping through an eigenproblem", gpu=1.1e-5, limit=Limit.LATENCY)
_GPU_EIGEN_CUBE = Operation("reducing an eigenproblem", gpu=6.5e-13, limit=Limit.FLOAT64)
_COMPONENT_CELL = Operation("finishing the components", serial=2.9e-8)
_TRANSFORM = Operation("setting up a transform", serial=7.6e-4, gpu=1.6e-3, limit=Limit.LATENCY)
_SCORE_BYTE = Operation("writing scores", 5e-11, 6e-11, 2.4e-11, Limit.MEMORY)

_GRAM_COPIES = 4  # The matrix, its eigenvectors, and the eigensolver's workspace.
_LEAST_SHARE_TILE_BYTES, _LEAST_SHARE_FLOPS = 4 << 20, 5e7
_SPARSE_MOMENT_PASSES = 4, 20  # on the CPU, and on a GPU


def gram_bytes(data: DataProfile) -> int:
    return _GRAM_COPIES * FLOAT64.itemsize * min(data.n_rows, data.n_columns) ** 2


def spare_bytes(data: DataProfile, machine: Machine) -> float:
    own = machine.own(data)
    is_held = not traffic.is_streamed(own, machine)
    return machine.capacity - is_held * traffic.copied_bytes(own, machine)


def steps_worth_a_gram(data: DataProfile, count: int, machine: Machine) -> float:
    """How many Lanczos steps on the data take as long as the direct route."""
    if not lanczos.has_room(data.n_columns, count):
        return 0
    if gram_bytes(data) > spare_bytes(data, machine):
        return MOST_STEPS
    direct, step = _direct(data, count, machine), _data_step(data, count, machine)
    return min(machine.seconds(direct) / machine.seconds(step), MOST_STEPS)


def products_worth_an_eigh(order: int, count: int, machine: Machine) -> float:
    """How many products of filtered iteration take as long as finding all the eigenpairs."""
    if not chebyshev.has_room(order, count):
        return 0
    whole, step = _eigenproblem(order, machine), _gram_product(order, count, machine)
    return machine.seconds(whole) / machine.seconds(step)


def fit(data: DataProfile, count: int | None, may_iterate: bool, machine: Machine) -> Work:
    """The spectrum is not known beforehand, so this takes the few components to stand out."""
    direct = _direct(data, count, machine)
    if may_iterate and count and lanczos.has_room(data.n_columns, count):
        step = _data_step(data, count, machine)
        has_no_room = gram_bytes(data) > spare_bytes(data, machine)
        if has_no_room or _affords(LEAST_STEPS_ON_DATA, step, direct, machine):
            steps = repeated(_USUAL_STEPS_ON_DATA + count / 4, step)
            return _whole(data, count, steps, 16 * data.n_columns * count, machine)
    return _whole(data, count, direct, gram_bytes(data), machine)


def fit_randomized(data: DataProfile, size: int, n_iterations: int, machine: Machine) -> Work:
    step = [*_normal(data, size, machine), *_upkeep(data.n_columns, size, 3 * size, machine)]
    finish = _HOST_FLOP(20 * data.n_columns * size**2)
    solving = [*repeated(n_iterations + 1, step), finish]
    return _whole(data, size, solving, 32 * data.n_columns * size, machine)


def fold(data: DataProfile, machine: Machine) -> Work:
    """Adding a batch to `partial_fit`'s summary, by QR, which runs at a fraction of peak speed."""
    width = data.n_columns
    summary = multiplying(20 * (data.n_rows + width) * width**2, FLOAT64)
    solving = [summary, _PASS(4), *_eigenproblem(width, machine)]
    return _whole(data, None, solving, _GRAM_COPIES * 8 * width**2, machine)


def transform(width: int, data: DataProfile, machine: Machine) -> Work:
    amounts = traffic.reading(data, machine) + _scoring(width, data, machine)
    return Work({"transform": amounts}, traffic.block_bytes(2 * data.n_bytes, machine))


def with_scores(
    fitting: Callable[[DataProfile, Machine], Work], width: int, data: DataProfile, machine: Machine
) -> Work:
    work = fitting(data, machine)
    work.phases["transform"] = _pass(data, machine) + _scoring(width, machine.own(data), machine)
    return work


def _scoring(width: int, data: DataProfile, machine: Machine) -> list[Amount]:
    return [
        _TRANSFORM(1),
        *_product(data, width, 1, machine),
        _COMPONENT_CELL(data.n_columns * width / 8),
        _SCORE_BYTE(
            data.n_rows * width * data.dtype.itemsize, data.n_cells / cpu.LEAST_SHARE_CELLS
        ),
    ]


def _whole(
    data: DataProfile, count: int | None, solving: list[Amount], n_bytes: float, machine: Machine
) -> Work:
    own = machine.own(data)
    n_measured = own.n_bytes * (_SPARSE_MOMENT_PASSES[machine.is_gpu] if data.is_sparse else 1)
    measuring = _MEASURED_BYTE(n_measured, own.n_stored / cpu.LEAST_SHARE_CELLS)
    merging = traffic.summing(3, 56 * data.n_columns, machine)
    n_kept = data.n_columns * (count or min(data.n_rows, data.n_columns))
    phases = {
        "plan": traffic.checking(0),
        "load": traffic.reading(own, machine),
        "statistics": [_STATISTICS(1), measuring, *_waking(measuring, machine), *merging],
        "solve": [_SOLVING(1), _COMPONENT_CELL(n_kept), *solving],
    }
    n_bytes += traffic.block_bytes(own.n_bytes, machine) * machine.is_gpu
    return Work(phases, n_bytes, machine.capacity - spare_bytes(data, machine))


def _product(data: DataProfile, width: int, n_sides: int, machine: Machine) -> list[Amount]:
    """The data times `width` vectors, and with two sides its transpose times the result."""
    threads = data.n_stored / cpu.LEAST_SHARE_CELLS
    if data.is_sparse:
        return [_GATHERED_BYTE(n_sides * data.n_stored * (12 + 8 * width), 4 * threads)]
    on_cpu = cpu.MOST_THIN_VECTORS * (data.n_columns >= cpu.LEAST_THIN_ROW_LENGTH)
    if width <= (gpu.MOST_THIN_VECTORS if machine.is_gpu else on_cpu):
        passes = _THIN_BYTE(n_sides * data.n_bytes * round_up(width, 4) / 4, threads)
        return [passes, *_waking(passes, machine)]
    return _tiled(data, 2 * n_sides * data.n_cells * max(width, 8), data.dtype, machine)


def _tiled(data: DataProfile, flops: float, dtype: DType, machine: Machine) -> list[Amount]:
    threads = data.n_cells * dtype.itemsize / _LEAST_SHARE_TILE_BYTES
    tiles = _TILED_BYTE(data.n_cells * dtype.itemsize, threads)
    return [
        tiles,
        _TILED_ROW(data.n_rows * (not machine.is_gpu), threads),
        multiplying(flops, dtype, threads if data.n_columns <= cpu.WIDEST_PRIVATE_GRAM else None),
        *_waking(tiles, machine),
    ]


def _waking(amount: Amount, machine: Machine) -> list[Amount]:
    return [] if machine.is_gpu else [_JOINED_THREAD(machine.team(amount[2]) - 1)]


def _pass(data: DataProfile, machine: Machine) -> list[Amount]:
    own = machine.own(data)
    again = traffic.reading(own, machine) if traffic.is_streamed(own, machine) else []
    return [_PASS(1), *again]


def _normal(data: DataProfile, width: int, machine: Machine) -> list[Amount]:
    there_and_back = traffic.summing(2, 16 * data.n_columns * width, machine)
    return _pass(data, machine) + _product(machine.own(data), width, 2, machine) + there_and_back


def _data_step(data: DataProfile, count: int, machine: Machine) -> list[Amount]:
    width, size = lanczos.block_width(count), lanczos.basis_size(count) // 2
    upkeep = _upkeep(data.n_columns, width, size, machine)
    return _normal(data, width, machine) + upkeep + _eigenproblem(size, machine)


def _upkeep(length: int, width: int, size: int, machine: Machine) -> list[Amount]:
    flops = 12 * length * size * width
    if machine.is_gpu and flops > 6 * lanczos.MOST_UPKEEP_ON_THE_HOST:
        return [_BASIS_STEP(1), multiplying(flops, FLOAT64)]
    return [_HOST_FLOP(flops)]


def _gram_product(order: int, count: int, machine: Machine) -> list[Amount]:
    """With a share of the tests between filters."""
    width, share = chebyshev.block_width(count), 0.5 / chebyshev.PRODUCTS_A_TEST
    flops = 2 * order * width * (order + 7 * share * width)
    return [
        _FILTER(1),
        _FILTERED_BYTE(8 * order * (order + 10 * width), flops / _LEAST_SHARE_FLOPS),
        multiplying(flops, FLOAT64, flops / _LEAST_SHARE_FLOPS),
        *repeated(3 * share, _eigenproblem(width, machine)),
    ]


def _eigenproblem(order: int, machine: Machine) -> list[Amount]:
    if machine.is_gpu and order >= LEAST_GPU_EIGEN_ORDER:
        return [_GPU_EIGEN_ORDER(order), _GPU_EIGEN_CUBE(order**3)]
    return [_SMALL_EIGEN_CELL(order**2), _EIGEN_CUBE(order**3, order**3 / _LEAST_SHARE_FLOPS)]


def _direct(data: DataProfile, count: int | None, machine: Machine) -> list[Amount]:
    order = min(data.n_rows, data.n_columns)
    card = machine.rates.card
    dtype = FLOAT64 if data.is_sparse or (card and has_fast_float64(card)) else data.dtype
    is_wide, own = data.n_rows < data.n_columns, machine.own(data)
    squared = data if is_wide else own  # The rows' Gram matrix is made in one place.
    n_tiles = 1 + squared.n_cells * dtype.itemsize / (256e6 if machine.is_gpu else 32e6)
    amounts = _pass(data, machine) + _tiled(squared, 1.1 * squared.n_cells * order, dtype, machine)
    amounts.append(_GRAM_CELL(n_tiles * order**2))
    amounts += traffic.summing(
        2, 8 * data.n_columns * (count or order if is_wide else order), machine
    )
    if is_wide:
        amounts += traffic.gathering(n_tiles, data.n_cells * dtype.itemsize, machine)
        amounts += _pass(data, machine) + _product(own, count or order, 1, machine)
    whole = _eigenproblem(order, machine)
    if count and chebyshev.has_room(order, count):
        step = _gram_product(order, count, machine)
        if _affords(LEAST_PRODUCTS_ON_A_GRAM, step, whole, machine):
            return amounts + repeated(_USUAL_PRODUCTS_ON_A_GRAM + count, step)
    return amounts + whole


def _affords(n_steps: int, step: list[Amount], other: list[Amount], machine: Machine) -> bool:
    return n_steps * machine.seconds(step) <= machine.seconds(other)
