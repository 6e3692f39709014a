"""The linear SVMs' cost model. The planner uses it to choose a device, and a fit its method."""

import math

from breakeven.planner import overheads
from breakeven.planner.job import Job
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, Bound, DataSummary, Operation, Work, repeat
from breakeven.svm.linear.blocks import BYTES_PER_ROW
from breakeven.svm.linear.cpu.backend import MIN_CELLS_PER_THREAD
from breakeven.svm.linear.directions import MIN_STEP_BUDGET
from breakeven.svm.linear.params import Objective, SolverPlan
from breakeven.utils.arrays import FLOAT64

_PASS = Operation("starting linear SVM passes", serial=6e-5, gpu=1.5e-4, bound=Bound.LATENCY)
_DENSE_CELL = Operation("multiplying dense rows", 4e-10, 0.0, 4e-12, Bound.MEMORY)
_SPARSE_CELL = Operation("multiplying rows of CSR", 1.2e-9, 0.0, 2e-11, Bound.MEMORY)
_ROW = Operation("evaluating losses", 3e-9, 0.0, 2e-11, Bound.MEMORY)
_HOST_ENTRY = Operation("updating weight vectors", serial=1.5e-9)
_CHOLESKY_FLOP = Operation("factoring Hessians", serial=5e-11)

# The typical Newton iterations for a smooth objective and for one with kinks, and the typical steps
# of conjugate gradients in each.
_SMOOTH_ITERATIONS, _KINKED_ITERATIONS, _TYPICAL_STEPS = 9, 40, 15
_DESCENT_READS = 40  # Coordinate descent typically reads a cell this many times.
# With ‖w‖₁ and no Hessian, both methods take this many times as much work.
_L1_NEWTON_FACTOR, _L1_DESCENT_FACTOR = 15, 8
_WARM_START_FRACTION = 0.6
_ACTIVE_FRACTION = 0.5
_MAX_MATRIX_COLUMNS, _MIN_WIDE_COLUMNS = 6000, 200
# BLAS multiplies this many times as fast as a pass over dense rows, and over sparse ones.
_BLAS_SPEEDUP = 10, 30
_VECTORS_PER_PROBLEM, _MATRICES_PER_PROBLEM = 16, 4
_MIN_DESCENT_BUDGET = 100
_SQUARED_DESCENT_PASSES, _HINGE_DESCENT_PASSES, _DESCENT_PASSES_BESIDE_CHOLESKY = 1500, 5000, 300
_L1_DESCENT_PASSES = 30_000
_MEMORY_FRACTION = 0.3
_MAX_BATCH_SIZE = 4096


def plan_solver(data: DataSummary, n_problems: int, free_bytes: float) -> SolverPlan:
    dim, room = data.n_columns + 1, _MEMORY_FRACTION * free_bytes
    n_bytes, matrix_bytes = _problem_bytes(data), 8 * _MATRICES_PER_PROBLEM * dim * dim
    is_wide = data.n_columns >= max(data.n_rows, _MIN_WIDE_COLUMNS)
    if is_wide or dim > _MAX_MATRIX_COLUMNS or matrix_bytes > room:
        budget = math.inf
    else:
        # A whole fit forms about two Hessians, by updates, but it factors one in every iteration.
        products = 2 * data.n_rows * dim * dim / _SMOOTH_ITERATIONS + dim**3 / 3
        budget = products / _BLAS_SPEEDUP[data.is_sparse] / (2 * data.n_stored + 10 * dim)
        n_bytes += matrix_bytes + 8 * data.n_rows
    batch_size = max(1, min(int(room // n_bytes), n_problems, _MAX_BATCH_SIZE))
    return SolverPlan(batch_size, budget, data.n_rows, is_wide)


def descent_passes(objective: Objective, plan: SolverPlan) -> int:
    """The passes that coordinate descent may take, which is about what Newton's method would cost.

    It is 0 where Newton's method is likely to end first.
    """
    if objective.has_l1_penalty:
        return _L1_DESCENT_PASSES * (plan.step_budget == math.inf)
    if objective.is_squared:
        return _SQUARED_DESCENT_PASSES * plan.is_wide
    if plan.step_budget == math.inf:
        return _HINGE_DESCENT_PASSES
    return _DESCENT_PASSES_BESIDE_CHOLESKY * (plan.step_budget > _MIN_DESCENT_BUDGET)


def fit_job(data: DataSummary, objective: Objective, n_problems: float, n_Cs: int = 1) -> Job:
    """Return the work of solving the problems for each C in turn."""
    is_smooth = objective.is_squared and not objective.has_l1_penalty
    n_iterations = _SMOOTH_ITERATIONS if is_smooth else _KINKED_ITERATIONS
    n_fits = 1 + _WARM_START_FRACTION * (n_Cs - 1)

    def work(data: DataSummary, machine: Machine) -> Work:
        shard, dim = machine.local_part(data), data.n_columns + 1

        def row_pass(n_reads: float) -> list[Amount]:
            amounts = _product(shard, n_reads * n_problems)
            amounts += [_HOST_ENTRY(8 * dim * n_problems)]
            amounts += overheads.allreduce(2, 16 * dim * n_problems, machine)
            is_read_again = overheads.is_streamed(shard, machine)
            return amounts + (overheads.input_pass(shard, machine) if is_read_again else [])

        losses = [_PASS(1), _ROW(shard.n_rows * n_problems), *overheads.allreduce(2, 0, machine)]
        iteration = row_pass(1) + row_pass(_ACTIVE_FRACTION) + repeat(3, losses)
        solver = []
        plan = plan_solver(data, 1, machine.capacity)
        if plan.step_budget < MIN_STEP_BUDGET:
            solver.append(overheads.matmul(shard.n_rows * dim * dim * (1 + n_problems), FLOAT64))
            iteration += [_PASS(3 * n_problems), _HOST_ENTRY(4 * shard.n_rows * n_problems)]
            iteration += [_CHOLESKY_FLOP(n_problems * dim**3 / 3)]
            iteration += overheads.allreduce(2, 8 * dim * dim * n_problems, machine)
        else:
            iteration += repeat(_TYPICAL_STEPS, row_pass(2 * _ACTIVE_FRACTION))
        is_matrix_free_l1 = objective.has_l1_penalty and plan.step_budget == math.inf
        solver += repeat(n_iterations * (_L1_NEWTON_FACTOR if is_matrix_free_l1 else 1), iteration)
        if not machine.is_gpu and machine.n_workers == 1 and descent_passes(objective, plan):
            cell = _SPARSE_CELL if data.is_sparse else _DENSE_CELL
            n_reads = _DESCENT_READS * (_L1_DESCENT_FACTOR if is_matrix_free_l1 else 1)
            solver = [cell(n_reads * data.n_stored * n_problems, n_problems)]
        phases = {
            "plan": overheads.validation(data.n_rows),
            "load": overheads.input_pass(shard, machine) + _product(shard, 1),
            "solve": repeat(n_fits, solver),
        }
        n_bytes = _problem_bytes(shard) + overheads.block_bytes(shard.n_bytes, machine)
        return Work(phases, n_bytes, overheads.copied_bytes(shard, machine))

    return Job(data, work, target_bytes_per_row=16)


def prediction_job(data: DataSummary, n_problems: int) -> Job:
    def work(data: DataSummary, machine: Machine) -> Work:
        amounts = overheads.input_pass(data, machine) + _product(data, n_problems)
        amounts += [_PASS(3), _ROW(data.n_rows * n_problems)]
        return Work({"predict": amounts}, overheads.block_bytes(2 * data.n_bytes, machine))

    return Job(data, work, 8 * n_problems)


def _product(data: DataSummary, n_vectors: float) -> list[Amount]:
    n_cells, cell = data.n_stored * n_vectors, _SPARSE_CELL if data.is_sparse else _DENSE_CELL
    return [_PASS(1), cell(n_cells, n_cells / MIN_CELLS_PER_THREAD)]


def _problem_bytes(data: DataSummary) -> int:
    return BYTES_PER_ROW * data.n_rows + 8 * _VECTORS_PER_PROBLEM * (data.n_columns + 1)
