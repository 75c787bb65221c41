"""The converter from SMILES strings to graphs of atoms and bonds. Hydrogens are a count feature, not vertices."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ntbench.data.converters.arguments import parse_arguments
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.graphs.provenance import SkippedRow
from ntbench.data.schema.builder import build_dataset
from ntbench.data.schema.column_roles import select_target_columns
from ntbench.data.schema.column_values import LocationFormatter
from ntbench.data.schema.columns import Column
from ntbench.data.schema.options import LoadOptions
from ntbench.data.schema.raw_dataset import RawDataset
from ntbench.data.schema.target_inference import read_targets
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

if TYPE_CHECKING:
    from ntbench.data.graphs.molecules import Molecule


class MoleculeArrays(NamedTuple):
    """The concatenated arrays of several `Molecule`s."""

    atoms: np.ndarray
    bonds: np.ndarray
    atom_counts: np.ndarray
    bond_counts: np.ndarray

    @classmethod
    def concatenate(cls, molecules: Collection[Molecule]) -> MoleculeArrays:
        return cls(
            atoms=np.concatenate([molecule.atoms for molecule in molecules]),
            bonds=np.concatenate([molecule.bonds for molecule in molecules]),
            atom_counts=np.array([len(molecule.atoms) for molecule in molecules]),
            bond_counts=np.array([len(molecule.bonds) for molecule in molecules]),
        )

    def to_raw_dataset(
        self, name: str, smiles: Sequence[str], columns: list[Column], target: list[Column], feature_prefix: str = ""
    ) -> RawDataset:
        """Return the molecules with the graph `columns`. `feature_prefix` starts the names of the feature columns."""
        graphs = np.arange(len(smiles))
        bond_graphs = graphs.repeat(self.bond_counts)
        atom_offsets = self.atom_counts.cumsum() - self.atom_counts
        return RawDataset(
            name=name,
            format="SMILES",
            graph_index=graphs.repeat(self.atom_counts),
            edges=self.bonds[:, :2] + atom_offsets[bond_graphs, None],
            format_edge_location=lambda bond: f"{name}, {smiles[bond_graphs[bond]]!r:.60}",
            columns=[
                *columns,
                Column.from_values(f"{feature_prefix}atoms", "vertex", self.atoms, discrete=True),
                Column.from_values(f"{feature_prefix}bonds", "edge", self.bonds[:, 2:], discrete=True),
            ],
            target=target,
            has_direction=False,
            smiles=tuple(smiles),
            input_smiles=tuple(smiles),
            molecules=True,
        )


def from_smiles(smiles: Iterable[str], targets: Any = None, *, name: str = "molecules", **options: Any) -> GraphSet:
    """Build a GraphSet from SMILES strings.

    `targets`, which may be a DataFrame, and the options `groups` and `split` have one row per string. Each molecule is
    reduced to its parent molecule, unless `keep_fragments` is True.
    """
    if not isinstance(smiles, Iterable):
        raise NtbenchError(f"smiles must be a list of strings, got {smiles!r:.60}.")
    if isinstance(smiles, str):
        smiles = [smiles]
    texts = [text.strip() if isinstance(text, str) else "" for text in smiles]
    columns, target_columns, load_options = parse_arguments(targets, "graph", len(texts), options)
    raw_dataset = build_molecule_dataset(
        name=name,
        smiles=texts,
        format_location=lambda row: f"smiles[{row}]",
        graph_ids=np.arange(len(texts)),
        columns=columns,
        default_target=target_columns,
        options=load_options,
    )
    return build_dataset(replace(raw_dataset, target_hint="Pass `targets`."), load_options)


def build_molecule_dataset(
    *,
    name: str,
    smiles: list[str],
    format_location: LocationFormatter,
    graph_ids: np.ndarray,
    columns: list[Column],
    default_target: list[Column],
    options: LoadOptions,
    parse_errors: Mapping[int, str] | None = None,
) -> RawDataset:
    """Parse `smiles` into graphs. `graph_ids` and `columns` have one row per string.

    A row without a valid molecule or without any usable target is dropped, and listed in `RawDataset.skipped`.
    `parse_errors` gives, by row, the reason why a string is empty.
    """
    from ntbench.data.graphs.molecules import parse_molecules

    target_columns = select_target_columns(columns, default_target, options, name)
    skip_reasons, is_regression = _inspect_targets(target_columns, options)
    molecules = {}
    for row, result in enumerate(parse_molecules(smiles, keep_fragments=bool(options.keep_fragments))):
        if isinstance(result, str):
            skip_reasons[row] = result
        elif row not in skip_reasons:
            molecules[row] = result
    skip_reasons |= parse_errors or {}
    skipped = tuple(
        SkippedRow(row, graph_ids[row], smiles[row], f"{format_location(row)}: {reason}.")
        for row, reason in sorted(skip_reasons.items())
    )
    if not molecules:
        first_reason = f" {skipped[0].reason}" if skipped else ""
        raise NtbenchError(f"{name} has no usable row.{first_reason}")

    _report_changed_molecules(name, smiles, {row: molecule.smiles for row, molecule in molecules.items()})

    kept_rows = np.array(list(molecules))

    def drop_skipped_rows(column: Column) -> Column:
        # A regression target must not be inferred as classes just because fewer distinct values remain.
        discrete = False if is_regression and column in target_columns else column.discrete
        return replace(column, read=lambda: column.values.take(kept_rows), discrete=discrete)

    kept_columns = {column: drop_skipped_rows(column) for column in columns}
    raw_dataset = MoleculeArrays.concatenate(molecules.values()).to_raw_dataset(
        name,
        smiles=[molecule.smiles for molecule in molecules.values()],
        columns=list(kept_columns.values()),
        target=[kept_columns[column] for column in default_target],
    )
    return replace(
        raw_dataset,
        graph_ids=graph_ids[kept_rows],
        input_smiles=tuple(smiles[row] for row in molecules),
        keeps_fragments=bool(options.keep_fragments),
        skipped=skipped,
    )


def _report_changed_molecules(name: str, smiles: list[str], parent_smiles: dict[int, str]) -> None:
    changed_rows = [row for row, text in parent_smiles.items() if text != smiles[row]]
    if changed_rows:
        row = min(changed_rows, key=lambda row: len(smiles[row]))  # The shortest is the most readable example.
        print_notice(
            f"{name}: {len(changed_rows):,} of {len(parent_smiles):,} molecules were reduced to their parent molecule, "
            f"such as {smiles[row]} to {parent_smiles[row]}. Train with --keep-fragments to avoid this."
        )


def _inspect_targets(target_columns: list[Column], options: LoadOptions) -> tuple[dict[int, str], bool]:
    """Return the reason for each row that has no usable target, and whether the task is regression."""
    if not target_columns:
        return {}, False
    task, values, _, problems = read_targets(target_columns, options)
    unlabeled_rows = np.flatnonzero(~task.get_labeled_mask(values)).tolist()
    reasons = {row: ", ".join(problems.get(row, ["the target is missing"])) for row in unlabeled_rows}
    return reasons, task.kind == "regression"
