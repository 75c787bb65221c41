"""Search spaces in YAML: the packaged ones in search_spaces/, and users' files."""

from importlib.resources import files
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import yaml

from ntbench.errors import NtbenchError
from ntbench.utils.files import read_text
from ntbench.utils.text import summarize_error

# PyYAML also raises built-in exceptions, for example for an invalid tagged value or for very deep nesting.
_YAML_LOAD_ERRORS = (yaml.YAMLError, ValueError, LookupError, AttributeError, RecursionError)


class _UniqueKeyLoader(yaml.SafeLoader):
    """A loader that rejects duplicate keys. PyYAML keeps the last one, which would silently drop a range."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        seen_keys = []  # not a set, because the value of a key node can be an unhashable list
        for key_node, _ in node.value:
            if key_node.value in seen_keys:
                problem = f"duplicate key '{key_node.value}'"
                raise yaml.MarkedYAMLError(problem=problem, problem_mark=key_node.start_mark)
            seen_keys.append(key_node.value)
        return super().construct_mapping(node, deep)


def list_packaged_spaces() -> dict[str, Traversable]:
    """Return the YAML files in search_spaces/, by space name, in the order of their file names."""
    return list_yaml_files(files("ntbench.search_spaces"))


def list_yaml_files(directory: Traversable) -> dict[str, Traversable]:
    """Return the YAML files in `directory`, by their names without the suffix, in the order of their file names."""
    resources = sorted(directory.iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".yaml"): file for file in resources if file.name.endswith(".yaml")}


def load_packaged_space(name: str) -> dict[str, Any]:
    """Return the entries of search_spaces/`name`.yaml."""
    space_files = list_packaged_spaces()
    if name not in space_files:
        raise NtbenchError(f"There is no packaged space '{name}'. The choices are {', '.join(space_files)}.")
    entries = yaml.safe_load(space_files[name].read_text("utf-8"))
    return _resolve_include(entries, f"{name}.yaml")


def read_space(path: Path) -> dict[str, Any]:
    """Return the entries of a user's search space file, without validating them against a model."""
    entries = parse_yaml(read_text(path), str(path))
    if not isinstance(entries, dict):
        raise NtbenchError(f"{path} must map hyperparameters to their ranges, such as `depth: {{low: 2, high: 6}}`.")
    return _resolve_include({str(key): entry for key, entry in entries.items()}, str(path))


def parse_yaml(text: str, source: str) -> Any:
    """Parse plain YAML without duplicate keys, or raise an NtbenchError whose message starts with `source`."""
    try:
        return yaml.load(text, _UniqueKeyLoader)
    except yaml.MarkedYAMLError as error:
        location = f"{source}, line {error.problem_mark.line + 1}" if error.problem_mark else source
        raise NtbenchError(f"{location}: not valid YAML ({error.problem}).") from None
    except _YAML_LOAD_ERRORS as error:
        raise NtbenchError(f"{source} is not plain YAML in UTF-8 ({summarize_error(error)}).") from None


def _resolve_include(entries: dict[str, Any], source: str) -> dict[str, Any]:
    """Replace the key `include` with the entries of the packaged space that it names. `entries` take precedence."""
    if "include" not in entries:
        return entries
    included_name = str(entries.pop("include"))
    space_names = list_packaged_spaces().keys()
    if included_name not in space_names:
        raise NtbenchError(f"{source}: include must be one of {', '.join(space_names)}, got '{included_name}'.")
    return load_packaged_space(included_name) | entries
