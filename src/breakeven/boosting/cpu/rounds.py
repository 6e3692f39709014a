"""The CPU's loop over boosting rounds, which a team of threads runs without returning to Python."""

from breakeven.boosting.cpu.columns import choose_columns
from breakeven.boosting.cpu.gradients import compute_gradients, compute_log_sum_exp
from breakeven.boosting.cpu.growth import count_pending, finish_tree, init_root, plan_step, tree_of
from breakeven.boosting.cpu.histograms import build_histograms
from breakeven.boosting.cpu.losses import sum_losses
from breakeven.boosting.cpu.partition import partition, sample_rows
from breakeven.boosting.cpu.predictions import update_predictions
from breakeven.boosting.cpu.refit import refit_leaves, restore_monotonicity
from breakeven.boosting.cpu.sparse_index import SparseIndex
from breakeven.boosting.cpu.sparse_splits import find_sparse_splits
from breakeven.boosting.cpu.splits import find_splits
from breakeven.boosting.cpu.structs import CpuFit, RoundBatch, TreeBatch
from breakeven.boosting.structs import N_BUCKETS, N_EXPONENTS
from breakeven.cpu.intrinsics import atomic_add
from breakeven.cpu.jit import compiled, compiled_helper, compiled_inline
from breakeven.cpu.team import Member, barrier, static_range


@compiled
def run_rounds(
    member: Member, fit: CpuFit, thread_fit: CpuFit, sparse: SparseIndex | None, rounds: RoundBatch
) -> None:
    """Run a batch of rounds. With none to run, only sum the losses.

    Either the team grows each tree together, and `thread_fit` is `fit`, or each thread grows some
    of a round's trees alone. In the first case a thread keeps the same range of rows for gradients,
    predictions and losses, so those steps need no barrier between them.

    If `sparse` is None, Numba compiles no code for sparse input.
    """
    params, n_sampled = fit.params, thread_fit.workspace.n_sampled
    (n_rounds, n_trees, _), max_trees = rounds.tree_columns.shape, thread_fit.capacity.max_trees
    grower = Member(0, 1, member.counters) if rounds.claims else member
    # A stepwise fit brings its own gradients, and asks for the losses when it wants them.
    evaluates = not (params.is_stepwise and n_rounds)
    if evaluates:
        compute_log_sum_exp(member, fit)
    for index in range(max(n_rounds, 1)):
        round_ = rounds.first_round + index
        resamples = n_sampled[0] < 0 or (params.samples_rows and not rounds.first_output)
        if n_rounds and resamples and not sample_rows(grower, thread_fit, round_):
            return
        if rounds.claims and not barrier(member):
            return
        for turn in range(0, n_trees if n_rounds else 0, max_trees):
            first = atomic_add(rounds.claims + 8 * index, 1) if rounds.claims else turn
            if first >= n_trees:
                break
            columns, trees = rounds.tree_columns[index][first:], rounds.trees[index][first:]
            output, size = rounds.first_output + first, min(max_trees, n_trees - first)
            batch = TreeBatch(round_, output, size, n_sampled[0], rounds.settings, columns, trees)
            if not (
                _init_trees(grower, thread_fit, batch)
                and _grow_trees(grower, thread_fit, sparse, batch)
                and _apply_trees(grower, thread_fit, sparse, batch)
            ):
                return
        if rounds.claims and not barrier(member):
            return
        if evaluates and n_rounds:
            compute_log_sum_exp(member, fit)
        if (
            evaluates
            and params.measures_losses
            and not sum_losses(member, fit, rounds.losses[index])
        ):
            return


@compiled_helper
def _init_trees(member: Member, fit: CpuFit, batch: TreeBatch) -> bool:
    """Give each tree its gradients, its rows and its root."""
    init_rows(member, fit, batch)
    if not barrier(member):
        return False
    counts, totals = fit.workspace.exponent_counts, fit.workspace.integers[member.rank]
    for tree in range(member.rank, batch.n_trees, member.size):
        totals[:] = 0
        for rank in range(member.size):
            even, odd = counts[rank, tree, 0], counts[rank, tree, 1]
            for i in range(2 * N_EXPONENTS):
                totals[i] += even[i] + odd[i]
        init_root(fit, batch, tree, totals)
    return barrier(member)


@compiled_inline
def init_rows(member: Member, fit: CpuFit, batch: TreeBatch) -> None:
    """Compute each tree's gradients, and fill its list of rows with the round's sample."""
    start, stop = static_range(member, batch.n_sampled, 1)
    for tree in range(batch.n_trees):
        counts = fit.workspace.exponent_counts[member.rank, tree]
        counts[:] = 0
        for output in range(tree, tree + fit.params.leaf_size):
            compute_gradients(member, fit, batch.first_output + output, counts)
        sampled, rows = fit.workspace.sampled[0][start:stop], fit.state.rows[tree, 0][start:]
        for position in range(len(sampled)):
            rows[position] = sampled[position]


@compiled_helper
def _grow_trees(member: Member, fit: CpuFit, sparse: SparseIndex | None, batch: TreeBatch) -> bool:
    """Take steps of growth until no tree has a pending node."""
    while True:
        choose_columns(member, fit, batch)
        if sparse is None:
            build_histograms(member, fit, batch)
            if not barrier(member):
                return False
            find_splits(member, fit, batch.n_trees)
        elif not fit.params.limits_columns or barrier(member):
            find_sparse_splits(member, fit, sparse, batch)
        if not plan_trees(member, fit, batch):
            return False
        n_pending = 0
        for growth in fit.state.growth[: batch.n_trees]:
            n_pending += count_pending(growth)
        if not n_pending:
            return True
        if not partition(member, fit, sparse, batch.n_trees):
            return False


@compiled_inline
def plan_trees(member: Member, fit: CpuFit, batch: TreeBatch) -> bool:
    """Plan each tree's next step from its new splits, and write out the trees that are done."""
    if not barrier(member):
        return False
    state, scratch = fit.state, fit.workspace.integers[member.rank][:N_BUCKETS]
    for tree in range(member.rank, batch.n_trees, member.size):
        if count_pending(state.growth[tree]):
            plan_step(fit, tree_of(state, tree), state.candidates[tree], scratch)
            if not count_pending(state.growth[tree]):
                rate = batch.settings.learning_rate
                finish_tree(fit.params, tree_of(state, tree), rate, batch.trees[tree])
    return barrier(member)


@compiled_helper
def _apply_trees(member: Member, fit: CpuFit, sparse: SparseIndex | None, batch: TreeBatch) -> bool:
    """Refit the leaves if the objective asks for it, and add the trees to the predictions."""
    if fit.params.refits_leaves:
        refit_leaves(member, fit, batch)
        if not barrier(member):
            return False
        if fit.params.is_monotonic and member.rank == 0:
            restore_monotonicity(fit, batch.trees[0])
        if not barrier(member):
            return False
    for tree in range(batch.n_trees):
        update_predictions(member, fit, sparse, batch, tree)
    return barrier(member)
