"""`expressivity --model`: train models on every pair, and write the records, the report and the MLflow runs."""

from collections.abc import Collection, Sequence
from pathlib import Path

from ntbench.errors import NtbenchError
from ntbench.expressivity.options import ExpressivityOptions
from ntbench.expressivity.paired.results import PairedTestSummary, list_finished_suites
from ntbench.expressivity.paired.runner import PairedTestModel, plan_paired_tests, train_on_pairs
from ntbench.expressivity.paired.tracking import log_paired_test_results
from ntbench.expressivity.suites import Suite
from ntbench.models.plugins.plugin_files import load_plugin
from ntbench.models.plugins.registry import find_model
from ntbench.report.paired_test import build_blocks, format_warnings
from ntbench.report.writer import write_blocks
from ntbench.utils.progress import print_notice


def resolve_models(
    suite: Suite, options: ExpressivityOptions, exact_test_keys: Collection[str]
) -> list[PairedTestModel]:
    """Load the plug-ins, and validate the models and their hyperparameters without training.

    `exact_test_keys` are the keys of `options.set` that an exact test accepts, so no model has to accept them.
    """
    for path in options.plugins:
        load_plugin(path)
    models = list(dict.fromkeys(map(find_model, options.models)))

    # Tests and models share the keys of `results` in the JSON output.
    test_names = {name.lower() for name in options.tests}
    for model in models:
        if model.name in test_names:
            raise NtbenchError(f"'{model.name}' names both a test and a model. Run them in separate commands.")

    param_names = {name for model in models for name in model.Params.model_fields}
    overrides = {key: value for key, value in options.set.items() if key in param_names or key not in exact_test_keys}
    return plan_paired_tests(suite, models, overrides, options.epochs, options.seed, options.jobs)


def run_paired_test(
    suite: Suite, models: Sequence[PairedTestModel], options: ExpressivityOptions
) -> tuple[dict[str, PairedTestSummary], Path]:
    """Train `models` on every pair. Return their summaries by name, and the path of the suite's report."""
    records = train_on_pairs(suite, models, options.workspace, options.jobs)
    for record in records:
        for warning in format_warnings(record):
            print_notice(warning)

    # The report also lists the configurations of earlier runs on this suite.
    suite_directory = records[0].get_path(options.workspace).parent
    all_records = list_finished_suites(options.workspace)[suite_directory]
    report_path = write_blocks(build_blocks(all_records, level=1), suite_directory / "report", {})
    log_paired_test_results(records, options.workspace, report_path)
    return {record.model: record.summarize_outcomes() for record in records}, report_path
