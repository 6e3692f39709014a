from typing import NamedTuple

import pytest

from breakeven.cli import main
from breakeven.utils.progress import announce_compilation


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture
def breakeven(capsys, monkeypatch, tmp_path):
    """Runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    announce_compilation()  # Once a process, so now it cannot join a command's output.
    capsys.readouterr()

    def run(line, *more):
        with pytest.raises(SystemExit) as ending:
            main([*line.split(), *more])
        return Outcome(ending.value.code, *capsys.readouterr())

    return run
