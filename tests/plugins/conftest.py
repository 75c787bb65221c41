import pytest


@pytest.fixture
def single_worker(monkeypatch):
    """Make `jobs=2` start one worker process instead of two, because each start takes seconds."""
    monkeypatch.setattr("ntbench.models.training.devices.get_available_cores", lambda: 1)
