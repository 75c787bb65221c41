"""Checks, on a few small graphs, of the properties that a model needs for its scores to be valid."""
