"""An ablation of the default hyperparameters, on the four datasets on which they were chosen."""

from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory
from typing import Any

import ntbench
from benchmarks.inputs import make_random_fold
from benchmarks.measurement import Row
from ntbench.data.graphs.folds import format_splits
from ntbench.models.core.params import PLAIN_NETWORK_PARAMS

# Small training sets leave many test graphs, which makes the test scores precise.
_TRAIN_SIZES = {"Mutagenicity": 900, "MSRC_21": 240, "Letter-high": 480, "BACE": 600}
_SPLIT_COUNT = 2
_EPOCHS = 60
_SEED = 100
_VARIANTS: dict[str, dict[str, Any]] = {
    "defaults": {},
    "plain": PLAIN_NETWORK_PARAMS | {"lr": 0.001, "batch_size": 32},
    "weight_averaging=0": {"weight_averaging": 0},
    "epoch_tolerance=0": {"epoch_tolerance": 0},
    "mlp_head=false": {"mlp_head": False},
}
_DATASET_OVERRIDES = {"MSRC_21": {"depth": 2}}  # Few of its subtrees merge, so deep trees are slow.


def measure_defaults() -> list[Row]:
    """Measure test scores in percent, averaged over random splits that all variants share."""
    scores: dict[tuple[str, str], dict[str, float]] = defaultdict(dict)
    for dataset_name in _TRAIN_SIZES:
        for model_name, variant, score in _iter_scores(dataset_name):
            scores[model_name, variant][dataset_name] = 100 * score
    rows: list[Row] = [
        {"model": model_name, "variant": variant, **dataset_scores, "mean": fmean(dataset_scores.values())}
        for (model_name, variant), dataset_scores in scores.items()
    ]
    return sorted(rows, key=lambda row: row["model"])


def _iter_scores(dataset_name: str) -> Iterator[tuple[str, str, float]]:
    """Train every variant on one dataset. Yield `(model_name, variant, mean_test_score)`."""
    data = ntbench.load_dataset(dataset_name)
    train_size = _TRAIN_SIZES[dataset_name]
    validation_size = train_size // 9  # as in the default protocol
    folds = [make_random_fold(len(data), train_size, validation_size, [_SEED, index]) for index in range(_SPLIT_COUNT)]
    with TemporaryDirectory() as workspace:
        splits_path = Path(workspace, "splits.json")
        splits_path.write_text(format_splits(folds))
        for variant, variant_overrides in _VARIANTS.items():
            overrides = variant_overrides | _DATASET_OVERRIDES.get(dataset_name, {})
            result = ntbench.train(
                data, set=overrides, splits=splits_path, epochs=_EPOCHS, repeats=1, workspace=workspace
            )
            for model_name, model_result in result.models.items():
                yield model_name, variant, model_result.mean
