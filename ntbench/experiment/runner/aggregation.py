"""Aggregation of finished studies into an Evaluation."""

import time
from collections import Counter
from collections.abc import Sequence

import numpy as np

from ntbench.data.catalog.cards import find_card
from ntbench.data.graphs.folds import get_fold_sizes
from ntbench.errors import NtbenchError
from ntbench.experiment.execution.versions import describe_machine, get_library_versions
from ntbench.experiment.planning.plan import Plan, PlannedModel
from ntbench.experiment.results.evaluation import DatasetInfo, Evaluation, ProtocolConfig
from ntbench.experiment.results.model_result import (
    CellResult,
    FoldResult,
    ModelResult,
    TrialSchedule,
    select_cells_by_fold,
)
from ntbench.experiment.results.runs import GridCell
from ntbench.experiment.results.score_summary import ConstantResult
from ntbench.experiment.runner.fold_scoring import FoldScorer
from ntbench.experiment.runner.jackknife_scoring import create_jackknife_scorer
from ntbench.experiment.runner.study import Study
from ntbench.experiment.runner.time_estimate import ModelTiming
from ntbench.experiment.search.halving import get_rung_epochs
from ntbench.experiment.search.sampler import RANDOM_TRIAL_COUNT
from ntbench.experiment.search.selection import summarize_trial


def build_evaluation(plan: Plan, studies: Sequence[Study]) -> Evaluation:
    """Return the evaluation of finished `studies`, which must be ordered by fold."""
    jackknife_scorer = create_jackknife_scorer(plan)
    models = {}
    for planned_model in plan.models:
        model_name = planned_model.model.name
        model_studies = [study for study in studies if study.model_name == model_name]
        model = _build_model_result(plan, planned_model, model_studies)
        models[model_name] = (
            jackknife_scorer.attach_scores(model, planned_model.storage_name) if jackknife_scorer else model
        )
    protocol = ProtocolConfig(
        splits=plan.partition.source,
        grouping=plan.partition.grouping,
        sizes=get_fold_sizes(plan.folds),
        trials=plan.trials,
        random_trials=RANDOM_TRIAL_COUNT,
        repeats=plan.repeats,
        epochs=plan.epochs,
        seed=plan.options.seed,
        quick=plan.options.quick,
        recipe=plan.recipe.name if plan.recipe else None,
    )
    constant_scores = []
    untrained_counts: Counter[str] = Counter()
    for fold_index in range(len(plan.folds)):
        scorer = FoldScorer(plan, fold_index)
        constant_scores.append(scorer.score_constant_predictor())
        untrained_counts.update(scorer.untrained_targets)
    return Evaluation(
        experiment=plan.name,
        finished=time.time(),
        commands=[plan.command_line],
        versions=get_library_versions(),
        machine=describe_machine(),
        data=_build_dataset_info(plan),
        task=plan.task,
        protocol=protocol,
        pairs=plan.pairs,
        models=models,
        constant=ConstantResult(folds=constant_scores),
        untrained_fold_counts=untrained_counts,
    )


def _build_dataset_info(plan: Plan) -> DatasetInfo:
    data = plan.data
    duplicate_fraction = None if plan.duplicate_masks is None else float(np.concatenate(plan.duplicate_masks).mean())
    dataset_info = DatasetInfo(
        name=data.name,
        fingerprint=data.fingerprint,
        bare_fingerprint=data.bare_fingerprint,
        graphs=len(data),
        twins=duplicate_fraction,
        has_edge_features=data.edge_features.num_columns > 0,
        problems=len(data.provenance.problems),
        bound_count=0 if data.censoring is None else int(np.count_nonzero(data.censoring)),
    )
    card = find_card(data.card or "")
    if not card:
        return dataset_info
    card_fields = {"credit": card.credit, "published": card.published, "usual_features": data.has_card_features}
    return dataset_info.model_copy(update=card_fields)


def _build_model_result(plan: Plan, planned_model: PlannedModel, studies: list[Study]) -> ModelResult:
    if plan.options.grid:
        cells = [_build_cell_result(cell, studies) for cell in planned_model.cells]
        folds = select_cells_by_fold(cells, plan.task)
        if not folds:
            raise NtbenchError(
                f"All {len(cells)} cells of {planned_model.model.name} failed. The last one: {cells[-1].reason}"
            )
    else:
        cells = []
        folds = [
            FoldResult(
                fits=study.get_fits(study.configurations[0]),
                trials=[summarize_trial(trial, plan.task, study.search.context.epochs) for trial in study.trials],
                passed_over=study.discarded_trial_count,
            )
            for study in studies
        ]
    checksum = planned_model.output_checksum
    return ModelResult(
        folds=folds,
        code=planned_model.code,
        behaviour=(list(checksum.configurations), checksum.value) if checksum else None,
        searched=planned_model.space.to_ranges(),
        recipe_values=planned_model.space.recipe_values,
        excluded_shapes=planned_model.dag_budget.list_excluded_shapes(),
        trial_schedule=_build_trial_schedule(planned_model, studies),
        cells=cells,
        reads_bounds=planned_model.model.reads_bounds,
    )


def _build_trial_schedule(planned_model: PlannedModel, studies: list[Study]) -> TrialSchedule | None:
    trials = [trial for study in studies for trial in study.trials]
    if not trials or not ModelTiming.from_runs(planned_model.model, trials).has_epochs:
        return None
    max_epochs = studies[0].search.context.epochs
    return TrialSchedule(rung_epochs=tuple(get_rung_epochs(max_epochs)), max_epochs=max_epochs)


def _build_cell_result(cell: GridCell, studies: list[Study]) -> CellResult:
    """Return the cell's fits on all folds, or its first failure."""
    for study in studies:
        if failure := study.get_failure(cell.params):
            return CellResult(**(dict(cell) | dict(failure)), folds=[])
    if cell.state != "complete":
        return CellResult(**dict(cell), folds=[])
    return CellResult(**dict(cell), folds=[FoldResult(fits=study.get_fits(cell.params)) for study in studies])
