"""The command's entry point. It is outside the package, since importing that takes seconds."""

import signal


def main() -> None:
    # Ctrl-C inside a library's import gives a traceback, and nothing needs cleaning up yet.
    if is_heeded := signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from breakeven import cli

    if is_heeded:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    cli.main()
