"""The options that several commands accept.

Typer derives an option's name from its parameter's name, unless `Option` is given one.
"""

import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated

from typer import Option

from ntbench.errors import NtbenchError
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE

DATA_HELP = "A name from `ntbench datasets`, the name of any other TU dataset, or the path of a file, directory or zip."

StringList = list[str] | None
Command = Callable[..., None]

JsonOption = Annotated[bool, Option("--json", help="Print only JSON to standard output.")]
PluginsOption = Annotated[
    list[Path] | None, Option("--plugin", metavar="FILE", help="A Python file that registers models. Repeatable.")
]
WorkspaceOption = Annotated[Path, Option(metavar="DIR", help="The directory for records and the MLflow database.")]
SeedOption = Annotated[int, Option(metavar="N", help="The seed from which every random choice derives.")]
JobsOption = Annotated[
    int | None, Option(metavar="N", help="Concurrent training runs. Default: one per core, or 32 per GPU.")
]
SchedulerOption = Annotated[str | None, Option(metavar="ADDRESS", help="Train on this Dask scheduler's cluster.")]
DryRunOption = Annotated[bool, Option("--dry-run", help="Only count the training runs and estimate their time.")]
DeviceOption = Annotated[
    str | None, Option(metavar="cpu|cuda|cuda:N", help="The CPU, all GPUs or one GPU. Default: cpu.")
]
SmilesOption = Annotated[str | None, Option(metavar="COLUMN", help="The SMILES column. Default: inferred.")]
IdColumnOption = Annotated[
    str | None, Option(metavar="COLUMN", help="The column of molecule or vertex ids. Default: inferred.")
]
GraphColumnOption = Annotated[
    str | None, Option(metavar="COLUMN", help="The column that assigns vertices to graphs, or none. Default: inferred.")
]
DecimalMarkOption = Annotated[
    str | None, Option(metavar="point|comma", help="The decimal mark of numbers in text files. Default: inferred.")
]


def declare_load_options(
    *,
    features: Annotated[
        str | None,
        Option(metavar="labels|all", help="Use only discrete vertex labels, or all features. Default: from the card."),
    ] = None,
    target: Annotated[StringList, Option(metavar="COLUMN", help="The column to predict. Repeatable.")] = None,
    inputs: Annotated[
        StringList, Option("--input", metavar="COLUMN", help="Use only these columns as features. Repeatable.")
    ] = None,
    task: Annotated[
        str | None,
        Option(
            metavar="KIND", help="classification, binary, multi-class, multi-label or regression. Default: inferred."
        ),
    ] = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="accuracy, balanced_accuracy, roc_auc, average_precision, rmse or mae.",
        ),
    ] = None,
    groups: Annotated[
        str | None, Option(metavar="COLUMN", help="Keep items with equal values in the same fold.")
    ] = None,
    split_column: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Your own split or fold numbers; none makes new folds. Default: inferred."),
    ] = None,
    smiles: SmilesOption = None,
    id_column: IdColumnOption = None,
    graph_column: GraphColumnOption = None,
    keep_fragments: Annotated[
        bool | None, Option("--keep-fragments", help="Use molecules as written, instead of their parent molecules.")
    ] = None,
    decimal_mark: DecimalMarkOption = None,
    directed: Annotated[
        bool | None, Option("--directed/--undirected", help="Use edges as listed, or add their reverses.")
    ] = None,
) -> None:
    """Declare the options of `load_dataset`. `add_options` reads only the signature."""


def add_options(*declarations: Command) -> Callable[[Command], Command]:
    """Return a decorator that adds the parameters of the functions in `declarations` to a command.

    Typer sees them instead of the command's last parameter, which must be `**options` and receives their values.
    """

    def replace_signature(command: Command) -> Command:
        signature = inspect.signature(command)
        parameters = list(signature.parameters.values())[:-1]
        for declaration in declarations:
            parameters += inspect.signature(declaration).parameters.values()
        command.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return replace_signature


def parse_assignment(flag: str, text: str, example: str) -> tuple[str, str]:
    """Split `text` of the form KEY=VALUE. The error message names `flag`, and shows `example` as a value of depth."""
    key, separator, value = text.partition("=")
    if not separator:
        raise NtbenchError(f"{flag} takes KEY=VALUE, such as depth={example}, got '{text}'.")
    return key.strip(), value.strip()


def get_workspace_arguments(workspace: Path) -> list[str]:
    """Return the command-line arguments that select `workspace`. The default workspace needs none."""
    return [] if workspace == DEFAULT_WORKSPACE else ["--workspace", str(workspace)]
