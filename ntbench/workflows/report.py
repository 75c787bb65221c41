"""`ntbench report`, and the report that a run writes when it finishes.

`ntbench.report` is imported inside the functions, since matplotlib loads slowly and not every run writes a report.
"""

import os
from collections.abc import Sequence
from pathlib import Path

from ntbench.errors import NtbenchError
from ntbench.experiment.results.evaluation import Evaluation
from ntbench.experiment.storage.record_reader import find_experiments, list_finished_experiments, read_evaluations
from ntbench.experiment.storage.suite_runs import expand_suite_runs
from ntbench.experiment.storage.workspace import DEFAULT_WORKSPACE
from ntbench.expressivity.paired.results import list_finished_suites
from ntbench.utils.files import expand_user
from ntbench.utils.hashing import digest_json
from ntbench.utils.progress import print_notice


def write_report(
    names: str | Sequence[str] = (),
    *,
    out: str | os.PathLike[str] | None = None,
    workspace: str | os.PathLike[str] = DEFAULT_WORKSPACE,
) -> Path:
    """Write HTML, Markdown, LaTeX, CSV and figures from the records alone, and return the path of the HTML page.

    Args:
        names: The experiment names, as in `result.experiment`, or that of a suite or of its run. The default is all
            finished experiments, and the models that `measure_expressivity` trained.
        out: The output directory. The default is a directory under `reports/` in the workspace.
        workspace: The directory that holds the records.
    """
    workspace = Path(workspace)
    suites = [] if names else list(list_finished_suites(workspace).values())
    # `find_experiments` raises an error if there is no experiment, but a suite alone is enough for a report.
    if suites and not list_finished_experiments(workspace):
        record_directories = []
    else:
        experiment_names = expand_suite_runs(workspace, [names] if isinstance(names, str) else names)
        record_directories = find_experiments(workspace, experiment_names)

    from ntbench.report import paired_test
    from ntbench.report.experiment import ExperimentReport
    from ntbench.report.writer import write_blocks, write_experiment_report

    experiments = [ExperimentReport.from_evaluations(read_evaluations(directory)) for directory in record_directories]
    if out is None:
        out = workspace / "reports" / _get_default_directory_name(record_directories, is_selection=bool(names))
    output_directory = expand_user(Path(out))
    heading_level = 2 if experiments else 1
    suite_blocks = [block for results in suites for block in paired_test.build_blocks(results, heading_level)]
    if experiments:
        return write_experiment_report(experiments, output_directory, suite_blocks)
    return write_blocks(suite_blocks, output_directory, csv_files={})


def _get_default_directory_name(record_directories: list[Path], *, is_selection: bool) -> str:
    """Name a report after its only record, after a digest of the selected records, or "all"."""
    record_names = [directory.name for directory in record_directories]
    if len(record_names) == 1:
        return record_names[0]
    return digest_json(record_names) if is_selection else "all"


def write_run_report(evaluation: Evaluation, record_directory: Path) -> Path | None:
    """Write the report of a finished run into its record, and return the path of the HTML page.

    Return None if the run has only one model and neither a search nor a grid. Also return None, after a notice, if the
    report cannot be written, since that does not invalidate the results.
    """
    if len(evaluation.models) == 1 and not evaluation.protocol.trials and not evaluation.has_grid:
        return None

    from ntbench.report.experiment import ExperimentReport
    from ntbench.report.writer import write_experiment_report

    try:
        experiment = ExperimentReport(evaluation, history=read_evaluations(record_directory))
        return write_experiment_report([experiment], record_directory / "report")
    except NtbenchError as error:
        print_notice(f"No report was written. {error}")
        return None
