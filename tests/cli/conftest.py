"""Fixtures that run the `breakeven` command in the test's own process."""

import json
from typing import NamedTuple

import pytest

from breakeven.cli import main
from breakeven.utils.progress import announce_compilation
from tests.cli.samples import NEW, OLD


class CommandResult(NamedTuple):
    """A command's exit status, standard output and standard error."""

    status: int
    out: str
    err: str


@pytest.fixture
def breakeven(capsys, monkeypatch, tmp_path):
    """A function that runs a command line in an empty folder."""
    monkeypatch.chdir(tmp_path)
    # This notice is printed once per process. Print it now, to keep it out of a command's output.
    announce_compilation()
    capsys.readouterr()

    def run(line, *arguments):
        with pytest.raises(SystemExit) as raised:
            main([*line.split(), *arguments])
        return CommandResult(raised.value.code, *capsys.readouterr())

    return run


@pytest.fixture
def run_json(breakeven):
    """A function that runs a command that must succeed, and returns its JSON.

    The folder holds the sample loans as old.csv, old.parquet, new.csv and new.parquet.
    """
    for name, frame in (("old", OLD), ("new", NEW)):
        frame.to_parquet(f"{name}.parquet")
        frame.to_csv(f"{name}.csv", index=False)

    def run(line):
        status, out, err = breakeven(line, "--json")
        assert status == 0, err
        return json.loads(out)

    return run
