"""Oversquashing and oversmoothing: how much distant vertices influence a root, and how similar neighbors become."""
