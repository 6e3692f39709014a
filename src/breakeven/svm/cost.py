"""The work that SVMs take, for the choice of device."""

import math
from typing import NamedTuple

from breakeven.planner import traffic
from breakeven.planner.machine import Machine
from breakeven.planner.products import multiplying
from breakeven.planner.work import Amount, DataProfile, Limit, Operation, Work
from breakeven.svm.cpu.engine import LEAST_OWN_SHARE, LEAST_ROUND_SHARE
from breakeven.svm.duals import Kind
from breakeven.utils.arrays import FLOAT32, DType

# What one scattered add costs, beside a flop in a matrix product.
FLOPS_A_SCATTER = 100
# Other processes may want the host's memory, and a larger cache gains little.
MOST_HOST_STORE_BYTES, MOST_CACHE_BYTES = 2 << 30, 8 << 30
STORE_SHARE = 0.6  # of the memory that the data leaves
# Where a row serves no more variables than this, most products would never be read.
MOST_USES_TO_CACHE = 2
# On the host and on a GPU. Below these flops, that waste does not matter.
MOST_IDLE_FLOPS = 1e10, 1e12

_LOADING = Operation("setting up the SVM", serial=4.9e-4, gpu=1.6e-3, limit=Limit.LATENCY)
_LOADED_CELL = Operation("measuring X", serial=8.7e-9, gpu=3.8e-10, limit=Limit.MEMORY)
_CENTRED_CELL = Operation("centring X", serial=1.1e-8, gpu=4.1e-10, limit=Limit.MEMORY)
_SOLVING = Operation("setting up the solver", serial=5e-3, gpu=3.4e-3, limit=Limit.LATENCY)
_POSED_VARIABLE = Operation("laying out the problems", serial=1.4e-7)
_MODEL = Operation("collecting each model", serial=1e-3)
_PRODUCT = Operation("storing dot products", 1.8e-10, 1.4e-9, 5.4e-13, Limit.MEMORY)
_STEP = Operation("taking solver steps", 5.9e-8, 9.8e-8, 9.6e-9, Limit.ARITHMETIC)
_LONE_STEP = Operation("stepping through the longest problem", gpu=2.2e-6, limit=Limit.LATENCY)
_UPDATED_VALUE = Operation("updating gradients", 4.4e-9, 3e-11, 7.6e-13, Limit.MEMORY)
_SHARED_ROUND = Operation("sharing out rounds", serial=1.3e-5)
_CACHED_ROUND = Operation("filling the row cache", serial=3.3e-3, gpu=5e-4, limit=Limit.LATENCY)
_RETURN = Operation("keeping the model", serial=2.9e-4)
_RETURNED_CELL = Operation("copying support vectors", serial=5e-9, gpu=1.5e-11, limit=Limit.MEMORY)
_PREDICTION = Operation("setting up a decision", serial=3.6e-3, gpu=5.2e-3, limit=Limit.LATENCY)
_TILE_VALUE = Operation("applying the kernel", 4.7e-9, 8.5e-10, 1e-11, Limit.ARITHMETIC)
_WEIGHED_VALUE = Operation("weighing kernel values", 1e-10, 1.2e-11, 7.5e-12, Limit.MIXED)
_COEFFICIENT = Operation("reading the coefficients", serial=1.6e-8)
_DECISION = Operation("counting votes", serial=1.4e-8, gpu=1.4e-10, limit=Limit.MEMORY)
_EXAM = Operation("deciding on a fold", serial=7.8e-5, gpu=1e-3, limit=Limit.LATENCY)

# A problem's difficulty is not known beforehand. These are for classes that overlap.
_SUPPORT_SHARE, _MOST_FELT_C, _MOST_FELT_COLUMNS = 0.7, 100, 100
_STEPS_A_VARIABLE = {Kind.NU_SVC: 1.4, Kind.NU_SVR: 1.4, Kind.ONE_CLASS: 0.25}
_LEAST_SHARE_VALUES = 1 << 17
_READING_ROWS = 32  # Reading a vector takes as long as multiplying it by so many.


class Settings(NamedTuple):
    kind: Kind
    n_classes: int
    is_precomputed: bool
    Cs: tuple[float, ...]  # Each of these starts from the last one's solution.
    n_chains: float
    row_share: float
    most_steps: int  # for each C

    @property
    def n_pairs(self) -> int:
        return math.comb(self.n_classes, 2) or 1


def fit(settings: Settings, data: DataProfile, machine: Machine) -> Work:
    n_rows, n_classes = data.n_rows, max(settings.n_classes, 2)
    reading, data = traffic.reading(data, machine), _features(data, settings.is_precomputed)
    n_variables = 2 * n_rows * settings.row_share / n_classes
    n_problems = settings.n_chains * settings.n_pairs
    n_steps = min(_steps(settings, data) * n_variables, len(settings.Cs) * settings.most_steps)
    set_size = min(max(n_variables / 32, 256 if machine.is_gpu else 128), 1024)
    n_rounds, all_variables = 10 + 2 * n_steps / set_size, n_problems * n_variables
    alone = min(machine.by_turns(max(n_problems, 1)), all_variables / LEAST_OWN_SHARE)
    together = max(alone, machine.team(all_variables / LEAST_ROUND_SHARE))
    shares_rounds = together >= 2 * alone and not machine.is_gpu

    held_bytes = traffic.copied_bytes(data, machine) + 4 * min(data.n_cells, 6 * data.n_stored)
    room = STORE_SHARE * max(machine.capacity - held_bytes, 0)
    room = room if machine.is_gpu else min(room, MOST_HOST_STORE_BYTES)
    is_reused = len(settings.Cs) * all_variables > MOST_USES_TO_CACHE * n_rows
    is_cheap = n_rows**2 * _flops_a_product(data) < MOST_IDLE_FLOPS[machine.is_gpu]
    is_whole = (is_reused or is_cheap) and 4 * (2 * n_rows / n_classes) ** 2 < room
    n_read_rows = min(_SUPPORT_SHARE * n_rows, n_problems * (2 * n_steps + set_size))
    n_products = n_rows * (n_rows if is_whole else n_read_rows * max(settings.n_chains, 1) ** 0.5)
    solving = [
        _SOLVING(1),
        _CENTRED_CELL(data.n_stored),
        _POSED_VARIABLE(all_variables),
        _MODEL(settings.n_chains * len(settings.Cs)),
        _PRODUCT(n_products, n_products / _LEAST_SHARE_VALUES),
        _products(n_products / (2 if is_whole else 1), data, FLOAT32),  # by symmetry, or halves
        _STEP(n_problems * n_steps * set_size / 128, alone),
        _LONE_STEP(n_steps),
        _UPDATED_VALUE(all_variables * n_steps, together),
        _SHARED_ROUND(n_rounds * (machine.team(together) - 1) * shares_rounds),
        _CACHED_ROUND(n_rounds * (not is_whole)),
    ]
    n_returned = _SUPPORT_SHARE * data.n_stored
    phases = {
        "plan": traffic.checking(n_rows),
        "load": [*reading, _LOADING(1), _LOADED_CELL(data.n_stored)],
        "solve": solving,
        "return": [
            _RETURN(1),
            _RETURNED_CELL(n_returned),
            *traffic.download(8 * n_returned * machine.is_gpu),
        ],
    }
    store_bytes = min(4 * n_rows**2, room, math.inf if is_whole else MOST_CACHE_BYTES)
    wave_bytes = min(48 * all_variables + n_problems * 4 * set_size**2 * machine.is_gpu, 2 << 30)
    return Work(phases, held_bytes / 0.7 + 4 * 128 * n_rows, store_bytes + wave_bytes)


def sweep(settings: Settings, data: DataProfile, machine: Machine) -> Work:
    """The models stay on the device, and are scored from the products that are there."""
    work, n_models = fit(settings, data, machine), settings.n_chains * len(settings.Cs)
    n_tested = n_models * data.n_rows * (1 - settings.row_share)
    n_values = n_tested * _SUPPORT_SHARE * data.n_rows * settings.row_share
    del work.phases["return"]
    work.phases["score"] = [
        traffic.SCORE(n_models),
        _EXAM(n_models),
        *_deciding(n_values, n_values / n_models, settings.n_classes),
        _DECISION(n_tested * settings.n_pairs),
    ]
    return work


def predict(
    n_vectors: int, n_classes: int, is_precomputed: bool, data: DataProfile, machine: Machine
) -> Work:
    reading, data = traffic.reading(data, machine), _features(data, is_precomputed)
    n_values, vectors = data.n_rows * n_vectors, data.with_rows(n_vectors)
    amounts = [
        *reading,
        _PREDICTION(1),
        _CENTRED_CELL(data.n_stored + vectors.n_stored * machine.is_gpu),
        *traffic.upload(8 * vectors.n_stored * machine.is_gpu),
        _COEFFICIENT(n_vectors * (n_classes - 1)),
        _products(n_values + _READING_ROWS * n_vectors, data, data.dtype),
        *_deciding(n_values * data.dtype.itemsize / 4, n_values, n_classes),
        _DECISION(data.n_rows * (math.comb(n_classes, 2) or 1)),
    ]
    tile_bytes = traffic.block_bytes(8 * (n_values + data.n_stored), machine)
    return Work({"predict": amounts}, 16 * vectors.n_stored + tile_bytes)


def _features(data: DataProfile, is_precomputed: bool) -> DataProfile:
    """A given kernel is not kept. Picking a value from it costs as much as a short product."""
    if not is_precomputed:
        return data
    return DataProfile.of_shape(data.n_rows, FLOPS_A_SCATTER // 2, data.dtype)


def _steps(settings: Settings, data: DataProfile) -> float:
    """For each variable of a problem, over its whole chain. Few columns make a harder one."""
    narrowness = max(_MOST_FELT_COLUMNS / data.n_columns, 1) ** 0.25
    cold = [min(C, _MOST_FELT_C) ** 0.45 for C in settings.Cs]
    return _STEPS_A_VARIABLE.get(settings.kind, 0.8) * narrowness * (sum(cold) + max(cold)) / 2


def _deciding(n_values: float, at_once: float, n_classes: int) -> list[Amount]:
    threads = at_once / _LEAST_SHARE_VALUES
    return [_TILE_VALUE(n_values, threads), _WEIGHED_VALUE(n_values * (n_classes - 1), threads)]


def _products(count: float, data: DataProfile, dtype: DType) -> Amount:
    return multiplying(count * _flops_a_product(data), dtype)


def _flops_a_product(data: DataProfile) -> float:
    shared_columns = (data.n_stored / data.n_rows) ** 2 / data.n_columns
    return min(2 * data.n_columns, FLOPS_A_SCATTER * (1 + shared_columns))
