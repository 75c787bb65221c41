"""The HTML report in a browser."""

import shutil
from pathlib import Path

from ntbench.expressivity.paired.results import PairedTestResult, PairOutcome
from ntbench.report import paired_test
from ntbench.report.writer import write_blocks
from tests.helpers.evaluations import MARKUP_NAME, write_report_with_markup_names


def test_html_report_is_self_contained_and_shows_names_literally(page):
    html_path = write_report_with_markup_names(Path("out")).move("standalone.html")
    shutil.rmtree("out")
    page_url = html_path.resolve().as_uri()
    requested_urls = []
    page.on("request", lambda request: requested_urls.append(request.url))
    page.goto(page_url)
    assert [url for url in requested_urls if not url.startswith("data:")] == [page_url]
    assert MARKUP_NAME in page.locator("h2").all_inner_texts()
    image_widths = page.eval_on_selector_all("img", "images => images.map(image => image.naturalWidth)")
    assert len(image_widths) == 7
    assert min(image_widths) > 0


def test_paired_test_tables_fit_page_without_scrolling(page):
    categories = ["basic", "regular", "str", "extension", "cfi", "4vtx", "dr"] * 100
    outcome = PairOutcome(apart=100, itself=0, bound="marked-nt k=2 depth=12", within_bound=True, seconds=10)
    params = {"k": 2, "depth": 12, "width": 16, "lr": 0.001}
    record = PairedTestResult(
        suite="brec",
        fingerprint="0",
        model="marked-dag-mlp",
        code=None,
        params=params,
        changed=params,
        epochs=20,
        seed=0,
        versions={},
        categories=categories,
        outcomes=dict.fromkeys(range(len(categories)), outcome),
    )
    html_path = write_blocks(paired_test.build_blocks([record], level=1), Path("out"), csv_files={})
    page.set_viewport_size({"width": 1100, "height": 800})
    page.goto(html_path.resolve().as_uri())
    overflow_widths = page.eval_on_selector_all(".scroll", "all => all.map(div => div.scrollWidth - div.clientWidth)")
    assert overflow_widths == [0, 0]
