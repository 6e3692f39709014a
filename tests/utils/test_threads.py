import threading
import time
from concurrent.futures import CancelledError
from contextlib import closing
from functools import partial

import pytest

from breakeven.utils.threads import raise_if_cancelled, read_ahead, run_concurrently, yield_turn


@pytest.mark.parametrize("n_threads", [1, 4])
def test_reading_ahead_keeps_the_order_and_a_bounded_lead(n_threads):
    started = []

    def job(number):
        started.append(number)
        time.sleep(number % 3 / 1000)
        return number

    results = read_ahead((partial(job, number) for number in range(30)), n_threads)
    for expected, result in zip(range(30), results, strict=True):
        assert result == expected
        assert len(started) <= expected + 1 + n_threads + n_threads // 2


def test_a_slow_fit_does_not_hold_back_the_others():
    others_done = threading.Event()
    fits = [lambda: others_done.wait(30) and "slow", *[lambda: "quick"] * 9]
    results = run_concurrently(fits, 2, take_turns=False)
    assert [next(results) for _ in range(9)] == ["quick"] * 9
    others_done.set()
    assert list(results) == ["slow"]


def test_fits_that_take_turns_overlap_only_while_they_yield():
    running, all_waiting = [], threading.Barrier(3)

    def fit():
        with yield_turn():
            all_waiting.wait(30)
        running.append(None)
        time.sleep(0.002)
        n_running = len(running)
        running.pop()
        return n_running

    assert list(run_concurrently([fit] * 6, 3, take_turns=True)) == [1] * 6


def test_closing_cancels_the_running_fits():
    has_started, cancelled = threading.Event(), []

    def endless():
        has_started.set()
        with pytest.raises(CancelledError):
            for _ in range(30_000):
                raise_if_cancelled()
                time.sleep(0.001)
        cancelled.append(True)

    with closing(run_concurrently([endless, has_started.wait], 2, take_turns=False)) as results:
        assert next(results)
    assert cancelled == [True]
