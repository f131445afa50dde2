"""Classifiers, one to a file. Some of them also regress."""
