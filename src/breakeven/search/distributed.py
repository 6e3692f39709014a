"""A search on a cluster. Each worker gets X once, and runs its part of the fits as a search."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import joblib

from breakeven.comm.dask import CLIENT, DaskCommunicator
from breakeven.compat.sklearn import num_samples
from breakeven.distributed.sharding import as_sharded_input
from breakeven.distributed.worker_group import WorkerGroup
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.planner.report import Report
from breakeven.search.cost import chains, cluster_job
from breakeven.search.grading import Cell, Grader
from breakeven.search.ledger import Ledger
from breakeven.search.routes import Here, evaluate
from breakeven.utils.config import n_threads

_SHARED_PARAMETERS = "estimator", "scoring", "error_score", "return_train_score", "pre_dispatch"
_SHARED_FIELDS = "y", "splits", "candidates", "scorer", "routed"


class OnWorkers:
    """As `Here`. After a loss, only the fits that have no score yet run again."""

    def __init__(self, client: Any, grader: Grader, started: float) -> None:
        X, self._grader = grader.X, grader
        pieces = as_sharded_input(X, num_samples(X))
        self._cluster = DistributedFit(client, [pieces], *cluster_job(grader), started)
        self._n_busy = 0

    def close(self) -> None:
        self._cluster.close()

    def evaluate(self) -> None:
        self._cluster.run_with_retries(self._graded)

    def finish(self, best: Any) -> tuple[Any, Report]:
        def attempt() -> Any:
            self._graded().send(0, best)
            return self._cluster.wait()[0]

        return self._cluster.run_with_retries(attempt), self._cluster.report()

    def _graded(self) -> WorkerGroup:
        grader, by_chain = self._grader, defaultdict[Any, list[Cell]](list)
        keys = chains(grader.search.estimator, grader.candidates)
        for cell in grader.wanted:
            if cell not in grader.cells:
                by_chain[cell.split, keys[cell.candidate]].append(cell)
        # By split, so that a worker prepares few of them.
        due = [by_chain[key] for key in sorted(by_chain)]

        def task_for(place: Assignment) -> partial[tuple[Any, Report]]:
            self._n_busy = place.rank + 1
            terms = {name: getattr(grader.search, name) for name in _SHARED_PARAMETERS}
            own = partial(
                Grader,
                SimpleNamespace(verbose=0, **terms),
                **{name: getattr(grader, name) for name in _SHARED_FIELDS},
                wanted=sorted(cell for chain in place.select_tasks(due) for cell in chain),
            )
            return partial(_serve, own)

        crew = self._cluster.start_workers(task_for)
        news = crew.messages()
        while self._n_busy:
            if isinstance(message := next(news)[1], dict):
                self._n_busy -= 1
                grader.adopt(message)
            else:
                grader.advance(message)
        return crew


def _serve(
    make_grader: Callable[..., Grader], X: Any, comm: DaskCommunicator
) -> tuple[Any, Report]:
    """The first worker stays for the refit."""
    ledger, grader = Ledger(), make_grader(X=X, advance=comm.send)
    grader.search.n_jobs = n_threads()
    with joblib.parallel_config("threading"):  # A worker may not start processes.
        evaluate(grader, ledger)
    comm.send_to_client(grader.cells)
    return Here(grader, ledger).finish(None if comm.rank else comm.recv(CLIENT))
