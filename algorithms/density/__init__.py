"""Density estimators, one to a file."""
