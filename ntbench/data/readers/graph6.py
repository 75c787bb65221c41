"""McKay's graph6 format: one undirected graph per line, here optionally followed by its target."""

import re
from typing import NamedTuple

import numpy as np

from ntbench.data.schema.column_values import LocationFormatter, factorize
from ntbench.data.schema.columns import Column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.tables.file_source import FileSource, get_stem
from ntbench.data.tables.number_parsing import NumberContext, parse_column
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

FORMAT_DESCRIPTION = "a graph6 file (.g6)"

_FILE_PATTERN = r".*\.(g6|graph6)"
_GRAPH_LINE = re.compile(r'"?(?:>>graph6<<)?(?P<code>[?-~]+)"?(?:[\s,;]+"?(?P<target>.*?)"?)?[\s,;]*')
_TITLE_LINE = re.compile(r'"?[^\W\d][\w.:-]*[\s,;]+\W?[^\W\d].*')  # It starts with two words.
_CHARACTER_OFFSET = 63  # A character encodes its code point minus this.
_BITS_PER_CHARACTER = 6


class _GraphLine(NamedTuple):
    line_number: int
    code: str
    target: str  # Empty if the line has none.


def matches_format(source: FileSource) -> bool:
    return bool(source.find_files(_FILE_PATTERN))


def read_dataset(source: FileSource, options: LoadOptions) -> RawDataset:
    file = source.find_file(_FILE_PATTERN, "graph6 files")
    assert file is not None
    lines = _parse_lines(source.read_text(file), file.name)

    def format_graph_location(graph: int) -> str:
        return f"{file.name}, line {lines[graph].line_number}"

    graph_index, edges = decode_graph6([line.code for line in lines])
    target_columns = _make_target_columns([line.target for line in lines], format_graph_location, options)
    return RawDataset(
        name=get_stem(file),
        format="graph6",
        graph_index=graph_index,
        edges=edges,
        format_edge_location=lambda edge: format_graph_location(graph_index[edges[edge, 0]]),
        columns=target_columns,
        target=target_columns,
        target_hint="Write each graph's target after it, on the same line.",
        has_direction=False,
    )


def decode_graph6(codes: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """Decode graph6 strings into their disjoint union. Return the graph of each vertex, and the edges [edges, 2].

    `networkx.from_graph6_bytes` takes about ten times as long on the 11,117 graphs of graph8c.
    """
    split_codes = [_split_code(code) for code in codes]
    vertex_counts = np.array([vertex_count for vertex_count, _ in split_codes], np.int64)
    adjacency_codes = [adjacency_code for _, adjacency_code in split_codes]
    values = np.frombuffer("".join(adjacency_codes).encode(), np.uint8) - _CHARACTER_OFFSET
    code_offsets = np.cumsum([0, *map(len, adjacency_codes)])

    # Each set bit is an edge. Unpacking only the nonzero characters keeps sparse graphs cheap.
    nonzero_positions = np.flatnonzero(values)
    bits = np.unpackbits(values[nonzero_positions, None], axis=1)[:, -_BITS_PER_CHARACTER:]
    bit_rows, bit_positions = np.nonzero(bits)
    character_positions = nonzero_positions[bit_rows]
    edge_graphs = np.searchsorted(code_offsets, character_positions, side="right") - 1
    pair_indices = _BITS_PER_CHARACTER * (character_positions - code_offsets[edge_graphs]) + bit_positions

    # The pairs are ordered (0, 1), (0, 2), (1, 2), (0, 3), so (u, v) has the index v * (v - 1) / 2 + u.
    v = ((1 + np.sqrt(1 + 8 * pair_indices)) // 2).astype(np.int64)
    u = pair_indices - v * (v - 1) // 2
    vertex_offsets = vertex_counts.cumsum() - vertex_counts
    edges = np.column_stack([u, v]) + vertex_offsets[edge_graphs, None]
    is_padding = v >= vertex_counts[edge_graphs]
    return np.arange(len(codes)).repeat(vertex_counts), edges[~is_padding]


def _split_code(code: str) -> tuple[int, str]:
    """Return the vertex count and the characters of the adjacency matrix. The count is 0 if the two disagree."""
    if code.startswith("~~"):
        start, stop = 2, 8
    elif code.startswith("~"):
        start, stop = 1, 4
    else:
        start, stop = 0, 1
    vertex_count = 0
    for character in code[start:stop]:
        vertex_count = (vertex_count << _BITS_PER_CHARACTER) + ord(character) - _CHARACTER_OFFSET
    pair_count = vertex_count * (vertex_count - 1) // 2
    expected_length = stop + (pair_count + _BITS_PER_CHARACTER - 1) // _BITS_PER_CHARACTER
    return vertex_count if len(code) == expected_length else 0, code[stop:]


def _parse_lines(text: str, file_name: str) -> list[_GraphLine]:
    """Return the lines that contain a graph. Empty lines, comments and leading titles are skipped."""
    graph_lines: list[_GraphLine] = []
    for line_number, line in enumerate(map(str.strip, text.split("\n")), start=1):
        if not line.strip(",; \t") or line.startswith("#") or line == ">>graph6<<":
            continue
        match = _GRAPH_LINE.fullmatch(line)
        if match and _split_code(match["code"])[0] > 0:
            graph_lines.append(_GraphLine(line_number, match["code"], match["target"] or ""))
        elif not graph_lines and _TITLE_LINE.fullmatch(line):
            print_notice(f"{file_name}, line {line_number}: skipping the title {line!r:.40}.")
        else:
            raise NtbenchError(
                f"{file_name}, line {line_number}: expected a graph6 code with at least one vertex, got {line!r:.40}."
            )
    return graph_lines


def _make_target_columns(targets: list[str], format_location: LocationFormatter, options: LoadOptions) -> list[Column]:
    """Return the column `target`, or no column if no line has a target."""
    if not any(targets):
        return []
    distinct_targets, codes = factorize(targets)
    texts = np.array(distinct_targets, object)
    values = parse_column(texts, codes, format_location, NumberContext(decimal_mark=options.decimal_mark))
    return [Column("target", "graph", lambda: values)]
