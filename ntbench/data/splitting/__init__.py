"""Splitting a dataset into cross-validation folds."""
