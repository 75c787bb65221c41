"""Datasets: the `GraphSet` type, and everything that loads, generates and splits one."""
