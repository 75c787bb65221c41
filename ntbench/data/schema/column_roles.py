"""Deciding which columns are the target, the groups, the split and the input features."""

from dataclasses import dataclass

from ntbench.data.graphs.folds import MOLECULE_GROUPINGS
from ntbench.data.schema.columns import Column, ColumnSelectionError, filter_columns_by_name, find_column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.split_inference import ColumnSplit, find_requested_split, infer_split
from ntbench.data.tasks.task import LEVEL_PLURALS

INPUT_OPTION = "--input"


@dataclass(frozen=True)
class ColumnRoles:
    """The columns of a `RawDataset` that are used, by role."""

    target: list[Column]
    groups: Column | None
    split: ColumnSplit | None
    inputs: list[Column]  # those of --input, or else all candidates, which `screen_inputs` filters


def assign_column_roles(raw: RawDataset, options: LoadOptions) -> ColumnRoles:
    """Resolve the columns that `options` names, and use defaults for the other roles."""
    target = select_target_columns(raw.columns, raw.target, options, raw.name)
    groups = _find_group_column(raw, options)
    split = find_requested_split(raw.columns, options, raw.name)
    reserved_columns = {*target, groups, *(split.columns if split else ())}
    other_columns = [column for column in raw.columns if column not in reserved_columns]
    has_users_columns = raw.check_input_leakage or raw.smiles is not None
    if target and has_users_columns and not options.split_column and raw.folds is None:
        # The edges of a single graph cannot divide its vertices.
        ignores_edges = raw.num_graphs == 1 and target[0].level == "vertex"
        split_candidates = [column for column in other_columns if not (ignores_edges and column.level == "edge")]
        split = infer_split(split_candidates, target[0].level)

    inputs = [column for column in other_columns if column.level != "graph"]
    if options.inputs is not None:
        inputs = _select_requested_inputs(raw, options.inputs, inputs)
    return ColumnRoles(target, groups, split, inputs)


def select_target_columns(
    columns: list[Column], default_target: list[Column], options: LoadOptions, dataset_name: str
) -> list[Column]:
    """Return the columns that `options.target` names, or `default_target` if that option is None."""
    if options.target is None:
        return default_target
    target = _find_distinct_columns(columns, options.target, "--target", dataset_name)
    levels = dict.fromkeys(LEVEL_PLURALS[column.level] for column in target)
    if len(levels) > 1:
        raise ColumnSelectionError(
            "--target", f"these columns are on {' and on '.join(levels)}. Choose columns of a single level."
        )
    return target


def _find_distinct_columns(
    columns: list[Column], names: tuple[str, ...], option: str, dataset_name: str
) -> list[Column]:
    return list(dict.fromkeys(find_column(columns, name, option, dataset_name) for name in names))


def _find_group_column(raw: RawDataset, options: LoadOptions) -> Column | None:
    """Return the column that `options.groups` names, or None if it is unset or selects a molecule grouping."""
    if not options.groups:
        return None
    # A column that is named like a molecule grouping takes precedence over it.
    if raw.smiles and options.groups in MOLECULE_GROUPINGS and not filter_columns_by_name(raw.columns, options.groups):
        return None
    return find_column(raw.columns, options.groups, "--groups", raw.name)


def _select_requested_inputs(raw: RawDataset, names: tuple[str, ...], candidates: list[Column]) -> list[Column]:
    """Return the columns with these `names`, all of which must be among `candidates`."""
    inputs = _find_distinct_columns(raw.columns, names, INPUT_OPTION, raw.name)
    for column in inputs:
        if column not in candidates:
            reason = "belongs to whole graphs" if column.level == "graph" else "is the target, group or split column"
            raise ColumnSelectionError(INPUT_OPTION, f"'{column.name}' {reason}, so it cannot be a feature.")
    return inputs
