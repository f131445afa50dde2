"""Recipes, splits, metrics, cross-validation and certificates."""
