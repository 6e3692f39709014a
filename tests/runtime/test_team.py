from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import breakeven as be
from breakeven.runtime.team import Member, barrier, run_team, share, team_size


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
        if member.rank == culprit:
            raise error
        passed.append(barrier(member))

    with pytest.raises(error):
        run_team(3, task)
    assert passed == [False, False]
    assert play(3)


@pytest.mark.parametrize("total", [0, 1, 63, 64, 1000])
def test_shares_cover_the_range_once(total):
    shares = [share(Member(rank, 7, 0), total, 8) for rank in range(7)]
    assert [i for bounds in shares for i in range(*bounds)] == list(range(total))


def test_team_size_follows_the_work_and_the_setting():
    with be.config(n_threads=8):
        assert [team_size(work, 10) for work in (1, 35, 1000)] == [1, 3, 8]
        assert run_team(2, lambda member: team_size(1000, 10)) == [1, 1]
