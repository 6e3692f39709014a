"""A fast decoder for the usual pages of a Parquet file's numeric columns.

It reads plain and dictionary pages of 32-bit and 64-bit numbers, in versions 1 and 2, uncompressed
or under Snappy, gzip or Zstandard. A small dictionary is not expanded, so a genotype crosses the
bus as one byte. The format is that of apache/parquet-format.

Nothing here raises an error. Whatever is unknown or damaged is declined and left to PyArrow, which
reads it or says what is wrong. A file's bytes are untrusted, so every length is checked before use.
"""
