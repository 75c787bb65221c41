"""Recipes: their files, which models their values reach, and their precedence."""

from pathlib import Path

import numpy as np
import pytest
import yaml
from dgl.nn import GINConv
from torch import nn

import ntbench
from ntbench.data.catalog.cards import list_datasets
from ntbench.errors import NtbenchError
from ntbench.experiment.planning.model_validation import validate_model
from ntbench.experiment.planning.options import FULL_BUDGET, QUICK_BUDGET, TrainOptions, TuneOptions
from ntbench.experiment.planning.plan import make_plan
from ntbench.experiment.search.recipe_files import choose_recipe, list_packaged_recipes, load_recipe
from ntbench.experiment.search.sampler import TrialSampler
from ntbench.experiment.search.space import resolve_spaces
from tests.experiment.test_dag_budget import DENSE_DATA
from tests.helpers.experiments import DATA

RECIPE = {
    "epochs": 400,
    "repeats": 5,
    "params": {"depth": 12, "dropout": 0, "lr": "5e-4", "norm": "layer", "k": 2, "nt-oa": {"depth": 7}},
}


def write_recipe(entries=RECIPE):
    Path("recipe.yaml").write_text(yaml.safe_dump(entries))
    return "recipe.yaml"


def plan_with_recipe(entries=RECIPE, options_class=TrainOptions, data=DATA, **options):
    return make_plan(data, options_class.parse({"recipe": write_recipe(entries), "folds": 3, "jobs": 1} | options))


def get_fit_params(plan):
    return {planned.model.name: planned.cells[0].params for planned in plan.models}


def sample_trials(plan, planned, trial_count):
    sampler = TrialSampler(plan.task, planned.space, planned.defaults, planned.dag_budget, seed=0)
    trials = []
    for _ in range(trial_count):
        trials.append(planned.model.Params.parse(sampler.sample_params(trials, [])).model_dump())
    return trials


def test_shared_values_reach_backbones_and_only_training_values_reach_other_networks():
    models = ["dag-gat", "ppgn", "graphormer-gd", "wl-oa", "nt-oa"]
    actual = get_fit_params(plan_with_recipe(models=models))
    expected = get_fit_params(plan_with_recipe(models=models, recipe="none"))
    shared_values = {"depth": 12, "dropout": 0, "lr": 5e-4, "norm": "layer"}
    expected["dag-gat"] |= shared_values | {"k": 2}
    expected["gat"] |= shared_values
    expected["gin"] |= shared_values
    expected["ppgn"]["lr"] = 5e-4
    expected["nt-oa"]["depth"] = 7
    assert actual == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, (400, 5)),
        ({"epochs": 7}, (7, 5)),
        ({"repeats": 2}, (400, 2)),
        ({"quick": True}, (QUICK_BUDGET["epochs"], QUICK_BUDGET["repeats"])),
        ({"recipe": "none"}, (FULL_BUDGET["epochs"], FULL_BUDGET["repeats"])),
    ],
)
def test_explicit_budget_overrides_the_recipe(options, expected):
    plan = plan_with_recipe(**options)
    assert (plan.epochs, plan.repeats) == expected


def test_set_and_grid_override_the_recipe():
    plan = plan_with_recipe(models=["dag-mlp", "nt-oa"], no_baseline=True, set={"depth": 2}, grid={"lr": [0.1, 0.2]})
    dag_mlp, nt_oa = plan.models
    assert [(cell.params["depth"], cell.params["lr"]) for cell in dag_mlp.cells] == [(2, 0.1), (2, 0.2)]
    assert dag_mlp.space.recipe_values == {"dropout": 0, "norm": "layer", "k": 2}
    assert nt_oa.cells[0].params["depth"] == 2


@pytest.mark.parametrize("k", [2, 3, "full"])
def test_first_trial_equals_the_configuration_of_train(k):
    entries = RECIPE | {"params": RECIPE["params"] | {"k": k, "depth": 7, "width": 80}}
    expected = get_fit_params(plan_with_recipe(entries, data=DENSE_DATA))
    plan = plan_with_recipe(entries, TuneOptions, DENSE_DATA)
    for planned in plan.models:
        first_trial, *later_trials = sample_trials(plan, planned, 4)
        assert first_trial == expected[planned.model.name]
        assert {trial["norm"] for trial in later_trials} == {"layer"}
        assert len({trial["lr"] for trial in later_trials}) == 3
        for name, distribution in planned.space.searched.items():
            assert distribution._contains(distribution.to_internal_repr(first_trial[name]))


def test_recipe_ranges_replace_packaged_ones_and_yield_to_the_user():
    entries = RECIPE | {"space": {"depth": {"low": 8, "high": 10}, "norm": ["layer", "batch"], "lr": [5e-4, 1]}}
    plan = plan_with_recipe(entries, TuneOptions, models=["gin", "wl-oa"], space={"lr": {"low": 0.1, "high": 0.2}})
    gin_ranges, kernel_ranges = (planned.space.to_ranges() for planned in plan.models[:2])
    assert gin_ranges["depth"] == {"low": 8, "high": 12, "log": False}
    assert gin_ranges["norm"] == ["layer", "batch"]
    assert gin_ranges["lr"] == {"low": 0.1, "high": 0.2, "log": False}
    assert kernel_ranges["depth"]["low"] == 1


def test_plugin_keeps_its_defaults_and_is_checked_with_the_recipe():
    built_widths = set()

    @ntbench.register_backbone("mine")
    def build_layer(width, dropout=0.4):
        built_widths.add(width)
        return GINConv(nn.Linear(width, width))

    plan = plan_with_recipe({"params": {"width": 24, "dropout": 0.1, "lr": 0.5}}, models="dag-mine")
    for params in get_fit_params(plan).values():
        assert (params["width"], params["dropout"], params["lr"]) == (24, 0.4, 0.5)
    assert built_widths == {24}


@pytest.mark.parametrize(
    ("recipe_params", "options", "expected"),
    [
        ({"max_parameters": 9000}, {}, (None, 9000)),
        ({"max_parameters": 9000}, {"set": {"width": 8}}, (8, 0)),
        ({"max_parameters": 9000}, {"grid": {"width": [8]}}, (8, 0)),
        ({"max_parameters": 9000, "dag-mlp": {"width": 8}, "gin": {"width": 8}}, {}, (8, 0)),
        ({"width": 8}, {"set": {"max_parameters": 9000}}, (None, 9000)),
    ],
)
def test_width_and_parameter_budget_override_each_other(recipe_params, options, expected):
    for params in get_fit_params(plan_with_recipe({"params": recipe_params}, **options)).values():
        assert (params.get("width"), params["max_parameters"]) == expected


def test_search_varies_the_width_only_without_a_parameter_budget():
    entries = {"params": {"max_parameters": 9000}}
    space = plan_with_recipe(entries, TuneOptions).models[0].space
    assert "width" not in space.searched
    assert space.base_params["max_parameters"] == 9000
    space = plan_with_recipe(entries, TuneOptions, space={"width": [8, 16]}).models[0].space
    assert "width" in space.searched
    assert "max_parameters" not in space.base_params


def test_changed_recipe_does_not_resume_an_experiment():
    names = {plan_with_recipe({"params": {"depth": depth}}).name for depth in (2, 3, 3)}
    assert len(names) == 2


def test_include_merges_entries_by_key(monkeypatch):
    Path("base.yaml").write_text(yaml.safe_dump(RECIPE))
    recipe_files = {"base": Path("base.yaml")}
    monkeypatch.setattr("ntbench.experiment.search.recipe_files.list_packaged_recipes", lambda: recipe_files)
    recipe = load_recipe(write_recipe({"include": "base", "epochs": 9, "params": {"k": 0, "nt-oa": {"c": 2}}}))
    assert (recipe.epochs, recipe.repeats) == (9, 5)
    assert recipe.params == load_recipe("base").params | {"k": 0, "nt-oa.c": 2}


@pytest.mark.parametrize(
    ("entries", "message"),
    [
        ({"params": {"dept": 3}}, "'dept' is not a hyperparameter that networks share. Did you mean 'depth'"),
        ({"params": {"heads": 2}}, "under that model's name"),
        ({"params": {"nt-oaa": {"depth": 3}}}, "'nt-oaa' is not a model"),
        ({"space": {"nt-oa": {"lr": [1, 2]}}}, "'lr' is not a hyperparameter of nt-oa"),
        ({"params": {"depth": 0}}, "Recipe recipe.yaml: depth should be greater"),
        ({"depth": 3}, "'depth' is not a known option"),
        ({"epochs": 0}, "epochs should be greater"),
        ({"include": "zink"}, "include must be one of .* Did you mean 'zinc'"),
        ([1], "must be a mapping"),
    ],
)
def test_invalid_recipe_is_rejected(entries, message):
    with pytest.raises(NtbenchError, match=message):
        plan_with_recipe(entries)


def test_unknown_recipe_name_lists_the_choices():
    with pytest.raises(NtbenchError, match=r"--recipe must be none, a YAML file, or one of .*molecules"):
        plan_with_recipe(recipe="molecule")


@pytest.mark.parametrize("name", list_packaged_recipes())
def test_packaged_recipe_suits_every_builtin_model(name):
    models = ntbench.list_models(installed=False)
    spaces = resolve_spaces(models, True, {}, "", {}, DATA.get_task(), load_recipe(name))
    for model in models:
        validate_model(model, spaces[model.name], uses_workers=False)


def test_cards_name_packaged_recipes():
    assert {card.recipe for card in list_datasets()} <= {None, *list_packaged_recipes()}


@pytest.mark.with_default_recipe
def test_default_recipe_is_that_of_the_card_or_that_for_molecules(monkeypatch):
    molecules = ntbench.from_smiles(["CO", "CCO", "CCCO"], np.array([64.7, 78.4, 97.2]), name="ZINC")
    assert choose_recipe(molecules, None) == load_recipe("molecules")
    assert choose_recipe(molecules, "none") is None
    assert choose_recipe(DATA, None) is None
    assert choose_recipe(ntbench.load_dataset("CSL"), None) is None

    card = next(card for card in list_datasets() if card.name == "CSL").model_copy(update={"recipe": "zinc"})
    monkeypatch.setattr("ntbench.experiment.search.recipe_files.find_card", lambda name: card)
    assert choose_recipe(ntbench.load_dataset("CSL", metric="balanced_accuracy"), None) == load_recipe("zinc")
