"""The mask files of Geom-GCN, whose repository has `new_data/NAME/` and, for all datasets together, `splits/`."""

import os
import re
from itertools import groupby
from typing import NamedTuple

import numpy as np

from ntbench.data.schema.fold_assignments import convert_masks_to_subsets
from ntbench.data.tables.file_source import (
    FileSource,
    MemberPath,
    open_file_source,
)
from ntbench.data.tables.numpy_archive import NumpyArchive
from ntbench.errors import NtbenchError
from ntbench.utils.progress import print_notice

_MASK_FILE_PATTERN = r".*_split_.*\.npz"
_MAX_PARENT_LEVELS = 2  # from new_data/NAME/ to the directory that contains splits/
_MAX_NAME_LEVELS = 3  # PyTorch Geometric stores the files in NAME/geom_gcn/raw/.
_PUBLISHED_NAMES = ("actor", "chameleon", "cornell", "film", "squirrel", "texas", "wisconsin")


class _MaskFiles(NamedTuple):
    """The mask files of one dataset in one directory, in the order of the folds."""

    dataset_name: str  # the lowercase text before `_split_`
    source: FileSource
    files: list[MemberPath]


def read_splits(source: FileSource, data_directory: MemberPath, vertex_count: int) -> np.ndarray | None:
    """Return the subset matrix of the graph in `data_directory`, or None if no mask file can belong to it."""
    candidates = _list_mask_files(source)
    for parent in source.path.resolve().parents[:_MAX_PARENT_LEVELS]:
        if os.access(parent / "splits", os.R_OK | os.X_OK) and (parent / "splits").is_dir():
            with open_file_source(parent / "splits") as shared_source:  # A directory stays readable after the block.
                candidates += _list_mask_files(shared_source)
    selected = _select_mask_files(source, data_directory, candidates, vertex_count)
    if selected is None:
        return None
    if selected.source is not source:
        print_notice(f"Using the {len(selected.files)} split(s) of {selected.dataset_name} in {selected.source.path}.")
    return np.hstack([_read_subsets(selected.source, file, vertex_count) for file in selected.files])


def _list_mask_files(source: FileSource) -> list[_MaskFiles]:
    def get_group_key(file: MemberPath) -> tuple[MemberPath, str]:
        return file.parent, file.name.lower().partition("_split_")[0]

    # Sorting by length first puts split 10 after split 9.
    files = source.find_files(_MASK_FILE_PATTERN)
    files.sort(key=lambda file: (get_group_key(file), len(file.name), file.name.lower()))
    return [_MaskFiles(name, source, list(group)) for (_, name), group in groupby(files, get_group_key)]


def _select_mask_files(
    source: FileSource, data_directory: MemberPath, candidates: list[_MaskFiles], vertex_count: int
) -> _MaskFiles | None:
    """Return the first candidate that is named like the directory, or else the only one that lies in `source`.

    The shape of the masks cannot identify the dataset, because Cornell and Texas both have 183 vertices.
    """
    directory_names = (source.path.resolve() / data_directory).parts[-_MAX_NAME_LEVELS:]
    name = _find_dataset_name(directory_names, [candidate.dataset_name for candidate in candidates])
    for candidate in candidates:
        if _resolve_alias(candidate.dataset_name) == name:
            return candidate

    own_candidates = [candidate for candidate in candidates if candidate.source is source]
    if name is None and len(own_candidates) == 1:
        return own_candidates[0]
    plausible_candidates = own_candidates or [
        candidate
        for candidate in candidates
        if _read_masks(candidate.source, candidate.files[0])[0].shape == (vertex_count,)
    ]
    if not plausible_candidates:
        return None
    names = ", ".join(dict.fromkeys(candidate.dataset_name for candidate in plausible_candidates))
    raise NtbenchError(
        f"The mask files in {plausible_candidates[0].source.path} are those of {names}, but the directory of the graph "
        f"is named '{name or source.name}'. Give the directory and its files NAME_split_*.npz the same NAME, or pass "
        "--split-column none to make new folds."
    )


def _find_dataset_name(directory_names: tuple[str, ...], mask_names: list[str]) -> str | None:
    """Return the longest dataset name that is a word of the innermost directory name that has one."""
    names = sorted({*mask_names, *_PUBLISHED_NAMES} - {""}, key=lambda name: (-len(name), name))
    for directory_name in reversed(directory_names):
        for name in names:
            if re.search(rf"(?<![a-z0-9]){re.escape(name)}(?![a-z0-9])", directory_name.lower()):
                return _resolve_alias(name)
    return None


def _resolve_alias(name: str) -> str:
    """Return the name that Geom-GCN's files use for the dataset `name`."""
    return "film" if name == "actor" else name


def _read_masks(source: FileSource, file: MemberPath) -> list[np.ndarray]:
    try:
        archive = NumpyArchive(source, file)
        return [archive.read_array(name) for name in ("train_mask", "val_mask", "test_mask")]
    except NtbenchError as error:
        raise NtbenchError(f"{error} To make new folds instead, pass --split-column none.") from None


def _read_subsets(source: FileSource, file: MemberPath, vertex_count: int) -> np.ndarray:
    masks = _read_masks(source, file)
    for mask in masks:
        if mask.shape != (vertex_count,):
            raise NtbenchError(
                f"{file.name} has masks of shape {mask.shape}, but the graph has {vertex_count} vertices."
            )
    return convert_masks_to_subsets(masks, file.name)
