"""Running a search on workers. Each gets all of X once, and runs some of the fits."""

from collections import defaultdict
from functools import partial
from typing import Any

import joblib

from breakeven.comm.worker import CLIENT, WorkerCommunicator
from breakeven.compat.sklearn import num_samples
from breakeven.distributed.targets import load
from breakeven.distributed.worker_group import WorkerGroup
from breakeven.execution.distributed import Assignment, DistributedFit
from breakeven.execution.pools import WorkerPool
from breakeven.execution.worker import WholeInputTask
from breakeven.planner.job import Job
from breakeven.planner.report import Report
from breakeven.search.cost import warm_start_chains
from breakeven.search.local import LocalRunner
from breakeven.search.problem import FitKey, SearchProblem
from breakeven.search.report import ReportBuilder
from breakeven.search.scores import ScoreCollector
from breakeven.utils.config import n_threads, settings


class ClusterRunner:
    """Runs a search's fits, and then its refit, on workers. It has `LocalRunner`'s interface.

    If a worker is lost, only the fits whose scores have not yet arrived run again.
    """

    def __init__(
        self, pool: WorkerPool, job: Job, request: str, scores: ScoreCollector, started: float
    ) -> None:
        inputs = [pool.cut(scores.problem.X, num_samples(scores.problem.X))]
        self.cluster = DistributedFit(pool, inputs, job, request, started)
        self._scores, self._n_busy = scores, 0

    def evaluate(self, keys: list[FitKey]) -> None:
        """Run and score the given fits. The workers stay up for `finish`."""
        self.cluster.run_with_retries(lambda: self._run_missing(keys))

    def finish(self, best: Any) -> tuple[Any, Report]:
        """Fit `best` on the first worker unless it is None, and return it with the report."""

        def attempt() -> Any:
            self._run_missing([]).send(0, best)
            return self.cluster.wait()[0]

        return self.cluster.run_with_retries(attempt), self.cluster.report()

    def _run_missing(self, keys: list[FitKey]) -> WorkerGroup:
        """Start workers if none are up, and collect the scores that `keys` still lacks."""
        problem, by_chain = self._scores.problem, defaultdict[Any, list[FitKey]](list)
        chain_of = warm_start_chains(problem.estimator, problem.candidates)
        for key in keys:
            if key not in self._scores.results:
                by_chain[key.split, chain_of[key.candidate]].append(key)
        # Each worker takes consecutive chains. Ordered by split, they span few splits to prepare.
        chains = [chain for _, chain in sorted(by_chain.items())]

        def task_for(assignment: Assignment) -> WholeInputTask:
            self._n_busy = assignment.rank + 1
            assigned = sorted(key for chain in assignment.select_tasks(chains) for key in chain)
            sent = problem._replace(X=None, verbose=0).map_row_values(assignment.select_whole)
            return partial(_search_on_worker, sent, assigned)

        workers = self.cluster.start_workers(task_for)
        messages = workers.messages()
        while self._n_busy:  # A worker sends progress as numbers, and finally a dict of results.
            if isinstance(message := next(messages)[1], dict):
                self._n_busy -= 1
                self._scores.merge(message)
            else:
                self._scores.advance(message)
        return workers


def _search_on_worker(
    problem: SearchProblem, keys: list[FitKey], X: Any, comm: WorkerCommunicator
) -> tuple[Any, Report]:
    """Run some fits and send their scores to the client. The first worker then does the refit."""
    # joblib's threads would not see this one's settings, and so would leave its GPU.
    n_jobs = 1 if settings().device.startswith("cuda") else n_threads()
    problem = problem._replace(X=X, n_jobs=n_jobs).map_row_values(load)
    scores = ScoreCollector(problem, comm.send_to_client)
    runner = LocalRunner(scores, ReportBuilder())
    with joblib.parallel_config("threading"):  # A Dask worker may not start processes.
        runner.evaluate(keys)
    comm.send_to_client(scores.results)
    return runner.finish(None if comm.rank else comm.recv(CLIENT))
