"""Logging the results of the paired test to MLflow."""

from collections.abc import Sequence
from pathlib import Path

from ntbench.experiment.tracking.run_data import RunData
from ntbench.experiment.tracking.writer import ExperimentWriter
from ntbench.expressivity.paired.results import PairedTestResult


def log_paired_test_results(records: Sequence[PairedTestResult], workspace: Path, report_path: Path | None) -> None:
    """Log one MLflow run for each record that has none yet. All `records` must belong to one suite."""
    writer = ExperimentWriter(workspace, f"{records[0].suite} (expressivity)", owner=records[0].fingerprint)
    for record in records:
        writer.add_run(record.key, _build_run_data(record), record.versions)
    if report_path:
        for record in records:
            writer.add_artifact(record.key, report_path)


def _build_run_data(record: PairedTestResult) -> RunData:
    summary = record.summarize_outcomes()
    params = {"model": record.model, "epochs": record.epochs, "seed": record.seed, **record.params}
    tags = {"kind": "expressivity", "state": "complete", "setting": record.formatted_overrides}
    metrics: dict[str, float | None] = {
        "distinguished": summary.distinguished_count,
        "pairs": record.pair_count,
        "unreliable": len(summary.unreliable_pairs),
        "beyond_bound": len(summary.pairs_beyond_bound),
        "failed": len(summary.failure_reasons),
    }
    if summary.bound:
        metrics["bound"] = summary.bound.distinguished_count
        tags["bound"] = summary.bound.test_title
    for category, count in summary.distinguished_by_category.items():
        # MLflow rejects most punctuation in metric names.
        if category.isalnum():
            metrics[f"category/{category}"] = count
    return RunData(record.model, params, tags, metrics)
