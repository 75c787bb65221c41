"""Prediction tasks, with their metrics and loss functions."""
