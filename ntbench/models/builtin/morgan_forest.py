"""The standard cheminformatics control: a random forest (Breiman 2001) on Morgan fingerprints (Rogers and Hahn 2010).

Molecules that were loaded from SMILES get RDKit's fingerprints. Other graphs get the same construction on their vertex
labels: the neighborhoods of each vertex up to `radius` are hashed, and folded into `bits` counts.
"""

from collections.abc import Callable
from functools import partial
from typing import Annotated, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.tasks.epoch import Epoch
from ntbench.data.tasks.task import Task
from ntbench.errors import NtbenchError, TooLargeError
from ntbench.models.classical.evaluation import evaluate_single_epoch
from ntbench.models.classical.random_forest import FOREST_ARRAY_NAMES, fit_forest, predict_forest
from ntbench.models.core.model import ALL_TASK_KINDS, ALL_TASK_LEVELS, FitContext, Fitted, Model, Weights
from ntbench.models.core.params import ModelParams
from ntbench.models.plugins.registration import register_model
from ntbench.structure.circular_fingerprints import compute_circular_fingerprints

_MAX_FINGERPRINT_GB = 2  # a count takes one byte, and scikit-learn needs a sparse copy in addition
_PROBABILITY_EPS = 1e-4  # keeps the logits finite when all trees agree


class MorganForestParams(ModelParams):
    """The hyperparameters of the fingerprints (`radius`, `bits`) and of the forest."""

    radius: Annotated[int, Field(ge=0, le=8)] = 2
    bits: Annotated[int, Field(ge=8, le=16384)] = 2048
    estimators: Annotated[int, Field(ge=1, le=10_000)] = 200
    feature_share: Annotated[float, Field(gt=0, le=1)] = 0.1  # scikit-learn's `max_features`
    min_leaf: Annotated[int, Field(ge=1)] = 1  # scikit-learn's `min_samples_leaf`


class Fingerprints(NamedTuple):
    """The count fingerprints of all items."""

    counts: np.ndarray  # [items, bits] uint8
    from_smiles: bool  # whether RDKit computed them

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes


@register_model(
    "morgan-forest",
    space="morgan-forest",
    citation="Rogers and Hahn, Extended-Connectivity Fingerprints. JCIM 2010; Breiman, Random Forests. 2001",
)
class MorganForest(Model[MorganForestParams, Fingerprints]):
    """One forest for a classification task, or else one per target column. Forest i is stored as `NAME.i` arrays."""

    Params = MorganForestParams
    task_levels = ALL_TASK_LEVELS
    task_kinds = ALL_TASK_KINDS
    reads_attributes = False
    self_contained = True
    exact_test = "wl"

    def structure(self, params: MorganForestParams) -> tuple[int, int]:
        return params.radius, params.bits

    def prepare(self, graphs: GraphSet, structure: tuple[int, int]) -> Fingerprints:
        radius, bits = structure
        if graphs.num_items * bits > _MAX_FINGERPRINT_GB * 10**9:
            raise TooLargeError(
                f"{graphs.num_items:,} fingerprints of {bits:,} bits would take over {_MAX_FINGERPRINT_GB} GB. "
                "Lower bits."
            )
        if graphs.smiles:
            from ntbench.data.graphs.molecules import compute_morgan_counts

            return Fingerprints(compute_morgan_counts(graphs.smiles, radius, bits), from_smiles=True)
        return Fingerprints(compute_circular_fingerprints(graphs, radius, bits), from_smiles=False)

    def fit(
        self, prepared: Fingerprints, params: MorganForestParams, context: FitContext, on_epoch: Callable[[Epoch], None]
    ) -> Fitted:
        task = context.task
        target_encoding = task.fit_target_encoding(context.train.targets, context.validation.targets)
        encoded_targets = task.encode_targets(context.train.targets, target_encoding)
        # The squared error of targets in {0, 1} is the Gini impurity, so regression trees suit every task.
        if task.classes:
            targets_by_forest = [np.eye(len(target_encoding))[encoded_targets]]
        else:
            targets_by_forest = [column[:, None] for column in encoded_targets.T]

        weights = {"coding": target_encoding, "from_smiles": np.array(prepared.from_smiles)}
        node_count = 0
        for forest_index, targets in enumerate(targets_by_forest):
            is_labeled = ~np.isnan(targets[:, 0])
            counts = prepared.counts[context.train.items[is_labeled]]
            forest = fit_forest(
                counts, targets[is_labeled], params.estimators, params.feature_share, params.min_leaf, context.seed
            )
            weights |= {f"{name}.{forest_index}": array for name, array in forest.items()}
            node_count += len(forest["feature"])
        on_epoch(evaluate_single_epoch(context, target_encoding, partial(_compute_outputs, prepared, weights, task)))
        return Fitted(weights, epoch=1, parameters=node_count)

    def predict(
        self, prepared: Fingerprints, params: MorganForestParams, weights: Weights, task: Task, items: np.ndarray
    ) -> np.ndarray:
        if weights["from_smiles"] and not prepared.from_smiles:
            raise NtbenchError(f"{self.name} was trained on graphs with SMILES, but these have none.")
        if prepared.from_smiles and not weights["from_smiles"]:
            raise NtbenchError(f"{self.name} was trained on graphs without SMILES, but these have them.")
        return task.decode_outputs(_compute_outputs(prepared, weights, task, items), weights["coding"])


def _compute_outputs(fingerprints: Fingerprints, weights: Weights, task: Task, items: np.ndarray) -> Tensor:
    """Return the forests' predictions for `items` in a network's format: logits, or standardized regression values."""
    counts = fingerprints.counts[items]
    forest_count = 1 if task.classes else len(task.columns)
    predictions = []
    for forest_index in range(forest_count):
        forest = {name: weights[f"{name}.{forest_index}"] for name in FOREST_ARRAY_NAMES}
        predictions.append(predict_forest(counts, **forest))
    means = torch.from_numpy(np.hstack(predictions))
    if task.classes:
        return (means + _PROBABILITY_EPS).log()
    if task.kind == "regression":
        return means
    return (means * (1 - 2 * _PROBABILITY_EPS) + _PROBABILITY_EPS).logit()
