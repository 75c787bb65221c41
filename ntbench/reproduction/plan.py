"""The paper's training configuration, as a `train` grid that scores every epoch on the test fold."""

from dataclasses import replace

from ntbench.data.catalog.loader import load_dataset
from ntbench.data.graphs.folds import Fold
from ntbench.experiment.planning.options import TrainOptions
from ntbench.experiment.planning.plan import Plan, PlannedModel, make_plan
from ntbench.experiment.results.runs import GridCell
from ntbench.models.core.params import PLAIN_NETWORK_PARAMS
from ntbench.reproduction.options import ReproductionOptions
from ntbench.reproduction.paper import DEPTHS, EPOCH_COUNT, FOLD_COUNT, RUN_COUNT, get_k_range
from ntbench.reproduction.subset import TableSubset

# No other command reads this directory of the workspace, so none can mistake its fits for those of the fair protocol.
WORKSPACE_SUBDIRECTORY = "reproduce"

# The paper does not specify these. They are explicit, so that they do not change with ntbench's defaults.
_UNSPECIFIED_PARAMS = PLAIN_NETWORK_PARAMS | {"pooling": "sum", "norm": "batch", "patience": 1_000_000}
_APPENDIX_H_PARAMS = {"width": 64, "batch_size": 32, "lr": 0.001, "halve_lr_every": 50, "weight_decay": 0.0005}
_METHOD_PARAMS = {"merge": "vertex", "levels": "top-down", "readout": "last"}
PAPER_PARAMS = _UNSPECIFIED_PARAMS | _APPENDIX_H_PARAMS | _METHOD_PARAMS


def make_paper_plan(dataset_name: str, subset: TableSubset, options: ReproductionOptions) -> Plan:
    """Plan the fits of `subset` on one dataset.

    Nine folds are used for training. The test fold is also the validation set, so a fit's validation curve is its
    test accuracy by epoch.
    """
    train_options = {
        "set": PAPER_PARAMS,
        "grid": {"depth": DEPTHS, "k": get_k_range(subset.table_name)},
        "no_baseline": subset.table_name == "table1",
        "folds": FOLD_COUNT,
        "repeats": options.runs or RUN_COUNT,
        "epochs": options.epochs or EPOCH_COUNT,
        "seed": options.seed,
        "jobs": options.jobs,
        "scheduler": options.scheduler,
        "device": options.device,
        "workspace": options.workspace / WORKSPACE_SUBDIRECTORY,
    }
    plan = make_plan(load_dataset(dataset_name, "labels"), TrainOptions.parse(train_options))
    folds = [Fold(train=fold.non_test, validation=fold.test, test=fold.test) for fold in plan.folds]
    return replace(
        plan,
        partition=plan.partition._replace(folds=folds),
        models=[_restrict_to_subset(model, subset) for model in plan.models],
        # A fit depends on neither the other cells nor the number of repeats, so all subsets share one record.
        settings_overrides={"grid": [], "repeats": None},
    )


def _restrict_to_subset(model: PlannedModel, subset: TableSubset) -> PlannedModel:
    """Keep the cells of `subset`, and train only the first of those that define the same model.

    The cells come from the whole table's grid, so the `params` that a cell is trained with do not depend on `subset`.
    """
    cells: list[GridCell] = []
    for cell in model.cells:
        if _is_selected(cell, subset):
            is_duplicate = any(cell.params == earlier_cell.params for earlier_cell in cells)
            cells.append(cell.model_copy(update={"same_model": is_duplicate}))
    return replace(model, cells=cells)


def _is_selected(cell: GridCell, subset: TableSubset) -> bool:
    """A cell of GIN has no k, so only its depth has to match."""
    return any(cell.values["depth"] == depth and cell.values.get("k", k) == k for depth, k in subset.depth_k_pairs)
