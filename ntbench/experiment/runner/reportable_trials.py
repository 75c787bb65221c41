"""The trial counts that an unfinished search can report, and the fits that each still needs."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress

from ntbench.errors import NtbenchError
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.results.runs import Trial
from ntbench.experiment.runner.record_writer import Record
from ntbench.experiment.runner.study import Study, create_studies
from ntbench.experiment.search.selection import find_best_trial
from ntbench.utils.progress import print_notice
from ntbench.utils.text import pluralize


def count_common_trials(studies: Sequence[Study]) -> int:
    """Return the highest `trials` option for which no study has a trial left."""
    unfinished_counts = [len(study.trials) for study in studies if not study.search.is_finished]
    return min(unfinished_counts, default=max(len(study.trials) for study in studies))


def list_missing_fits(
    studies: Sequence[Study], record: Record, trial_count: int, repeat_count: int
) -> list[tuple[Study, Trial]] | None:
    """Return, for each fit that the record lacks at `trial_count` trials, its study and the selected trial.

    Return None if a study has no completed trial among its first `trial_count`.
    """
    missing_fits = []
    for study in studies:
        best_trial = find_best_trial(study.trials[:trial_count], study.search.context.task)
        if best_trial is None:
            return None
        for repeat in range(repeat_count):
            if not record.read_fit(study.storage_name, study.fold_index, best_trial.params, repeat):
                missing_fits.append((study, best_trial))
    return missing_fits


def describe_reportable_trials(plan: Plan, record: Record) -> str:
    """Return a notice on the `--trials` that the record of a stopped search can report."""
    studies = create_studies(plan, record)
    for study in studies:
        study.search.create_next_jobs(len(study.trials) + 1)  # This finds out whether the space is exhausted.
    trial_count = count_common_trials(studies)
    missing_fits = list_missing_fits(studies, record, trial_count, plan.repeats)
    if missing_fits is None:
        notice = "Not every model has a completed trial on every fold, so there is nothing to report yet."
        reasons = [trial.reason for study in studies for trial in study.trials if trial.reason]
        return f"{notice} A trial failed with: {reasons[-1]}" if reasons else notice
    delay = f"after {pluralize(len(missing_fits), 'more fit')}" if missing_fits else "without training"
    trials_text = pluralize(trial_count, "trial")
    return f"All studies have finished a budget of {trials_text}: --trials {trial_count} reports them {delay}."


@contextmanager
def report_trials_if_stopped(plan: Plan, record: Record) -> Iterator[None]:
    """If the user interrupts a search, print the `--trials` that the record can report."""
    try:
        yield
    except KeyboardInterrupt:
        if plan.trials:
            with suppress(NtbenchError, OSError):  # The terminal may be closed.
                print_notice(describe_reportable_trials(plan, record))
        raise
