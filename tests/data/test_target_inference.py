"""The inference of classes, bounds, task kinds and metrics from the values of a target."""

import re
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from ntbench import GraphSet, NtbenchError, from_smiles, load_dataset
from ntbench.data.schema import builder
from ntbench.data.schema.options import TaskChoice
from tests.helpers.graphs import build_single_vertex_graphs

REPOSITORY = Path(__file__).parents[2]


def repeat_values(frequencies, first=0):
    """Return consecutive integers from `first`, each as often as `frequencies` says."""
    return np.arange(first, first + len(frequencies)).repeat(frequencies)


def build_alkanes(count):
    return ["C" * size for size in range(1, count + 1)]


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["Yes", "Y", "no", "N"], [1, 1, 0, 0]),
        (["true", "T", "1", "FALSE", "f", "0"], [1, 1, 1, 0, 0, 0]),
        ([1, 0, 1, 0, "yes", None], [1, 0, 1, 0, 1, -1]),
        (["active", "inactive", "1", "0"], [1, 0, 1, 0]),
        (["Positive", "pos", "neg", "negative"], [1, 1, 0, 0]),
        (["yes", "Y", "no", "N", "maybe"], [1, 1, 0, 0, 2]),
    ],
)
def test_words_for_yes_and_no_are_one_class_each(texts, expected):
    assert build_single_vertex_graphs(texts).targets.tolist() == expected


@pytest.mark.parametrize(
    ("texts", "options"),
    [
        (["N", "F", "Cl", "Y"], {}),
        (["N", "F"], {}),
        (["+", "0", "-"], {}),
        (["positive", "N", "negative"], {}),
        (["F", "N", "T", "Y"], {"task": "multi-class"}),
    ],
)
def test_other_classes_with_such_spellings_stay_distinct(texts, options):
    assert sorted(build_single_vertex_graphs(texts, **options).classes) == sorted(texts)


@pytest.mark.parametrize("targets", [list(range(1, 151)), [850, 1200, 34500, 12, 850, 7]])
def test_ranks_and_integer_measurements_are_regression(targets):
    data = from_smiles(build_alkanes(len(targets)), targets)
    assert data.task.kind == "regression"
    assert data.targets[:, 0].tolist() == targets


@pytest.mark.parametrize(
    "targets",
    [
        repeat_values([37, 37, 18, 6, 2]),
        repeat_values([10, 30, 25, 12, 6, 3, 1], first=1),
        repeat_values([5, 4, 11, 23, 12, 6]),
        repeat_values([150, 420, 310, 120]),
        repeat_values([10, 10, 10, 10], first=5),
        repeat_values([4] * 50, first=1),
        np.repeat([1, 10, 100, 1000], 10),
        np.array(["<5", ">5"] * 10),
    ],
)
def test_counts_and_levels_require_task_option(targets):
    with pytest.raises(NtbenchError, match=r"targets\[0\]: .* --task regression or --task classification"):
        build_single_vertex_graphs(targets)
    assert build_single_vertex_graphs(targets, task="regression").task.kind == "regression"
    assert len(build_single_vertex_graphs(targets, task="classification").classes) == len(set(targets))


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("y", repeat_values([15] * 10)),
        ("y", repeat_values([351, 217, 418, 818, 426, 298, 180])),
        ("y", repeat_values([90, 8, 2])),
        ("y", repeat_values([264, 590, 668, 701, 596, 508])),
        ("y", repeat_values([12, 8, 9, 5])),
        ("y", repeat_values([5, 5, 5, 85], first=1)),
        ("y", repeat_values([5, 5, 5], first=-1)),
        ("y", np.repeat([3, 70], 5)),
        ("Class", repeat_values([37, 37, 18, 6, 2])),
        ("label", repeat_values([3] * 40)),
        ("species", repeat_values([20, 14, 25, 18])),
    ],
)
def test_class_ids_load_as_classes(name, targets):
    data = GraphSet.from_edges([], np.arange(len(targets)), {name: targets})
    assert data.classes == tuple(map(str, np.unique(targets)))


@pytest.mark.parametrize(
    ("name", "targets"),
    [
        ("class", repeat_values([10] * 30, first=101)),
        ("class", repeat_values([2] * 20 + [1] * 20)),
        ("HBD", repeat_values([16, 6, 8, 16, 15])),
    ],
)
def test_column_whose_name_and_values_disagree_requires_task_option(name, targets):
    with pytest.raises(NtbenchError, match="--task regression or --task classification"):
        GraphSet.from_edges([], np.arange(len(targets)), {name: targets})


def test_every_task_value_is_documented_and_every_advised_value_exists():
    manual = (REPOSITORY / "docs/tasks.md").read_text()
    assert [choice for choice in get_args(TaskChoice) if f"`{choice}`" not in manual] == []
    source = "".join(path.read_text() for path in (REPOSITORY / "ntbench").rglob("*.py"))
    advised_values = set(re.findall(r"(?:[Pp]ass|Use|or) --task ([a-z-]+)", source))
    assert {"classification", "regression"} <= advised_values <= set(get_args(TaskChoice))


@pytest.mark.parametrize(
    ("frequencies", "options", "metric"),
    [
        ([990, 10], {}, "roc_auc"),
        ([20, 80], {}, "roc_auc"),
        ([70, 30], {}, "accuracy"),
        ([90, 8, 2], {}, "balanced_accuracy"),
        ([50, 30, 20], {}, "accuracy"),
        ([990, 10], {"task": "multi-class"}, "balanced_accuracy"),
        ([990, 10], {"metric": "accuracy"}, "accuracy"),
    ],
)
def test_skewed_classes_get_a_metric_that_weights_them(frequencies, options, metric):
    assert build_single_vertex_graphs(repeat_values(frequencies), **options).task.metric == metric


@pytest.mark.parametrize(
    ("options", "metric"),
    [({}, "average_precision"), ({"metric": "accuracy"}, "accuracy"), ({"task": "regression"}, "rmse")],
)
def test_metric_of_format_applies_unless_options_contradict_it(monkeypatch, options, metric):
    def build_with_metric(raw, load_options):
        return builder.build_dataset(replace(raw, default_metric="average_precision"), load_options)

    monkeypatch.setattr("ntbench.data.converters.arguments.build_dataset", build_with_metric)
    assert build_single_vertex_graphs(repeat_values([99, 1]), **options).task.metric == metric


def test_bounds_are_kept_from_files_and_from_strings(tmp_path):
    texts = ["<6", "7.5", "> 10000", "8", "≤5.5"]
    smiles = build_alkanes(len(texts))
    path = tmp_path / "assay.csv"
    path.write_text("smiles,y\n" + "".join(f"{a},{b}\n" for a, b in zip(smiles, texts, strict=True)))
    for data in (load_dataset(path), from_smiles(smiles, texts)):
        assert data.targets[:, 0].tolist() == [6, 7.5, 10000, 8, 5.5]
        assert data.censoring[:, 0].tolist() == [-1, 0, 1, 0, -1]
        assert data.provenance.skipped == ()


@pytest.mark.parametrize(
    ("numbers", "text"), [([5.5, 6.5, 7.1], "> 10 uM"), ([5.5, 6.5, 7.1], "<LOD"), ([0, 1, 2], "3+")]
)
def test_malformed_bound_is_rejected_instead_of_omitted(numbers, text):
    with pytest.raises(NtbenchError, match=re.escape(f"targets[3]: '{text}' in 'targets' appears to be a bound")):
        build_single_vertex_graphs([*numbers, text])
    assert len(build_single_vertex_graphs([*numbers, "<failed>"]).provenance.problems) == 1


def test_merged_classes_are_named_once(capsys):
    from_smiles(build_alkanes(3), ["T", "F", "N"])
    assert capsys.readouterr().err.count("'F' and 'N' in 'targets' are one class") == 1


def test_bounds_follow_vertex_targets_to_their_graphs():
    data = GraphSet.from_edges([], [1, 0, 1, 0], ["<6", "7.5", "<6", "7.5"], level="vertex")
    assert data.level == "graph"
    assert data.targets.tolist() == [[7.5], [6]]
    assert data.censoring.tolist() == [[0], [-1]]
    assert GraphSet.from_edges([], [1, 0, 1, 0], ["<6", "7.5", "6", "7.5"], level="vertex").level == "vertex"


def test_censoring_enters_the_digest_and_is_hidden_from_models():
    datasets = [build_single_vertex_graphs([text, 7.5, 8.5]) for text in (6, "<6", ">6")]
    assert len({data.digests["targets"] for data in datasets}) == 3
    assert datasets[1].without_targets().censoring is None
    assert datasets[1].get_labeled_subset(np.array([1, 2])).censoring is None


def test_empty_target_column_is_dropped_by_name(capsys):
    targets = {"a": [0, 1, 1], "unused": [None] * 3, "b": [1, 0, None]}
    assert from_smiles(build_alkanes(3), targets).task.columns == ("a", "b")
    assert capsys.readouterr().err.count("'unused'") == 1


def test_hyphenations_of_a_name_are_one_class():
    data = build_single_vertex_graphs(["toxic", "non-toxic", "non toxic", "Nontoxic", "toxic"])
    assert data.classes == ("non-toxic", "toxic")
    assert data.targets.tolist() == [1, 0, 0, 0, 1]
