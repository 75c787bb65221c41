"""`ntbench predict`."""

from __future__ import annotations

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, cast

from typer import Argument, Option

import ntbench
from ntbench.cli.options import (
    DATA_HELP,
    DecimalMarkOption,
    GraphColumnOption,
    IdColumnOption,
    JsonOption,
    PluginsOption,
    SmilesOption,
    WorkspaceOption,
)
from ntbench.cli.output import print_json, redirect_stdout_to_stderr
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE

if TYPE_CHECKING:
    from ntbench.data.graphs.provenance import DecimalMarkChoice


def run_predict_command(
    name: Annotated[str, Argument(metavar="NAME", help="A finished experiment.")],
    data: Annotated[str, Argument(metavar="DATA", help=DATA_HELP)],
    model: Annotated[
        str | None, Option(metavar="NAME", help="The model to apply. Default: the best on validation.")
    ] = None,
    output_path: Annotated[
        Path | None, Option("--out", metavar="FILE", help="The CSV file to write. Default: standard output.")
    ] = None,
    fold: Annotated[int | None, Option(metavar="N", help="Use only the fits of this fold, from 0.")] = None,
    repeat: Annotated[int | None, Option(metavar="N", help="Use only the fits of this repeat, from 0.")] = None,
    smiles: SmilesOption = None,
    id_column: IdColumnOption = None,
    graph_column: GraphColumnOption = None,
    decimal_mark: DecimalMarkOption = None,
    plugins: PluginsOption = None,
    device: Annotated[str, Option(metavar="cpu|cuda|cuda:N", help="The device to predict on.")] = "cpu",
    workspace: WorkspaceOption = DEFAULT_WORKSPACE,
    as_json: JsonOption = False,
) -> None:
    """Apply the ensemble of an experiment's fits to new graphs."""
    from ntbench.experiment.inference.output_file import check_output_path, write_output_file
    from ntbench.report.formats.csv import format_csv
    from ntbench.utils.files import expand_user
    from ntbench.utils.progress import print_notice

    input_path = expand_user(Path(data))
    if output_path:
        output_path = expand_user(output_path)
        check_output_path(output_path, input_path)
    with redirect_stdout_to_stderr():
        frame = ntbench.predict(
            name,
            data,
            model=model,
            fold=fold,
            repeat=repeat,
            smiles=smiles,
            id_column=id_column,
            graph_column=graph_column,
            decimal_mark=cast("DecimalMarkChoice | None", decimal_mark),  # `predict` validates it.
            plugins=plugins or (),
            device=device,
            workspace=workspace,
        )
    # Missing values become None, which is null in JSON and an empty field in CSV.
    rows = frame.astype(object).where(frame.notna(), None).to_dict("records")
    if output_path:
        write_output_file(output_path, format_csv(rows).encode(), input_path, workspace)
        print_notice(f"Wrote {len(rows):,} rows to {output_path}.")
    if as_json:
        print_json(frame.attrs | {"out": str(output_path) if output_path else None, "predictions": rows})
    elif not output_path:
        sys.stdout.write(format_csv(rows, line_terminator="\n"))
