"""`load_dataset`, which resolves a catalog name, a path, or the name of any other TU dataset."""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Unpack

from ntbench.data.catalog.benchmarks import BENCHMARK_READERS
from ntbench.data.catalog.cards import BenchmarkFiles, Card, find_card, find_suite, list_datasets, list_suites
from ntbench.data.catalog.download import Download, DownloadError, get_cache_directory
from ntbench.data.catalog.tu_names import TU_NAMES
from ntbench.data.generators import GENERATORS
from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.readers import read_path
from ntbench.data.schema.builder import build_dataset
from ntbench.data.schema.options import FeatureChoice, LoadKeywordsWithoutFeatures, LoadOptions
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError, find_closest_match
from ntbench.utils.progress import print_notice

_TU_URL = "https://www.chrsmrrs.com/graphkerneldatasets/{name}.zip"
_TU_NAME = re.compile(r"(?P<prefix>tu:)?(?P<name>[\w-]{1,100})", re.ASCII)
_NAME_WITH_RADIUS = re.compile(r"(?P<name>.*)-(?P<radius>[0-9]{1,9})")


def load_dataset(
    data: str | os.PathLike[str],
    features: FeatureChoice | None = None,
    **options: Unpack[LoadKeywordsWithoutFeatures],
) -> GraphSet:
    """Load a dataset by name or from a path.

    Args:
        data: The name of a catalog dataset or of another TU dataset, or the path of a file or directory in a format
            that docs/formats.md lists. "tu:NAME" downloads a TU dataset even if NAME looks like a mistyped name.
        features: "labels" for only the discrete vertex labels, or "all". The default is "all" for a path, and for a
            catalog dataset the features that its published results used.
        target: The column or columns to predict.
        inputs: The vertex and edge columns to use as features. The default is all that have no other role.
        task: "binary", "multi-class", "multi-label" or "regression". The default is inferred from the targets.
        metric: "accuracy", "roc_auc", "average_precision", "rmse" or "mae".
        groups: A column of group ids. All items of a group stay in the same set of a fold.
        split_column: A column of "train", "validation" and "test", or of fold ids. The default is the
            dataset's own split, if it has one. "none" makes new folds.
        smiles, id_column: The SMILES column and the id column, if they cannot be inferred.
        graph_column: The column that assigns vertices to graphs, or "none" for one graph. The default is inferred.
        keep_fragments: True uses molecules as written. The default reduces each to its parent molecule, except in
            catalog datasets.
        decimal_mark: "point" or "comma", for numbers in text files whose decimal mark cannot be inferred.
        directed: True uses the edges as they are listed, and False adds their reverses.
    """
    load_options = LoadOptions.parse({"features": features, **options})
    if not isinstance(data, str | os.PathLike) or data == "":
        raise NtbenchError(
            f"Expected a dataset name or a path, got {data!r:.60}. Convert in-memory graphs with "
            "ntbench.from_networkx, from_dgl, from_pyg or from_smiles."
        )
    path = Path(os.path.expanduser(data))  # noqa: PTH111 (Path.expanduser raises an error for an unknown user)

    if isinstance(data, str) and (card := find_card(data)):
        if path.exists():
            print_notice(f"Loading '{data}' from the catalog. To load the local path instead, write ./{data}")
        return _load_catalog_dataset(card, load_options)
    if path.exists():
        return read_path(path, load_options)
    if member_names := find_suite(str(data)):
        raise NtbenchError(
            f"{data} is a suite of {len(member_names)} datasets. Name one of them, such as {member_names[0]}; "
            f"`ntbench datasets {data}` lists them."
        )
    generated = _try_generate_with_radius(str(data), load_options)
    if generated is not None:
        return generated
    if isinstance(data, str) and (match := _TU_NAME.fullmatch(data)):
        name = _resolve_tu_name(match["name"], is_explicit=bool(match["prefix"]))
        return _load_tu_dataset(name, load_options)
    raise NtbenchError(
        f"There is no file or directory {path}.{_suggest_path(path)} "
        "`ntbench datasets` lists the datasets in the catalog."
    )


def _load_catalog_dataset(card: Card, requested_options: LoadOptions) -> GraphSet:
    """Load the dataset of `card`, and record whether `requested_options` make it differ from the published one."""
    default_options = _get_card_options(card)
    if isinstance(card.source, str):
        load = GENERATORS[card.source]
        published = load(default_options)
    elif isinstance(card.source, BenchmarkFiles):
        load = partial(_read_benchmark, card.source)
        published = _verify_counts(load(default_options), card, "The parsed dataset")
    else:
        load = partial(read_path, card.source.cache_path)
        # The file is validated with the default options, so an error in the user's is not blamed on the download.
        published = card.source.load(lambda path: _verify_counts(read_path(path, default_options), card, path.name))

    defaults = default_options.get_load_options()
    if not _requests_task(requested_options, published.get_task()):
        del defaults["metric"]
    options = LoadOptions.parse(defaults | requested_options.get_load_options())
    data = published if options == default_options else load(options)

    if card.has_official_split and data.split_config.source == "supplied":
        data = replace(data, split_config=replace(data.split_config, source="published"))
    matches_card = data.task == published.task and data.num_edges == published.num_edges
    has_card_inputs = data.provenance.inputs == published.provenance.inputs
    return replace(
        data,
        name=card.name,
        card=card.name if matches_card else None,
        has_card_features=has_card_inputs and data.provenance.keeps_fragments,
        provenance=replace(data.provenance, from_catalog=True),
    )


def _read_benchmark(source: BenchmarkFiles, options: LoadOptions) -> GraphSet:
    for download in source.files:
        download.load(lambda _: None)
    paths = [download.cache_path for download in source.files]
    return build_dataset(BENCHMARK_READERS[source.reader](paths, options), options)


def _get_card_options(card: Card) -> LoadOptions:
    """Return the options that load the dataset of `card` in its published form."""
    options = {"features": card.features, "metric": card.metric}
    if isinstance(card.source, BenchmarkFiles):
        return LoadOptions.parse(options | {"keep_fragments": True})
    if card.target is None:
        return LoadOptions.parse(options)
    # The defaults for users' tables would remove counter-ions, and take a column such as BACE's `Model` as the split.
    return LoadOptions.parse(options | {"target": card.target, "keep_fragments": True, "split_column": "none"})


def _requests_task(options: LoadOptions, task: Task) -> bool:
    """Return whether `options` select the target and kind of `task`. --task binary has a default metric of its own."""
    kind_names: set[str | None] = {None, task.kind}
    if task.num_classes > 2:
        kind_names.add("multi-class")
    if options.task not in kind_names:
        return False
    if options.target is None:
        return True
    names = [name.casefold().removeprefix(f"{task.level}.") for name in options.target]
    return names == [name.casefold() for name in task.columns]


def _verify_counts(data: GraphSet, card: Card, origin: str) -> GraphSet:
    """Return `data` if it has the card's counts. TU archives get repacked, and RDKit changes, so no hash suffices."""
    for noun, count in data.get_counts().items():
        if count != card.counts[noun]:
            raise NtbenchError(f"{origin} contains {count} {noun}, but {card.name} has {card.counts[noun]}.")
    return data


def _try_generate_with_radius(name: str, options: LoadOptions) -> GraphSet | None:
    """Generate the dataset for a `name` such as "RingTransfer-8", or return None if it is not such a name."""
    match = _NAME_WITH_RADIUS.fullmatch(name)
    if match is None:
        return None
    card = find_card(match["name"])
    if card is None or not card.takes_radius:
        return None
    radius = int(match["radius"])
    if options.task in (None, "classification", "multi-class"):  # These datasets are all multi-class.
        options = LoadOptions.parse({"metric": card.metric} | options.get_load_options())
    data = GENERATORS[str(card.source)](options, radius=radius)
    return replace(data, name=f"{card.name}-{radius}")


def _resolve_tu_name(name: str, is_explicit: bool) -> str:
    """Return TU's spelling of `name`. Unless `is_explicit`, reject an unknown name that resembles a dataset or file."""
    cached_names = [path.stem for path in (get_cache_directory() / "tu").glob("*.zip")]
    known_names = [*cached_names, *TU_NAMES, *(card.name for card in list_datasets())]
    for known_name in known_names:
        if known_name.lower() == name.lower():
            return known_name
    match = _find_similar_entry(name, Path(), [*known_names, *(suite.summary.name for suite in list_suites())])
    if match and not is_explicit:
        raise NtbenchError(
            f"Unknown dataset '{name}'. Did you mean '{match}'? `ntbench datasets` lists the catalog. "
            f"To download a TU dataset of exactly this name, write tu:{name}"
        )
    return name


def _suggest_path(path: Path) -> str:
    """Return a suggestion that corrects the first component of `path` that does not exist, or "" if none is close."""
    missing_path = next(part for part in (*reversed(path.parents), path) if not part.exists())
    name = _find_similar_entry(missing_path.name, missing_path.parent)
    if name is None or name == missing_path.name:  # The latter is a broken symbolic link.
        return ""
    return f" Did you mean '{missing_path.with_name(name) / path.relative_to(missing_path)}'?"


def _find_similar_entry(name: str, directory: Path, other_names: Sequence[str] = ()) -> str | None:
    """Return the entry of `directory` that is `name` plus a suffix, or else the closest entry or other name, if any."""
    try:
        entry_names = sorted(entry.name for entry in directory.iterdir())
    except OSError:
        entry_names = []
    completions = (entry_name for entry_name in entry_names if entry_name.lower().startswith(f"{name.lower()}."))
    return next(completions, None) or find_closest_match(name, [*other_names, *entry_names])


def _load_tu_dataset(name: str, options: LoadOptions) -> GraphSet:
    """Load a TU dataset that has no card."""
    download = Download(file=f"tu/{name}.zip", url=_TU_URL.format(name=name))
    default_options = LoadOptions(features=options.features)
    try:
        data = download.load(lambda path: read_path(path, default_options))
    except DownloadError as error:
        if name in TU_NAMES:
            raise
        raise NtbenchError(
            f"Unknown dataset '{name}'. `ntbench datasets` lists the catalog. "
            f"Any other TU dataset is downloaded by its case-sensitive name, which failed: {error}"
        ) from None
    return data if options == default_options else read_path(download.cache_path, options)
