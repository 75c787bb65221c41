"""What planning checks and reports about missing and censored targets."""

from collections.abc import Sequence

import numpy as np

from ntbench.data.graphs.folds import Fold
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.scorer import Scorer
from ntbench.data.tasks.subset import LabeledSubset
from ntbench.errors import NtbenchError
from ntbench.models.core.model import Model
from ntbench.utils.progress import print_notice


def check_folds_scorable(data: GraphSet, folds: Sequence[Fold]) -> None:
    """Raise an NtbenchError if a validation or test set has no score, or one that a constant would maximize."""
    task = data.get_task()
    for fold_index, fold in enumerate(folds):
        scorer = Scorer(task, data.get_labeled_subset(fold.train))
        test = data.get_labeled_subset(fold.test)
        _check_subset_scorable(scorer, data.get_labeled_subset(fold.validation), f"In fold {fold_index}, 'validation'")
        _check_subset_scorable(scorer, test, f"In fold {fold_index}, 'test'")
        if task.metric == "balanced_accuracy" and np.ptp(test.targets) == 0:
            raise NtbenchError(
                f"In fold {fold_index}, 'test' has only the class '{task.classes[test.targets[0]]}', so always "
                "predicting it would have a balanced accuracy of 100%. Lower --folds, or change the split."
            )


def _check_subset_scorable(scorer: Scorer, subset: LabeledSubset, location: str) -> None:
    if scorer.can_score(subset):
        return
    column = scorer.task.get_scorable_mask(subset.targets).argmax()
    name = scorer.task.columns[column]
    if scorer.trained_mask[column]:
        raise NtbenchError(
            f"{location} has no exact value of '{name}', only bounds in one direction, so any prediction beyond them "
            "would have no error. Lower --folds, change the split, or write the target as classes."
        )
    raise NtbenchError(
        f"{location} can be scored only on target columns that have too few values in 'train', such as '{name}'. "
        "Change the split, or choose other columns with --target."
    )


def print_censoring_notice(data: GraphSet, models: Sequence[Model]) -> None:
    """If some targets are bounds, print how they are scored, and which of `models` cannot train on them as such."""
    if data.censoring is None:
        return
    notice = (
        f"{np.count_nonzero(data.censoring):,} target(s) of {data.name} are bounds. For every model, a prediction "
        "that satisfies its bound has no error."
    )
    if names := [model.name for model in models if not model.reads_bounds]:
        notice += f" In training, each bound counts as an exact value for {', '.join(names)}."
    print_notice(notice)
