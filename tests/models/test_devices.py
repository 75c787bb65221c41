"""The choice of devices and of the worker count, with a mocked GPU."""

from pathlib import Path

import pytest
import torch

from ntbench import NtbenchError
from ntbench.models.plugins.registry import find_model
from ntbench.models.training import devices
from ntbench.models.training.devices import choose_devices, plan_local_workers, print_unused_gpu_notice


@pytest.fixture(autouse=True)
def one_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)


def test_choose_devices_puts_every_network_on_the_gpu():
    assert choose_devices([find_model("dag-mlp"), find_model("gin")], "cuda") == {"dag-mlp": "cuda", "gin": "cuda"}


def test_choose_devices_keeps_a_classical_model_on_the_cpu(capsys):
    assert choose_devices([find_model("wl-oa")], "cuda:0") == {"wl-oa": "cpu"}
    assert "wl-oa does not support GPUs" in capsys.readouterr().err


def test_choose_devices_rejects_a_missing_gpu():
    with pytest.raises(NtbenchError, match="finds 1 CUDA device"):
        choose_devices([find_model("dag-mlp")], "cuda:1")


@pytest.mark.parametrize(
    ("device", "jobs", "gigabytes", "expected"),
    [
        ("cuda", None, 100, [("cuda:0", 32), ("cuda:2", 32)]),
        ("cuda", None, 9, [("cuda:0", 4), ("cuda:2", 4)]),
        ("cuda", None, 2, [("cuda:0", 1)]),
        ("cuda", 9, 2, [("cuda:0", 5), ("cuda:2", 4)]),
        ("cuda:1", 100, 100, [("cuda:1", 32)]),
        ("cuda", 1, 100, []),
    ],
)
def test_jobs_are_divided_among_the_gpus_of_one_type(monkeypatch, device, jobs, gigabytes, expected):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 3)
    monkeypatch.setattr(torch.cuda, "get_device_name", ["H100", "T4", "H100"].__getitem__)
    monkeypatch.setattr(devices, "get_available_cores", lambda: 2)
    monkeypatch.setattr(devices, "get_available_memory", lambda: gigabytes * 10**9)
    workers = plan_local_workers([find_model("gin")], device, jobs)
    assert list(workers.gpu_shares) == expected
    assert workers.cpu_worker_count is None


@pytest.mark.parametrize(("names", "expected"), [(["gin", "wl-oa"], (3, 32)), (["wl-oa"], (4, 0))])
def test_models_without_gpu_support_get_cpu_workers(monkeypatch, names, expected):
    monkeypatch.setattr(devices, "get_available_cores", lambda: 4)
    monkeypatch.setattr(devices, "get_available_memory", lambda: 10**12)
    workers = plan_local_workers([find_model(name) for name in names], "cuda", jobs=None)
    assert (workers.cpu_worker_count, workers.gpu_job_count) == expected


@pytest.mark.parametrize(
    ("file_name", "has_cuda", "visible_devices", "expected"),
    [
        ("nvidia0", True, "0", True),
        ("nvidiactl", True, "0", False),
        ("nvidia0", False, "0", False),
        ("nvidia0", True, "", False),
    ],
)
def test_unused_gpu_notice_needs_a_usable_gpu(monkeypatch, capsys, file_name, has_cuda, visible_devices, expected):
    Path(file_name).touch()
    monkeypatch.setattr(devices, "_DEVICE_DIRECTORY", Path())
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: has_cuda)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible_devices)
    print_unused_gpu_notice([find_model("gin")])
    assert ("--device cuda" in capsys.readouterr().err) == expected
