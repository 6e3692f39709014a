"""LambdaMART: gradients from the pairs of rows in a query that have different grades."""

from dataclasses import dataclass
from functools import cache, partial

from breakeven.boosting.objectives.base import MAX_UPDATE, TIGHT_MAX_STEP
from breakeven.boosting.objectives.external import Evaluator, ExternalObjective, ObjectiveRows
from breakeven.boosting.queries import Queries
from breakeven.boosting.stepwise.exchange import GroupExchange
from breakeven.boosting.structs import RankingMetric
from breakeven.utils.arrays import Array, HostArray

MAX_GRADE = 31


@dataclass(frozen=True, kw_only=True)
class LambdaRank(ExternalObjective):
    """The logistic loss of each pair, weighted by the change in `metric` if its rows swapped.

    The loss that a fit reports is 1 minus the mean average precision, or else 1 minus the NDCG.
    """

    metric: RankingMetric
    truncation_level: int  # A pair counts only if one of its rows is ranked among this many.
    eval_at: int  # the positions that the reported NDCG counts

    lightgbm_name = "lambdarank"

    def check_targets(self, y: HostArray, name: str) -> None:
        if y.min() < 0 or y.max() > MAX_GRADE:
            raise ValueError(
                f"Grades must be from 0 to {MAX_GRADE}, since a row's gain is 2**grade - 1, but "
                f"{name} runs from {y.min()} to {y.max()}."
            )

    def auto_max_step(self, learning_rate: float) -> float:
        return min(TIGHT_MAX_STEP, MAX_UPDATE / learning_rate)

    def bind(self, rows: ObjectiveRows) -> Evaluator:
        assert rows.split.query_starts is not None
        exchange = GroupExchange(rows.split.query_starts, rows.held, rows.memory, rows.comm)
        grades, memory = exchange.gather_on_host(rows.split.y), rows.memory
        queries = Queries(exchange.starts, grades, self.metric, self.truncation_level, memory)
        reported = RankingMetric.MAP if self.metric == RankingMetric.MAP else RankingMetric.NDCG
        scored = cache(partial(Queries, exchange.starts, grades, reported, self.eval_at, memory))

        def evaluate(raw: Array, gradients: Array, losses: Array | None) -> None:
            scores = exchange.gather(raw[0])
            memory.xp.copyto(gradients[0], exchange.own(queries.lambdas(scores)))
            if losses is not None:
                terms = memory.xp.subtract(scored().row_fractions, scored().metric_terms(scores))
                memory.xp.copyto(losses, exchange.own(terms))

        return evaluate
