"""File readers, one module for each format. `discovery.open_files` is the way in."""
