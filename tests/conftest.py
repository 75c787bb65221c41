import os
import shutil
import socket
import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

# This imports ntbench before DGL, also in the xdist controller, which unpickles the workers' warnings.
from ntbench.utils.environment import raise_gc_threshold

raise_gc_threshold()

# xdist runs one worker per core.
os.environ.setdefault("OMP_NUM_THREADS", "1")

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.function_scoped_fixture],
)
settings.load_profile("seeded")

pytest_plugins = ["tests.helpers.registry_fixtures", "tests.helpers.tracking_fixtures", "tests.helpers.triton_kernels"]

REAL_DATA = os.environ.get("NTBENCH_DATA") and Path(os.environ["NTBENCH_DATA"]).resolve()


@pytest.fixture(scope="session")
def closed_port():
    """A loopback port that is bound but not listening, so it refuses connections."""
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        yield reserved.getsockname()[1]


@pytest.fixture(autouse=True)
def sandbox(tmp_path, monkeypatch, closed_port):
    """Run every test in an empty directory, with an empty data cache and with downloads directed to `closed_port`."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NTBENCH_DATA", str(tmp_path / "cache"))
    monkeypatch.setenv("NTBENCH_MIRROR", f"http://127.0.0.1:{closed_port}")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)


@pytest.fixture(autouse=True)
def seeded_torch():
    """Seed torch, so that a test's initial weights do not depend on the tests that ran before it."""
    import_module("torch").manual_seed(0)


@pytest.fixture(autouse=True)
def no_report_unless_marked(request, monkeypatch):
    """Skip the report unless the test is marked `with_report`. It takes longer than a test's experiment."""
    if not request.node.get_closest_marker("with_report"):
        monkeypatch.setattr("ntbench.workflows.benchmark.write_run_report", lambda evaluation, directory: None)


@pytest.fixture(autouse=True)
def no_default_recipe_unless_marked(request, monkeypatch):
    """Use the plain defaults unless the test is marked `with_default_recipe`. Recipes suit long runs, and change."""
    if not request.node.get_closest_marker("with_default_recipe"):
        monkeypatch.setattr("ntbench.experiment.search.recipe_files.get_default_recipe_name", lambda data: "none")


@pytest.fixture
def real_data(sandbox, monkeypatch):
    """Use the data cache that NTBENCH_DATA named when pytest started, or skip the test."""
    if not REAL_DATA:
        pytest.skip("NTBENCH_DATA is not set")
    monkeypatch.setenv("NTBENCH_DATA", str(REAL_DATA))
    return REAL_DATA


@pytest.fixture
def mirror(sandbox, tmp_path, monkeypatch):
    """A download server on loopback. `serve_file(path, file)` adds a file, and `requests` logs the paths.

    Each status code in the list `errors` answers one request, before any file is served.
    """
    root = tmp_path / "mirror"
    requests = []
    errors = []

    class Handler(SimpleHTTPRequestHandler):
        def send_head(self):
            return self.send_error(errors.pop(0)) if errors else super().send_head()

        def log_request(self, *args):
            requests.append(self.path)

        def log_message(self, *args):
            pass

    def serve_file(path, file):
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, root / path)

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("NTBENCH_MIRROR", f"http://127.0.0.1:{server.server_port}")
        yield SimpleNamespace(serve_file=serve_file, requests=requests, errors=errors)
        server.shutdown()


@pytest.fixture
def run_cli(monkeypatch, capsys):
    """A function that runs `ntbench` in this process and returns its output. The dataset `toy` is available."""
    from ntbench.cli.app import main
    from tests.helpers.graphs import generate_molecules, write_tu

    write_tu("toy", *generate_molecules(30))

    def run_command(*arguments, status=0):
        monkeypatch.setattr(sys, "argv", ["ntbench", *arguments])
        with pytest.raises(SystemExit) as exit_info:
            main()
        output = capsys.readouterr()
        assert exit_info.value.code == status, output.err
        return output

    return run_command
