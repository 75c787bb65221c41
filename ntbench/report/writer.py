"""Writing a report's files without overwriting any file that the user created or edited."""

import hashlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from tempfile import TemporaryFile

from ntbench.errors import NtbenchError
from ntbench.report import charts
from ntbench.report.document import Block, Chart, ReportTable
from ntbench.report.experiment import ExperimentReport
from ntbench.report.formats import csv, html, latex, markdown
from ntbench.report.outline import build_document
from ntbench.utils.files import write_atomic

_HTML_FILE = "report.html"
_MANIFEST_FILE = ".ntbench-report"  # one line "SHA256 PATH" for each file that a report wrote in its directory


def write_experiment_report(
    experiments: Sequence[ExperimentReport], output_directory: Path, extra_blocks: Iterable[Block] = ()
) -> Path:
    """Write the report of `experiments`, followed by `extra_blocks`. Return the path of the HTML page."""
    csv_files = csv.build_csv_files([experiment.evaluation for experiment in experiments])
    return write_blocks(chain(build_document(experiments), extra_blocks), output_directory, csv_files)


def write_blocks(blocks: Iterable[Block], output_directory: Path, csv_files: Mapping[str, str]) -> Path:
    """Write `blocks` in every format, and the texts in `csv_files` by file name. Return the path of the HTML page.

    The chart style applies only while `blocks` is iterated, so a generator must draw its figures lazily.
    """
    document: list[Block] = []
    figure_files: dict[str, bytes] = {}
    with charts.use_chart_style():
        for block in blocks:
            document.append(block)
            if isinstance(block, Chart):
                for extension in ("svg", "pdf"):
                    figure_files[block.get_path(extension)] = charts.render_figure(block.figure, extension)
                block.figure.clear()

    texts = {
        _HTML_FILE: html.render_document(document, figure_files),
        "report.md": markdown.render_document(document),
        "report.tex": latex.render_document(document),
    }
    texts |= {
        f"tables/{block.name}.tex": latex.render_table(block) for block in document if isinstance(block, ReportTable)
    }
    texts |= csv_files
    text_files = {name: text.encode(errors="replace") for name, text in texts.items()}
    with _translate_write_errors(output_directory):
        _replace_report_files(output_directory, figure_files | text_files)
    return output_directory / _HTML_FILE


def check_writable(output_directory: Path) -> None:
    """Raise `NtbenchError` if `output_directory` cannot be written, so that a command can fail before it trains."""
    with _translate_write_errors(output_directory):
        ancestors = (output_directory, *output_directory.absolute().parents)
        nearest_existing = next(path for path in ancestors if path.exists())
        TemporaryFile(dir=nearest_existing).close()


@contextmanager
def _translate_write_errors(output_directory: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise NtbenchError(f"Cannot write to {output_directory}: {error.strerror}. Choose another --out.") from None


def _replace_report_files(directory: Path, files: dict[str, bytes]) -> None:
    """Write `files` by relative path, and delete the other unedited files of an earlier report.

    Nothing is written if one of `files` would overwrite a file that the manifest does not list with its current digest.
    """
    manifest_path = directory / _MANIFEST_FILE
    old_entries = set(manifest_path.read_text().splitlines()) if manifest_path.exists() else set()
    old_names = {entry.partition(" ")[2] for entry in old_entries}
    existing_names = {name for name in old_names | files.keys() if _exists_inside(directory, name)}
    unedited_names = {
        name for name in existing_names if _format_manifest_entry(name, (directory / name).read_bytes()) in old_entries
    }
    conflicting_names = (existing_names - unedited_names) & files.keys()
    if conflicting_names:
        raise NtbenchError(
            f"Cannot overwrite {directory / min(conflicting_names)}: it was edited, or was not written by ntbench. "
            "Move it, or choose another --out."
        )

    new_entries = {_format_manifest_entry(name, content) for name, content in files.items()}
    # Listing both versions keeps the manifest valid if the writing is interrupted.
    _write_manifest(manifest_path, old_entries | new_entries)
    for name, content in files.items():
        write_atomic(directory / name, content)
    for name in unedited_names - files.keys():
        (directory / name).unlink()
    _write_manifest(manifest_path, new_entries)


def _exists_inside(directory: Path, name: str) -> bool:
    """Return whether `directory` contains `name`. A name from a manifest must not lead outside of it."""
    return (directory / name).exists() and ".." not in name and not name.startswith("/")


def _format_manifest_entry(name: str, content: bytes) -> str:
    return f"{hashlib.sha256(content).hexdigest()} {name}"


def _write_manifest(path: Path, entries: set[str]) -> None:
    write_atomic(path, "\n".join(sorted(entries)).encode())
