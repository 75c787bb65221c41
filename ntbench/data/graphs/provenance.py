"""The link from a `GraphSet` back to its input, so that outputs and messages can use the input's ids and order."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import numpy as np

DecimalMarkChoice = Literal["point", "comma"]
InputTable = dict[str, np.ndarray]  # every column of an input table as text, with one element per input row


class FeatureColumn(NamedTuple):
    """An input column, or a block of `width` columns, that is used as features. Records store it as a list."""

    name: str
    width: int
    discrete: bool


class SkippedRow(NamedTuple):
    """An input row from which no graph could be built."""

    position: int  # the zero-based index among all input rows
    id: object
    smiles: str
    reason: str


@dataclass(frozen=True, eq=False)
class Provenance:
    """The format, ids, row order and feature columns of a dataset's input, and the problems found in it."""

    format: str = ""
    graph_ids: np.ndarray | None = None  # [graph_count]; None means the graph indices
    vertex_ids: np.ndarray | None = None  # [vertex_count]; None means the indices within each graph
    vertex_rows: np.ndarray | None = None  # [vertex_count] the input row of each vertex
    arc_rows: np.ndarray | None = None  # [arc_count] the input row of each arc, or -1 for an added reverse arc
    # The keys are "vertex" and "edge", and each list is in the order of the feature columns.
    inputs: dict[str, list[FeatureColumn]] = field(default_factory=dict)
    skipped: tuple[SkippedRow, ...] = ()
    problems: tuple[str, ...] = ()  # one message, with its location, per unusable row or value
    keeps_fragments: bool = True  # False if each molecule was reduced to its parent molecule
    input_smiles: tuple[str, ...] | None = None  # [graph_count] as written, if the graphs were built from SMILES
    from_catalog: bool = False  # the dataset was loaded by the name of a card, whatever the load options
    graph_column: str | None = None  # the value of --graph-column that reproduces the graphs
    decimal_mark: DecimalMarkChoice | None = None  # the value of --decimal-mark, if it was given
    # By level. They are kept only for data that is loaded without a target, so that `predict` can return them.
    input_tables: dict[str, InputTable] = field(default_factory=dict)
    target_hint: str = ""  # tells the user how to specify a target, if the dataset has none
