"""The progress that `tune` and `train` show on a terminal and in a log."""

import os
import re
from io import StringIO

import nbformat
import pytest
from nbclient import NotebookClient
from rich.console import Console

from ntbench.experiment.runner import progress_monitor
from ntbench.experiment.runner.progress_monitor import ProgressMonitor
from ntbench.experiment.runner.progress_view import ModelProgress, ProgressView, TrainingProgress
from ntbench.utils import progress
from tests.helpers.experiments import DATA, FOLDS, GRAPHS, TARGETS, run_small_train, write_splits_file
from tests.helpers.graphs import build_graph_set
from tests.helpers.processes import wait_until
from tests.helpers.scripted_model import register_scripted_model

NOTEBOOK_CELL = """
import threading
from ntbench.utils import progress

progress._REFRESH_INTERVAL_SECONDS = 0.01
texts = iter(["first", "second"])
is_rendered = threading.Event()

def render():
    text = next(texts, "last")
    if text == "second":
        is_rendered.set()
    return text

with progress.LiveDisplay(render, str):
    is_rendered.wait()
"""


@pytest.fixture
def monitors(monkeypatch):
    """The list of the monitors that have been entered."""
    entered_monitors = []
    enter = ProgressMonitor.__enter__

    def enter_and_record(monitor):
        entered_monitors.append(monitor)
        return enter(monitor)

    monkeypatch.setattr(ProgressMonitor, "__enter__", enter_and_record)
    return entered_monitors


def build_large_view():
    models = [ModelProgress(f"model-{index}", 0.5, 1) for index in range(30)]
    trainings = [TrainingProgress("[red]gin", index, "trial 3", 2, 30, 0.75, 61) for index in range(500)]
    return ProgressView("[bold]data", DATA.task, 10, 1, 460, 60, 7200, models, trainings)


@pytest.mark.parametrize(
    ("data", "expected_best_scores"),
    [
        (DATA, [0.5, 0.75, 0.75, (0.75 + 0.5) / 2, 0.75, 0.75]),
        (build_graph_set(GRAPHS, TARGETS + 0.5), [0.5, 0.5, 0.25, (0.25 + 0.5) / 2, (0.25 + 0.5) / 2, 0.25]),
    ],
    ids=["accuracy", "error"],
)
def test_view_has_latest_epoch_and_mean_of_best_scores_of_folds(monkeypatch, monitors, data, expected_best_scores):
    scores = [0.5, 0.75, 0.25]
    views = []
    register_scripted_model(monkeypatch, scores, lambda epoch: views.append(monitors[0].build_view()))
    run_small_train(data, models="scripted", splits=write_splits_file(FOLDS[:2]))

    assert [view.models[0].best_score for view in views] == expected_best_scores
    assert [view.models[0].scored_fold_count for view in views] == [1, 1, 1, 2, 2, 2]
    assert [view.finished_count for view in views] == [0, 0, 0, 1, 1, 1]
    assert [[training[:-1] for training in view.trainings] for view in views] == [
        [("scripted", fold_index, "repeat 0", epoch, 3, score)]
        for fold_index in range(2)
        for epoch, score in enumerate(scores, start=1)
    ]


def test_log_repeats_progress_while_one_epoch_runs(monkeypatch, capsys):
    log = StringIO()
    monkeypatch.setattr(progress, "console", Console(file=log, markup=False, force_interactive=False))
    monkeypatch.setattr(progress, "_LOG_INTERVAL_SECONDS", 0.01)
    monkeypatch.setattr(progress_monitor, "_FIRST_LOG_DELAY_SECONDS", 0.01)
    expected_entry = (
        r": 0 of 1 training run, \d+ s elapsed, about \d+ s left\n"
        r"  scripted: best validation accuracy \(%\) 75.0, on 1 of 1 fold\n"
        r"  scripted fold 0 repeat 0: epoch 2 of 3, validation accuracy \(%\) 50.0\n"
    )

    def wait_for_entries(epoch):
        if epoch == 2:
            wait_until(lambda: len(re.findall(expected_entry, log.getvalue())) >= 2)

    register_scripted_model(monkeypatch, [0.75, 0.5, 0.25], wait_for_entries)
    run_small_train(models="scripted", splits=write_splits_file(FOLDS[:1]))
    assert "test" not in log.getvalue()
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize(("width", "height"), [(80, 24), (40, 12), (200, 60)])
def test_tables_fit_terminal_and_count_omitted_rows(width, height):
    console = Console(file=StringIO(), width=width)
    console.print(build_large_view().render(height))
    lines = console.file.getvalue().splitlines()
    assert len(lines) < height
    assert lines[0].startswith("[bold]data: 1 of 460 training runs")
    shown_count = sum(line.startswith("[red]") for line in lines)
    assert shown_count > 0
    assert lines[-1] == f"and {500 - shown_count} more"


def test_log_entry_counts_omitted_training_runs():
    lines = build_large_view().format_log_entry().splitlines()
    assert lines[0].endswith("about 2.0 h left")
    assert len(lines) == 1 + 30 + 32 + 1
    assert lines[-1] == "  and 468 more"


def test_live_display_updates_and_erases_one_notebook_output(tmp_path):
    messages = []

    class RecordingClient(NotebookClient):
        def process_message(self, message, cell, cell_index):
            if "display_data" in message["msg_type"]:
                messages.append((message["msg_type"], message["content"]["data"]["text/plain"].strip()))
            return super().process_message(message, cell, cell_index)

    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(NOTEBOOK_CELL)])
    RecordingClient(notebook, timeout=60).execute(env=os.environ | {"IPYTHONDIR": str(tmp_path)})
    (output,) = notebook.cells[0].outputs
    assert messages[:2] == [("display_data", "first"), ("update_display_data", "second")]
    assert output.data == {"text/plain": ""}
