"""One graph as a NumPy archive, in the layout of the heterophilous graphs of Platonov et al. (2023)."""

import numpy as np

from ntbench.data.schema.columns import Column, split_into_words
from ntbench.data.schema.fold_assignments import MAX_FOLD_COUNT, convert_masks_to_subsets
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.target_parsing import find_unlabeled_markers
from ntbench.data.tables.file_source import FileSource, get_stem
from ntbench.data.tables.numpy_archive import NumpyArchive
from ntbench.data.tables.references import check_vertex_range
from ntbench.errors import NtbenchError

FORMAT_DESCRIPTION = "a NumPy archive of one graph (.npz)"

_FILE_PATTERN = r".*\.npz"
_MASK_NAMES = ("train_masks", "val_masks", "test_masks")
_NEW_FOLDS_HINT = "Pass --split-column none to make new folds."


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(_FILE_PATTERN))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    file = source.find_file(_FILE_PATTERN, "NumPy archives")
    assert file is not None
    archive = NumpyArchive(source, file)
    features = archive.read_array("node_features")
    # Without a column, the file's size would not limit the number of vertices.
    if features.ndim not in (1, 2) or 0 in features.shape[1:]:
        raise archive.make_shape_error(
            "node_features", features, "(vertex_count, feature_count), with at least one feature, which may be constant"
        )
    vertex_count = len(features)
    columns = [_make_column(archive, "node_features", features, discrete=False)]

    target = []
    if "node_labels" in archive.names:
        labels = archive.read_array("node_labels")
        if labels.ndim not in (1, 2) or len(labels) != vertex_count:
            raise archive.make_shape_error(
                "node_labels", labels, f"({vertex_count},), as node_features has that many rows"
            )
        is_class = labels.size == vertex_count and labels.dtype.kind != "f"
        target = [_make_column(archive, "node_labels", labels, discrete=True if is_class else None)]

    subsets = None
    if target and options.target != () and not options.split_column:
        subsets = _read_subsets(archive, vertex_count)
    name = get_stem(file)
    return RawDataset(
        name=name,
        format="NumPy archive",
        graph_index=np.zeros(vertex_count, np.int64),
        edges=_read_edges(archive, vertex_count),
        format_edge_location=lambda row: f"{file.name}, edges[{row}]",
        columns=columns + target,
        target=target,
        target_hint=f"Store it in {file.name} as the array node_labels.",
        directed="directed" in split_into_words(name),  # as in the authors' loader
        folds=None if subsets is None else ("vertex", subsets),
        default_metric=_find_published_metric(target),
    )


def _make_column(archive: NumpyArchive, name: str, values: np.ndarray, discrete: bool | None) -> Column:
    return Column.from_values(name, "vertex", values, discrete, lambda row: f"{archive.name}, {name}[{row}]")


def _read_edges(archive: NumpyArchive, vertex_count: int) -> np.ndarray:
    """Return the rows of source and destination. The transposed shape of PyTorch Geometric is accepted too."""
    edges = archive.read_array("edges")
    if edges.size == 0:
        return np.empty((0, 2), np.int64)
    if edges.ndim != 2 or 2 not in edges.shape:
        raise archive.make_shape_error("edges", edges, "(edge_count, 2)")
    if edges.shape[1] != 2:
        edges = edges.T
    check_vertex_range(
        edges.astype(np.float64),
        lambda row: f"{archive.name}, edges[{row}]",
        first_id=0,
        vertex_counts=vertex_count,
        count_source="node_features",
    )
    return edges.astype(np.int64)


def _read_subsets(archive: NumpyArchive, vertex_count: int) -> np.ndarray | None:
    """Return the subset matrix of the masks, or None if there are none. The validation masks are optional."""
    # A mask under another name is not ignored, or new folds would silently replace the intended split.
    if not any("mask" in name.lower() for name in archive.names):
        return None
    has_validation = any(name.lower().startswith("val") for name in archive.names)
    masks = []
    try:
        for name in _MASK_NAMES:
            is_omitted = name == "val_masks" and not has_validation
            masks.append(np.zeros(vertex_count) if is_omitted else _read_masks(archive, name, vertex_count))
    except NtbenchError as error:
        raise NtbenchError(f"{error} {_NEW_FOLDS_HINT}") from None
    return convert_masks_to_subsets(masks, archive.name)


def _read_masks(archive: NumpyArchive, name: str, vertex_count: int) -> np.ndarray:
    """Return the masks of one subset, in the shape [vertex_count, fold_count]."""
    masks = archive.read_array(name)
    if (
        masks.ndim not in (1, 2)
        or masks.shape[-1] != vertex_count
        or not 0 < masks.size <= MAX_FOLD_COUNT * vertex_count
    ):
        raise archive.make_shape_error(name, masks, f"(split_count, {vertex_count}), with 1 to {MAX_FOLD_COUNT} splits")
    if not np.isin(masks, (0, 1)).all():
        raise NtbenchError(f"{archive.name}: {name} must contain only True and False, or 1 and 0.")
    return masks.T


def _find_published_metric(target: list[Column]) -> str | None:
    """Return the benchmark's metric, which is ROC-AUC for two classes, and accuracy for more. Regression ignores it."""
    if not target:
        return None
    values = target[0].values
    labels = values.numbers[~find_unlabeled_markers(values)]
    return "roc_auc" if np.isfinite(np.unique(labels)).sum() == 2 else "accuracy"
