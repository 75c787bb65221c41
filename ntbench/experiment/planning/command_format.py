"""Formatting of the shell command or the Python call that reproduces a run."""

import os
import shlex
from pathlib import Path
from typing import Any

from ntbench.data.graphs.graphset import GraphSet
from ntbench.experiment.planning.options import StrPath, TrainOptions, TuneOptions

_SINGULAR_FLAGS = {"models": "--model", "plugins": "--plugin", "inputs": "--input"}
_EXECUTION_OPTION_NAMES = {"jobs", "scheduler", "dry_run", "workspace"}  # results do not depend on these


def format_command(data: GraphSet | StrPath | None, options: TrainOptions) -> str:
    """Return the `ntbench tune` or `ntbench train` command line for `data` and `options`."""
    arguments = ["ntbench", _get_command_name(options)]
    if data is not None:
        arguments.append(str(data))
    for name, value in _get_non_default_options(options).items():
        arguments += _format_option(name, value)
    return shlex.join(arguments)


def format_python_call(data: GraphSet | StrPath | None, options: TrainOptions) -> str:
    """Return the call of `ntbench.tune` or `ntbench.train`. A GraphSet appears as the variable `data`."""
    arguments = []
    if isinstance(data, GraphSet):
        arguments.append("data")
    elif data is not None:
        arguments.append(repr(os.fspath(data)))
    arguments += [f"{name}={value!r}" for name, value in _get_non_default_options(options).items()]
    return f"ntbench.{_get_command_name(options)}({', '.join(arguments)})"


def _format_option(name: str, value: object) -> list[str]:
    """Return the command-line arguments of one option. A list or a dict repeats the flag for each element."""
    if name == "directed":
        return ["--directed" if value else "--undirected"]
    flag = _SINGULAR_FLAGS.get(name, f"--{name.replace('_', '-')}")
    if value is True:
        return [flag]
    if isinstance(value, dict):
        texts = [f"{key}={entry}" for key, entry in value.items()]
    elif isinstance(value, list):
        texts = [str(element) for element in value]
    else:
        texts = [str(value)]
    return [argument for text in texts for argument in (flag, text)]


def _get_command_name(options: TrainOptions) -> str:
    return "tune" if isinstance(options, TuneOptions) else "train"


def _get_non_default_options(options: TrainOptions) -> dict[str, Any]:
    """Return the options that differ from their defaults and can affect the results."""
    values = options.model_dump(exclude_defaults=True, exclude=_EXECUTION_OPTION_NAMES)
    return {name: _convert_to_literal(value) for name, value in values.items()}


def _convert_to_literal(value: object) -> object:
    """Convert tuples to lists and paths to strings, as a user would write them."""
    if isinstance(value, tuple):
        return [_convert_to_literal(element) for element in value]
    if isinstance(value, Path):
        return str(value)
    return value
