"""The selection of a study's best trial, and the summary of a trial."""

from collections.abc import Sequence

from ntbench.data.tasks.epoch import Epoch, get_best_score
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError
from ntbench.experiment.results.runs import Trial, TrialSummary
from ntbench.experiment.search.halving import get_rung_epochs

type CurveKey = tuple[float, float]


def get_curve_key(curve: Sequence[Epoch], task: Task) -> CurveKey:
    """Return the selection key of the best epoch of `curve`. It is higher for the better curve."""
    return max(epoch.get_selection_key(task) for epoch in curve)


def find_best_trial(trials: Sequence[Trial], task: Task) -> Trial | None:
    """Return the completed trial with the best epoch on validation, if there is one. The earliest wins a tie."""
    completed_trials = (trial for trial in trials if trial.state == "complete")
    return max(completed_trials, key=lambda trial: get_curve_key(trial.curve, task), default=None)


def select_best_trial(trials: Sequence[Trial], task: Task, study_name: str) -> Trial:
    """Return the result of `find_best_trial`. Raise an NtbenchError if no trial completed."""
    best_trial = find_best_trial(trials, task)
    if best_trial is None:
        reasons = [trial.reason for trial in trials if trial.reason]
        outcome = "failed or were pruned" if any(trial.state == "pruned" for trial in trials) else "failed"
        raise NtbenchError(f"All {len(trials)} trials of {study_name} {outcome}. The last error was: {reasons[-1]}")
    return best_trial


def summarize_trial(trial: Trial, task: Task, max_epochs: int) -> TrialSummary:
    """Replace the learning curve of `trial` with its length and its best validation scores."""
    common_fields = {name: value for name, value in trial if name in TrialSummary.model_fields}
    if not trial.curve:
        return TrialSummary(**common_fields, validation=None, epochs=0)
    first_rung_epochs = min(get_rung_epochs(max_epochs), default=max_epochs)
    return TrialSummary(
        **common_fields,
        validation=get_best_score(trial.curve, task),
        first_rung_validation=get_best_score(trial.curve[:first_rung_epochs], task),
        epochs=len(trial.curve),
    )
