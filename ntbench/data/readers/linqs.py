"""The citation graphs of the LINQS group, such as Cora."""

from dataclasses import replace

import numpy as np

from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.file_source import FileSource, get_stem
from ntbench.data.tables.number_parsing import contains_number
from ntbench.data.tables.references import IdIndex
from ntbench.data.tables.sheet import read_sheet
from ntbench.data.tables.table import DataTable
from ntbench.errors import NtbenchError

FORMAT_DESCRIPTION = "a LINQS directory (NAME.content and NAME.cites)"

_CONTENT_PATTERN = r".*\.content"
_CITES_PATTERN = r".*\.cites"
_CITED_COLUMN = 0
_CITING_COLUMN = 1


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(f"{_CONTENT_PATTERN}|{_CITES_PATTERN}"))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    content_file = source.find_file(_CONTENT_PATTERN, "LINQS graphs")
    cites_file = source.find_file(_CITES_PATTERN, "LINQS graphs")
    if content_file is None or cites_file is None:
        raise NtbenchError(f"{source.path} needs both NAME.content and NAME.cites. Pass the directory that has them.")

    content_sheet = read_sheet(source, content_file, decimal_mark=options.decimal_mark)
    papers = DataTable.from_sheet(content_sheet, is_data_row=lambda row: contains_number(row[1:]))
    if not len(papers) or papers.width < 2:
        raise NtbenchError(f"{papers.name}: expected a vertex id, its features and its class on each line.")
    id_index = IdIndex(papers, column_index=0, level="vertex")

    def contains_paper_id(row: list[str]) -> bool:
        return any(text in id_index for text in row)

    citations = DataTable.from_sheet(read_sheet(source, cites_file), is_data_row=contains_paper_id)
    if not len(citations):
        raise NtbenchError(f"{citations.name} lists no edges.")
    if citations.width != 2:
        raise NtbenchError(
            f"{citations.format_location(0)}: expected two ids, the cited one first, got {citations.width}."
        )
    citations, problems = _drop_unlisted_citations(citations, id_index, papers.name)

    features = papers.make_column(slice(1, -1), "vertex", "features", discrete=False)
    label = papers.make_column(papers.width - 1, "vertex", "label", discrete=True)
    return RawDataset(
        name=get_stem(content_file),
        format="LINQS",
        graph_index=np.zeros(len(papers), np.int64),
        edges=id_index.find_rows(citations, [_CITING_COLUMN, _CITED_COLUMN]),
        directed=False,  # The convention since Kipf and Welling (2017).
        format_edge_location=citations.format_location,
        columns=[features, label],
        target=[label],
        vertex_ids=id_index.ids,
        problems=problems,
    )


def _drop_unlisted_citations(
    citations: DataTable, id_index: IdIndex, content_name: str
) -> tuple[DataTable, tuple[str, ...]]:
    """Return the citations between listed papers, and a problem for each other one. CiteSeer has 17 of those."""
    texts = citations.sheet.texts
    is_unlisted_text = np.array([bool(text) and text not in id_index for text in texts])
    is_unlisted = is_unlisted_text[citations.codes]
    is_dropped = is_unlisted.any(axis=1)

    def format_problem(row: int) -> str:
        paper_id = texts[citations.codes[row, is_unlisted[row].argmax()]]
        return f"{citations.format_location(row)}: vertex {paper_id!r:.40} is not listed in {content_name}"

    dropped_rows = np.flatnonzero(is_dropped).tolist()
    if len(dropped_rows) > len(citations) / 2:
        raise NtbenchError(
            f"{format_problem(dropped_rows[0])}. {len(dropped_rows):,} of {len(citations):,} citations have such a "
            "vertex, so check that the two files belong together."
        )
    problems = tuple(f"{format_problem(row)}, so the citation is dropped." for row in dropped_rows)
    kept_rows = np.flatnonzero(~is_dropped)
    return replace(citations, sheet_rows=citations.sheet_rows[kept_rows], codes=citations.codes[kept_rows]), problems
