"""The choice of each trial's hyperparameters: the defaults, then random draws, then the proposals of Optuna's TPE."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import optuna
from optuna.trial import FrozenTrial

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.runs import Trial
from ntbench.experiment.search.dag_budget import DagBudget
from ntbench.experiment.search.optuna_trials import get_study_direction, to_sampler_trial
from ntbench.experiment.search.random_draws import draw_value
from ntbench.experiment.search.space import SearchSpace

# These constants depend on neither the trial count nor the worker count, so the results do not either.
MAX_CONCURRENT_TRIALS = 8  # per study
_MIN_TPE_HISTORY_LENGTH = 6
RANDOM_TRIAL_COUNT = _MIN_TPE_HISTORY_LENGTH + MAX_CONCURRENT_TRIALS - 1

_MAX_DRAW_COUNT = 100  # per trial
# A higher value of these never makes a training run smaller. A higher k can, since unpruned trees merge more.
_DAG_GROWTH_PARAM_NAMES = frozenset({"depth", "closure_labels"})
_BATCH_GROWTH_PARAM_NAMES = frozenset({"width", "batch_size", "graph_layers"})
_SIZE_NEUTRAL_PARAM_NAMES = frozenset({"lr", "weight_decay", "dropout", "pooling"})


def count_visible_trials(trial_number: int) -> int:
    """Return the number of leading trials whose results a trial depends on. The first trial runs alone."""
    return min(trial_number, max(1, trial_number - MAX_CONCURRENT_TRIALS + 1))


class TrialSampler:
    """Chooses the configurations of one study. Each is a function of `seed` and of the earlier trials alone.

    Args:
        task: The task whose metric is optimized.
        space: The space to sample from.
        defaults: The model's default hyperparameters.
        budget: The limit on k and depth.
        seed: The seed of the study, which all models of a fold share.
    """

    def __init__(
        self, task: Task, space: SearchSpace, defaults: Mapping[str, Any], budget: DagBudget, seed: int
    ) -> None:
        self._task = task
        self._space = space
        self._initial_params = space.get_initial_params(defaults)
        self._budget = budget
        self._seed = seed
        self._history: list[FrozenTrial] = []  # the visible trials that were converted so far

    def sample_params(
        self, earlier_params: Sequence[Mapping[str, Any]], visible_trials: Sequence[Trial]
    ) -> dict[str, Any] | None:
        """Return the fixed and searched values of the next trial, or None if the space has no untried configuration.

        Args:
            earlier_params: The hyperparameters of all earlier trials, finished or not.
            visible_trials: The leading trials, as many as `count_visible_trials` gives.
        """
        tried_values = {self._get_searched_values(params) for params in earlier_params}
        oversized_trials = [trial for trial in visible_trials if trial.state == "too large"]
        for candidate in self._iter_candidates(len(earlier_params), visible_trials):
            params = self._budget.reduce_shape(candidate)
            is_too_large = any(_is_at_least_as_large(params, trial) for trial in oversized_trials)
            if not is_too_large and self._get_searched_values(params) not in tried_values:
                return self._space.base_params | params
        return None

    def _iter_candidates(self, trial_number: int, visible_trials: Sequence[Trial]) -> Iterator[dict[str, Any]]:
        """Yield searched values in order of preference. They end with all configurations of a finite space."""
        if trial_number == 0:
            yield self._initial_params
        if trial_number >= RANDOM_TRIAL_COUNT:
            yield self._propose_with_tpe(trial_number, visible_trials)
        for attempt in range(_MAX_DRAW_COUNT):
            yield {
                name: draw_value(name, distribution, self._initial_params[name], trial_number, [self._seed, attempt])
                for name, distribution in self._space.searched.items()
            }
        yield from self._space.iter_configurations()

    def _propose_with_tpe(self, trial_number: int, visible_trials: Sequence[Trial]) -> dict[str, Any]:
        for trial in visible_trials[len(self._history) :]:
            self._history.append(to_sampler_trial(trial, self._space, self._task))
        seed = int(np.random.SeedSequence([self._seed, trial_number]).generate_state(1)[0])
        sampler = optuna.samplers.TPESampler(n_startup_trials=_MIN_TPE_HISTORY_LENGTH, seed=seed)
        study = optuna.create_study(direction=get_study_direction(self._task), sampler=sampler)
        study.add_trials(self._history[: len(visible_trials)])
        return study.ask(self._space.searched).params

    def _get_searched_values(self, params: Mapping[str, Any]) -> tuple[Any, ...]:
        return tuple(params[name] for name in self._space.searched)


def _is_at_least_as_large(params: Mapping[str, Any], oversized_trial: Trial) -> bool:
    """Return whether the searched values `params` must exceed the size limit that `oversized_trial` exceeded."""
    ignored_names = _SIZE_NEUTRAL_PARAM_NAMES
    if "max_dag_size" in oversized_trial.params and oversized_trial.dag is None:  # Its DAG could not be built.
        ignored_names |= _BATCH_GROWTH_PARAM_NAMES
    for name in params.keys() - ignored_names:
        value = params[name]
        oversized_value = oversized_trial.params[name]
        grows_size = name in _DAG_GROWTH_PARAM_NAMES | _BATCH_GROWTH_PARAM_NAMES
        are_integers = isinstance(value, int) and isinstance(oversized_value, int)
        if value != oversized_value and not (grows_size and are_integers and value > oversized_value):
            return False
    return True
