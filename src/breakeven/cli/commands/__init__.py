"""The subcommands of `breakeven`, one per file. A command's docstring is its `--help` text."""
