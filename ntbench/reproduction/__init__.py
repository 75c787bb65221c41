"""Recomputing the tables of Bause et al. with the paper's configuration."""
