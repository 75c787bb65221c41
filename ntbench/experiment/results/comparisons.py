"""The choice of the paired test: over the folds, or over the test items and seeds of a single split."""

from collections.abc import Mapping, Sequence

import numpy as np

from ntbench.data.graphs.folds import FoldSizes
from ntbench.experiment.results.model_result import FoldResult, FoldScores
from ntbench.experiment.results.single_split import run_single_split_test
from ntbench.experiment.results.statistics import Comparison, PairedTest, build_comparisons, compare_models


def compare_results(
    results: Mapping[str, FoldScores], pairs: Sequence[tuple[str, str]], sizes: FoldSizes
) -> list[Comparison]:
    """Test each `(model, baseline)` pair of `results`, with Holm's adjustment over all pairs."""
    scores = {name: result.test_scores for name, result in results.items()}
    if len(sizes) > 1:
        return compare_models(scores, pairs, sizes)
    tests = [_test_fold(results[model].folds[0], results[baseline].folds[0]) for model, baseline in pairs]
    return build_comparisons(scores, pairs, tests)


def _test_fold(fold: FoldResult, baseline_fold: FoldResult) -> PairedTest | None:
    jackknife = fold.jackknife
    baseline_jackknife = baseline_fold.jackknife
    if not jackknife or not baseline_jackknife or jackknife.blocks_digest != baseline_jackknife.blocks_digest:
        return None
    return run_single_split_test(
        np.array([fit.test for fit in fold.fits]),
        np.array([fit.test for fit in baseline_fold.fits]),
        np.array(jackknife.scores),
        np.array(baseline_jackknife.scores),
    )
