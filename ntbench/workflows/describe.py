"""`describe`: a summary of how a dataset was interpreted, for the user to check before training.

The keys of the dictionaries are documented output, and `ntbench datasets DATA` prints them in their order.
"""

from typing import Literal, NotRequired, TypedDict, Unpack

import numpy as np

from ntbench.data.catalog.cards import find_card
from ntbench.data.graphs.features import Features
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.graphs.provenance import FeatureColumn
from ntbench.data.schema.options import LoadKeywords, LoadOptions
from ntbench.data.splitting.groups import find_groups
from ntbench.data.splitting.partition import find_published_splits
from ntbench.errors import NtbenchError, TooLargeError
from ntbench.workflows.data_source import DataSource, load_graphs

# "discrete" and "continuous" count columns. The dictionary is empty if there are no features.
FeatureDescription = TypedDict(
    "FeatureDescription",
    {"discrete": int, "continuous": int, "distinct rows": int, "source": list[str] | Literal["degrees"]},
    total=False,
)


class _TaskDescription(TypedDict):
    task: str | None
    target: NotRequired[list[str]]
    metric: NotRequired[str]
    class_sizes: dict[str, int]
    positive_class: NotRequired[str]
    values: NotRequired[dict[str, dict[str, float]]]  # statistics of each regression or multi-label column
    without_target: NotRequired[int]  # the number of unlabeled items
    splits: NotRequired[str]
    advice: NotRequired[str]  # how to specify a target, if there is none


class _DuplicateDescription(TypedDict, total=False):
    duplicates: int | Literal["not counted"]  # graphs that are isomorphic to an earlier one, features included
    conflicting_duplicates: int  # duplicates whose target differs from that of the earlier graph


class _CardDescription(TypedDict, total=False):
    about: str
    credit: str
    published_scores: dict[str, float]


class DatasetDescription(_TaskDescription, _DuplicateDescription, _CardDescription):
    """The result of `describe`."""

    name: str
    format: str
    graphs: int
    vertices: int
    edges: int
    classes: int
    directed: bool
    vertex_features: FeatureDescription
    edge_features: FeatureDescription
    problems: list[str]


def describe(data: DataSource, **options: Unpack[LoadKeywords]) -> DatasetDescription:
    """Return what `ntbench datasets DATA` shows: counts, features, task, class balance, folds and duplicates.

    `data` is a GraphSet, or a catalog name or a path, which is loaded with the `options` of `load_dataset`.
    """
    data = load_graphs(data, LoadOptions.parse(options))
    return {
        "name": data.name,
        "format": data.provenance.format,
        "graphs": len(data),
        "vertices": data.num_vertices,
        "edges": data.num_edges,
        "classes": len(data.classes),
        "directed": data.directed,
        "vertex_features": _describe_features(data.vertex_features, data.provenance.inputs["vertex"]),
        "edge_features": _describe_features(data.edge_features, data.provenance.inputs["edge"]),
        **_describe_task(data),
        **_describe_duplicates(data),
        **_describe_card(data),
        "problems": list(data.provenance.problems),
    }


def _describe_features(features: Features, columns: list[FeatureColumn]) -> FeatureDescription:
    description: FeatureDescription = {}
    if features.num_columns == 0:
        return description
    if features.categories.shape[1] > 0:
        description["discrete"] = features.categories.shape[1]
    if features.attributes.shape[1] > 0:
        description["continuous"] = features.attributes.shape[1]
    description["distinct rows"] = features.num_labels
    names = [f"{column.name} ({'discrete' if column.discrete else 'continuous'})" for column in columns]
    description["source"] = names or "degrees"
    return description


def _describe_task(data: GraphSet) -> _TaskDescription:
    task = data.task
    if task is None or data.targets is None:
        return {"task": None, "class_sizes": {}, "advice": data.provenance.target_hint}

    is_labeled = task.get_labeled_mask(data.targets)
    description: _TaskDescription = {
        "task": task.title,
        "target": list(task.columns),
        "metric": task.metric,
        "class_sizes": {},
    }
    if task.classes:
        class_sizes = np.bincount(data.targets[is_labeled], minlength=task.num_classes).tolist()
        description["class_sizes"] = dict(zip(task.classes, class_sizes, strict=True))
        if task.metric_spec.is_ranking:
            description["positive_class"] = task.classes[1]
    else:
        summarize_column = _summarize_binary_labels if task.kind == "multi-label" else _summarize_numbers
        description["values"] = {
            name: summarize_column(column) for name, column in zip(task.columns, data.targets.T, strict=True)
        }
        if data.censoring is not None:
            for name, censoring in zip(task.columns, data.censoring.T, strict=True):
                description["values"][name]["bounds"] = int(np.count_nonzero(censoring))
    description["without_target"] = int(np.count_nonzero(~is_labeled))
    description["splits"] = _describe_splits(data, is_labeled)
    return description


def _summarize_binary_labels(column: np.ndarray) -> dict[str, float]:
    return {
        "positive": int(np.count_nonzero(column == 1)),
        "negative": int(np.count_nonzero(column == 0)),
        "missing": int(np.count_nonzero(np.isnan(column))),
    }


def _summarize_numbers(column: np.ndarray) -> dict[str, float]:
    numbers = column[~np.isnan(column)]
    missing_count = len(column) - len(numbers)
    if len(numbers) == 0:
        return {"missing": missing_count}
    minimum, median, maximum = np.quantile(numbers, [0, 0.5, 1]).tolist()
    return {
        "min": minimum,
        "median": median,
        "max": maximum,
        "deviation": float(numbers.std()),
        "missing": missing_count,
    }


def _describe_splits(data: GraphSet, is_labeled: np.ndarray) -> str:
    """Describe the folds that `data` gets by default, or the error that prevents splitting it."""
    config = data.split_config
    if config.folds:
        first_fold = config.folds[0].filter(is_labeled)
        sizes = f"{len(first_fold.train):,} / {len(first_fold.validation):,} / {len(first_fold.test):,}"
        origin = f" in {config.inferred_columns}" if config.inferred_columns else ""
        return f"{len(config.folds)} {config.source}{origin} (train / validation / test: {sizes})"
    if find_published_splits(data):
        return "published"
    try:
        grouping = find_groups(data)
    except NtbenchError as error:
        return str(error)
    if not grouping.title:
        return grouping.source
    _, group_sizes = np.unique(grouping.item_groups, return_counts=True)
    item_noun = data.get_task().item_noun
    return f"by {grouping.title}: {len(group_sizes):,} groups, the largest of {group_sizes.max():,} {item_noun}"


def _describe_duplicates(data: GraphSet) -> _DuplicateDescription:
    if len(data) == 1:
        return {}
    from ntbench.structure.duplicates import find_first_duplicates  # deferred, because it imports Numba

    try:
        first_duplicates = find_first_duplicates(data)
    except TooLargeError:
        return {"duplicates": "not counted"}
    is_duplicate = first_duplicates != np.arange(len(data))
    description: _DuplicateDescription = {"duplicates": int(np.count_nonzero(is_duplicate))}
    if data.task and data.targets is not None and data.level == "graph":
        targets = data.targets
        if data.classes:
            targets = np.where(targets < 0, np.nan, targets)[:, None]
        # Unlike `!=`, this comparison is false if either target is NaN, so a missing target is no conflict.
        is_conflicting = (abs(targets - targets[first_duplicates]) > 0).any(axis=1)
        description["conflicting_duplicates"] = int(np.count_nonzero(is_conflicting))
    return description


def _describe_card(data: GraphSet) -> _CardDescription:
    card = find_card(data.card or "")
    if card is None:
        return {}
    scores = {f"{published.model} ({published.source})": published.score for published in card.published}
    return {"about": card.about, "credit": card.credit, "published_scores": scores}
