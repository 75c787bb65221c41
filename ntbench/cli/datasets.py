"""`ntbench datasets`."""

from collections.abc import Mapping
from typing import Annotated, Any

from typer import Argument

import ntbench
from ntbench.cli.options import DATA_HELP, JsonOption, add_options, declare_load_options
from ntbench.cli.output import print_json, print_table

_LABEL_WIDTH = 24
_KEYS_OMITTED_IF_ZERO = ("classes", "without_target", "conflicting_duplicates")


@add_options(declare_load_options)
def run_datasets_command(
    data: Annotated[str | None, Argument(metavar="[DATA]", help=DATA_HELP)] = None,
    as_json: JsonOption = False,
    **load_options: Any,
) -> None:
    """List the catalog or a suite, or describe one dataset."""
    from ntbench.data.catalog.cards import find_suite

    member_names = find_suite(data or "")
    if data is None or member_names:
        _print_catalog(member_names, as_json=as_json)
        return
    description = ntbench.describe(data, **load_options)
    if as_json:
        print_json(description)
    else:
        _print_description(description)


def _print_catalog(member_names: tuple[str, ...] | None, *, as_json: bool) -> None:
    """Print the members of one suite, or else the whole catalog. Its table has one row per suite."""
    from ntbench.data.catalog.cards import list_suites

    cards = [card for card in ntbench.list_datasets() if member_names is None or card.name in member_names]
    if as_json:
        print_json([{"name": card.name, **card.counts, "about": card.about, "credit": card.credit} for card in cards])
        return
    if member_names is None:
        cards = [card for card in cards if card.suite is None] + [suite.summary for suite in list_suites()]
        cards.sort(key=lambda card: card.name.lower())
    rows = [[card.name, card.counts["graphs"], card.counts["classes"] or "", card.metric, card.about] for card in cards]
    print_table(["Name", "Graphs", "Classes", "Metric", "Description"], rows, align="lrrll")
    if member_names is None:
        print("\nYou can also pass the name of any other TU dataset, or the path of your own data.")


def _print_description(description: Mapping[str, Any]) -> None:
    """Print each non-empty entry as a label and its value. Problems and target statistics get one line each."""
    for key, value in description.items():
        if value in ({}, []) or (key in _KEYS_OMITTED_IF_ZERO and not value):
            continue
        if key == "problems":
            lines = value
        elif key == "values":
            lines = [f"{target}: {_format_value(statistics)}" for target, statistics in value.items()]
        else:
            lines = [_format_value(value)]
        label = key.replace("_", " ").capitalize()
        separator = "\n" + " " * _LABEL_WIDTH
        print(label.ljust(_LABEL_WIDTH) + separator.join(lines))


def _format_value(value: object) -> str:
    match value:
        case dict():
            return "; ".join(f"{key}: {_format_value(item)}" for key, item in value.items())
        case list():
            return ", ".join(value)
        case None:
            return "none"
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.4g}"
        case _:
            return str(value)
