"""The datasets, depths and values of k that the options select from a table."""

from dataclasses import dataclass
from typing import Any

from ntbench.errors import NtbenchError
from ntbench.experiment.search.value_parsing import parse_grid_values
from ntbench.reproduction.options import ReproductionOptions
from ntbench.reproduction.paper import CLEANED_SUFFIX, DEPTHS, get_k_range, load_published_tables

_TRAINING_OPTIONS = ("runs", "epochs", "seed", "device", "scheduler", "dry_run")
_INAPPLICABLE_OPTIONS = {
    "table1": (),
    "table2": ("k",),
    "table3": ("k", "depth", *_TRAINING_OPTIONS),
    "table4": _TRAINING_OPTIONS,
    "table5": _TRAINING_OPTIONS,
}


@dataclass(frozen=True)
class TableSubset:
    """The selected cells of one table. `depths` and `ks` are sorted."""

    table_name: str
    dataset_names: list[str]
    depths: list[int]
    ks: list[int]

    @property
    def depth_k_pairs(self) -> list[tuple[int, int]]:
        """All selected combinations in which k is at most the depth."""
        return [(depth, k) for depth in self.depths for k in self.ks if k <= depth]


def select_table_subset(table: str, options: ReproductionOptions) -> TableSubset:
    """Resolve `options` against a table, or raise an NtbenchError if they select what it does not contain."""
    table_name = str(table).lower()
    if table_name not in load_published_tables():
        raise NtbenchError(f"Unknown table '{table}'. Available tables: {', '.join(load_published_tables())}.")
    _check_options_apply(table_name, options)
    depths = _parse_values("depth", options.depth, DEPTHS)
    ks = _parse_values("k", options.k, get_k_range(table_name))
    if min(ks) > max(depths):
        raise NtbenchError(f"The paper has no cell whose k exceeds the depth. Lower --k to {max(depths)} or less.")
    return TableSubset(table_name, _select_datasets(table_name, options.data), depths, ks)


def _check_options_apply(table_name: str, options: ReproductionOptions) -> None:
    inapplicable_names = _INAPPLICABLE_OPTIONS[table_name]
    changed_options = options.model_dump(include=set(inapplicable_names), exclude_defaults=True)
    for name in inapplicable_names:
        if name in changed_options:
            raise NtbenchError(f"--{name.replace('_', '-')} does not apply to {table_name}. Remove it.")


def _parse_values(option_name: str, requested: Any, allowed: range) -> list[int]:
    """Return the sorted values that `requested` denotes in grid syntax, or all of `allowed` if it is None."""
    if requested is None:
        return list(allowed)
    error = NtbenchError(
        f"--{option_name} must be from {allowed[0]} to {allowed[-1]}, such as 2,5 or 2..4, got {requested!r:.60}."
    )
    try:
        # The command line supplies strings, and Python callers supply integers.
        values = {str(value) for value in parse_grid_values(option_name, requested)}
    except NtbenchError:
        raise error from None
    if not values <= set(map(str, allowed)):
        raise error
    return sorted(map(int, values))


def _select_datasets(table_name: str, requested_names: tuple[str, ...]) -> list[str]:
    """Return the canonical spellings of `requested_names`, or the table's default datasets if there are none."""
    covers_all_datasets = table_name in ("table2", "table3")
    published_names = list(load_published_tables()["table3"]) if covers_all_datasets else ["MUTAG"]
    if not requested_names:
        return _get_default_datasets(table_name, published_names)

    allowed_names = published_names + [name + CLEANED_SUFFIX for name in published_names]
    canonical_names = {name.lower(): name for name in allowed_names}
    for name in requested_names:
        if name.lower() not in canonical_names:
            raise NtbenchError(
                f"{table_name} has no dataset '{name}'. Choose from {', '.join(published_names)}, "
                f"optionally with the suffix {CLEANED_SUFFIX}."
            )
    return list(dict.fromkeys(canonical_names[name.lower()] for name in requested_names))


def _get_default_datasets(table_name: str, published_names: list[str]) -> list[str]:
    if table_name == "table3":
        return published_names
    cleaned_mutag = f"MUTAG{CLEANED_SUFFIX}"
    if table_name in ("table4", "table5"):
        return [cleaned_mutag]
    # Tables 4 and 5 use the cleaned MUTAG, so the accuracies may use it too.
    return [*published_names, cleaned_mutag]
