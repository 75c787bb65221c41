"""Converters for graphs that are already in memory: arrays, NetworkX, DGL, PyTorch Geometric and SMILES strings."""
