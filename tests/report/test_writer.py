"""Replacing a report in a directory that also holds the user's files."""

from pathlib import Path

import pytest
from matplotlib.figure import Figure

from ntbench import NtbenchError
from ntbench.report.document import Chart, Heading
from ntbench.report.writer import write_blocks

OUTPUT_DIRECTORY = Path("paper")


def write_small_report(title, chart_names=()):
    charts = [Chart(name, "A caption.", Figure()) for name in chart_names]
    return write_blocks([Heading(title, 1), *charts], OUTPUT_DIRECTORY, csv_files={})


def test_write_blocks_deletes_stale_report_files_but_keeps_user_files():
    write_small_report("A", chart_names=["stale", "current"])
    (OUTPUT_DIRECTORY / "figures/user.pdf").write_text("a figure of the user")
    write_small_report("B", chart_names=["current"])
    assert {path.name for path in OUTPUT_DIRECTORY.glob("figures/*")} == {"user.pdf", "current.svg", "current.pdf"}


def test_write_blocks_writes_nothing_if_a_report_file_was_edited():
    html_path = write_small_report("A")
    edited_path = OUTPUT_DIRECTORY / "report.tex"
    edited_path.write_text("edited")
    with pytest.raises(NtbenchError, match=r"Cannot overwrite .*report\.tex: it was edited"):
        write_small_report("B")
    assert edited_path.read_text() == "edited"
    assert '<h1 id="s0">A</h1>' in html_path.read_text()
