"""Dask: inputs as pieces on workers, and crews of workers that run one program together."""
