"""Hyperparameter search: search spaces, the Optuna sampler and pruner, and grids."""
