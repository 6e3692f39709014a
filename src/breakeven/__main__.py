"""`python -m breakeven` runs the `breakeven` command."""

from breakeven.cli import main

main()
