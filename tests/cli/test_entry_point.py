import signal
import subprocess
import sys

import pytest

PRESS = "os.kill(os.getpid(), signal.SIGINT)"
WHILE_IMPORTING = (
    f"sys.addaudithook(lambda e, its: e == 'import' and its[0] == 'numpy' and {PRESS})"
)
WHILE_RUNNING = f"sys.addaudithook(lambda e, its: e == 'open' and 'm.be' in str(its) and {PRESS})"
IGNORE = "signal.signal(signal.SIGINT, signal.SIG_IGN)"


def inspect_after(tmp_path, *steps):
    (tmp_path / "m.be").write_text("no model")
    script = ["import os, signal, sys, _breakeven_command", *steps, "_breakeven_command.main()"]
    command = [sys.executable, "-c", "\n".join(script), "inspect", "m.be"]
    return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("press", "status"), [(WHILE_IMPORTING, -signal.SIGINT), (WHILE_RUNNING, 128 + signal.SIGINT)]
)
def test_ctrl_c_ends_the_command_quietly(tmp_path, press, status):
    done = inspect_after(tmp_path, press)
    assert (done.returncode, done.stderr) == (status, "")


def test_a_background_job_still_ignores_ctrl_c(tmp_path):
    done = inspect_after(tmp_path, IGNORE, WHILE_IMPORTING, WHILE_RUNNING)
    assert done.returncode == 1 and done.stderr.startswith("Error: ")
