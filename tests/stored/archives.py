"""What the stored archives contain, and the helpers that the generator and the tests share."""

import csv
import json
import shutil
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ntbench

ARCHIVE_DIRECTORY = Path(__file__).parent
LATEST_FORMAT = 2
FORMATS = range(1, LATEST_FORMAT + 1)

# `format-N.zip` holds one `tune` experiment on a SMILES table.
SEARCH_ARCHIVE = "format-{}.zip"
# `format-N-models.tar.xz` holds `EXPERIMENTS` and a trained-pairs record. Solid compression keeps it small.
MODELS_ARCHIVE = "format-{}-models.tar.xz"

NETWORKS = (
    *("dag-mlp", "dag-gcn", "dag-sage", "dag-gat", "dag-pna", "dag-gru"),
    *("gin", "gcn", "sage", "gat", "pna", "gru"),
    *("unfolding-mpnn", "spn", "mixhop", "id-gnn-fast", "graphsnn", "no-structure"),
    *("marked-dag-mlp", "ds-gnn", "dss-gnn", "sun", "gnn-ak", "id-gnn", "de-gnn"),
    *("graphormer-gd", "ppgn", "ign", "delta-lgnn", "k-gnn"),
)
CLASSICAL_MODELS = ("nt-subtree", "nt-oa", "wl-subtree", "wl-oa", "morgan-forest")
BUILTIN_MODELS = NETWORKS + CLASSICAL_MODELS
PLUGIN_MODELS = ("dag-stored-conv", "stored-conv", "stored-network")
# The `norm` of graphormer-gd is always "layer".
NETWORKS_WITH_NORM = tuple(name for name in NETWORKS if name != "graphormer-gd")
# At width 4 without normalization, dead ReLUs make the predictions of these models constant.
WIDER_MODEL_PARAMS = {f"{name}.width": 8 for name in ("spn", "mixhop", "graphsnn", "marked-dag-mlp")}


@dataclass(frozen=True)
class Experiment:
    """The arguments of one stored call of `ntbench.train`."""

    dataset: str
    models: tuple[str, ...]
    params: dict[str, Any] = field(default_factory=dict)
    grid: dict[str, list[Any]] = field(default_factory=dict)


# Together these cover the settings that change the keys or the shapes of a `state_dict`.
EXPERIMENTS = {
    "edge-features": Experiment("graph", BUILTIN_MODELS),
    "no-edge-features": Experiment("graph-no-edge-features", NETWORKS),
    "layer-norm": Experiment("graph", NETWORKS_WITH_NORM, {"norm": "layer"}),
    "no-norm": Experiment("graph", NETWORKS_WITH_NORM, {"norm": "none"} | WIDER_MODEL_PARAMS),
    "linear-head": Experiment("graph", NETWORKS, {"mlp_head": False, "readout": "last", "pooling": "mean"}),
    "model-options": Experiment(
        "graph",
        ("dag-mlp", "gin", "dag-sage", "sage", "ds-gnn", "dss-gnn", "gnn-ak", "graphormer-gd", "nt-oa"),
        {
            "dag-mlp.random_ids": 2,
            "gin.counts": "triangles",
            "aggregator": "pool",
            "ds-gnn.policy": "deletion",
            "dss-gnn.policy": "ego",
            "gnn-ak.inner": 2,
            "graphormer-gd.resistance": False,
            "nt-oa.normalise": False,
        },
    ),
    "vertex": Experiment("vertex", BUILTIN_MODELS),
    "edge": Experiment("edge", ("dag-mlp", "gin", "no-structure", "sun", "ppgn", "nt-oa", "morgan-forest")),
    "directed-edge": Experiment("directed-edge", ("dag-mlp", "gin")),
    "regression": Experiment("regression", ("dag-mlp", "gin", "nt-oa", "morgan-forest")),
    "multi-label": Experiment("multi-label", ("dag-mlp", "nt-oa", "morgan-forest")),
    "grid": Experiment("graph", ("dag-mlp", "gin"), grid={"k": [0, "full"], "pooling": ["sum", "mean"]}),
    "plugins": Experiment("graph", PLUGIN_MODELS),
    "plugins-edge": Experiment("edge", PLUGIN_MODELS),
}


def unpack_archive(filename: str, workspace: Path) -> Path:
    """Extract an archive into `workspace`, and return `workspace`."""
    shutil.unpack_archive(ARCHIVE_DIRECTORY / filename, workspace)
    return workspace


def read_json(path: Path) -> Any:
    """Parse a UTF-8 JSON file."""
    return json.loads(path.read_text(encoding="utf-8"))


def read_csv_rows(path: Path) -> list[dict[str, str]]:
    """Return the rows of a CSV file, each keyed by column name."""
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def load_stored_dataset(workspace: Path, name: str) -> ntbench.GraphSet:
    """Build a dataset from the arguments of `GraphSet.from_edges` that `workspace` stores."""
    return ntbench.GraphSet.from_edges(**read_json(workspace / "datasets" / f"{name}.json"))


def get_plugin_files(workspace: Path, models: tuple[str, ...]) -> list[Path]:
    """Return the files in `workspace` that must be loaded to register `models`."""
    if set(models).isdisjoint(PLUGIN_MODELS):
        return []
    return [workspace / "plugins.py"]


def compute_predictions(workspace: Path, experiment_name: str, model: str) -> list[float]:
    """Predict the experiment's own dataset, and return the last column of probabilities or values."""
    experiment = EXPERIMENTS[experiment_name]
    dataset = load_stored_dataset(workspace, experiment.dataset)
    plugins = get_plugin_files(workspace, (model,))
    frame = ntbench.predict(experiment_name, dataset, model=model, plugins=plugins, workspace=workspace)
    return frame.filter(regex="^(p_|prediction)").iloc[:, -1].tolist()


def read_report_tables(page: Path) -> dict[str, list[dict[str, str]]]:
    """Return the rows of each CSV file beside a report's HTML page, keyed by file name."""
    return {path.name: read_csv_rows(path) for path in sorted(page.parent.glob("*.csv"))}


def read_trained_pair_rows(page: Path) -> list[list[str]]:
    """Return one row per model and configuration, with its cells from all tables of a report of trained pairs."""
    cells_by_model: dict[tuple[str, str], list[str]] = {}
    for paragraph in page.with_name("report.md").read_text(encoding="utf-8").split("\n\n"):
        table_lines = [line for line in paragraph.splitlines() if line.startswith("|")]
        for line in table_lines[2:]:  # The first two are the header and the alignments.
            model, configuration, *cells = (cell.strip() for cell in line.strip("|").split("|"))
            cells_by_model.setdefault((model, configuration), []).extend(cells)
    return [[*key, *cells] for key, cells in cells_by_model.items()]
