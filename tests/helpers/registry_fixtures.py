"""A fixture that isolates the model registry."""

import sys
from importlib import import_module

import pytest


@pytest.fixture(autouse=True)
def isolated_registry(monkeypatch):
    """Undo a test's model registrations and its changes to `sys.path`."""
    registry = import_module("ntbench.models.plugins.registry")
    # `_get_registry` registers the built-in models before the copy is made, so they are in the original too.
    monkeypatch.setattr(registry, "_MODELS", dict(registry._get_registry()))
    monkeypatch.setattr(sys, "path", list(sys.path))
    registry._get_pending_entry_points.cache_clear()
