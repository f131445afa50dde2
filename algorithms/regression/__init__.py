"""Regressors, one to a file."""
