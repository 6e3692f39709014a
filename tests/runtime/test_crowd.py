import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from breakeven.utils import threads


def seconds_to_start():
    started = time.perf_counter()
    with threads.head_start():
        return time.perf_counter() - started


def test_a_head_start_holds_others_back_briefly_and_ends_on_any_path(monkeypatch):
    monkeypatch.setattr(threads, "_MOST_HEAD_START_SECONDS", 0.5)
    with ThreadPoolExecutor(1) as other:
        with threads.head_start():
            assert other.submit(seconds_to_start).result() > 0.45
            threads.end_head_start()
            assert other.submit(seconds_to_start).result() < 0.45
        with pytest.raises(KeyError), threads.head_start():
            raise KeyError
        assert other.submit(seconds_to_start).result() < 0.45
