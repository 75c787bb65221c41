"""Helpers that know nothing of graphs or models, one module per subject."""
