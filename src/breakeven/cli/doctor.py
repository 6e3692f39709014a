from breakeven.cli.commands.doctor import package_versions as versions  # noqa: F401  # MOVED
