"""Exact isomorphism tests.

A test maps a GraphSet to one class id per graph. Two graphs have the same id if the test cannot distinguish them.
"""
