"""The jackknife scores that the paired test of a single split needs, from the predictions in the record."""

from dataclasses import dataclass, replace
from pathlib import Path

from ntbench.data.graphs.graphset import GraphSet
from ntbench.data.splitting.groups import Grouping, find_groups
from ntbench.data.tasks.jackknife import Jackknife, assign_blocks
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.results.model_result import FoldResult, FoldScores, JackknifeScores, ModelResult
from ntbench.experiment.runner.fold_scoring import FoldScorer
from ntbench.experiment.storage.record_reader import get_fit_path, read_test_predictions
from ntbench.experiment.storage.workspace import get_experiment_directory
from ntbench.utils.hashing import digest_json


@dataclass(frozen=True)
class JackknifeScorer:
    """Scores the stored fits of an experiment with one split. All models get the same blocks of test items."""

    jackknife: Jackknife
    record_directory: Path
    blocks_digest: str
    group_noun: str

    def attach_scores(self, model: ModelResult, storage_name: str) -> ModelResult:
        """Return `model` with the jackknife scores of its fits, and of those of its grid cells."""
        cells = [self._attach_fold_scores(cell, storage_name) for cell in model.cells]
        return self._attach_fold_scores(model, storage_name).model_copy(update={"cells": cells})

    def _attach_fold_scores[ScoresT: FoldScores](self, scores: ScoresT, storage_name: str) -> ScoresT:
        folds = [fold.model_copy(update={"jackknife": self._score_fold(fold, storage_name)}) for fold in scores.folds]
        return scores.model_copy(update={"folds": folds})

    def _score_fold(self, fold: FoldResult, storage_name: str) -> JackknifeScores:
        paths = [get_fit_path(self.record_directory, storage_name, 0, fit.params, fit.repeat) for fit in fold.fits]
        scores = [self.jackknife.score(read_test_predictions(path)).tolist() for path in paths]
        return JackknifeScores(scores=scores, blocks_digest=self.blocks_digest, group_noun=self.group_noun)


def create_jackknife_scorer(plan: Plan) -> JackknifeScorer | None:
    """Return None if the plan has several folds or one repeat, or if its test score depends on a single block."""
    if len(plan.folds) > 1 or plan.repeats == 1:
        return None
    grouping = _find_sampling_groups(plan.data)
    blocks = assign_blocks(grouping.item_groups[plan.folds[0].test])
    jackknife = FoldScorer(plan, 0).create_jackknife(blocks)
    if not jackknife.can_score:
        return None
    record_directory = get_experiment_directory(plan.options.workspace, plan.name)
    return JackknifeScorer(jackknife, record_directory, digest_json(blocks.tolist()), grouping.noun)


def _find_sampling_groups(data: GraphSet) -> Grouping:
    """Return the groups of dependent items. Scaffolds count only if requested, since a given split may divide them."""
    return find_groups(data if data.split_config.grouping else replace(data, smiles=None))
