"""PCA's cost model. The planner uses it to choose a device, and a fit to choose a solver."""

from dataclasses import replace

from breakeven.data.files.plink.source import GenotypeSource
from breakeven.data.source import Source
from breakeven.decomposition.cpu import backend as cpu
from breakeven.decomposition.cuda import backend as cuda
from breakeven.decomposition.params import LANCZOS_SOLVERS, PcaParams, fixed_count
from breakeven.decomposition.solvers import chebyshev, lanczos
from breakeven.decomposition.solvers.algebra import MIN_FLOPS_PER_BLAS_THREAD, MIN_GPU_EIGH_DIM
from breakeven.decomposition.structs import GENOTYPE_GROUP_WIDTH
from breakeven.planner import overheads
from breakeven.planner.cards import has_fast_float64
from breakeven.planner.job import Job
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, Bound, DataSummary, Operation, Work, repeat
from breakeven.utils.arrays import FLOAT64, DType, HostArray, ceil_div, round_up

# An iterative solver takes the typical count if the wanted eigenvalues are well separated from the
# rest. They may not be, so it is tried only if its budget is at least the minimum.
_TYPICAL_LANCZOS_STEPS, MIN_LANCZOS_BUDGET = 5, 8
_TYPICAL_CHEBYSHEV_PRODUCTS, MIN_CHEBYSHEV_BUDGET = 50, 120
# Lanczos gets this budget when the Gram matrix does not fit in memory.
MAX_LANCZOS_BUDGET = 5000

_STATISTICS = Operation("setting up the statistics", serial=1.3e-4, gpu=5e-4, bound=Bound.LATENCY)
_MOMENTS_BYTE = Operation("finding means", 3.8e-10, 5.3e-12, 3.9e-12, Bound.MEMORY)
_SOLVER_SETUP = Operation("setting up PCA", serial=3.5e-4, gpu=4e-4, bound=Bound.LATENCY)
_PASS = Operation("starting passes over X", serial=4.6e-5, gpu=7e-4, bound=Bound.LATENCY)
_THREAD_WAKEUP = Operation("waking threads", serial=2e-4)
_FUSED_BYTE = Operation("multiplying X by a few vectors", 2.5e-10, 2.3e-13, 4.8e-13, Bound.MEMORY)
_TILED_BYTE = Operation("centring tiles of X", 6.3e-10, 9.2e-11, 3.7e-12, Bound.MEMORY)
_TILED_ROW = Operation("looping over the rows of tiles", parallel=1.1e-9, serial=1.3e-8)
_SPARSE_BYTE = Operation("multiplying sparse rows", 4e-11, 6e-12, 5e-13, Bound.MEMORY)
_PACKED_BYTE = Operation("multiplying packed genotypes", 9e-10, 0.0, 5e-12, Bound.ARITHMETIC)
_GRAM_ENTRY = Operation("adding up the Gram matrix", 2.7e-9, 1.2e-9, 2.5e-11, Bound.MEMORY)
_HOST_BASIS_FLOP = Operation("orthogonalizing", serial=6.5e-11)
_GPU_BASIS_STEP = Operation("orthogonalizing on the GPU", gpu=6e-4, bound=Bound.LATENCY)
_FILTER_PRODUCT = Operation("Chebyshev filtering", serial=3e-5, gpu=8e-5, bound=Bound.LATENCY)
_FILTER_BYTE = Operation("reading the Gram matrix", 1e-10, 1e-11, 5e-13, Bound.MEMORY)
# A dense eigensolver's time is a polynomial in the dimension. These are its terms on each device.
_EIGH_SQUARE = Operation("solving eigenproblems", serial=1.9e-7)
_EIGH_CUBE = Operation("solving large eigenproblems", parallel=5.3e-11, serial=1.6e-11)
_GPU_EIGH_LINEAR = Operation("stepping through an eigenproblem", gpu=1.1e-5, bound=Bound.LATENCY)
_GPU_EIGH_CUBE = Operation("reducing an eigenproblem", gpu=6.5e-13, bound=Bound.FLOAT64)
_COMPONENT_ENTRY = Operation("finishing the components", serial=2.9e-8)
_TRANSFORM = Operation("setting up a transform", serial=7.6e-4, gpu=1.6e-3, bound=Bound.LATENCY)
_SCORE_BYTE = Operation("writing scores", 5e-11, 6e-11, 2.4e-11, Bound.MEMORY)

# With nearly dependent columns, the smallest eigenvalues need a refinement that takes about as
# long as three more decompositions. This is the geometric mean of the two outcomes.
_EIGHS_FOR_ALL_COMPONENTS = 2
_GRAM_COPIES = 4  # The matrix, its eigenvectors, and the eigensolver's workspace.
_MIN_TILE_BYTES_PER_THREAD = 4 << 20
# The statistics of sparse data cost as much as this many dense passes, on the CPU and on a GPU.
_SPARSE_MOMENT_PASSES = 4, 20


def summarize(source: Source) -> DataSummary:
    """Describe an input. Packed genotypes are used as they lie in their file, with no decoding."""
    data = DataSummary.from_source(source)
    if not isinstance(source, GenotypeSource):
        return data
    return replace(data, n_bytes=source.row_bytes * source.n_columns, is_file=False, is_packed=True)


def fit_job(params: PcaParams, data: DataSummary, wants_scores: bool = False) -> Job:
    """Return the work of `fit`, or of `fit_transform` if `wants_scores`."""
    count = fixed_count(params.resolve_n_components(data))
    # Asking for all components is costed as a full eigendecomposition.
    n_wanted = None if params.n_components is None else count
    n_scores = min(data.n_rows, data.n_columns) if count is None else count

    def work(data: DataSummary, machine: Machine) -> Work:
        fit = _fit_work(params, n_wanted, data, machine)
        if wants_scores:
            projection = _projection(machine.local_part(data), n_scores, machine)
            fit.phases["transform"] = _start_pass(data, machine) + projection
        return fit

    return Job(data, work, n_scores * data.dtype.itemsize if wants_scores else 0)


def partial_fit_job(batch: DataSummary) -> Job:
    """Return the work of `partial_fit` on one batch."""

    def work(data: DataSummary, machine: Machine) -> Work:
        dim = data.n_columns
        # A QR takes 2 m n² flops, and runs at about a tenth of the speed of a matrix product.
        qr = overheads.matmul(20 * (data.n_rows + dim) * dim**2, FLOAT64)
        solver = [qr, _PASS(4), *_eigh(dim, machine)]
        return _fit_phases(data, None, solver, _GRAM_COPIES * 8 * dim**2, machine)

    return Job(batch, work)


def transform_job(data: DataSummary, components: HostArray, n_outputs: int) -> Job:
    """Return the work of a pass that computes `n_outputs` values per row from a fitted model."""

    def work(data: DataSummary, machine: Machine) -> Work:
        projection = _projection(data, max(n_outputs, len(components)), machine)
        amounts = overheads.input_pass(data, machine) + projection
        return Work({"transform": amounts}, overheads.block_bytes(2 * data.n_bytes, machine))

    return Job(data, work, n_outputs * max(data.dtype.itemsize, components.itemsize))


def gram_bytes(data: DataSummary) -> int:
    """Return the memory that the Gram solver needs."""
    return _GRAM_COPIES * FLOAT64.itemsize * min(data.n_rows, data.n_columns) ** 2


def free_bytes(data: DataSummary, machine: Machine) -> float:
    """Return the memory that is left for a solver once the data is loaded."""
    shard = machine.local_part(data)
    is_resident = not overheads.is_streamed(shard, machine)
    return machine.capacity - is_resident * overheads.copied_bytes(shard, machine)


def lanczos_budget(data: DataSummary, n_wanted: int, machine: Machine) -> float:
    """Return the number of Lanczos steps that take as long as the Gram solver."""
    if not lanczos.BasisShape.of(n_wanted, data.is_packed).fits_in(data.n_columns):
        return 0
    if gram_bytes(data) > free_bytes(data, machine):
        return MAX_LANCZOS_BUDGET
    gram, step = _gram_solver(data, n_wanted, machine), _lanczos_step(data, n_wanted, machine)
    return min(machine.seconds(gram) / machine.seconds(step), MAX_LANCZOS_BUDGET)


def chebyshev_budget(dim: int, n_wanted: int, machine: Machine) -> float:
    """Return the number of Chebyshev products that take as long as a full eigendecomposition."""
    if not chebyshev.is_applicable(dim, n_wanted):
        return 0
    product = _chebyshev_product(dim, n_wanted, machine)
    return machine.seconds(_eigh(dim, machine)) / machine.seconds(product)


def _fit_work(params: PcaParams, n_wanted: int | None, data: DataSummary, machine: Machine) -> Work:
    """Cost the solver that a fit will choose, assuming well separated eigenvalues."""
    dim, allows_lanczos = data.n_columns, params.svd_solver in LANCZOS_SOLVERS
    budget = lanczos_budget(data, n_wanted, machine) if n_wanted and allows_lanczos else 0
    if n_wanted and params.svd_solver == "randomized":
        size = n_wanted + params.n_oversamples
        step = _normal_product(data, size, machine) + _orthogonalize(dim, size, 3 * size, machine)
        steps = repeat(params.n_power_iterations(n_wanted, min(data.n_rows, dim)) + 1, step)
        solver = [*steps, _HOST_BASIS_FLOP(20 * dim * size**2)]
        return _fit_phases(data, size, solver, 32 * dim * size, machine)
    if n_wanted and budget >= MIN_LANCZOS_BUDGET:
        step = _lanczos_step(data, n_wanted, machine)
        solver = repeat(_TYPICAL_LANCZOS_STEPS + n_wanted / 4, step)
        return _fit_phases(data, n_wanted, solver, 16 * dim * n_wanted, machine)
    solver = _gram_solver(data, n_wanted, machine)
    return _fit_phases(data, n_wanted, solver, gram_bytes(data), machine)


def _fit_phases(
    data: DataSummary, n_wanted: int | None, solver: list[Amount], n_bytes: float, machine: Machine
) -> Work:
    """Add the work that every fit does to a solver's, which needs `n_bytes` of memory."""
    shard = machine.local_part(data)
    n_passes = _SPARSE_MOMENT_PASSES[machine.is_gpu] if data.is_sparse else 1
    moments = _MOMENTS_BYTE(shard.n_bytes * n_passes, shard.n_stored / cpu.MIN_CELLS_PER_THREAD)
    reduction = overheads.allreduce(3, 56 * data.n_columns, machine)
    n_entries = data.n_columns * (n_wanted or min(data.n_rows, data.n_columns))
    phases = {
        "plan": overheads.validation(0),
        "load": overheads.input_pass(shard, machine),
        "statistics": [_STATISTICS(1), *_with_wakeups(moments, machine), *reduction],
        "solve": [_SOLVER_SETUP(1), _COMPONENT_ENTRY(n_entries), *solver],
    }
    n_bytes += overheads.block_bytes(shard.n_bytes, machine) * machine.is_gpu
    return Work(phases, n_bytes, machine.capacity - free_bytes(data, machine))


def _gram_solver(data: DataSummary, n_wanted: int | None, machine: Machine) -> list[Amount]:
    dim, is_wide = min(data.n_rows, data.n_columns), data.n_rows < data.n_columns
    card, shard, n_kept = machine.rates.card, machine.local_part(data), n_wanted or dim
    dtype = FLOAT64 if data.is_sparse or (card and has_fast_float64(card)) else data.dtype
    rows = data if is_wide else shard  # On a cluster, one worker forms all of AAᵀ.
    n_tiles = 1 + rows.n_cells * dtype.itemsize / (256e6 if machine.is_gpu else 32e6)
    amounts = _start_pass(data, machine) + _tiled(rows, 1.1 * rows.n_cells * dim, dtype, machine)
    amounts.append(_GRAM_ENTRY(n_tiles * dim**2))
    amounts += overheads.allreduce(2, 8 * data.n_columns * (n_kept if is_wide else dim), machine)
    if is_wide:
        amounts += overheads.allgather(n_tiles, data.n_cells * dtype.itemsize, machine)
        amounts += _start_pass(data, machine) + _product(shard, n_kept, 1, machine)
    if n_wanted and chebyshev_budget(dim, n_wanted, machine) >= MIN_CHEBYSHEV_BUDGET:
        product = _chebyshev_product(dim, n_wanted, machine)
        return amounts + repeat(_TYPICAL_CHEBYSHEV_PRODUCTS + n_wanted, product)
    return amounts + repeat(1 if n_wanted else _EIGHS_FOR_ALL_COMPONENTS, _eigh(dim, machine))


def _lanczos_step(data: DataSummary, n_wanted: int, machine: Machine) -> list[Amount]:
    """Cost an average step, in which the basis is half full."""
    shape = lanczos.BasisShape.of(n_wanted, data.is_packed)
    width, size = shape.width, shape.capacity // 2
    orthogonalization = _orthogonalize(data.n_columns, width, size, machine)
    return _normal_product(data, width, machine) + orthogonalization + _eigh(size, machine)


def _chebyshev_product(dim: int, n_wanted: int, machine: Machine) -> list[Amount]:
    """Cost one product of a filter, plus its part of the Rayleigh-Ritz steps between filters."""
    size, n_tests = chebyshev.subspace_size(n_wanted), 0.5 / chebyshev.PRODUCTS_PER_TEST
    flops = 2 * dim * size * (dim + 7 * n_tests * size)
    return [
        _FILTER_PRODUCT(1),
        _FILTER_BYTE(8 * dim * (dim + 10 * size), flops / MIN_FLOPS_PER_BLAS_THREAD),
        overheads.matmul(flops, FLOAT64, flops / MIN_FLOPS_PER_BLAS_THREAD),
        *repeat(3 * n_tests, _eigh(size, machine)),
    ]


def _orthogonalize(dim: int, n_vectors: int, basis_size: int, machine: Machine) -> list[Amount]:
    flops = 12 * dim * basis_size * n_vectors
    if machine.is_gpu and flops > 6 * lanczos.MAX_HOST_BASIS_WORK:
        return [_GPU_BASIS_STEP(1), overheads.matmul(flops, FLOAT64)]
    return [_HOST_BASIS_FLOP(flops)]


def _eigh(dim: int, machine: Machine) -> list[Amount]:
    if machine.is_gpu and dim >= MIN_GPU_EIGH_DIM:
        return [_GPU_EIGH_LINEAR(dim), _GPU_EIGH_CUBE(dim**3)]
    return [_EIGH_SQUARE(dim**2), _EIGH_CUBE(dim**3, dim**3 / MIN_FLOPS_PER_BLAS_THREAD)]


def _projection(data: DataSummary, n_vectors: int, machine: Machine) -> list[Amount]:
    n_bytes = data.n_rows * n_vectors * data.dtype.itemsize
    return [
        _TRANSFORM(1),
        *_product(data, n_vectors, 1, machine),
        _COMPONENT_ENTRY(data.n_columns * n_vectors / 8),
        _SCORE_BYTE(n_bytes, data.n_cells / cpu.MIN_CELLS_PER_THREAD),
    ]


def _normal_product(data: DataSummary, n_vectors: int, machine: Machine) -> list[Amount]:
    product = _product(machine.local_part(data), n_vectors, 2, machine)
    broadcast_and_reduce = overheads.allreduce(2, 16 * data.n_columns * n_vectors, machine)
    return _start_pass(data, machine) + product + broadcast_and_reduce


def _product(data: DataSummary, n_vectors: int, n_sides: int, machine: Machine) -> list[Amount]:
    """Cost A times some vectors. With two sides, Aᵀ then multiplies the result."""
    max_threads = data.n_stored / cpu.MIN_CELLS_PER_THREAD
    if data.is_packed:
        n_passes = n_sides * ceil_div(n_vectors, GENOTYPE_GROUP_WIDTH)
        return _with_wakeups(_PACKED_BYTE(n_passes * data.n_bytes, max_threads / 4), machine)
    if data.is_sparse:
        return [_SPARSE_BYTE(n_sides * data.n_stored * (12 + 8 * n_vectors), 4 * max_threads)]
    max_on_cpu = cpu.MAX_FUSED_VECTORS * (data.n_columns >= cpu.MIN_FUSED_ROW_LENGTH)
    if n_vectors <= (cuda.MAX_FUSED_VECTORS if machine.is_gpu else max_on_cpu):
        n_bytes = n_sides * data.n_bytes * round_up(n_vectors, 4) / 4
        return _with_wakeups(_FUSED_BYTE(n_bytes, max_threads), machine)
    return _tiled(data, 2 * n_sides * data.n_cells * max(n_vectors, 8), data.dtype, machine)


def _tiled(data: DataSummary, flops: float, dtype: DType, machine: Machine) -> list[Amount]:
    """Cost standardizing the data into tiles, and `flops` of BLAS work on them."""
    max_threads = data.n_cells * dtype.itemsize / _MIN_TILE_BYTES_PER_THREAD
    is_narrow = data.n_columns <= cpu.MAX_NARROW_COLUMNS
    return [
        *_with_wakeups(_TILED_BYTE(data.n_cells * dtype.itemsize, max_threads), machine),
        _TILED_ROW(data.n_rows * (not machine.is_gpu), max_threads),
        overheads.matmul(flops, dtype, max_threads if is_narrow else None),
    ]


def _start_pass(data: DataSummary, machine: Machine) -> list[Amount]:
    """Cost the overhead of a pass. Data that is streamed has to be read again."""
    shard = machine.local_part(data)
    is_read_again = overheads.is_streamed(shard, machine)
    return [_PASS(1), *(overheads.input_pass(shard, machine) if is_read_again else [])]


def _with_wakeups(amount: Amount, machine: Machine) -> list[Amount]:
    """Add the cost of waking the CPU threads that will do this work."""
    n_woken = machine.team_size(amount.max_threads) - 1
    return [amount] if machine.is_gpu else [amount, _THREAD_WAKEUP(n_woken)]
