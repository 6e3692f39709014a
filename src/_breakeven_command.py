"""The entry point of the `breakeven` command.

This module is outside the package, so that it can set up Ctrl-C before the package is imported,
which takes seconds.
"""

import signal


def main() -> None:
    # Ctrl-C inside a library's import would print a traceback. Nothing needs cleaning up yet, so
    # let the signal end the process. A background job ignores the signal, and must go on doing so.
    if handles_ctrl_c := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from breakeven import cli

    if handles_ctrl_c:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    cli.main()
