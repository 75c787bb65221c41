"""`python -m tests.stored.make` writes the missing archives of the latest format.

An existing archive is never overwritten, because it stands for the records that users already have.
"""

import json
import shutil
import tarfile
from contextlib import chdir
from pathlib import Path
from tempfile import TemporaryDirectory

import networkx as nx
import numpy as np

import ntbench
from tests.stored import archives

GRAPH_COUNT = 16


def write_json(path: Path, value) -> None:
    """Write `value` as JSON, creating the parent directory."""
    path.parent.mkdir(exist_ok=True)
    path.write_text(json.dumps(value), encoding="utf-8")


def remove_derived_files(workspace: Path) -> None:
    """Delete the reports and the MLflow store, which are not part of a record and contain absolute paths."""
    for pattern in ("*/*/report", "reports", "artifacts"):
        for directory in list(workspace.glob(pattern)):
            shutil.rmtree(directory)
    for path in list(workspace.glob("mlflow.*")):
        path.unlink()


def generate_datasets() -> dict[str, dict]:
    """Return the arguments of `GraphSet.from_edges` for each dataset. All share the same small graphs."""
    rng = np.random.default_rng(0)
    classes = np.arange(GRAPH_COUNT) % 2
    sizes = rng.integers(4, 7, GRAPH_COUNT)
    graphs = [
        nx.wheel_graph(size) if label else nx.path_graph(size) for label, size in zip(classes, sizes, strict=True)
    ]
    union = nx.disjoint_union_all(graphs)
    edges = np.array(union.edges)
    graph_of_vertex = np.repeat(np.arange(GRAPH_COUNT), sizes)
    vertex_labels = rng.integers(3, size=len(union))
    split = np.repeat(["train", "validation", "test"], [GRAPH_COUNT - 8, 4, 4])

    no_edge_features = {
        "edges": edges,
        "graph_of_vertex": graph_of_vertex,
        "vertex_labels": vertex_labels,
        "directed": False,
        "targets": classes,
        "split": split,
    }
    graph_task = no_edge_features | {"edge_labels": rng.integers(2, size=len(edges))}
    vertex_task = graph_task | {"level": "vertex", "targets": classes[graph_of_vertex], "split": split[graph_of_vertex]}
    graph_of_edge = graph_of_vertex[edges[:, 0]]
    edge_task = graph_task | {"level": "edge", "targets": classes[graph_of_edge], "split": split[graph_of_edge]}
    attributes = {
        "vertex_attributes": rng.normal(size=len(union)).round(2),
        "edge_attributes": rng.normal(size=len(edges)).round(2),
    }
    datasets = {
        "graph": graph_task,
        "graph-no-edge-features": no_edge_features,
        "vertex": vertex_task,
        "edge": edge_task,
        "directed-edge": edge_task | {"directed": True},
        "regression": graph_task | attributes | {"targets": sizes + 2.5 * classes, "task": "regression"},
        "multi-label": graph_task | {"targets": np.column_stack([1 - classes, classes]), "task": "multi-label"},
    }
    return {
        name: {"name": name} | {key: np.asarray(value).tolist() for key, value in arguments.items()}
        for name, arguments in datasets.items()
    }


def train_experiment(workspace: Path, name: str, experiment: archives.Experiment) -> dict:
    """Train one experiment, and return its predictions by model."""
    params = {"width": 4, "depth": 2, "lr": 0.02} | experiment.params
    if "morgan-forest" in experiment.models:
        params |= {"estimators": 3, "bits": 64}
    ntbench.train(
        archives.load_stored_dataset(workspace, experiment.dataset),
        models=experiment.models,
        no_baseline=not experiment.grid,
        plugins=archives.get_plugin_files(workspace, experiment.models),
        set=params,
        grid=experiment.grid,
        repeats=1,
        epochs=3,
        jobs=1,
        name=name,
        workspace=workspace,
    )
    return {model: archives.compute_predictions(workspace, name, model) for model in experiment.models}


def write_models_workspace(workspace: Path) -> None:
    """Write the records of `EXPERIMENTS` and of trained pairs, with their inputs and expected outputs."""
    shutil.copy(archives.ARCHIVE_DIRECTORY / "plugins.py", workspace)
    for name, arguments in generate_datasets().items():
        write_json(workspace / "datasets" / f"{name}.json", arguments)

    # This comes first, so that the report without names contains the trained pairs alone.
    params = {"width": 4, "depth": 2, "k": 0}
    ntbench.measure_expressivity("paper", models=["dag-mlp", "gin"], set=params, epochs=3, jobs=1, workspace=workspace)
    trained_pairs = archives.read_trained_pair_rows(ntbench.write_report(workspace=workspace))

    predictions = {
        name: train_experiment(workspace, name, experiment) for name, experiment in archives.EXPERIMENTS.items()
    }
    tables = archives.read_report_tables(ntbench.write_report(list(archives.EXPERIMENTS), workspace=workspace))
    expected = {"predictions": predictions, "tables": tables, "trained_pairs": trained_pairs}
    write_json(workspace / "expected.json", expected)


def write_search_workspace(workspace: Path) -> None:
    """Write the record of a hyperparameter search on a SMILES table, with its input and expected outputs."""
    lines = ["smiles,class"]
    for size in range(1, 9):
        ring = f"C1{'C' * size}C1"
        lines += [f"{ring},plain", f"{ring}O,polar"]
    table = workspace / "rings.csv"
    table.write_text("\n".join(lines) + "\n", encoding="utf-8")

    budget = {"folds": 2, "trials": 2, "repeats": 1, "epochs": 3, "jobs": 1}
    params = {"width": 4, "depth": 2, "estimators": 3}
    result = ntbench.tune(
        table, against=["nt-oa", "morgan-forest"], name="stored", set=params, workspace=workspace, **budget
    )
    expected = {
        name: {"mean": scores["mean"], "p_polar": ntbench.predict(result, table, model=name).p_polar.tolist()}
        for name, scores in result.to_dict()["models"].items()
    }
    write_json(workspace / "expected.json", expected)


def remove_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    """Return `member` without the user and group of this machine."""
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def pack_workspace(workspace: Path, archive: Path) -> None:
    """Write the records in `workspace` to `archive`, whose suffix selects the file format."""
    remove_derived_files(workspace)
    if archive.suffix == ".zip":
        shutil.make_archive(str(archive.with_suffix("")), "zip", workspace)
        return
    with tarfile.open(archive, "w:xz") as tar:
        tar.add(workspace, ".", filter=remove_owner)


def main() -> None:
    """Write each archive of the latest format that does not exist yet."""
    writers = {archives.SEARCH_ARCHIVE: write_search_workspace, archives.MODELS_ARCHIVE: write_models_workspace}
    for template, write_workspace in writers.items():
        archive = archives.ARCHIVE_DIRECTORY.resolve() / template.format(archives.LATEST_FORMAT)
        if archive.exists():
            print(f"{archive.name} exists and is left unchanged.")
            continue
        # Relative paths keep the temporary directory out of the stored commands.
        with TemporaryDirectory() as directory, chdir(directory):
            write_workspace(Path())
            pack_workspace(Path(), archive)


if __name__ == "__main__":
    main()
