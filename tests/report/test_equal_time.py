"""The comparison at equal training time, on given learning curves."""

from ntbench import Epoch
from ntbench.data.tasks.task import Task
from ntbench.report.sections import equal_time
from tests.helpers.evaluations import make_evaluation, make_experiments, make_model_result


def make_timed_model(curves, seconds_per_epoch, parameters=0, device="cpu"):
    """Return a `ModelResult` with one fold for each list of validation scores."""
    model = make_model_result([0.99] * len(curves), device=device)
    folds = []
    for fold, scores in zip(model.folds, curves, strict=True):
        fields = {"curve": [Epoch(1, 1, score) for score in scores], "epoch": 1, "parameters": parameters}
        fit = fold.fits[0].model_copy(update=fields | {"seconds_per_epoch": seconds_per_epoch})
        folds.append(fold.model_copy(update={"fits": [fit]}))
    return model.model_copy(update={"folds": folds})


def build_section(model, baseline, metric="mae"):
    task = Task(kind="regression", metric=metric) if metric == "mae" else Task(("0", "1"))
    evaluation = make_evaluation({"a": model, "b": baseline}, [("a", "b")], repeats=1)
    return list(equal_time.build_blocks(*make_experiments(evaluation.model_copy(update={"task": task}))))


SLOW_MODEL = make_timed_model([[0.5, 0.6, 0.1, 0.9], [0.7, 0.3, 0.2, 0.8]], seconds_per_epoch=0.2, parameters=1000)
FAST_MODEL = make_timed_model([[0.9, 0.8, 0.7, 0.6, 0.5]] * 2, seconds_per_epoch=0.1, parameters=20)


def test_table_has_lowest_validation_error_within_time_of_faster_model():
    table, chart = build_section(SLOW_MODEL, FAST_MODEL)
    assert table.rows == [
        ["a", "1,000", "0.5 s", "2 of 4", "0.4000", "0.1500"],
        ["b", "20", "0.5 s", "5 of 5", "0.5000", "0.5000"],
    ]
    assert chart.figure.axes[0].lines[0].get_ydata().round(3).tolist() == [0.6, 0.4, 0.15, 0.15]
    assert not any("GPU" in note for note in table.notes)


def test_table_has_highest_validation_fraction():
    table, _ = build_section(SLOW_MODEL, FAST_MODEL, metric="accuracy")
    assert [row[4] for row in table.rows] == ["65.0", "90.0"]


def test_model_without_finished_epoch_has_no_score_and_gpu_times_have_note():
    table, _ = build_section(make_timed_model([[0.5, 0.4]] * 2, seconds_per_epoch=9, device="cuda"), FAST_MODEL)
    assert table.rows[0][3:5] == ["0 of 2", "none yet"]
    assert "wall times on a GPU" in table.notes[-1]


def test_model_without_epochs_has_no_section():
    assert build_section(make_timed_model([[0.5]] * 2, seconds_per_epoch=1), FAST_MODEL) == []
