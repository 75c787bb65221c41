"""A description of an experiment's protocol for the methods section of a paper. It claims only what actually ran."""

from collections.abc import Iterator, Sequence

from ntbench.experiment.results.evaluation import DatasetInfo, Evaluation, ProtocolConfig
from ntbench.report.document import Paragraph
from ntbench.report.tables.scores import format_bound_count
from ntbench.utils.text import join_words, pluralize

_MAX_LISTED_TARGETS = 3


def build_methods_paragraph(evaluation: Evaluation) -> Paragraph:
    """Describe the data, the selection of hyperparameters, the fits, the reported score and the significance test."""
    sentences = [
        *_describe_data(evaluation),
        *_describe_selection(evaluation),
        *_describe_fits(evaluation),
        *_describe_reported_score(evaluation),
        *_describe_bounds(evaluation),
        *_describe_significance_test(evaluation),
    ]
    return Paragraph(" ".join(sentences))


def _describe_data(evaluation: Evaluation) -> Iterator[str]:
    data = evaluation.data
    protocol = evaluation.protocol
    task = evaluation.task
    if protocol.quick:
        yield "This is a quick pilot, not for publication."
    yield (
        f"We evaluated {join_words(list(evaluation.models))} on {_format_dataset(data)} with ntbench, on "
        f"{_format_splits(protocol)} with its own training, validation and test {task.unit_noun}."
    )
    yield f"The task was {task.title} ({_format_targets(task.columns)})."
    if data.has_edge_features:
        yield "Edges had features, with which GIN's layer is that of GINE (Hu et al. 2020)."
    if protocol.grouping:
        yield (
            f"The {task.unit_noun} were grouped by {protocol.grouping}, and no group was split between the training, "
            "validation and test sets."
        )
    if task.unit != "graph":
        yield (
            f"The edges and features of all {task.unit_noun} were visible in training, and only their targets were "
            "held out."
        )
    if data.problems:
        yield f"Rows or values of the input that could not be used were left out ({data.problems:,})."


def _format_targets(target_names: Sequence[str]) -> str:
    if len(target_names) > _MAX_LISTED_TARGETS:
        return f"{len(target_names)} targets"
    return join_words([f"'{name}'" for name in target_names])


def _format_dataset(data: DatasetInfo) -> str:
    """Format the dataset's name, followed by its graph count and citation in parentheses."""
    details = pluralize(data.graphs, "graph")
    if data.credit:
        # The citation's own parentheses would be nested.
        citation = data.credit.replace(" (", ", ").replace(")", "")
        details += f"; {citation}"
    return f"{data.name} ({details})"


def _format_splits(protocol: ProtocolConfig) -> str:
    source = "predefined" if protocol.splits == "given" else protocol.splits
    if protocol.folds == 1:
        return f"one {source} split,"
    noun = "splits" if protocol.splits in ("given", "supplied", "published") else "cross-validation folds"
    return f"{protocol.folds} {source} {noun}, each"


def _describe_recipe(evaluation: Evaluation) -> Iterator[str]:
    names = [name for name, model in evaluation.models.items() if model.recipe_values]
    if names:
        yield f"For {join_words(names)}, the recipe '{evaluation.protocol.recipe}' supplied default hyperparameters."


def _describe_selection(evaluation: Evaluation) -> Iterator[str]:
    yield from _describe_recipe(evaluation)
    if evaluation.protocol.trials:
        yield from _describe_search(evaluation)
    elif evaluation.has_grid:
        yield from _describe_grid(evaluation)
    else:
        yield "Hyperparameters were fixed, with no search."


def _describe_search(evaluation: Evaluation) -> Iterator[str]:
    protocol = evaluation.protocol
    models = evaluation.models.values()
    trial_counts = [len(fold.trials) for model in models for fold in model.folds]
    phases = ["the default configuration, adjusted to the search space"]
    if max(trial_counts) > 1:
        phases.append("random configurations")
    if max(trial_counts) > protocol.random_trials:
        phases.append(f"from trial {protocol.random_trials + 1} those that TPE proposed")
    procedure = ", then ".join(phases)
    if any(model.state_counts["pruned"] and not model.trial_schedule for model in models):  # a record of format 1
        procedure += ", with median pruning"
    trials_text = pluralize(protocol.trials, "trial")
    if min(trial_counts) < protocol.trials:
        trials_text += ", or fewer if it had tried every configuration"
    yield f"For each model and fold, a separate Optuna study ran {trials_text}: {procedure}."
    yield from _describe_trial_schedules(evaluation)
    limited_names = [name for name, model in evaluation.models.items() if model.excluded_shapes]
    if limited_names:
        yield f"For {join_words(limited_names)}, values of k and depth that gave a very large DAG were excluded."
    yield "The completed trial with the best validation score was selected."
    skipped_count = sum(fold.passed_over for model in models for fold in model.folds)
    if skipped_count:
        yield f"Where it diverged when retrained, the next best was selected ({pluralize(skipped_count, 'time')})."


def _describe_trial_schedules(evaluation: Evaluation) -> Iterator[str]:
    for schedule, names in evaluation.group_models_by_schedule().items():
        sentence = f"Trials of {join_words(names)} ran for at most {pluralize(schedule.max_epochs, 'epoch')}"
        if any(evaluation.models[name].state_counts["pruned"] for name in names):
            rungs_text = join_words([str(epoch_count) for epoch_count in schedule.rung_epochs])
            sentence += f", with successive halving by validation loss after {rungs_text} epochs"
        yield f"{sentence}."


def _describe_grid(evaluation: Evaluation) -> Iterator[str]:
    sizes = []
    failures = []
    for name, model in evaluation.models.items():
        distinct_cells = [cell for cell in model.cells if not cell.same_model]
        sizes.append(f"{len(distinct_cells)} for {name}")
        failure_count = sum(not cell.folds for cell in distinct_cells)
        if failure_count:
            failures.append(f"{failure_count} for {name}")
    yield f"We ran every distinct configuration of a grid ({join_words(sizes)}) on every fold, without pruning."
    if failures:
        yield f"Configurations that diverged or were too large on any fold were left out ({join_words(failures)})."
    yield (
        "A model's score on a fold is that of the configuration with the best mean score on that fold's validation set."
    )


def _describe_fits(evaluation: Evaluation) -> Iterator[str]:
    protocol = evaluation.protocol
    sentence = "The selected configuration was trained" if protocol.trials else "Each configuration was trained"
    sentence += " once" if protocol.repeats == 1 else f" {protocol.repeats} times from different seeds"
    if protocol.folds > 1:
        sentence += " on each fold"
    yield f"{sentence}."

    fold_params = [fold.params for model in evaluation.models.values() for fold in model.folds]
    # Only networks have the early-stopping hyperparameter `patience`.
    network_params = [params for params in fold_params if "patience" in params]
    if network_params:
        max_epochs = pluralize(protocol.epochs, "epoch")
        sentence = f"Networks were trained for at most {max_epochs}, with the epoch selected on validation"
        if any(params.get("epoch_tolerance") for params in network_params):
            sentence += " (the latest within epoch_tolerance standard errors of the best)"
        if all(params.get("weight_averaging") for params in network_params):
            sentence += " and the weights averaged over epochs"
        yield f"{sentence}."


def _describe_reported_score(evaluation: Evaluation) -> Iterator[str]:
    protocol = evaluation.protocol
    task = evaluation.task
    yield f"No selection was made on test {task.item_noun}."
    sentence = f"We report the test {task.metric_spec.title}"
    if task.standardized:
        sentence += (
            " (standardized: the mean over the targets, each divided by its standard deviation in the training set)"
        )
    elif len(task.columns) > 1:
        sentence += " (the mean over the targets for which it is defined)"
    if protocol.std_source:
        sentence += f" as mean and standard deviation over {protocol.std_source}"
    if protocol.repeats > 1 and protocol.folds > 1:
        sentence += ", averaged over the repeats within a fold"
    yield f"{sentence} (seed {protocol.seed})."
    if evaluation.untrained_fold_counts:
        yield (
            "A target was not scored on a fold whose training set had too few values of it, which affected "
            f"{_format_targets(list(evaluation.untrained_fold_counts))}."
        )
    if evaluation.constant:
        yield "A constant predictor was fitted on each training set, and scored in the same way."


def _describe_bounds(evaluation: Evaluation) -> Iterator[str]:
    if not evaluation.data.bound_count:
        return
    yield (
        f"We kept {format_bound_count(evaluation)} as bounds, and all scores are one-sided: a prediction that "
        "satisfies its bound has no error, and any other is compared with the bound."
    )
    exact_model_names = [name for name, model in evaluation.models.items() if not model.reads_bounds]
    if exact_model_names:
        yield f"In training, {join_words(exact_model_names)} treated each bound as an exact value."


def _describe_significance_test(evaluation: Evaluation) -> Iterator[str]:
    if not evaluation.pairs:
        return
    is_single_split = evaluation.protocol.folds == 1
    tested_comparisons = [comparison for comparison in evaluation.comparisons if comparison.p_value is not None]
    if not tested_comparisons:
        if not is_single_split:
            yield "Differences were the same on every fold, which allows no significance test."
        elif evaluation.protocol.repeats == 1:
            yield "A single split allows no significance test with one seed."
        else:
            yield "The single split gave no estimate of the variance, which allows no significance test."
        return

    if jackknife := evaluation.models[tested_comparisons[0].model].folds[0].jackknife:
        sentence = (
            "Differences were paired by test item and by seed, and tested with a two-sided test that combines their "
            f"variance over the test {jackknife.group_noun} (a jackknife over {len(jackknife.scores[0])} blocks) with "
            "that over the seeds, each weighted by its own t quantile"
        )
    else:
        sentence = (
            "Differences were paired by fold and tested with a two-sided t-test using the corrected variance of Nadeau "
            "and Bengio (2003)"
        )
    if len(tested_comparisons) > 1:
        sentence += f"; p-values and confidence intervals are Holm-adjusted over {len(tested_comparisons)} comparisons"
    yield f"{sentence}."
    if is_single_split:
        yield "The test is conditional on the split, the training set and the selected hyperparameters."
