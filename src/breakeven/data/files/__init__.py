"""File readers, one module for each format. `file_set.FileSet` is the way in."""
