"""The work that SVMs take, from which the planner chooses a device.

The limits on the kernel cache are here too, since the solver and its cost must agree on them.
"""

import math
from typing import NamedTuple

from breakeven.planner import overheads
from breakeven.planner.machine import Machine
from breakeven.planner.work import Amount, Bound, DataSummary, Operation, Work
from breakeven.svm.cpu.backend import MIN_INTER_VARIABLES, MIN_INTRA_VARIABLES
from breakeven.svm.params import SvmType
from breakeven.utils.arrays import FLOAT32, DType

# One scattered add takes as long as this many flops of a dense matrix product.
FLOPS_PER_SCATTER = 100
# The kernel cache may take this fraction of the memory that the data leaves.
CACHE_FRACTION = 0.6
# Other processes may want the host's memory, and a larger ring of recent rows gains little.
_MIN_HOST_LIMIT, _HOST_BYTES_PER_THREAD, MAX_RING_BYTES = 2 << 30, 1 << 29, 8 << 30
# If no more variables than this share a row, most of a full cache would never be read.
_MAX_USES_FOR_RING = 2
# That waste does not matter below this many flops, on the CPU and on a GPU.
_NEGLIGIBLE_FLOPS = 1e10, 1e12

_LOADING = Operation("setting up the SVM", serial=4.9e-4, gpu=1.6e-3, bound=Bound.LATENCY)
_LOADED_CELL = Operation("measuring X", serial=8.7e-9, gpu=3.8e-10, bound=Bound.MEMORY)
_CENTRED_CELL = Operation("centring X", serial=1.1e-8, gpu=4.1e-10, bound=Bound.MEMORY)
_SOLVING = Operation("setting up the solver", serial=5e-3, gpu=3.4e-3, bound=Bound.LATENCY)
_VARIABLE = Operation("laying out the problems", serial=1.4e-7)
_MODEL = Operation("collecting each model", serial=1e-3)
_STORED_DOT = Operation("storing dot products", 1.8e-10, 1.4e-9, 5.4e-13, Bound.MEMORY)
_STEP = Operation("taking solver steps", 5.9e-8, 9.8e-8, 9.6e-9, Bound.ARITHMETIC)
_SERIAL_STEP = Operation("stepping through the longest problem", gpu=2.2e-6, bound=Bound.LATENCY)
_GRADIENT_TERM = Operation("updating gradients", 4.4e-9, 3e-11, 7.6e-13, Bound.MIXED)
_SHARED_ROUND = Operation("sharing out rounds", serial=1.3e-5)
_RING_ROUND = Operation("filling the row cache", serial=3.3e-3, gpu=5e-4, bound=Bound.LATENCY)
_RETURN = Operation("keeping the model", serial=2.9e-4)
_RETURNED_CELL = Operation("copying support vectors", serial=5e-9, gpu=1.5e-11, bound=Bound.MEMORY)
_PREDICTION = Operation("setting up a decision", serial=3.6e-3, gpu=5.2e-3, bound=Bound.LATENCY)
_KERNEL_VALUE = Operation("applying the kernel", 4.7e-9, 8.5e-10, 1e-11, Bound.ARITHMETIC)
_KERNEL_TERM = Operation("weighing kernel values", 1e-10, 1.2e-11, 7.5e-12, Bound.MIXED)
_COEFFICIENT = Operation("reading the coefficients", serial=1.6e-8)
_VOTE = Operation("counting votes", serial=1.4e-8, gpu=1.4e-10, bound=Bound.MEMORY)
_EVAL_SET = Operation("deciding on a fold", serial=7.8e-5, gpu=1e-3, bound=Bound.LATENCY)

# A problem's difficulty is not known beforehand. These figures are for classes that overlap.
_SUPPORT_FRACTION = 0.7
_STEPS_PER_VARIABLE = {
    SvmType.EPSILON_SVR: 1.2,
    SvmType.NU_SVC: 1.4,
    SvmType.NU_SVR: 1.4,
    SvmType.ONE_CLASS: 0.25,
}
_SATURATING_C, _SATURATING_COLUMNS = 100, 100  # Beyond these, the steps no longer change.
_MIN_VALUES_PER_THREAD = 1 << 17
_ROWS_PER_READ = 32  # Reading a support vector takes as long as multiplying it by this many rows.


def max_host_cache_bytes(n_threads: int, free_bytes: float) -> float:
    """A fit that has many of the host's cores may take more of its memory too."""
    return max(min(_HOST_BYTES_PER_THREAD * n_threads, free_bytes / 4), _MIN_HOST_LIMIT)


def full_cache_pays(uses_per_row: float, gram_flops: float, is_gpu: bool) -> bool:
    """Whether to compute the whole Gram matrix, if it fits, and not just the rows that are read."""
    return uses_per_row > _MAX_USES_FOR_RING or gram_flops < _NEGLIGIBLE_FLOPS[is_gpu]


class SvmTrainingCost(NamedTuple):
    """The cost model of one fit, or of a search's fits."""

    svm_type: SvmType
    n_classes: int
    is_precomputed: bool
    Cs: tuple[float, ...]  # the values of C along each warm-start chain
    n_chains: float
    training_fraction: float  # of the rows
    max_steps: int  # for each C

    @property
    def n_pairs(self) -> int:
        return math.comb(self.n_classes, 2) or 1

    def fit(self, data: DataSummary, machine: Machine) -> Work:
        reading, data = overheads.input_pass(data, machine), _as_features(data, self.is_precomputed)
        points_bytes = 4 * min(data.n_cells, 6 * data.n_stored)
        data_bytes = overheads.copied_bytes(data, machine) + points_bytes
        max_cache_bytes = CACHE_FRACTION * max(machine.capacity - data_bytes, 0)
        if not machine.is_gpu:
            max_cache_bytes = min(
                max_cache_bytes, max_host_cache_bytes(machine.threads, machine.capacity)
            )
        solving, solver_bytes = self._solve(data, machine, max_cache_bytes)
        n_returned = _SUPPORT_FRACTION * data.n_stored
        download = overheads.download(8 * n_returned * machine.is_gpu)
        phases = {
            "plan": overheads.validation(data.n_rows),
            "load": [*reading, _LOADING(1), _LOADED_CELL(data.n_stored)],
            "solve": solving,
            "return": [_RETURN(1), _RETURNED_CELL(n_returned), *download],
        }
        # At the least, the data must fit in 70% of the memory, beside a cache of 128 rows.
        return Work(phases, data_bytes / 0.7 + 4 * 128 * data.n_rows, solver_bytes)

    def sweep(self, data: DataSummary, machine: Machine) -> Work:
        """A search's models stay on the device, and are scored from the kernel cache."""
        work, n_models = self.fit(data, machine), self.n_chains * len(self.Cs)
        n_scored = n_models * data.n_rows * (1 - self.training_fraction)
        n_values = n_scored * _SUPPORT_FRACTION * data.n_rows * self.training_fraction
        del work.phases["return"]
        work.phases["score"] = [
            overheads.SCORE(n_models),
            _EVAL_SET(n_models),
            *_kernel_terms(n_values, n_values / n_models, self.n_classes),
            _VOTE(n_scored * self.n_pairs),
        ]
        return work

    def _solve(
        self, data: DataSummary, machine: Machine, max_cache_bytes: float
    ) -> tuple[list[Amount], float]:
        """The solver's work, and the memory that it would like to have."""
        n_rows, n_classes, n_Cs = data.n_rows, max(self.n_classes, 2), len(self.Cs)
        size = 2 * n_rows * self.training_fraction / n_classes  # of one problem, in variables
        n_problems = self.n_chains * self.n_pairs * machine.fraction
        n_steps = min(self._steps_per_variable(data) * size, n_Cs * self.max_steps)
        set_size = min(max(size / 32, 256 if machine.is_gpu else 128), 1024)
        n_rounds, n_variables = 10 + 2 * n_steps / set_size, n_problems * size
        # These are the two ways in which `CpuSvmBackend` can use threads.
        busy_threads = machine.mean_busy_threads(max(n_problems, 1))
        inter_threads = min(busy_threads, n_variables / MIN_INTER_VARIABLES)
        intra_threads = max(inter_threads, machine.team_size(n_variables / MIN_INTRA_VARIABLES))
        shares_rounds = intra_threads >= 2 * inter_threads and not machine.is_gpu

        gram_flops = n_rows**2 * _flops_per_dot(data)
        is_full = full_cache_pays(n_Cs * n_variables / n_rows, gram_flops, machine.is_gpu)
        is_full &= 4 * (2 * n_rows / n_classes) ** 2 < max_cache_bytes
        n_read_rows = min(_SUPPORT_FRACTION * n_rows, n_problems * (2 * n_steps + set_size))
        n_dots: float = n_rows * (n_rows if is_full else n_read_rows * max(self.n_chains, 1) ** 0.5)
        if is_full and 4 * n_rows**2 > max_cache_bytes:
            n_dots *= machine.fraction  # A worker computes only the submatrices of its problems.
        amounts = [
            _SOLVING(1),
            _CENTRED_CELL(data.n_stored),
            _VARIABLE(n_variables),
            _MODEL(self.n_chains * n_Cs),
            _STORED_DOT(n_dots, n_dots / _MIN_VALUES_PER_THREAD),
            # A full matrix costs half, by symmetry on the CPU and by tensor cores on a GPU.
            _dot_products(n_dots / (2 if is_full else 1), data, FLOAT32),
            _STEP(n_problems * n_steps * set_size / 128, inter_threads),
            _SERIAL_STEP(n_steps),
            _GRADIENT_TERM(n_variables * n_steps, intra_threads),
            _SHARED_ROUND(n_rounds * (machine.team_size(intra_threads) - 1) * shares_rounds),
            _RING_ROUND(n_rounds * (not is_full)),
        ]
        cache_bytes = min(4 * n_rows**2, max_cache_bytes, math.inf if is_full else MAX_RING_BYTES)
        batch_bytes = min(48 * n_variables + n_problems * 4 * set_size**2 * machine.is_gpu, 2 << 30)
        return amounts, cache_bytes + batch_bytes

    def _steps_per_variable(self, data: DataSummary) -> float:
        """The steps of a whole chain. A larger C is harder, and the more so with few columns."""
        exponent = 0.45 + 0.1 * math.log(max(_SATURATING_COLUMNS / data.n_columns, 1))
        cold = [min(C, _SATURATING_C) ** (exponent if C > 1 else 0.45) for C in self.Cs]
        # Warm starts cost something between the hardest C alone and a cold start of each.
        chain = (sum(cold) + max(cold)) / 2
        overlap = (2 / max(self.n_classes, 2)) ** 0.25  # Among many classes, most pairs lie apart.
        return _STEPS_PER_VARIABLE.get(self.svm_type, 0.8) * overlap * chain


class SvmPredictionCost(NamedTuple):
    """The cost model of a fitted SVM's decision function."""

    n_vectors: int
    n_classes: int
    is_precomputed: bool

    def predict(self, data: DataSummary, machine: Machine) -> Work:
        reading, data = overheads.input_pass(data, machine), _as_features(data, self.is_precomputed)
        n_values, vectors = data.n_rows * self.n_vectors, data.with_rows(self.n_vectors)
        amounts = [
            *reading,
            _PREDICTION(1),
            _CENTRED_CELL(data.n_stored + vectors.n_stored * machine.is_gpu),
            *overheads.upload(8 * vectors.n_stored * machine.is_gpu),
            _COEFFICIENT(self.n_vectors * (self.n_classes - 1)),
            _dot_products(n_values + _ROWS_PER_READ * self.n_vectors, data, data.dtype),
            *_kernel_terms(n_values * data.dtype.itemsize / 4, n_values, self.n_classes),
            _VOTE(data.n_rows * math.comb(self.n_classes, 2)),
        ]
        tile_bytes = overheads.block_bytes(8 * (n_values + data.n_stored), machine)
        return Work({"predict": amounts}, 16 * vectors.n_stored + tile_bytes)


def _as_features(data: DataSummary, is_precomputed: bool) -> DataSummary:
    """Model a precomputed kernel as short rows, since looking up a value costs about as much."""
    if not is_precomputed:
        return data
    return DataSummary.from_shape(data.n_rows, FLOPS_PER_SCATTER // 2, data.dtype)


def _kernel_terms(n_values: float, values_per_call: float, n_classes: int) -> list[Amount]:
    threads = values_per_call / _MIN_VALUES_PER_THREAD
    return [_KERNEL_VALUE(n_values, threads), _KERNEL_TERM(n_values * (n_classes - 1), threads)]


def _dot_products(count: float, data: DataSummary, dtype: DType) -> Amount:
    return overheads.matmul(count * _flops_per_dot(data), dtype)


def _flops_per_dot(data: DataSummary) -> float:
    common_columns = (data.n_stored / data.n_rows) ** 2 / data.n_columns
    return min(2 * data.n_columns, FLOPS_PER_SCATTER * (1 + common_columns))
