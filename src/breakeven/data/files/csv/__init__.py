"""A reader for CSV files as spreadsheets and other programs really write them.

Arrow splits the text into cells, and this package decides what they mean. An ambiguous file is
an error that names the option to pass, never a guess. `fragment.CsvFragment` runs the steps:

1. `layout` finds the delimiter and the header in the first rows, using `lines` and `header`.
2. `parser` splits all rows, and drops the blank ones and the `totals`.
3. `converter` gives each column its type, using `notation` and `dates`.
"""
