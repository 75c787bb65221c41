"""Inference: applying the fits of a finished experiment to new graphs."""
