"""Choosing the folds of an experiment: the user's, the published ones, the dataset's own, or generated ones."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ntbench.data.catalog.cards import find_card
from ntbench.data.catalog.download import Download
from ntbench.data.graphs.folds import SUBSET_NAMES, Fold, read_splits
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.schema.split_inference import NEW_FOLDS_HINT
from ntbench.data.splitting.groups import (
    COMPONENT_NOUN,
    Grouping,
    find_constant_groups,
    find_groups,
    group_by_component,
)
from ntbench.data.splitting.kfold import compute_strata, make_stratified_folds
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

DEFAULT_FOLD_COUNT = 10  # also the number of folds in every published split file


class Partition(NamedTuple):
    """The folds of an experiment, and where they come from. Records store `source` and `grouping`."""

    folds: list[Fold]  # indices of items that have a target
    source: str  # "given", "published", "supplied", "stratified", "scaffold" or "grouped"
    grouping: str = ""  # what is never divided between the sets of a fold, apart from the task's units


def make_partition(
    data: GraphSet, splits_path: Path | None, requested_fold_count: int | None, default_fold_count: int, seed: int
) -> Partition:
    """Return predefined folds if any apply, and otherwise generate them. Raise an NtbenchError if one is unusable.

    Args:
        splits_path: The file of --splits.
        requested_fold_count: The value of --folds.
        default_fold_count: The budget's number of folds, which applies without --folds.
    """
    splitter = _Splitter(data, data.get_task(), seed)
    fold_count = requested_fold_count or default_fold_count
    partition = splitter.load_predefined_folds(splits_path, requested_fold_count, fold_count)
    if partition is None:
        partition = splitter.generate_folds(fold_count)
    for index, fold in enumerate(partition.folds):
        location = f"fold {index} of {data.name}" if len(partition.folds) > 1 else data.name
        splitter.validate_fold(fold, partition.source, location)
    return partition


def find_published_splits(data: GraphSet) -> Download | None:
    """Return the split file of the dataset's card, unless the load options choose other folds or groups."""
    card = find_card(data.card or "")
    config = data.split_config
    if card is None or config.folds or config.grouping or config.makes_new_folds:
        return None
    return card.splits


def _count_divided_groups(fold: Fold, grouping: Grouping) -> int:
    groups = fold.map(lambda items: np.unique(grouping.item_groups[items]))
    subsets_per_group = np.bincount(np.r_[groups.train, groups.validation, groups.test])
    return int(np.count_nonzero(subsets_per_group > 1))


@dataclass(frozen=True)
class _Splitter:
    """Makes and validates the folds of one dataset. Strata and groups are computed only if they are needed."""

    data: GraphSet
    task: Task
    seed: int

    @property
    def targets(self) -> np.ndarray:
        assert self.data.targets is not None
        return self.data.targets

    @cached_property
    def is_labeled(self) -> np.ndarray:
        return self.task.get_labeled_mask(self.targets)

    @cached_property
    def strata(self) -> np.ndarray:
        return compute_strata(self.task, self.targets)

    @cached_property
    def grouping(self) -> Grouping:
        return find_groups(self.data)

    def load_predefined_folds(
        self, splits_path: Path | None, requested_fold_count: int | None, fold_count: int
    ) -> Partition | None:
        """Return the given, published or supplied folds, or None if folds have to be generated."""
        folds, source = self._select_predefined_folds(splits_path, fold_count)
        if source == "given" and requested_fold_count not in (None, len(folds)):
            origin = splits_path or "the split column"
            hint = "" if splits_path else f" {NEW_FOLDS_HINT}"
            raise NtbenchError(f"--folds is {requested_fold_count}, but {origin} has {len(folds)}. Omit --folds.{hint}")
        if source in ("supplied", "published") and folds:
            if requested_fold_count and requested_fold_count > len(folds):
                print_notice(
                    f"{self.data.name} includes {len(folds)} split(s), but --folds is {requested_fold_count}, so new "
                    "folds are generated."
                )
                return None
            if fold_count < len(folds):  # Published scores are means over all splits.
                folds, source = folds[:fold_count], "supplied"
        if not folds:
            return None
        labeled_folds = [fold.filter(self.is_labeled) for fold in folds]
        config = self.data.split_config
        is_inferred = bool(config.inferred_columns) and not splits_path
        if is_inferred:
            print_notice(f"Using the split in {config.inferred_columns}. {NEW_FOLDS_HINT}")
        self._check_components_undivided(labeled_folds, is_inferred=is_inferred)
        # The published splits that lack a validation set are random, and it should resemble their test set.
        completed_folds = self._add_validation_sets(labeled_folds, is_grouped=source != "published")
        return Partition(completed_folds, source, config.grouping or "")

    def generate_folds(self, fold_count: int) -> Partition:
        """Return stratified folds of the labeled items that keep each group together."""
        items = np.flatnonzero(self.is_labeled)
        grouping = self.grouping
        # The grouped splitter also serves ranking metrics, because it puts both classes in each validation set.
        if grouping.is_per_item and not self.task.metric_spec.is_ranking:
            folds = make_stratified_folds(self.strata[items], fold_count, self.seed, grouping.noun)
        else:
            folds = self._make_grouped_folds(items, fold_count)
        item_folds = [fold.map(items.take) for fold in folds]
        return Partition(self._add_validation_sets(item_folds), grouping.source, grouping.title)

    def validate_fold(self, fold: Fold, source: str, location: str) -> None:
        """Raise an NtbenchError if a set of `fold` cannot be scored, or if the user's split divides a group."""
        is_predefined = source in ("given", "supplied", "published")
        hint = "Change the split or pass --split-column none" if is_predefined else "Lower --folds"
        for subset_name in SUBSET_NAMES:
            items = getattr(fold, subset_name)
            if len(items) == 0:
                raise NtbenchError(
                    f"In {location}, '{subset_name}' has no {self.task.level} with a target. {hint}, or add more data."
                )
            if not self.task.can_score(self.targets[items]):
                raise NtbenchError(
                    f"{self.task.metric_spec.title} needs positives and negatives, but in {location}, '{subset_name}' "
                    f"has only one of them. {hint}."
                )
        if source == "given" and self.data.split_config.grouping:
            self._validate_groups_undivided(fold, location)

    def _validate_groups_undivided(self, fold: Fold, location: str) -> None:
        divided_count = _count_divided_groups(fold, self.grouping)
        if divided_count > 0:
            raise NtbenchError(
                f"In {location}, your split divides {divided_count:,} of the {self.grouping.noun} between the "
                "training, validation and test sets. Change the split, omit --groups, or pass --split-column none."
            )

    def _check_components_undivided(self, folds: list[Fold], *, is_inferred: bool) -> None:
        """Reject an inferred split that divides components with a constant target, and warn about any other."""
        grouping = group_by_component(self.data)
        if grouping is None:
            return
        is_constant = find_constant_groups(self.data, grouping.item_groups)[grouping.item_groups]
        divided_count = max(_count_divided_groups(fold.filter(is_constant), grouping) for fold in folds)
        if divided_count == 0:
            return
        problem = (
            f"The split of {self.data.name} divides {divided_count:,} connected component(s) with a constant target, "
            f"so test targets can be copied from the training set. {NEW_FOLDS_HINT}"
        )
        if is_inferred:
            raise NtbenchError(f"{problem} To use it anyway, name its column with --split-column.")
        print_notice(problem)

    def _select_predefined_folds(self, splits_path: Path | None, fold_count: int) -> tuple[list[Fold], str]:
        """Return the folds, which may be an empty list, and the `Partition.source` that takes precedence."""
        config = self.data.split_config
        if splits_path:
            if config.source == "given" and not config.inferred_columns:
                raise NtbenchError("--splits and --split-column cannot be combined. Omit one of them.")
            return self._read_splits_file(splits_path), "given"
        published_splits = find_published_splits(self.data)
        if published_splits and fold_count == DEFAULT_FOLD_COUNT:
            return published_splits.load(lambda path: read_splits(path, len(self.data))), "published"
        return list(config.folds), config.source

    def _read_splits_file(self, path: Path) -> list[Fold]:
        """Read folds whose indices refer to the task's units, and return them with item indices."""
        skipped_rows = self.data.provenance.skipped
        if skipped_rows:
            raise NtbenchError(
                f"{len(skipped_rows):,} row(s) of {self.data.name} were skipped, so the indices in {path} could refer "
                "to rows or to graphs. Use --split-column, or fix those rows."
            )
        if self.task.unit == self.task.level:
            return read_splits(path, self.data.num_items, self.task.unit)
        item_graphs = self.data.get_item_graphs(np.arange(self.data.num_items))
        graph_folds = read_splits(path, len(self.data))
        return [fold.map(lambda graphs: np.flatnonzero(np.isin(item_graphs, graphs))) for fold in graph_folds]

    def _make_grouped_folds(self, items: np.ndarray, fold_count: int) -> list[Fold]:
        """Return folds without validation sets, whose indices are positions in `items`."""
        from ntbench.data.splitting.group_kfold import make_grouped_folds  # deferred, because it imports Numba

        grouping = self.grouping
        try:
            return make_grouped_folds(
                self.strata[items], grouping.item_groups[items], fold_count, self.seed, grouping.noun
            )
        except NtbenchError as error:
            if grouping.source == "scaffold":
                raise NtbenchError(f"{error} With --groups molecule, only copies of a molecule are grouped.") from None
            if grouping.noun == COMPONENT_NOUN:
                raise NtbenchError(
                    f"{error} The target is constant within components, so dividing one would leak it. To do so "
                    "anyway, define the split with --split-column or --splits."
                ) from None
            raise

    def _add_validation_sets(self, folds: list[Fold], *, is_grouped: bool = True) -> list[Fold]:
        """Hold out a validation set from the training set of each fold that has none."""
        if not any(len(fold.validation) == 0 and len(fold.train) > 0 for fold in folds):
            return folds
        from ntbench.data.splitting.group_kfold import hold_out_validation_set  # deferred, because it imports Numba

        min_stratum_count = 2 if self.task.metric_spec.is_ranking else 1
        all_items = np.arange(self.data.num_items)
        item_groups = self.grouping.item_groups if is_grouped else self.data.get_item_units(all_items)
        completed_folds = []
        for index, fold in enumerate(folds):
            if len(fold.validation) == 0:
                seed = [self.seed, index]
                fold = hold_out_validation_set(fold, self.strata, item_groups, seed, min_stratum_count)
            completed_folds.append(fold)
        return completed_folds
