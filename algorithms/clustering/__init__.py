"""Clustering algorithms, one to a file."""
