"""Pruning by successive halving, and the selection of the best trial."""

import optuna
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ntbench import NtbenchError
from ntbench.data.tasks.task import Task
from ntbench.experiment.search.halving import Pruner, get_rung_epochs
from ntbench.experiment.search.optuna_trials import get_study_direction, to_stored_trial
from ntbench.experiment.search.selection import select_best_trial, summarize_trial
from ntbench.experiment.search.space import SearchSpace
from tests.helpers.trials import TASK, make_curve, make_trial

REGRESSION_TASK = Task(kind="regression", metric="rmse")
FIRST_RUNG, SECOND_RUNG = get_rung_epochs(30)


def find_pruning_epoch(earlier_curves, curve, task=TASK):
    pruner = Pruner.from_curves(earlier_curves, task, max_epochs=len(curve))
    return next((count for count in range(1, len(curve) + 1) if pruner.should_prune(curve[:count])), None)


@pytest.mark.parametrize(("max_epochs", "expected"), [(1, []), (8, []), (30, [3, 10]), (200, [7, 22, 66])])
def test_rung_epochs_divide_epoch_limit(max_epochs, expected):
    assert get_rung_epochs(max_epochs) == expected


@pytest.mark.parametrize(
    ("earlier_scores", "score", "expected_epoch"),
    [
        pytest.param([], 0.1, None, id="no earlier trial"),
        pytest.param([0.8], 0.7, FIRST_RUNG, id="worse than the only trial"),
        pytest.param([0.8], 0.8, FIRST_RUNG, id="equal to the only trial"),
        pytest.param([0.5, 0.6, 0.7, 0.8, 0.9], 0.85, None, id="second of six"),
        pytest.param([0.5, 0.6, 0.7, 0.8, 0.9], 0.75, FIRST_RUNG, id="third of six"),
    ],
)
def test_pruner_passes_best_third(earlier_scores, score, expected_epoch):
    assert find_pruning_epoch(list(map(make_curve, earlier_scores)), make_curve(score)) == expected_epoch


def test_pruner_compares_only_with_trials_that_reached_the_rung():
    pruned_curves = [make_curve(0.1, epoch_count=FIRST_RUNG)] * 4
    assert find_pruning_epoch([make_curve(0.9), *pruned_curves], make_curve(0.5)) == SECOND_RUNG


def test_pruner_ranks_by_loss_before_score():
    assert find_pruning_epoch([make_curve(1.0, loss=0.2)], make_curve(0.9, loss=0.1)) is None
    assert find_pruning_epoch([make_curve(0.9, loss=0.2)], make_curve(1.0, loss=0.3)) == FIRST_RUNG


def test_pruner_prefers_lower_error():
    assert find_pruning_epoch([make_curve(2.0)], make_curve(1.0), REGRESSION_TASK) is None
    assert find_pruning_epoch([make_curve(2.0)], make_curve(3.0), REGRESSION_TASK) == FIRST_RUNG


def test_select_best_trial_ignores_pruned_trials_and_breaks_ties_by_loss():
    trials = [
        make_trial(0, score=0.99, state="pruned"),
        make_trial(1, score=0.8, loss=0.6),
        make_trial(2, score=0.8, loss=0.5),
        make_trial(3, score=0.7, loss=0.1),
    ]
    assert select_best_trial(trials, TASK, "my study").number == 2


def test_select_best_trial_raises_if_all_trials_failed():
    with pytest.raises(NtbenchError, match=r"All 1 trials of my study failed.*Lower lr"):
        select_best_trial([make_trial(0, score=None, state="diverged", reason="Lower lr.")], TASK, "my study")


def test_select_best_trial_does_not_call_pruned_trials_failed():
    trials = [make_trial(0, score=None, state="diverged", reason="Lower lr."), make_trial(1, 0.5, state="pruned")]
    with pytest.raises(NtbenchError, match=r"failed or were pruned.*Lower lr"):
        select_best_trial(trials, TASK, "my study")


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.sampled_from([0.0, 0.5, 1.0]), st.sampled_from([0.1, 0.2, 0.3])), min_size=1, max_size=8),
    st.sampled_from([TASK, REGRESSION_TASK]),
)
def test_stored_values_make_the_selected_trial_the_only_best_one(scores_and_losses, task):
    trials = [make_trial(number, score, loss=loss) for number, (score, loss) in enumerate(scores_and_losses)]
    study = optuna.create_study(direction=get_study_direction(task))
    study.add_trials(to_stored_trial(trial, trials[: trial.number], SearchSpace({}, {}), task) for trial in trials)
    best_numbers = [trial.number for trial in study.trials if trial.value == study.best_value]
    assert best_numbers == [select_best_trial(trials, task, "").number]
    assert [trial.value for trial in study.trials] == pytest.approx([score for score, _ in scores_and_losses])


def test_trial_summary_has_a_score_from_before_any_pruning():
    curve = make_curve(0.5, epoch_count=FIRST_RUNG) + make_curve(0.9)
    summary = summarize_trial(make_trial(0, 0.5).model_copy(update={"curve": curve}), TASK, max_epochs=30)
    assert summary.validation == 0.9
    assert summary.comparable_validation == 0.5
