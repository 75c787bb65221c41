"""The choice of each trial's hyperparameters."""

from collections import Counter
from itertools import product
from types import SimpleNamespace

import pytest
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution
from scipy.stats import kstest, loguniform

from ntbench.experiment.search.random_draws import draw_value
from ntbench.experiment.search.sampler import RANDOM_TRIAL_COUNT, TrialSampler, count_visible_trials
from ntbench.experiment.search.space import SearchSpace
from tests.helpers.trials import TASK, make_trial

DEFAULTS = {"lr": 7.0, "k": 1, "depth": 4, "width": 64}  # lr is above its range.
DEFAULTS |= {"closure_labels": False, "graph_layers": 1}
RANGES = {
    "closure_labels": CategoricalDistribution([False, True]),
    "graph_layers": CategoricalDistribution([0, 1, 2]),
    "depth": IntDistribution(2, 6),
    "k": CategoricalDistribution([0, 1, "full"]),
    "lr": FloatDistribution(0.0, 1.0),
    "width": CategoricalDistribution([32, 64, 128]),
}
LEARNING_RATES = [index / 20 for index in range(20)]
UNLIMITED_BUDGET = SimpleNamespace(reduce_shape=dict)


def make_sampler(*names, seed=0):
    space = SearchSpace(fixed={"norm": "none"}, searched={name: RANGES[name] for name in names})
    return TrialSampler(TASK, space, DEFAULTS, UNLIMITED_BUDGET, seed)


def run_search(sampler, trial_count, evaluate=lambda number, params: make_trial(number, 0.5, params)):
    """Return the trials of a search in which `evaluate` replaces training."""
    trials = []
    for number in range(trial_count):
        params = sampler.sample_params([trial.params for trial in trials], trials[: count_visible_trials(number)])
        if params is None:
            break
        trials.append(evaluate(number, params))
    return trials


def sample_learning_rates(trials, sample_count=20):
    earlier_params = [trial.params for trial in trials]
    return [make_sampler("lr", seed=seed).sample_params(earlier_params, trials)["lr"] for seed in range(sample_count)]


def test_sampler_starts_with_defaults_clipped_to_space():
    assert make_sampler("lr", "k").sample_params([], []) == {"norm": "none", "lr": 1.0, "k": 1}


def test_sampler_prefers_region_of_best_trials():
    best_lr = 0.8
    trials = [make_trial(number, 1 - abs(lr - best_lr), {"lr": lr}) for number, lr in enumerate(LEARNING_RATES)]
    assert sum(abs(lr - best_lr) < 0.15 for lr in sample_learning_rates(trials)) >= 16


def test_sampler_avoids_region_of_failed_trials():
    min_failing_lr = 0.4
    trials = [
        make_trial(number, 0.5, {"lr": lr})
        if lr < min_failing_lr
        else make_trial(number, None, {"lr": lr}, state="diverged")
        for number, lr in enumerate(LEARNING_RATES)
    ]
    assert sum(lr < min_failing_lr for lr in sample_learning_rates(trials)) >= 16


@pytest.mark.parametrize("seed", range(5))
def test_three_trials_try_all_three_choices_beside_a_continuous_range(seed):
    trials = run_search(make_sampler("k", "lr", seed=seed), 3)
    assert {trial.params["k"] for trial in trials} == {0, 1, "full"}


def test_finite_space_is_enumerated_without_repetition():
    trials = run_search(make_sampler("depth", "k", "width"), 100)
    actual = Counter((trial.params["depth"], trial.params["k"], trial.params["width"]) for trial in trials)
    assert actual == Counter(product(range(2, 7), [0, 1, "full"], [32, 64, 128]))


def test_models_draw_equal_values_for_shared_hyperparameters():
    tree_trials = run_search(make_sampler("depth", "k", "lr", "width"), RANDOM_TRIAL_COUNT)
    baseline_trials = run_search(make_sampler("depth", "lr", "width"), RANDOM_TRIAL_COUNT)
    for tree_trial, baseline_trial in zip(tree_trials, baseline_trials, strict=True):
        assert baseline_trial.params.items() <= tree_trial.params.items()
    assert len({trial.params["lr"] for trial in baseline_trials}) == RANDOM_TRIAL_COUNT


def test_oversized_dag_rules_out_deeper_trees_of_the_same_k_only():
    def evaluate(number, params):
        params |= {"max_dag_size": 1}
        return make_trial(number, None, params, state="too large") if number == 0 else make_trial(number, 0.5, params)

    _, *trials = run_search(make_sampler("depth", "k", "width"), 100, evaluate)
    expected = {(k, depth) for k, depth in product([0, 1, "full"], range(2, 7)) if k != 1 or depth < 4}
    assert {(trial.params["k"], trial.params["depth"]) for trial in trials} == expected


def test_oversized_batch_rules_out_configurations_that_are_no_smaller():
    def evaluate(number, params):
        return make_trial(number, None, params, state="too large") if number == 0 else make_trial(number, 0.5, params)

    _, *trials = run_search(make_sampler("depth", "width"), 100, evaluate)
    expected = {(depth, width) for depth, width in product(range(2, 7), [32, 64, 128]) if depth < 4 or width < 64}
    assert {(trial.params["depth"], trial.params["width"]) for trial in trials} == expected


def test_oversized_batch_rules_out_closure_labels_and_more_graph_layers():
    def evaluate(number, params):
        return make_trial(number, None, params, state="too large") if number == 0 else make_trial(number, 0.5, params)

    _, *trials = run_search(make_sampler("closure_labels", "graph_layers"), 100, evaluate)
    actual = {(trial.params["closure_labels"], trial.params["graph_layers"]) for trial in trials}
    assert actual == {(False, 0), (True, 0)}


def test_draw_value_follows_log_uniform_distribution():
    distribution = FloatDistribution(1e-4, 1.0, log=True)
    values = [draw_value("lr", distribution, 0.1, number, [0]) for number in range(500)]
    assert kstest(values, loguniform(1e-4, 1.0).cdf).pvalue > 0.01


def test_draw_value_reaches_every_integer_of_a_long_range():
    values = {draw_value("width", IntDistribution(1, 20), 1, number, [0]) for number in range(500)}
    assert values == set(range(1, 21))
