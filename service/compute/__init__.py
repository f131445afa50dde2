"""Runs pure units of work in child processes, here or on a Dask cluster. Never touches the store."""
