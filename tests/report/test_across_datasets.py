"""The verdict, means and critical-difference plot across datasets, on evaluations with given scores."""

import numpy as np
import pytest
from scipy import stats

from ntbench.data.catalog.cards import PublishedScore
from ntbench.data.tasks.task import Task
from ntbench.experiment.results.cross_dataset_statistics import FriedmanTest
from ntbench.experiment.results.cross_dataset_summary import summarize_evaluations
from ntbench.report.critical_difference import find_unseparated_groups
from ntbench.report.document import Chart, ReportTable
from ntbench.report.outline import build_document
from tests.helpers.evaluations import make_evaluation, make_experiments

ACCURACY = Task(("0", "1"))
RMSE = Task(kind="regression", metric="rmse")


def make_evaluations(score_rows, task=ACCURACY, prefix="set", **options):
    """Return one evaluation per row of scores. The models are a, b, c and so on, each paired with the last one."""
    evaluations = []
    for index, scores in enumerate(score_rows):
        models = {name: [score, score] for name, score in zip("abcd", scores, strict=False)}
        *names, baseline = models
        evaluation = make_evaluation(models, [(name, baseline) for name in names], f"{prefix}{index}", **options)
        evaluations.append(evaluation.model_copy(update={"task": task}))
    return evaluations


def test_fractions_get_signed_rank_test_of_their_differences_with_holm_adjustment():
    scores = np.random.default_rng(0).uniform(0.5, 0.7, (12, 3)) + np.array([0.2, 0.05, 0])
    first, second = summarize_evaluations(make_evaluations(scores)).comparisons
    assert first.p_value == pytest.approx(2 * stats.wilcoxon(scores[:, 0], scores[:, 2]).pvalue)
    assert second.p_value == pytest.approx(stats.wilcoxon(scores[:, 1], scores[:, 2]).pvalue)
    assert second.wins == np.count_nonzero(scores[:, 1] > scores[:, 2])


def test_errors_get_signed_rank_test_of_their_log_ratios_in_any_unit():
    rng = np.random.default_rng(0)
    errors = rng.uniform(1, 2, (15, 2)) * [0.7, 1]
    units = 10.0 ** rng.integers(-15, 15, (15, 1))
    (comparison,) = summarize_evaluations(make_evaluations(units * errors, RMSE)).comparisons
    assert comparison.p_value == pytest.approx(stats.wilcoxon(*np.log(errors).T).pvalue)
    assert comparison.rank_biserial > 0


def test_mixed_metrics_have_one_direction_and_no_mean():
    accuracies = make_evaluations([[0.6, 0.7], [0.6, 0.8], [0.6, 0.9]])
    errors = make_evaluations([[20, 10], [3, 1], [0.5, 0.1]], RMSE, prefix="other")
    summary = summarize_evaluations(accuracies + errors)
    assert summary.means == {}
    assert summary.verdict == (
        "Across 6 datasets, b is ahead of a (6 won, 0 tied, 0 lost), which is significant "
        "(Wilcoxon signed-rank test, p = 0.031)."
    )


@pytest.mark.parametrize(
    ("score_rows", "expected_count"),
    [
        pytest.param([[0.8, 0.7]] * 5, 6, id="five wins"),
        pytest.param([[0.8, 0.7]] * 5 + [[0.3, 0.1 + 0.2]], 6, id="five wins and a tie"),
        pytest.param([[0.7, 0.7, 0.7]] * 8, 7, id="only ties"),
        pytest.param([[0.9, 0.8, 0.7]] * 6, 7, id="two comparisons"),
    ],
)
def test_verdict_says_that_datasets_are_too_few(score_rows, expected_count):
    summary = summarize_evaluations(make_evaluations(score_rows))
    assert not summary.comparisons[0].is_significant
    assert f"needs at least {expected_count} datasets" in summary.verdict
    assert summary.friedman is None or 0 <= summary.friedman.p_value <= 1


def test_means_cover_only_models_and_published_scores_of_all_datasets():
    shared, partial = (PublishedScore(model=name, score=0.5, source="X 2020") for name in ("SVM", "GCN"))
    evaluations = [
        *make_evaluations([[1, 2, 3]], RMSE, dataset_fields={"published": (partial, shared)}),
        *make_evaluations(
            [[2, 6]], RMSE, "other", dataset_fields={"published": (shared.model_copy(update={"score": 1}),)}, quick=True
        ),
    ]
    summary = summarize_evaluations(evaluations)
    assert summary.verdict.startswith("Quick pilot, not for publication: The mean RMSE over 2 datasets is 1.500 for a")
    assert summary.means == {"a": 1.5, "b": 4}
    assert summary.published_means == [shared.model_copy(update={"score": 0.75})]


def test_experiments_on_one_dataset_have_no_summary():
    assert summarize_evaluations(make_evaluations([[0.8, 0.7]]) + make_evaluations([[0.9, 0.7]], finished=1)) is None


def test_friedman_test_matches_scipy_and_tabulated_critical_difference():
    scores = np.random.default_rng(0).random((14, 4))
    friedman = summarize_evaluations(make_evaluations(scores)).friedman
    assert friedman.p_value == pytest.approx(stats.friedmanchisquare(*scores.T).pvalue)
    # The 5% quantile of the studentized range of four means is 3.633.
    assert friedman.critical_difference == pytest.approx(3.633 / np.sqrt(2) * np.sqrt(4 * 5 / (6 * 14)), abs=1e-3)


@pytest.mark.parametrize(("p_value", "expected"), [(0.01, [(1, 1.8), (1.8, 2.6)]), (0.2, [(1, 4)])])
def test_find_unseparated_groups_returns_maximal_groups(p_value, expected):
    assert find_unseparated_groups([1, 1.5, 1.8, 2.6, 4], FriedmanTest(p_value, critical_difference=1)) == expected


def test_report_of_30_datasets_has_one_row_each_and_only_summary_figures():
    dataset_fields = {"published": (PublishedScore(model="SVM", score=0.5, source="X 2020"),)}
    evaluations = make_evaluations(np.random.default_rng(0).random((30, 3)), dataset_fields=dataset_fields)
    document = list(build_document(make_experiments(*evaluations)))
    tables = {block.name: block for block in document if isinstance(block, ReportTable)}
    assert tables["overview"].header == ["Dataset", "a", "b", "c"]
    assert [row[0] for row in tables["overview"].rows] == [evaluation.data.name for evaluation in evaluations]
    assert tables["published"].rows[29] == ["set29", "50.0†"]
    assert tables["means"].rows[-1] == ["SVM (X 2020)", "50.0†", ""]
    assert tables["ranks"].header == ["Model", "Mean rank"]
    assert [block.name for block in document if isinstance(block, Chart)] == ["critical-difference", "ranks"]
