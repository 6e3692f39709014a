"""Sequential minimal optimisation (SMO) within working sets, for a batch of binary problems.

Each problem is to maximise r'alpha - alpha'K alpha / 2, within bounds and at a fixed sum of alpha.
Its gradient is g = r - K alpha. dual.py gives r and the bounds, and relates the signs to LIBSVM's.

Optimality. Let I_up be the variables that can still rise, and I_low those that can still fall. A
problem has converged once LIBSVM's measure is below the tolerance:

    gap = max(g[I_up]) - min(g[I_low])

A step raises one variable, `up`, and lowers another, `low`, by the same amount. The pair comes from
second-order working-set selection (Fan, Chen and Lin, 2005):

    up         the variable in I_up with the highest gradient
    curvature  K[up, up] + K[low, low] - 2 K[up, low]
    low        the variable in I_low, with a gradient below g[up], for which
               (g[up] - g[low])^2 / curvature is largest
    step       (g[up] - g[low]) / curvature, or less if a bound is in the way

For example, take one row of each class, K the identity and C = 10. At alpha = (0, 0) the gradient
is (1, -1), so the gap and the curvature are both 2. A step of 1 gives alpha = (1, -1), where the
gradient is (0, 0) and the problem is solved. With two constraints, each has a gap of its own, and
a pair comes from within one.

A round takes many steps for one pass over all variables, as ThunderSVM does. Its three stages have
files of the same names in cpu/ and cuda/:

    working_set   measures the gap, and selects up to 1,024 variables, mostly strong violators
    subproblem    takes steps among those alone, until their own gap has shrunk to a fifth
    gradient      applies the changes in alpha to the gradient of every variable

On the CPU, a working set that holds its whole problem is solved much further in its one round.

Steps use the float type of the dot products. Alpha and the gradient stay in float64, so each round
corrects the rounding of the last, and nothing drifts.
"""

from functools import partial

from breakeven.svm import shrinking
from breakeven.svm.backend import make_backend
from breakeven.svm.kernel_cache import KernelCache
from breakeven.svm.structs import SmoBatch, Status
from breakeven.utils.arrays import HostArray


def run_smo(batch: SmoBatch, cache: KernelCache, may_shrink: bool) -> HostArray:
    """Run rounds until no problem is active, and return the state of all the problems.

    `batch.problems` is on the host. The other arrays are on the device, and are changed in place.
    `may_shrink` says that there is memory to spare for shrinking.py's copies of the points.
    """
    memory = cache.points.memory
    if cache.is_full:
        batch = batch._replace(set_slots=batch.set_rows)
    backend = make_backend(batch, cache.dot_products, memory)
    if cache.is_full:
        backend.run_to_end()
        return backend.fetch_problems()
    is_one_large = len(batch.problems) == 1 and len(batch.rows) >= shrinking.MIN_VARIABLES
    shrinker = shrinking.Shrinker(batch, cache) if may_shrink and is_one_large else None
    # Between the stages of each round, the host computes the rows that the cache lacks.
    while True:
        backend.select_working_sets()
        problems = backend.fetch_problems()
        if not (problems["status"] <= Status.RUNNING).any():
            return problems
        if shrinker and (is_active := shrinker.find_active(problems)) is not None:
            shrinker.solve(problems, is_active, partial(run_smo, may_shrink=True))
            backend = make_backend(batch._replace(problems=problems), cache.dot_products, memory)
            continue
        memory.copy_into(cache.load_rows(memory.to_host(batch.set_rows)), batch.set_slots)
        backend.solve_and_update()
