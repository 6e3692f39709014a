import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest

import breakeven as be
from breakeven.cpu import team
from breakeven.cpu.jit import compiled_helper
from breakeven.cpu.team import (
    Member,
    barrier,
    run_team,
    run_team_interruptibly,
    static_range,
    team_size,
)


def take_turns(member, board):
    """Without working barriers, a member would see a neighbour's earlier or later round."""
    seen = []
    for turn in range(50):
        board[member.rank] = turn
        barrier(member)
        seen.append(set(board))
        barrier(member)
    return seen


def play(size):
    return run_team(size, take_turns, np.zeros(size)) == [[{turn} for turn in range(50)]] * size


@pytest.mark.parametrize("size", [1, 2, 40])
def test_barriers_hold_at_any_size(size):
    assert play(size)


def test_two_calling_threads_get_teams_of_their_own():
    with ThreadPoolExecutor(2) as callers:
        assert all(callers.map(play, [3, 4] * 5))


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("culprit", [0, 2])
def test_a_failure_frees_the_others(error, culprit):
    passed = []

    def task(member):
        barrier(member)
        if member.rank == culprit:
            raise error
        passed.append(barrier(member))

    with pytest.raises(error):
        run_team(3, task)
    assert passed == [False, False]
    assert play(3)


@pytest.mark.parametrize("step", range(1, 60))
def test_ctrl_c_at_any_step_leaves_no_member_at_work(step):
    at_work, steps = set(), iter(range(1, step))

    def task(member):
        if member.rank:
            at_work.add(member.rank)
            time.sleep(0.002)
            at_work.remove(member.rank)

    def interrupt(frame, event, argument):
        if frame.f_code.co_filename != team.__file__:
            return None
        if not next(steps, 0):
            raise KeyboardInterrupt
        return interrupt

    assert play(4)
    with suppress(KeyboardInterrupt):
        sys.settrace(interrupt)
        run_team(4, task)
    sys.settrace(None)
    assert not at_work
    with be.config(n_threads=2):
        assert team_size(1000, 10) == 2


@pytest.mark.parametrize("total", [0, 1, 63, 64, 1000])
def test_members_ranges_cover_the_total_once(total):
    shares = [static_range(Member(rank, 7, 0), total, 8) for rank in range(7)]
    assert [i for bounds in shares for i in range(*bounds)] == list(range(total))


def test_team_size_follows_the_work_and_the_setting():
    with be.config(n_threads=8):
        assert [team_size(work, 10) for work in (1, 35, 1000)] == [1, 3, 8]
        assert run_team(2, lambda member: team_size(1000, 10)) == [1, 1]


@pytest.mark.parametrize("size", [1, 3])
def test_an_interruptible_team_leaves_the_caller_waiting(size):
    served = run_team_interruptibly(size, lambda member: (member.rank, threading.get_ident()))
    assert [rank for rank, _ in served] == list(range(size))
    assert threading.get_ident() not in {thread for _, thread in served}


def test_ctrl_c_reaches_a_lone_member_at_its_barrier():
    def wait_until_cancelled(member):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        while (goes_on := barrier(member)) and time.monotonic() < deadline:
            time.sleep(0.001)
        outcomes.append(goes_on)

    deadline, outcomes = time.monotonic() + 30, []
    with pytest.raises(KeyboardInterrupt):
        run_team_interruptibly(1, wait_until_cancelled)
    assert outcomes == [False]


def test_ctrl_c_stops_a_member_that_is_compiling(ctrl_c):
    def compile_for_ever(member):
        while True:
            compiled_helper(lambda: 0).compile(())

    with ctrl_c():
        team.run_team_interruptibly(1, compile_for_ever)
