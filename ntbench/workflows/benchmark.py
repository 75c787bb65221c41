"""`tune` and `train`, which compare models with their baselines under one protocol.

Modules that import torch are imported only after the early processes have started, so that all load it at once.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, nullcontext
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any, Literal, Unpack, overload

from ntbench.data.graphs.graphset import GraphSet
from ntbench.errors import NtbenchError
from ntbench.experiment.execution.early_processes import NO_EARLY_PROCESSES, EarlyProcesses, open_early_processes
from ntbench.experiment.planning.command_format import format_python_call
from ntbench.experiment.planning.options import TrainKeywords, TrainOptions, TuneKeywords, TuneOptions
from ntbench.experiment.results.cross_dataset_summary import summarize_evaluations
from ntbench.experiment.results.estimate import Estimate
from ntbench.experiment.results.formatting import format_metric_title
from ntbench.experiment.results.result import Result
from ntbench.experiment.results.runs import format_param_value
from ntbench.experiment.results.suite_result import SuiteResult
from ntbench.experiment.search.space_files import load_packaged_space
from ntbench.utils.environment import pause_gc
from ntbench.utils.progress import print_notice
from ntbench.utils.text import join_words, pluralize
from ntbench.workflows.data_source import DataSource, load_graphs
from ntbench.workflows.report import write_run_report
from ntbench.workflows.suite import expand_suites, finish_suite_run, list_suite_members, make_suite_run

if TYPE_CHECKING:
    from ntbench.experiment.planning.plan import Plan, PlannedModel
    from ntbench.experiment.runner.driver import ReportWriter

CommandFormatter = Callable[[DataSource | None, TrainOptions], str]
SuiteName = Literal["MoleculeACE"]  # A type checker needs the literal name to know that the result is a SuiteResult.
Output = Result | SuiteResult | Estimate

_MAX_LISTED_FEATURES = 20
_DEMO_DATASET = "CSL"
_DEMO_BUDGET = {"folds": 5, "trials": 4, "repeats": 1, "epochs": 50}


@overload
def tune(  # type: ignore[overload-overlap]
    data: SuiteName, *, dry_run: Literal[False] = False, **options: Unpack[TuneKeywords]
) -> SuiteResult: ...
@overload
def tune(
    data: DataSource | None = None, *, dry_run: Literal[False] = False, **options: Unpack[TuneKeywords]
) -> Result: ...
@overload
def tune(data: DataSource | None = None, *, dry_run: Literal[True], **options: Unpack[TuneKeywords]) -> Estimate: ...
def tune(data: DataSource | None = None, *, dry_run: bool = False, **options: Unpack[TuneKeywords]) -> Output:
    """Run nested cross-validation: on each fold, search hyperparameters, retrain the best trial, and test it once.

    It accepts the keywords of `train`, except `grid`, and the following.

    Args:
        data: A GraphSet, a catalog name or a path. Without it, a short search runs on CSL.
        space: A YAML file or a dict of ranges, which override the models' default ranges.
        trials: The number of trials per fold and model. The default is 20.
        trial_epochs: The maximum number of epochs per trial. The default is 15% of `epochs`, and at least 30.
        timeout: The time limit, in seconds or as in "8h". The result is that of the highest `trials` that fits into it.
            Unless `trials` is given, up to 1,000 are run.
    """
    datasets = [] if data is None else [data]
    *_, result = run_experiments(datasets, TuneOptions.parse({**options, "dry_run": dry_run}))
    return result


@overload
def train(  # type: ignore[overload-overlap]
    data: SuiteName, *, dry_run: Literal[False] = False, **options: Unpack[TrainKeywords]
) -> SuiteResult: ...
@overload
def train(data: DataSource, *, dry_run: Literal[False] = False, **options: Unpack[TrainKeywords]) -> Result: ...
@overload
def train(data: DataSource, *, dry_run: Literal[True], **options: Unpack[TrainKeywords]) -> Estimate: ...
def train(data: DataSource, *, dry_run: bool = False, **options: Unpack[TrainKeywords]) -> Output:
    """Run the protocol of `tune` without a search. Hyperparameters that are not in `set` or `grid` keep their defaults.

    Args:
        data: A GraphSet, a catalog name or a path. The name of a suite gives a SuiteResult.
        models: The model names. The default is "dag-mlp". Each model is compared with its baseline.
        no_baseline: Whether to leave out the models' baselines.
        against: Further models to compare with.
        plugins: Python files that register models.
        recipe: The name or the YAML file of the recipe that replaces the defaults, or "none". The default is the one in
            the dataset's card, or "molecules" for other molecules.
        set: Fixed hyperparameters, such as `{"k": 0, "gin.depth": 3}`.
        grid: Values to train in every combination, such as `{"k": [0, 1, "full"], "depth": range(2, 9)}`.
        features, target, task, metric, groups and so on: The options of `load_dataset`, for a name or a path.
        folds: The number of outer folds. The default is 10.
        repeats: The number of fits per fold. The default is the recipe's, or 3.
        epochs: The maximum number of epochs per fit. The default is the recipe's, or 200.
        quick: Whether to use the small budget of a pilot.
        splits: A JSON file of folds. The default is the dataset's folds, or new ones if it has none.
        seed: The seed from which all randomness derives.
        jobs: The number of concurrent training runs; 1 trains in this process. The default is one per core or 32 per
            GPU, limited by the available memory. Results do not depend on it.
        scheduler: A Dask client or the address of a Dask scheduler. Training on a cluster gives the same results.
        dry_run: Whether to return an Estimate of the remaining training runs and their duration instead of training.
        device: "cpu", "cuda" for all visible GPUs, or "cuda:N" for one.
        name: The experiment's name. The default derives from the options, so repeating a call resumes it.
        workspace: The directory that holds the record.
    """
    *_, result = run_experiments([data], TrainOptions.parse({**options, "dry_run": dry_run}))
    return result


def run_experiments(
    datasets: Sequence[DataSource], options: TrainOptions, format_command: CommandFormatter = format_python_call
) -> Iterator[Output]:
    """Run one experiment per dataset, or the demo if `datasets` is empty. All are validated before the first starts.

    A suite stands for its datasets. If it is the only entry, their results are followed by a SuiteResult, and a dry run
    yields one Estimate. `format_command` returns the text that reproduces a run, which the record stores.
    """
    start_time = time.monotonic()
    # A dry run times the CPU in this process, and a GPU in its worker process.
    has_local_workers = options.scheduler is None and not (options.dry_run and options.device == "cpu")
    with (
        open_early_processes(options.jobs, options.device) if has_local_workers else nullcontext(NO_EARLY_PROCESSES)
    ) as early_processes:
        yield from _run_experiments(datasets, options, format_command, early_processes, start_time)


def _run_experiments(
    datasets: Sequence[DataSource],
    options: TrainOptions,
    format_command: CommandFormatter,
    early_processes: EarlyProcesses,
    start_time: float,
) -> Iterator[Output]:
    with pause_gc():
        from ntbench.experiment.runner.estimate import estimate_plan, estimate_plans
        from ntbench.experiment.runner.record_writer import open_record_readonly
        from ntbench.models.plugins.plugin_files import load_plugin
        from ntbench.models.training.devices import print_unused_gpu_notice

    for plugin_path in options.plugins:
        load_plugin(plugin_path)
    is_suite = len(datasets) == 1 and list_suite_members(datasets[0]) is not None
    datasets = expand_suites(datasets)
    plans = _make_plans(datasets, options, format_command) if datasets else [_make_demo_plan(options, format_command)]
    _check_unique_names(plans)
    for plan in plans:
        # Opening an existing record raises an NtbenchError if it is unreadable or has different settings.
        with open_record_readonly(plan):
            pass
    if "device" not in options.model_fields_set and options.scheduler is None:
        print_unused_gpu_notice(planned.model for plan in plans for planned in plan.models)
    suite_run = make_suite_run(plans, options.name) if is_suite else None

    if options.dry_run and suite_run:
        _print_plan_summary(plans[0], plans)
        yield estimate_plans(suite_run.name, plans, early_processes)
        return
    if options.dry_run:
        for plan in plans:
            _print_plan_summary(plan, plans)
            yield estimate_plan(plan, early_processes)
        return

    if suite_run:
        print_notice(f"This run of {suite_run.suite} has the name {suite_run.name}.")
    # The combined report of a suite has the sections of every dataset.
    write_report: ReportWriter = (lambda evaluation, directory: None) if suite_run else write_run_report
    results: list[Result] = []
    with closing(_run_plans(plans, write_report, early_processes, start_time)) as result_iterator:
        for result in result_iterator:
            results.append(result)
            if len(results) == len(plans):
                summary = summarize_evaluations([result.evaluation for result in results])
                results[-1] = replace(result, across_datasets=summary)
            yield results[-1]
    if suite_run:
        yield finish_suite_run(suite_run, results, options.workspace)


def _run_plans(
    plans: Sequence[Plan], write_report: ReportWriter, early_processes: EarlyProcesses, start_time: float
) -> Generator[Result, None, None]:
    """Yield the result of each plan. They share a pool, except with a time limit, which is enforced by closing it."""
    from ntbench.experiment.runner.driver import run_plan
    from ntbench.experiment.runner.shared_pool import run_plans
    from ntbench.experiment.runner.time_limit import Deadline

    if len(plans) > 1 and not plans[0].timeout:
        yield from run_plans(plans, write_report, early_processes, partial(_print_plan_summary, plans=plans))
        return
    startup_seconds = time.monotonic() - start_time
    for index, plan in enumerate(plans):
        _print_plan_summary(plan, plans)
        deadline = None
        if plan.timeout:  # The datasets that are left share the remaining time equally.
            now = time.monotonic()
            deadline = Deadline(now + (start_time + plan.timeout - now) / (len(plans) - index), startup_seconds)
        yield run_plan(plan, write_report, early_processes, deadline)


def _make_plans(datasets: Sequence[DataSource], options: TrainOptions, format_command: CommandFormatter) -> list[Plan]:
    """Plan one experiment per dataset. With several datasets, an explicit name gets the dataset's name as a suffix."""
    from ntbench.experiment.planning.model_validation import ModelValidator
    from ntbench.experiment.planning.plan import make_plan

    validator = ModelValidator()
    plans = []
    for data in datasets:
        graphs = load_graphs(data, options)
        dataset_options = options
        if options.name and len(datasets) > 1:
            dataset_options = options.model_copy(update={"name": f"{options.name}-{graphs.name}"})
        plans.append(make_plan(graphs, dataset_options, partial(format_command, data), validator))
    return plans


def _make_demo_plan(options: TrainOptions, format_command: CommandFormatter) -> Plan:
    """Plan the short search that `tune` runs without a dataset. Explicit options override the demo's defaults."""
    from ntbench.experiment.planning.plan import make_plan

    graphs = load_graphs(_DEMO_DATASET, options)
    print_notice(
        f"No dataset was specified, so this is a short search on {_DEMO_DATASET}, "
        "whose ten classes message passing cannot distinguish."
    )
    demo_defaults: dict[str, Any] = {"space": load_packaged_space("demo")}
    if not options.quick:
        demo_defaults |= _DEMO_BUDGET
        if options.splits:
            del demo_defaults["folds"]  # the file determines the fold count
    explicit_options = {name: value for name, value in options if value is not None}
    demo_options = TuneOptions.parse(demo_defaults | explicit_options)

    def format_demo_command(plan_options: TrainOptions) -> str:
        """Format the user's options, with the changes that `plan_options` has from the demo's."""
        changes = {name: value for name, value in plan_options if value != getattr(demo_options, name)}
        return format_command(None, options.model_copy(update=changes))

    return make_plan(graphs, demo_options, format_demo_command)


def _check_unique_names(plans: Sequence[Plan]) -> None:
    name, count = Counter(plan.name for plan in plans).most_common(1)[0]
    if count > 1:
        raise NtbenchError(f"Two of these datasets would both be the experiment '{name}'. Run them separately.")


def _print_plan_summary(plan: Plan, plans: Sequence[Plan]) -> None:
    heading = f"Dataset {plans.index(plan) + 1} of {len(plans)}\n" if len(plans) > 1 else ""
    print_notice(heading + _format_plan_summary(plan))


def _format_plan_summary(plan: Plan) -> str:
    """Return the notice that precedes an experiment: one line each on the task, features, models and recipe."""
    task_line = f"{plan.data.name}: {plan.task.title}, scored by {format_metric_title(plan.task)}."
    if plan.data.directed:
        task_line += " Edges are directed: messages pass from source to destination."

    if plan.options.grid:
        model_titles = [_format_grid_model(planned_model) for planned_model in plan.models]
    else:
        model_titles = [planned_model.model.name for planned_model in plan.models]
    fold_noun = "fold" if len(plan.folds) > 1 else "split"
    folds_text = pluralize(len(plan.folds), f"{plan.partition.source} {fold_noun}")
    has_epochs = any(planned_model.model.is_iterative for planned_model in plan.models)
    budget_text = pluralize(plan.repeats, "fit")
    if has_epochs:
        budget_text += f" of up to {pluralize(plan.epochs, 'epoch')}"
    if plan.trials:
        trials_text = pluralize(plan.trials, "trial")
        if plan.timeout and not plan.options.dry_run:
            trials_text = f"at most {trials_text}"
        if has_epochs and plan.trial_epochs < plan.epochs:
            trials_text += f" of up to {pluralize(plan.trial_epochs, 'epoch')}"
        budget_text = f"{trials_text} and {budget_text}"
    models_line = f"{', '.join(model_titles)} on {folds_text}, each with {budget_text}."
    return "\n".join([task_line, _format_features(plan.data), models_line, *_format_recipe(plan)])


def _format_recipe(plan: Plan) -> list[str]:
    """Return a line with the recipe's name and the values that it supplies, or no line without a recipe."""
    if plan.recipe is None:
        return []
    model_names_by_text: dict[str, list[str]] = {}
    for planned_model in plan.models:
        values = planned_model.space.recipe_values
        if text := ", ".join(f"{name}={format_param_value(value)}" for name, value in values.items()):
            model_names_by_text.setdefault(text, []).append(planned_model.model.name)
    sentences = [f"Defaults of {join_words(names)}: {text}." for text, names in model_names_by_text.items()]
    return [" ".join([f"Recipe: {plan.recipe.name}.", *sentences])]


def _format_features(data: GraphSet) -> str:
    """Return the names of the feature columns by level. A block has its width, and a long list is abbreviated."""
    sentences = []
    for level, fallback in (("vertex", "degrees" if data.uses_degrees else "none"), ("edge", "none")):
        names = [
            f"'{column.name}'" if column.width == 1 else f"'{column.name}' ({column.width:,} columns)"
            for column in data.provenance.inputs.get(level, [])
        ]
        if len(names) > _MAX_LISTED_FEATURES:
            names[_MAX_LISTED_FEATURES:] = [f"{len(names) - _MAX_LISTED_FEATURES:,} more"]
        sentences.append(f"{level.capitalize()} features: {join_words(names) or fallback}.")
    return " ".join(sentences)


def _format_grid_model(planned_model: PlannedModel) -> str:
    trained_cell_count = sum(cell.is_trained for cell in planned_model.cells)
    return f"{planned_model.model.name} ({pluralize(trained_cell_count, 'distinct cell')})"
