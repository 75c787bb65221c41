"""Recipes in YAML: the packaged ones in search_spaces/recipes/, and users' files. This module imports no model."""

from collections.abc import Mapping
from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, field_validator

from ntbench.data.catalog.cards import find_card
from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError, format_suggestion
from ntbench.experiment.search.space_files import list_yaml_files, parse_yaml
from ntbench.experiment.search.value_parsing import Count, normalize_number
from ntbench.utils.files import read_text
from ntbench.utils.validation import FrozenModel

NO_RECIPE = "none"
MOLECULE_RECIPE = "molecules"

_MOLECULE_FORMATS = ("SMILES", "SDF")
_FILE_SUFFIXES = (".yaml", ".yml")
_RANGE_KEYS = frozenset({"low", "high", "log"})
# Both determine the size of a network, so an entry for either one overrides an entry for the other.
SIZE_PARAM_NAMES = frozenset({"width", "max_parameters"})


class Recipe(FrozenModel):
    """The defaults that suit a kind of dataset. The keys of `params` and `space` are `PARAM` or `MODEL.PARAM`."""

    name: str  # the value of --recipe
    epochs: Count | None = None
    repeats: Count | None = None
    params: Annotated[dict[str, Any], Field(default_factory=dict)]  # they replace the models' defaults
    space: Annotated[dict[str, Any], Field(default_factory=dict)]  # they replace the packaged ranges

    @field_validator("params", "space")
    @classmethod
    def _flatten_model_sections(cls, entries: dict[str, Any]) -> dict[str, Any]:
        flat_entries: dict[str, Any] = {}
        for key, entry in entries.items():
            if isinstance(entry, Mapping) and _RANGE_KEYS.isdisjoint(entry):
                flat_entries |= {f"{key}.{name}": normalize_number(value) for name, value in entry.items()}
            else:
                flat_entries[key] = normalize_number(entry)
        return flat_entries


def choose_recipe(data: GraphSet, requested_name: str | None) -> Recipe | None:
    """Return the recipe that `--recipe` names, or without that option, the default for `data`."""
    name = requested_name or get_default_recipe_name(data)
    return None if name == NO_RECIPE else load_recipe(name)


def get_default_recipe_name(data: GraphSet) -> str:
    """Return the recipe in the card of `data`, or else the one for molecules, or else `NO_RECIPE`."""
    # `data.card` is None after a change of the metric or the target, which does not make the recipe unsuitable.
    card = find_card(data.name) if data.provenance.from_catalog else None
    if card and card.recipe:
        return card.recipe
    has_molecules = data.provenance.format in _MOLECULE_FORMATS
    return MOLECULE_RECIPE if has_molecules and data.get_task().level == "graph" else NO_RECIPE


def list_packaged_recipes() -> dict[str, Traversable]:
    """Return the YAML files in search_spaces/recipes/, by recipe name."""
    return list_yaml_files(files("ntbench.search_spaces") / "recipes")


def load_recipe(name: str) -> Recipe:
    """Return a packaged recipe, or the one in the file `name` if that ends in .yaml or .yml."""
    if name.endswith(_FILE_SUFFIXES):
        return _parse_recipe(read_text(Path(name)), name)
    return _load_packaged_recipe(name, "--recipe", f"{NO_RECIPE}, a YAML file, or one of")


def override_entries(entries: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    """Merge two mappings by hyperparameter. An override of `width` removes `max_parameters`, and vice versa."""
    removed_keys = set()
    for key in overrides:
        model_name, separator, param_name = key.rpartition(".")
        if param_name in SIZE_PARAM_NAMES:
            removed_keys |= {f"{model_name}{separator}{name}" for name in SIZE_PARAM_NAMES}
    return {key: entry for key, entry in entries.items() if key not in removed_keys} | dict(overrides)


def _load_packaged_recipe(name: str, source: str, choices_prefix: str) -> Recipe:
    recipe_files = list_packaged_recipes()
    if name not in recipe_files:
        raise NtbenchError(
            f"{source} must be {choices_prefix} {', '.join(recipe_files)}, got '{name}'."
            f"{format_suggestion(name, [*recipe_files, NO_RECIPE])}"
        )
    return _parse_recipe(recipe_files[name].read_text("utf-8"), name)


def _parse_recipe(text: str, name: str) -> Recipe:
    """Parse a recipe file, and merge it into the packaged recipe that its key `include` names."""
    source = f"Recipe {name}"
    entries = parse_yaml(text, source)
    if not isinstance(entries, dict):
        raise NtbenchError(f"{source} must be a mapping with the keys include, epochs, repeats, params or space.")
    included_name = entries.pop("include", None)
    recipe = Recipe.parse(entries | {"name": name}, source)
    if included_name is None:
        return recipe
    included = _load_packaged_recipe(str(included_name), f"{source}: include", "one of")
    return Recipe(
        name=name,
        epochs=recipe.epochs or included.epochs,
        repeats=recipe.repeats or included.repeats,
        params=override_entries(included.params, recipe.params),
        space=included.space | recipe.space,
    )
