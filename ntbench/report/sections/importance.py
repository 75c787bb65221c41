"""The section on hyperparameter importance: which hyperparameters predict a trial's validation score."""

from collections.abc import Hashable, Iterator

import numpy as np

from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.results.model_result import ModelResult
from ntbench.experiment.results.runs import get_value_sort_key
from ntbench.report import charts
from ntbench.report.document import Block, Chart, Paragraph
from ntbench.report.experiment import ExperimentReport

_MIN_TRIAL_COUNT = 10
_MIN_RELATIVE_SCORE_RANGE = 1e-9  # A smaller range is rounding error.
_SPLIT_COUNT = 3
_TREE_COUNT = 30
_PERMUTATION_COUNT = 8


def build_blocks(experiment: ExperimentReport) -> Iterator[Block]:
    """Yield a chart of the importances in a search, and a note on the models that have too few trials."""
    evaluation = experiment.evaluation
    if not evaluation.protocol.trials:
        return
    importances_by_model = {}
    skipped_names = []
    for name, model in evaluation.models.items():
        importances = compute_importances(model)
        if importances:
            importances_by_model[name] = importances
        else:
            skipped_names.append(name)
    if skipped_names:
        yield Paragraph(
            f"Not estimated for {', '.join(skipped_names)}: this needs at least {_MIN_TRIAL_COUNT} trials whose scores "
            "differ."
        )
    if importances_by_model:
        yield _plot_importances(evaluation, importances_by_model)


def _plot_importances(evaluation: Evaluation, importances_by_model: dict[str, dict[str, float]]) -> Chart:
    models = evaluation.models
    max_bar_count = max(map(len, importances_by_model.values()))
    figure, panels = charts.create_panels(0.95 + 0.17 * max_bar_count, len(importances_by_model), sharex=True)
    colors = charts.assign_colors(models)
    for axes, (name, importances) in zip(panels, importances_by_model.items(), strict=True):
        param_names = sorted(importances, key=importances.__getitem__)
        percentages = [100 * importances[param_name] for param_name in param_names]
        bars = axes.barh(param_names, percentages, color=colors[name])
        axes.bar_label(bars, fmt="{:.0f}", padding=2)
        axes.set(title=f"{name}\n{len(models[name].trials):,} trials", xlabel="Importance (% of variance)")
    max_percentage = 100 * max(max(importances.values()) for importances in importances_by_model.values())
    # The axis leaves room for the longest bar's label, and its minimum length keeps small importances short.
    panels[0].set_xlim(0, max(20, 1.15 * max_percentage))
    caption = (
        "Exploratory: an extra-trees model predicts the validation scores of held-out trials. A bar is half the "
        "increase in its squared error when that hyperparameter is shuffled. If all bars are short, the scores differ "
        "mainly by noise."
    )
    caption += charts.describe_trial_scores(evaluation)
    return Chart("importance", caption, figure)


def compute_importances(model: ModelResult) -> dict[str, float]:
    """Estimate each searched hyperparameter's total effect, as a fraction of the validation scores' variance.

    Optuna's importances sum to 1 even if the scores are pure noise. These are measured on held-out trials, so noise
    gives values near 0. The result is empty if there are too few trials, or if their scores are constant.
    """
    trials_by_fold = [
        [trial for trial in fold.trials if trial.comparable_validation is not None] for fold in model.folds
    ]
    trials = [trial for fold_trials in trials_by_fold for trial in fold_trials]
    if len(trials) < _MIN_TRIAL_COUNT or not model.searched:
        return {}

    # Scores are centered per fold, since validation sets differ in difficulty and each search favors other values.
    scores_by_fold = [
        np.array([trial.comparable_validation for trial in fold_trials]) for fold_trials in trials_by_fold
    ]
    scores = np.concatenate([fold_scores - fold_scores.mean() for fold_scores in scores_by_fold])
    if np.ptp(scores) <= _MIN_RELATIVE_SCORE_RANGE * np.abs(np.concatenate(scores_by_fold)).max():
        return {}
    # The trees' impurity thresholds are absolute, so they need scores of unit variance.
    scores /= scores.std()

    features = np.column_stack([_encode_ordinal([trial.params[name] for trial in trials]) for name in model.searched])
    # Shuffling a hyperparameter adds twice the variance that it explains to the mean squared error.
    importances = _compute_error_increases(features, scores) / 2
    return dict(zip(model.searched, importances.clip(0, 1).tolist(), strict=True))


def _compute_error_increases(features: np.ndarray, scores: np.ndarray) -> np.ndarray:
    """Return the cross-validated increase in mean squared error when each column of `features` is shuffled."""
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.inspection import permutation_importance
    from sklearn.model_selection import KFold

    # Repeating the rows needs one call of `predict` per column, where `n_repeats` would need one per permutation.
    rows = np.tile(np.arange(len(scores)), _PERMUTATION_COUNT)
    increases = np.zeros(features.shape[1])
    for train_indices, test_indices in KFold(_SPLIT_COUNT, shuffle=True, random_state=0).split(features):
        forest = ExtraTreesRegressor(_TREE_COUNT, min_samples_leaf=max(2, len(train_indices) // 100), random_state=0)
        forest.fit(features[train_indices], scores[train_indices])
        # Only held-out trials are scored, but all trials supply shuffled values. Shuffling only the few held-out
        # trials of a short search would underestimate the increase.
        is_held_out = np.isin(rows, test_indices)
        result = permutation_importance(
            forest,
            features[rows],
            scores[rows],
            scoring="neg_mean_squared_error",
            sample_weight=is_held_out,
            n_repeats=1,
            random_state=0,
        )
        increases += result.importances_mean * is_held_out.mean()
    return increases


def _encode_ordinal(values: list[Hashable]) -> list[int]:
    """Replace each value by its index among the sorted distinct values."""
    index_by_value = {value: index for index, value in enumerate(sorted(set(values), key=get_value_sort_key))}
    return [index_by_value[value] for value in values]
