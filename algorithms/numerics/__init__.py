"""Shared numerics: array types, compiled kernels, solvers and the thread pool."""
