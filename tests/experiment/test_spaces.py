"""Search spaces: the default ranges, users' files and `set`."""

import contextlib
import re
from importlib.resources import files
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from optuna.distributions import CategoricalDistribution, FloatDistribution, IntDistribution

from ntbench import NtbenchError
from ntbench.experiment.planning.options import TuneOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.experiment.search.space_entries import parse_space_entry
from ntbench.models.core.params import ModelParams
from tests.helpers.graphs import build_graph_set, generate_molecules

DATA = build_graph_set(*generate_molecules(20))
SPACE_WITH_ALIAS = (
    "depth: {low: 2, high: 5}\nlr: &rates [1.0e-3, 0.01]\ngin:\n  readout: last\n  weight_decay: *rates\n"
)


def plan_spaces(yaml_text=None, **options):
    """Return the search spaces of a `tune` plan, by default those of dag-mlp and gin."""
    if yaml_text is not None:
        Path("space.yaml").write_bytes(yaml_text.encode())
        options["space"] = "space.yaml"
    plan = make_plan(DATA, TuneOptions.parse(options))
    return [planned_model.space for planned_model in plan.models]


def test_default_spaces_of_model_and_baseline_differ_only_in_the_trees():
    dag_space, gin_space = plan_spaces()
    common_names = {"depth", "width", "pooling", "dropout", "lr", "weight_decay", "batch_size", "graph_layers"}
    assert set(gin_space.searched) == common_names
    assert set(dag_space.searched) == common_names | {"k", "closure_labels"}
    assert gin_space.searched.items() <= dag_space.searched.items()


def test_space_file_overrides_default_ranges_and_set_overrides_file():
    lines = [
        "gin:",
        "  depth: 3",
        "depth: {low: 1, high: 2}",
        "k: [0, full]",
        "lr: {low: 1e-4, high: 1, log: true}",
        "width: [8, 9]",
    ]
    windows_text = "\N{BYTE ORDER MARK}" + "\r\n".join(lines)
    dag_space, gin_space = plan_spaces(windows_text, set={"gin.width": "24", "width": 16})
    assert dag_space.searched["depth"] == IntDistribution(1, 2)
    assert dag_space.searched["k"] == CategoricalDistribution([0, "full"])
    assert "dropout" in dag_space.searched
    assert dag_space.fixed == {"width": 16}
    assert gin_space.searched["lr"] == FloatDistribution(1e-4, 1.0, log=True)
    assert gin_space.fixed == {"depth": 3, "width": 24}


def test_space_file_accepts_copy_of_packaged_space():
    yaml_text = (files("ntbench.search_spaces") / "network.yaml").read_text()
    for actual, expected in zip(plan_spaces(yaml_text), plan_spaces(), strict=True):
        assert actual.searched == expected.searched
        assert actual.fixed == expected.fixed


def test_space_file_accepts_yaml_alias():
    _, gin_space = plan_spaces(SPACE_WITH_ALIAS)
    assert gin_space.searched["weight_decay"] == CategoricalDistribution([0.001, 0.01])


@pytest.mark.parametrize(
    ("yaml_text", "expected_message"),
    [
        ("dept: [1, 2]", "space.yaml: 'dept' is not a hyperparameter of dag-mlp or gin. Did you mean 'depth'?"),
        ("gin: {k: [0, 1]}", "'k' is not a hyperparameter of gin"),
        ("include: nets", "include must be one of demo, gat, "),
        ("gin:", "'gin' is a model, so it takes hyperparameters"),
        ("depth: {low: 5, high: 2}", "low 5 above high 2"),
        ("depth: {low: 0, high: 2}", "depth should be greater than or equal to 1, got 0"),
        ("depth: {low: 1}", "range of depth: 'high' is missing"),
        ("depth: {low: 1, high: 3, steps: 2}", "'steps' is not a known option"),
        ("depth: [2, 2.5]", "depth should be a valid integer"),
        ("depth: []", "the list for depth is empty"),
        ("depth:", "got None"),
        ("depth: yes", "depth is not a boolean hyperparameter, got True"),
        ("dropout: {low: 0, high: 0.5, log: true}", "low must be above 0"),
        ("lr: .nan", "lr should be a finite number"),
        ("k: {low: 0, high: full}", "needs numeric bounds, got low 0 and high 'full'"),
        ("pooling: [sum, max]", "pooling should be 'sum' or 'mean', got 'max'"),
        ("levels: [height, top-down]\nmerge: [vertex, label]", "levels=top-down needs merge=vertex"),
        ("k: [0]\nk: [1]", "line 2: not valid YAML (duplicate key 'k')"),
        ("k: [0, 1\nlr: 1", "line 2: not valid YAML"),
        ("- depth", "must map hyperparameters"),
        ("k: !!python/object/apply:print [1]", "not valid YAML"),
    ],
)
def test_invalid_space_file_error_names_cause(yaml_text, expected_message):
    with pytest.raises(NtbenchError, match=re.escape(expected_message)):
        plan_spaces(yaml_text)


@pytest.mark.parametrize(
    "yaml_text",
    [
        pytest.param("- " * 2000, id="nesting beyond the recursion limit"),
        "k: &a [*a]",
        "k: !!timestamp x",
        "k: !!bool x",
        "? [k]\n: 1",
        "k: {low: 0, high: 1e30}",
    ],
)
def test_pathological_space_file_error_names_file(yaml_text):
    with pytest.raises(NtbenchError, match=r"space\.yaml"):
        plan_spaces(yaml_text)


@settings(max_examples=300)
@given(
    start=st.integers(0, len(SPACE_WITH_ALIAS)),
    deleted_length=st.integers(0, 4),
    inserted_text=st.text("01,;.:-e \t\n\"'[]{}&*!?<>%#\x00é~", max_size=3),
)
def test_mutated_space_file_loads_or_raises_ntbench_error(start, deleted_length, inserted_text):
    yaml_text = SPACE_WITH_ALIAS[:start] + inserted_text + SPACE_WITH_ALIAS[start + deleted_length :]
    with contextlib.suppress(NtbenchError):
        assert all(space.searched for space in plan_spaces(yaml_text))


def test_space_rejects_pair_as_ambiguous():
    with pytest.raises(NtbenchError, match="could be a range or two choices"):
        plan_spaces(space={"lr": (1e-4, 1e-2)})


def test_range_of_optional_hyperparameter_rejects_null_bound():
    class Params(ModelParams):
        rank: int | None = None

    model = SimpleNamespace(Params=Params)
    with pytest.raises(NtbenchError, match="the range of rank needs numeric bounds, got low None and high 4"):
        parse_space_entry(model, "rank", {"low": None, "high": 4}, "space")


def test_set_rejects_hyperparameter_that_no_model_has():
    with pytest.raises(NtbenchError, match="'k' is not a hyperparameter of gin"):
        plan_spaces(models=["gin"], set={"k": 0})


def test_set_rejects_model_that_is_not_in_run():
    with pytest.raises(NtbenchError, match="'gin' is not among this run's models"):
        plan_spaces(no_baseline=True, set={"gin.depth": 2})
