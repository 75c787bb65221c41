"""`ntbench ui` and MLflow's pages in a browser.

An MLflow server takes many seconds to start, so each test checks several pages of one server.
"""

import json
import re
import shutil
from urllib.request import urlopen

import numpy as np
import psutil
import pytest
from playwright.sync_api import expect

from tests.helpers.evaluations import MARKUP_NAME
from tests.helpers.experiments import FOLDS, GRAPHS, TARGETS, run_small_train, run_small_tune, write_splits_file
from tests.helpers.graphs import build_graph_set
from tests.helpers.processes import NTBENCH, find_free_port, run_mlflow_server, run_process, wait_until_gone

pytestmark = [pytest.mark.with_report, pytest.mark.with_mlflow]

# Every fifth target is flipped, so that the difference between the models varies by fold.
NOISY_DATA = build_graph_set(GRAPHS, TARGETS ^ (np.arange(len(TARGETS)) % 5 == 0), edge_labels=None)
# On the first fold, this search has complete, pruned and too large trials.
SEARCH_OPTIONS = {
    "trials": 10,
    "seed": 1,
    "epochs": 26,
    "space": {"depth": [1, 2, 5], "k": [0, 1], "width": [8, 16], "batch_size": 64, "lr": [1e-5, 1e-2]},
    "set": {"max_dag_size": 3000},
}


def locate_column(page, column_id):
    return page.locator(f".ag-cell[col-id='{column_id}']")


def open_link_in_new_page(page, link_name):
    with page.context.expect_page() as page_event:
        page.get_by_role("link", name=link_name).click()
    return page_event.value


def assert_model_table_matches(page, result):
    """Assert that the first two rows show the results of dag-mlp and gin without scrolling."""
    (comparison,) = result.comparisons
    dag_mlp, gin = result.models.values()
    interval_low, interval_high = comparison.interval
    expected_columns = {
        "tags.`test`": [f"{100 * model.mean:.1f} ± {100 * model.std:.1f} %" for model in (dag_mlp, gin)],
        "tags.`vs baseline`": [re.compile(f"{abs(100 * comparison.difference):.1f} vs gin"), "-"],
        "tags.`interval`": [f"{100 * interval_low:+.1f} to {100 * interval_high:+.1f}", "-"],
        "tags.`p`": [f"{comparison.p_value:.3f}", "-"],
        "tags.`parameters`": [f"{model.parameters:,}" for model in (dag_mlp, gin)],
        "tags.`s/epoch`": [f"{model.seconds_per_epoch:.3f}" for model in (dag_mlp, gin)],
        "params.`k`": [str(dag_mlp.get_most_selected_params()["k"]), "-"],
        "params.`depth`": [str(model.get_most_selected_params()["depth"]) for model in (dag_mlp, gin)],
    }
    for column_id, expected_texts in expected_columns.items():
        for row_index, expected_text in enumerate(expected_texts):
            cell = page.locator(f"[row-index='{row_index}'] .ag-cell[col-id='{column_id}']")
            expect(cell).to_have_text(expected_text)
            expect(cell).to_be_in_viewport()


def assert_trial_filter_matches(page, mlflow_filter, expected_trials):
    """Assert that `mlflow_filter` lists runs with the states of the DataFrame `expected_trials`."""
    search_box = page.get_by_test_id("search-box")
    search_box.fill(f"{mlflow_filter} and tags.kind = 'trial'")
    search_box.press("Enter")
    state_cells = locate_column(page, "tags.`state`")
    expect(state_cells).to_have_count(len(expected_trials))
    assert sorted(state_cells.all_inner_texts()) == sorted(expected_trials.state)


def assert_trial_table_is_filterable(page, result):
    first_fold_trials = result.trials.query("model == 'dag-mlp' and fold == 0")
    assert set(first_fold_trials.state) == {"complete", "pruned", "too large"}
    with open_link_in_new_page(page, "All trainings") as trial_page:
        assert_trial_filter_matches(trial_page, "params.model = 'dag-mlp' and params.fold = '0'", first_fold_trials)
        assert_trial_filter_matches(
            trial_page,
            "params.k = '1' and params.depth = '2' and params.fold = '1'",
            result.trials.query("k == 1 and depth == 2 and fold == 1"),
        )


def assert_run_shows_report(page, run_name, result):
    page.get_by_role("link", name=run_name, exact=True).click()
    page.get_by_role("tab", name="Artifacts").click()
    page.get_by_text("report.html").first.click()
    expect(page.frame_locator("iframe").get_by_text(result.verdict)).to_be_visible()


def fetch_experiment_names(port):
    with urlopen(f"http://127.0.0.1:{port}/api/2.0/mlflow/experiments/search?max_results=9") as response:
        return {experiment["name"] for experiment in json.load(response)["experiments"]}


def list_listening_addresses(processes):
    connections = [connection for process in processes for connection in process.net_connections()]
    return {connection.laddr for connection in connections if connection.status == psutil.CONN_LISTEN}


def test_ui_serves_moved_workspace_on_loopback_and_stops_cleanly(page):
    run_small_train(workspace="cluster", name="earlier", no_baseline=True)
    splits_path = write_splits_file(FOLDS[:2])
    result = run_small_tune(NOISY_DATA, workspace="cluster", name=MARKUP_NAME, splits=splits_path, **SEARCH_OPTIONS)
    shutil.copytree("cluster", "my laptop")
    shutil.rmtree("cluster")

    port = find_free_port()
    with run_process(*NTBENCH, "ui", "--workspace", "my laptop", "--port", str(port)) as ui_process:
        url = ui_process.stdout.readline().split()[-1]
        assert url.startswith(f"http://127.0.0.1:{port}/")
        assert url.partition("#")[2] == result.address.partition("#")[2]
        assert {result.experiment, f"{result.experiment} (trials)"} <= fetch_experiment_names(port)
        server_processes = psutil.Process(ui_process.pid).children(recursive=True)
        assert list_listening_addresses(server_processes) == {("127.0.0.1", port)}

        page.goto(url)
        assert_model_table_matches(page, result)
        assert_trial_table_is_filterable(page, result)
        with open_link_in_new_page(page, "Charts of dag-mlp") as chart_page:
            # The parallel coordinates have one axis per searched hyperparameter, and one for the score.
            expect(chart_page.locator(".parcoords .dimension")).to_have_count(
                len(result.models["dag-mlp"].searched) + 1
            )
            learning_curves = chart_page.locator(".js-plotly-plot").first.locator(".scatterlayer .js-line")
            expect(learning_curves.nth(9)).to_be_attached()
        assert_run_shows_report(page, "dag-mlp, 10 trials", result)

        ui_process.terminate()
        assert ui_process.wait() == 0
        wait_until_gone(server_processes)


def test_tracking_server_lists_models_before_grid_cells_and_separates_records(page, run_cli, monkeypatch):
    port = find_free_port()
    with run_mlflow_server(port):
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://127.0.0.1:{port}")
        run_small_train(name="ablation", workspace="colleague", seed=1, no_baseline=True)
        result = run_small_train(NOISY_DATA, name="ablation", grid={"k": "0,1", "depth": "1,2"})
        assert run_cli("ui").out.split()[-1] == result.address
        shutil.rmtree("ntbench-runs")

        page.goto(result.address)
        assert_model_table_matches(page, result)
        # The rows are two models, four cells of dag-mlp and two cells of gin.
        expect(locate_column(page, "tags.`test`")).to_have_count(2 + 4 + 2)
        expect(page.get_by_text("k=0 depth=1 (not trained again)")).to_be_visible()
        with open_link_in_new_page(page, "Charts of dag-mlp") as chart_page:
            expect(chart_page.locator(".parcoords .dimension")).to_have_count(4)
        assert_run_shows_report(page, "gin", result)
