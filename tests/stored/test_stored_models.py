"""The records that an earlier version wrote for every model and task give the same predictions and figures.

Module attribute names are `state_dict` keys, so renaming one fails these tests.
"""

import shutil

import numpy as np
import pytest

import ntbench
from tests.stored import archives

TOLERANCE = 1e-5
EXPERIMENT_MODEL_PAIRS = [
    (name, model) for name, experiment in archives.EXPERIMENTS.items() for model in experiment.models
]


@pytest.fixture(scope="module", params=archives.FORMATS)
def workspace(request, tmp_path_factory):
    """Unpack the models archive of each format once."""
    return archives.unpack_archive(archives.MODELS_ARCHIVE.format(request.param), tmp_path_factory.mktemp("models"))


@pytest.fixture(scope="module")
def expected(workspace):
    """Return the predictions and report tables, as they were when the archive was written."""
    return archives.read_json(workspace / "expected.json")


def parse_cell(text):
    """Return a CSV cell as a float if it is numeric, and otherwise unchanged."""
    try:
        return float(text)
    except ValueError:
        return text


def flatten_tables(tables):
    """Return the cells of all `tables`, keyed by file name, row index and column name."""
    return {
        (filename, index, column): parse_cell(text)
        for filename, rows in tables.items()
        for index, row in enumerate(rows)
        for column, text in row.items()
    }


@pytest.mark.parametrize(("experiment", "model"), EXPERIMENT_MODEL_PAIRS)
def test_predict_reproduces_stored_predictions(workspace, expected, experiment, model):
    actual = archives.compute_predictions(workspace, experiment, model)
    assert actual == pytest.approx(expected["predictions"][experiment][model], abs=TOLERANCE)


def test_stored_predictions_vary_far_more_than_the_tolerance(expected):
    nearly_constant = [
        (experiment, model)
        for experiment, model in EXPERIMENT_MODEL_PAIRS
        if np.ptp(expected["predictions"][experiment][model]) < 20 * TOLERANCE
    ]
    assert nearly_constant == []


@pytest.mark.parametrize("model", archives.PLUGIN_MODELS)
def test_predict_rejects_plugin_that_differs_from_stored_checksum(workspace, tmp_path, model):
    edited_plugin = tmp_path / "edited_plugins.py"
    edited_plugin.write_text((workspace / "plugins.py").read_text().replace("u_mul_e_sum", "u_add_e_sum"))
    dataset = archives.load_stored_dataset(workspace, "graph")
    with pytest.raises(ntbench.NtbenchError, match="no longer computes"):
        ntbench.predict("plugins", dataset, model=model, plugins=[edited_plugin], workspace=workspace)


def test_list_experiments_shows_stored_experiments_as_finished(workspace):
    states = {experiment["name"]: experiment["state"] for experiment in ntbench.list_experiments(workspace)}
    assert states == dict.fromkeys(archives.EXPERIMENTS, "finished")


def test_write_report_reproduces_stored_tables(workspace, expected, tmp_path):
    page = ntbench.write_report(list(archives.EXPERIMENTS), workspace=workspace, out=tmp_path / "report")
    actual_cells = flatten_tables(archives.read_report_tables(page))
    expected_cells = flatten_tables(expected["tables"])
    # A later version may add columns and files.
    assert {key: actual_cells.get(key) for key in expected_cells} == pytest.approx(expected_cells, abs=1e-9)


def test_write_report_reproduces_stored_trained_pairs(workspace, expected, tmp_path):
    shutil.copytree(workspace / "expressivity", tmp_path / "expressivity")
    actual_rows = archives.read_trained_pair_rows(ntbench.write_report(workspace=tmp_path))
    # The report orders rows by file modification time, which an archive need not preserve.
    assert sorted(actual_rows) == sorted(expected["trained_pairs"])
