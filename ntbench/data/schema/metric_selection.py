"""Choosing the metric of a task, and checking that it fits the targets."""

import numpy as np

from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.target_parsing import is_positive_class
from ntbench.data.tasks.metrics import METRICS
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError

_MIN_SKEW_RATIO = 4  # classes are skewed if the largest has at least this many times the items of the smallest


def choose_metric(task: Task, targets: np.ndarray, raw: RawDataset, options: LoadOptions) -> str:
    """Return --metric, or else the format's metric if it fits `task`, or else the default for the items' `targets`."""
    if options.metric:
        _validate_metric(options.metric, task)
        return options.metric
    if raw.default_metric and raw.default_metric in _list_allowed_metrics(task):
        return raw.default_metric
    if task.kind == "regression":
        return "rmse"
    if task.kind == "multi-label":
        return "roc_auc"

    class_sizes = np.unique_counts(targets[task.get_labeled_mask(targets)]).counts
    is_skewed = class_sizes.max() >= _MIN_SKEW_RATIO * class_sizes.min()
    is_binary = task.num_classes == 2 and options.task != "multi-class"
    if is_binary and (is_skewed or raw.molecules or options.task == "binary"):
        return "roc_auc"
    return "balanced_accuracy" if is_skewed else "accuracy"


def _list_allowed_metrics(task: Task) -> list[str]:
    has_positive_class = task.kind == "multi-label" or task.num_classes == 2
    return [
        name
        for name, metric in METRICS.items()
        if task.kind in metric.kinds and (has_positive_class or not metric.is_ranking)
    ]


def _validate_metric(metric: str, task: Task) -> None:
    allowed_metrics = _list_allowed_metrics(task)
    if metric not in allowed_metrics:
        if task.num_classes == 1:
            reason = f"the only class is '{task.classes[0]}'"
        elif task.classes:
            reason = f"there are {task.num_classes} classes"
        else:
            reason = f"the task is {task.kind}"
        raise NtbenchError(
            f"--metric is {metric}, but {reason}. Choose {' or '.join(allowed_metrics)}, or another --task."
        )

    if metric == "average_precision" and task.num_classes == 2:
        negative, positive = task.classes
        are_integers = (negative + positive).replace("-", "").isdecimal()
        if not are_integers and not is_positive_class(positive.casefold(), negative.casefold()):
            raise NtbenchError(
                f"Average precision depends on which of '{negative}' and '{positive}' is the positive class. "
                "Write that class as 1, and the other as 0."
            )
