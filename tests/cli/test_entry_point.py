"""Ctrl-C at the real entry point. Each case needs a new process that has imported nothing."""

import signal
import subprocess
import sys

import pytest

CTRL_C = "os.kill(os.getpid(), signal.SIGINT)"
# These audit hooks press Ctrl-C at an exact moment.
WHILE_IMPORTING = (
    f"sys.addaudithook(lambda event, args: event == 'import' and args[0] == 'numpy' and {CTRL_C})"
)
WHILE_RUNNING = (
    f"sys.addaudithook(lambda event, args: event == 'open' and 'm.be' in str(args) and {CTRL_C})"
)
IGNORE = "signal.signal(signal.SIGINT, signal.SIG_IGN)"


def run_inspect(tmp_path, *setup):
    """Run `breakeven inspect` on an invalid file, after the `setup` statements."""
    (tmp_path / "m.be").write_text("no model")
    script = ["import os, signal, sys, breakeven.cli", *setup, "breakeven.cli.main()"]
    command = [sys.executable, "-c", "\n".join(script), "inspect", "m.be"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("hook", "status"), [(WHILE_IMPORTING, -signal.SIGINT), (WHILE_RUNNING, 128 + signal.SIGINT)]
)
def test_ctrl_c_ends_the_command_quietly(tmp_path, hook, status):
    result = run_inspect(tmp_path, hook)
    assert (result.returncode, result.stderr) == (status, "")


def test_a_background_job_still_ignores_ctrl_c(tmp_path):
    result = run_inspect(tmp_path, IGNORE, WHILE_IMPORTING, WHILE_RUNNING)
    assert result.returncode == 1 and result.stderr.startswith("Error: ")
