"""Pruning schedules, replayed on recorded learning curves without training. No test score is read.

`python -m benchmarks.replay RECORD...` takes the directories of searches whose trials ran long, such as those of 0.1.0.
A schedule's *regret* is how far the selected trial's recorded peak is below the study's best, in standard deviations
of the peaks. A peak is the best mean validation score of `_PEAK_EPOCHS` consecutive epochs.
"""

import math
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import optuna

from benchmarks.measurement import Row, format_table
from ntbench.experiment.search.optuna_trials import TRIAL_ATTRIBUTE
from ntbench.experiment.storage.workspace import get_sqlite_uri

_PEAK_EPOCHS = 10
_ORDER_COUNT = 100


class Curve(NamedTuple):
    """The validation results of a trial by epoch. Both are higher for the better epoch."""

    score: np.ndarray
    loss: np.ndarray

    def get_key(self, criterion: str, epoch_count: int) -> tuple[float, float]:
        """Return the sort key of the best of the first epochs, by "score" or by "loss". The other breaks ties."""
        columns = (self.score, self.loss) if criterion == "score" else (self.loss, self.score)
        return max(zip(*(column[:epoch_count] for column in columns), strict=True))


class Schedule(NamedTuple):
    """A variant of successive halving. The last rung is the epoch limit."""

    rungs: tuple[int, ...]
    criterion: str = "loss"
    concurrent_count: int = 8


_SCHEDULES = (
    Schedule((30,)),
    Schedule((3, 10, 30)),
    Schedule((3, 10, 30), concurrent_count=1),
    Schedule((3, 10, 30), criterion="score"),
    Schedule((5, 15, 30)),
    Schedule((2, 6, 20)),
    Schedule((2, 6, 20), criterion="score"),
)


def replay_study(curves: list[Curve], schedule: Schedule) -> tuple[int, int]:
    """Return the total epoch count, and the index of the selected trial."""
    *rungs, max_epochs = schedule.rungs
    epoch_counts: list[int] = []
    for number, curve in enumerate(curves):
        visible_count = min(number, max(1, number - schedule.concurrent_count + 1))
        for rung in rungs:
            rivals = [curves[index] for index in range(visible_count) if epoch_counts[index] >= rung]
            key = curve.get_key(schedule.criterion, rung)
            better_count = sum(rival.get_key(schedule.criterion, rung) >= key for rival in rivals)
            if better_count >= math.ceil((len(rivals) + 1) / 3):
                epoch_counts.append(rung)
                break
        else:
            epoch_counts.append(max_epochs)
    completed = [index for index, epoch_count in enumerate(epoch_counts) if epoch_count == max_epochs]
    return sum(epoch_counts), max(completed, key=lambda index: curves[index].get_key("score", max_epochs))


def measure_schedule(studies: list[list[Curve]], schedule: Schedule) -> Row:
    """Average over the studies, and over random orders of their trials after the first."""
    rng = np.random.default_rng(0)
    epoch_counts = []
    regrets = []
    for curves in studies:
        trial_regrets = _compute_regrets(curves)
        for _ in range(_ORDER_COUNT):
            order = [0, *rng.permutation(np.arange(1, len(curves)))]
            epoch_count, selected_position = replay_study([curves[index] for index in order], schedule)
            epoch_counts.append(epoch_count)
            regrets.append(trial_regrets[order[selected_position]])
    title = f"rungs {schedule.rungs}, by {schedule.criterion}, {schedule.concurrent_count} at once"
    return {"schedule": title, "epochs": float(np.mean(epoch_counts)), "regret": float(np.mean(regrets))}


def _compute_regrets(curves: list[Curve]) -> np.ndarray:
    window = np.full(_PEAK_EPOCHS, 1 / _PEAK_EPOCHS)
    peaks = np.array([np.convolve(curve.score, window, "valid").max() for curve in curves])
    return (peaks.max() - peaks) / peaks.std()


def _iter_studies(record_directory: Path) -> Iterator[list[Curve]]:
    storage = get_sqlite_uri(record_directory / "optuna.db")
    for study_name in optuna.get_all_study_names(storage):
        study = optuna.load_study(study_name=study_name, storage=storage)
        sign = 1 if study.direction == optuna.study.StudyDirection.MAXIMIZE else -1
        stored_curves = [trial.user_attrs[TRIAL_ATTRIBUTE]["curve"] for trial in study.trials]
        yield [
            Curve(
                score=sign * np.array([epoch["validation_score"] for epoch in curve]),
                loss=-np.array([epoch["validation_loss"] for epoch in curve]),
            )
            for curve in stored_curves
            if len(curve) >= _PEAK_EPOCHS
        ]


def main() -> None:
    studies = [curves for directory in sys.argv[1:] for curves in _iter_studies(Path(directory))]
    recorded_epochs = float(np.mean([sum(len(curve.score) for curve in curves) for curves in studies]))
    default_regret = float(np.mean([_compute_regrets(curves)[0] for curves in studies]))
    rows: list[Row] = [
        {"schedule": "as recorded", "epochs": recorded_epochs, "regret": ""},
        {"schedule": "the defaults, without a search", "epochs": 0, "regret": default_regret},
    ]
    print(format_table(rows + [measure_schedule(studies, schedule) for schedule in _SCHEDULES]))


if __name__ == "__main__":
    main()
