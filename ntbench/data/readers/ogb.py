"""The raw directories of the Open Graph Benchmark (Hu et al. 2020), for graph and vertex property prediction."""

import re
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from ntbench.data.graphs.provenance import DecimalMarkChoice
from ntbench.data.readers.ogb_split import read_split
from ntbench.data.schema.columns import Column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import MAX_VERTEX_COUNT, RawDataset
from ntbench.data.tables.file_source import FileSource, MemberPath, open_file_source
from ntbench.data.tables.number_parsing import contains_number
from ntbench.data.tables.numeric_table import NumericTable, read_numeric_table
from ntbench.data.tables.references import check_row_count, check_vertex_range
from ntbench.data.tables.sheet import read_sheet
from ntbench.data.tables.table import DataTable
from ntbench.data.tasks.task import TaskLevel
from ntbench.errors import NtbenchError

FORMAT_DESCRIPTION = "an OGB directory (raw/num-node-list.csv.gz)"

_VERTEX_COUNTS_PATTERN = r"num-node-list\.csv"
_FEATURE_STEMS: dict[TaskLevel, str] = {"vertex": "node-feat", "edge": "edge-feat"}
_MOLECULE_FEATURE_WIDTHS = [9, 3]  # Of atoms and of bonds, in every ogbg-mol dataset.
_MAX_COUNT_PER_GRAPH = 10 * MAX_VERTEX_COUNT
# The leaderboards' metrics. A directory is named as OGB's loader names it (ogbg_molhiv), or as its download (hiv).
_NAME_PATTERN_BY_METRIC = {
    "average_precision": r"(ogbg_)?(mol)?(muv|pcba)",
    "roc_auc": r"(ogbg_)?(mol)?(bace|bbbp|chembl|clintox|hiv|sider|tox21|toxcast)|ogbn_proteins",
    "rmse": r"(ogbg_)?(mol)?(esol|freesolv|lipo|lipophilicity)",
    "accuracy": r"ogbg_(ppa|ppi_medium)|(ogbn_)?(arxiv|products)",
}


@dataclass(frozen=True)
class _CsvDirectory:
    """The directory of `anchor`, whose CSV files are addressed by their stems."""

    source: FileSource
    anchor: MemberPath
    decimal_mark: DecimalMarkChoice | None

    def find_file(self, stem: str) -> MemberPath | None:
        return self.source.find_file(rf"{stem}\.csv", "files with the same name", self.anchor.parent)

    def read_table(self, stem: str) -> NumericTable:
        file = self.find_file(stem)
        if file is None:
            raise NtbenchError(f"{self.source.path} lacks {stem}.csv.gz, which OGB stores next to {self.anchor}.")
        return read_numeric_table(self.source, file, decimal_mark=self.decimal_mark)


class _Structure(NamedTuple):
    graph_index: np.ndarray  # [vertices]
    edges: np.ndarray  # [edges, 2] Vertices are numbered across all graphs.
    edge_table: NumericTable
    counts: dict[TaskLevel, int]
    count_sources: dict[TaskLevel, str]  # The name of the file that gives each count.

    def check_row_count(self, table: DataTable | NumericTable, level: TaskLevel) -> None:
        check_row_count(table, self.counts[level], level, self.count_sources[level])


class _MoleculeMapping(NamedTuple):
    """The content of the optional `mapping/mol.csv.gz`."""

    smiles: tuple[str, ...] | None = None
    graph_ids: np.ndarray | None = None
    target_names: tuple[str, ...] = ()


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(_VERTEX_COUNTS_PATTERN))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    vertex_counts_file = source.find_file(_VERTEX_COUNTS_PATTERN, "OGB datasets")
    assert vertex_counts_file is not None
    raw_directory = _CsvDirectory(source, vertex_counts_file, options.decimal_mark)
    structure = _read_structure(raw_directory)
    feature_tables = _read_feature_tables(raw_directory, structure)
    mapping = _read_molecule_mapping(source, structure)

    feature_widths = [table.values.shape[1] for table in feature_tables.values()]
    is_molecular = bool(mapping.smiles) or feature_widths == _MOLECULE_FEATURE_WIDTHS
    discrete = True if is_molecular else None
    feature_columns = [
        Column(_FEATURE_STEMS[level], level, table.to_column_values, discrete=discrete)
        for level, table in feature_tables.items()
    ]

    target_columns = _read_target_columns(raw_directory, structure, mapping.target_names)
    folds = None
    if target_columns and options.target != () and not options.split_column:
        target_level = target_columns[0].level
        folds = _read_split(source, target_level, structure.counts[target_level], options)
    return RawDataset(
        name=source.name,
        format="OGB",
        graph_index=structure.graph_index,
        edges=structure.edges,
        format_edge_location=structure.edge_table.format_location,
        columns=feature_columns + target_columns,
        target=target_columns,
        target_hint="OGB stores the target in raw/graph-label.csv.gz or raw/node-label.csv.gz.",
        directed=None,
        has_direction=not is_molecular,
        folds=folds,
        graph_ids=mapping.graph_ids,
        smiles=mapping.smiles,
        molecules=is_molecular,
        default_metric=_find_leaderboard_metric(source, vertex_counts_file.parent),
    )


def _read_structure(raw_directory: _CsvDirectory) -> _Structure:
    """Read the sizes and the edges of the graphs. OGB numbers the vertices of each graph from 0."""
    vertex_count_table = raw_directory.read_table("num-node-list")
    edge_count_table = raw_directory.read_table("num-edge-list")
    edge_table = raw_directory.read_table("edge")
    vertex_counts = _get_counts(vertex_count_table, "vertex", min_count=1)
    edge_counts = _get_counts(edge_count_table, "edge", min_count=0)
    counts: dict[TaskLevel, int] = {
        "graph": len(vertex_counts),
        "vertex": int(vertex_counts.sum()),
        "edge": int(edge_counts.sum()),
    }
    check_row_count(edge_count_table, counts["graph"], "graph", vertex_count_table.name)
    if counts["vertex"] > MAX_VERTEX_COUNT:
        raise NtbenchError(
            f"{vertex_count_table.name} lists {counts['vertex']:,} vertices; the limit is {MAX_VERTEX_COUNT:,}."
        )
    check_row_count(edge_table, counts["edge"], "edge", edge_count_table.name)

    local_edges = edge_table.get_matrix(2, "the two vertices of an edge")
    check_vertex_range(
        local_edges,
        edge_table.format_location,
        first_id=0,
        vertex_counts=vertex_counts.repeat(edge_counts),
        count_source=f"for its graph, {vertex_count_table.name}",
    )
    vertex_offsets = vertex_counts.cumsum() - vertex_counts
    return _Structure(
        graph_index=np.arange(len(vertex_counts)).repeat(vertex_counts),
        edges=local_edges.astype(np.int64) + vertex_offsets.repeat(edge_counts)[:, None],
        edge_table=edge_table,
        counts=counts,
        count_sources={
            "graph": vertex_count_table.name,
            "vertex": vertex_count_table.name,
            "edge": edge_count_table.name,
        },
    )


def _get_counts(table: NumericTable, level: TaskLevel, min_count: int) -> np.ndarray:
    """Return the validated vertex or edge count of each graph."""
    counts = table.get_integers(f"one {level} count")
    invalid_rows = np.flatnonzero((counts < min_count) | (counts > _MAX_COUNT_PER_GRAPH))
    if len(invalid_rows):
        row = invalid_rows[0]
        raise table.make_error(
            row, f"the {level} count must be between {min_count} and {_MAX_COUNT_PER_GRAPH:,}, got {counts[row]}."
        )
    return counts


def _read_feature_tables(raw_directory: _CsvDirectory, structure: _Structure) -> dict[TaskLevel, NumericTable]:
    tables: dict[TaskLevel, NumericTable] = {}
    for level, stem in _FEATURE_STEMS.items():
        if raw_directory.find_file(stem) is not None:
            tables[level] = raw_directory.read_table(stem)
            structure.check_row_count(tables[level], level)
    return tables


def _read_molecule_mapping(source: FileSource, structure: _Structure) -> _MoleculeMapping:
    file = source.find_file(r"mol\.csv", "tables of molecules")
    if file is None:
        return _MoleculeMapping()
    table = DataTable.from_sheet(read_sheet(source, file), ["smiles"])
    smiles_column = table.find_column_index(["smiles"])
    if smiles_column is None:
        return _MoleculeMapping()
    structure.check_row_count(table, "graph")

    id_column = table.find_column_index(["mol_id"])
    graph_ids = None
    if id_column is not None and not len(table.find_empty_cells(id_column)):
        graph_ids = table.get_texts(id_column)
    smiles = tuple(table.get_texts(smiles_column))
    return _MoleculeMapping(smiles, graph_ids, target_names=tuple(table.column_names[:smiles_column]))


def _read_target_columns(raw_directory: _CsvDirectory, structure: _Structure, names: tuple[str, ...]) -> list[Column]:
    """Read the graph targets, or else the vertex targets. `names` is used if it has one name per column."""
    level: TaskLevel = "graph"
    file = raw_directory.find_file("graph-label")
    if file is None:
        level = "vertex"
        file = raw_directory.find_file("node-label")
    if file is None:
        return []
    table = _read_target_table(raw_directory, file, structure.counts[level])
    structure.check_row_count(table, level)
    if len(names) != table.width:
        names = ("label",) if table.width == 1 else tuple(f"label[{index}]" for index in range(table.width))
    return [table.make_column(index, level, name) for index, name in enumerate(names)]


def _read_target_table(raw_directory: _CsvDirectory, file: MemberPath, item_count: int) -> DataTable:
    """Read a table in which an empty row counts as an item without targets, if that yields `item_count` rows."""
    sheet = read_sheet(raw_directory.source, file, decimal_mark=raw_directory.decimal_mark)
    table = DataTable.from_sheet(sheet, is_data_row=lambda row: contains_number(row) or "nan" in row)
    if len(table) < item_count:
        for rows in (sheet.find_rows_with_text(), np.arange(len(sheet))):
            if len(rows) == item_count:
                return DataTable.from_rows(sheet, rows)
    return table


def _read_split(
    source: FileSource, level: TaskLevel, item_count: int, options: LoadOptions
) -> tuple[TaskLevel, np.ndarray] | None:
    """Return `RawDataset.folds`. If `source` is only the directory `raw/`, the split is next to it."""
    subsets = read_split(source, level, item_count, options)
    sibling_directory = source.path.resolve().parent / "split"
    if subsets is None and source.name == "raw" and sibling_directory.is_dir():
        with open_file_source(sibling_directory) as split_source:
            subsets = read_split(split_source, level, item_count, options)
    return None if subsets is None else (level, subsets)


def _find_leaderboard_metric(source: FileSource, raw_directory: MemberPath) -> str | None:
    """Return OGB's metric if the archive, or the directory that contains `raw/`, is named after one of its datasets."""
    for name in (source.name, (source.path.resolve() / raw_directory).parent.name):
        normalized_name = re.sub(r"\W", "_", name.lower())
        for metric, pattern in _NAME_PATTERN_BY_METRIC.items():
            if re.fullmatch(rf"(?:{pattern})(_.*)?", normalized_name):  # A copy may have a suffix, such as _pyg.
                return metric
    return None
