"""Every output format shows names literally, whatever markup they contain."""

import csv
import shutil
import subprocess

import pytest
from markdown_it import MarkdownIt

from tests.helpers.evaluations import MARKUP_NAME, NOISE, write_report_with_markup_names

requires_latex = pytest.mark.skipif(
    not (shutil.which("pdflatex") and shutil.which("pdftotext")), reason="needs LaTeX and poppler"
)


@pytest.fixture(scope="module")
def report_directory(tmp_path_factory):
    return write_report_with_markup_names(tmp_path_factory.mktemp("report")).parent


def compile_latex(path):
    subprocess.run(["pdflatex", "-halt-on-error", path.name], cwd=path.parent, check=True, stdin=subprocess.DEVNULL)


def test_markdown_escapes_names(report_directory):
    parser = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    tokens = parser.parse((report_directory / "report.md").read_text())
    inline_tokens = [token for token in tokens if token.type == "inline"]
    child_types = {child.type for token in inline_tokens for child in token.children}
    assert child_types == {"text", "strong_open", "strong_close", "image"}
    texts = ["".join(child.content for child in token.children) for token in inline_tokens]
    assert texts.count(MARKUP_NAME) == 3  # two table headers and one heading


def test_html_escapes_names(report_directory):
    assert "<script" not in (report_directory / "report.html").read_text()


def test_csv_escapes_formulas_and_keeps_unrounded_values(report_directory):
    with (report_directory / "models.csv").open(newline="") as stream:
        row = next(csv.DictReader(stream))
    assert row["dataset"] == f"'{MARKUP_NAME}"
    assert float(row["difference"]) == pytest.approx(0.05 + NOISE.mean())


@requires_latex
def test_latex_report_compiles_and_escapes_names(report_directory):
    compile_latex(report_directory / "report.tex")
    text = subprocess.check_output(["pdftotext", report_directory / "report.pdf", "-"], text=True)
    assert "=1+1 <script>a</script> & R_D 50% *x* [y](z) |" in text
    assert "$m$ #{~^\\} --flag" in text


@requires_latex
def test_latex_tables_compile_with_only_booktabs_and_graphicx(report_directory):
    preamble = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    inputs = "".join(rf"\input{{tables/{path.stem}}}\clearpage" for path in report_directory.glob("tables/*.tex"))
    paper_path = report_directory / "paper.tex"
    paper_path.write_text(rf"{preamble}\begin{{document}}{inputs}\end{{document}}")
    compile_latex(paper_path)
    assert paper_path.with_suffix(".pdf").exists()
