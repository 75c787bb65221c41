"""`propagation`: oversquashing and oversmoothing of DAG-MLP by k and depth, compared with GIN."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Unpack

from ntbench.experiment.storage.workspace import get_experiment_directory
from ntbench.expressivity.propagation.options import PropagationKeywords, PropagationOptions
from ntbench.expressivity.propagation.results import GIN, PropagationResult, TransferAccuracies, format_model_name
from ntbench.expressivity.propagation.study import measure_models
from ntbench.models.core.params import PLAIN_NETWORK_PARAMS
from ntbench.report.propagation import build_blocks, format_measurements_csv
from ntbench.report.writer import check_writable, write_blocks
from ntbench.utils.files import expand_user
from ntbench.workflows.benchmark import train
from ntbench.workflows.data_source import DataSource, load_graphs

_DEFAULT_DEPTH = 6
_DEFAULT_SINGLE_GRAPH_DEPTH = 4


@dataclass(frozen=True)
class TransferTask:
    """A family of generated datasets, `GENERATOR-RADIUS`, whose target is a label at that distance from the root."""

    generator: str
    radii: tuple[int, ...]
    epochs: int
    directed: bool | None = None


TRANSFER_TASKS = {
    "RingTransfer": TransferTask("RingTransfer", radii=(2, 5, 10, 15), epochs=180),
    "NeighborsMatch": TransferTask("NeighborsMatch", radii=(2, 3, 4), epochs=40, directed=True),
    "NeighborsMatch undirected": TransferTask("NeighborsMatch", radii=(2, 3, 4), epochs=40),
}

# A deep GIN amplifies any difference between the batch normalization statistics of training and evaluation, and would
# then misclassify rings that it has learned. There is no difference here: weight averaging recomputes the statistics,
# and one batch holds all rings.
_TRANSFER_PARAMS = PLAIN_NETWORK_PARAMS | {
    "width": 32,
    "lr": 0.003,
    "batch_size": 256,
    "weight_averaging": 0.2,
    "patience": 180,
}


def measure_propagation(data: DataSource, **options: Unpack[PropagationKeywords]) -> dict[str, Any]:
    """Write the plots, and return what `ntbench propagation --json` prints.

    Args:
        data: a GraphSet, a dataset name or a path.
        depth: the maximum depth. The default is 6, or 4 for a single graph.
        k: the redundancies to compare with GIN. The default is 0, 1, 2 and "full".
        transfer: whether to also train on RingTransfer and NeighborsMatch at several radii, with `repeats` and `jobs`.
        out: the output directory. By default it is under `propagation/` in the `workspace`.
        seed: the seed for sampling graphs and roots, and for initializing the networks.
        features, target and the other load options: as for `load_dataset`, if `data` is a dataset name or a path.
    """
    return run_propagation_study(data, PropagationOptions.parse(options)).to_dict()


def run_propagation_study(data: DataSource, options: PropagationOptions) -> PropagationResult:
    """Take the measurements, train on the transfer tasks if `options.transfer` is set, and write the report."""
    dataset = load_graphs(data, options)
    output_directory = _get_output_directory(dataset.name, options)
    check_writable(output_directory)

    default_depth = _DEFAULT_DEPTH if len(dataset) > 1 else _DEFAULT_SINGLE_GRAPH_DEPTH
    result = measure_models(dataset, options.k, options.depth or default_depth, options.seed)
    if options.transfer:
        transfer = {name: _train_transfer_task(task, options) for name, task in TRANSFER_TASKS.items()}
        result = replace(result, transfer=transfer)

    csv_files = {"propagation.csv": format_measurements_csv(result)}
    return replace(result, report_path=write_blocks(build_blocks(result), output_directory, csv_files))


def _get_output_directory(dataset_name: str, options: PropagationOptions) -> Path:
    if options.out:
        return expand_user(options.out)
    # The dataset name is converted to a valid file name in the same way as an experiment name.
    directory_name = get_experiment_directory(options.workspace, dataset_name).name
    return expand_user(options.workspace / "propagation" / directory_name)


def _train_transfer_task(task: TransferTask, options: PropagationOptions) -> TransferAccuracies:
    """Train GIN, and DAG-MLP at each k, for every radius of `task`. The depth equals the radius."""
    accuracies: TransferAccuracies = {}
    for radius in task.radii:
        result = train(
            f"{task.generator}-{radius}",
            directed=task.directed,
            set=_TRANSFER_PARAMS | {"depth": radius},
            grid={"k": options.k},
            epochs=task.epochs,
            repeats=options.repeats,
            seed=options.seed,
            jobs=options.jobs,
            workspace=options.workspace,
        )
        fits_by_model = {format_model_name(cell.values["k"]): cell.fits for cell in result.models["dag-mlp"].cells}
        fits_by_model[GIN] = result.models[GIN].fits
        for model_name, fits in fits_by_model.items():
            accuracies.setdefault(model_name, {})[radius] = [fit.test for fit in fits]
    return accuracies
