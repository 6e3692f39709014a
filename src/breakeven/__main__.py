from breakeven.cli import main

main()
