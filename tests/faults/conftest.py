import pickle

import pytest

from ntbench.experiment.execution.versions import get_runtime_versions
from ntbench.experiment.execution.worker import WorkerPayload


@pytest.fixture
def empty_payload():
    """A payload whose context is None, so that a worker starts without importing torch."""
    return WorkerPayload(pickle.dumps(None), get_runtime_versions())
