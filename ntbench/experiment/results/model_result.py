"""The results of one model over all folds, and the statistics derived from them.

The field names of these classes are keys in stored records.
"""

from collections import Counter
from statistics import fmean, median
from typing import Any

from pydantic import Field

from ntbench.data.tasks.task import Task
from ntbench.experiment.results.runs import Fit, GridCell, TrialSummary
from ntbench.experiment.results.score_summary import ScoreStatistics
from ntbench.experiment.results.statistics import Comparison
from ntbench.trees.config import TREE_SHAPE_PARAM_NAMES
from ntbench.utils.validation import FrozenModel


class JackknifeScores(FrozenModel):
    """The test scores of a configuration's fits without each block of the test items."""

    scores: list[list[float]]  # by repeat, then by block
    blocks_digest: str  # Two models can be paired only if their blocks are the same.
    group_noun: str  # what a block keeps together, in the plural


class FoldResult(FrozenModel):
    """The fits of one configuration on one fold. `test` and `validation` are mean scores over these repeats."""

    fits: list[Fit]
    trials: list[TrialSummary] = Field(default_factory=list)
    passed_over: int = 0  # the number of better trials that were skipped because their fits diverged
    jackknife: JackknifeScores | None = None  # for the paired test of a single split

    @property
    def test(self) -> float:
        return fmean(fit.test for fit in self.fits)

    @property
    def validation(self) -> float:
        return fmean(fit.selected_epoch.validation_score for fit in self.fits)

    @property
    def params(self) -> dict[str, Any]:
        return self.fits[0].effective_params

    def get_selection_key(self, task: Task) -> tuple[float, ...]:
        """Return the mean of the fits' selection keys, which use validation data only. Higher is better.

        The key is rounded to 12 significant digits, so that the summation order cannot break a tie.
        """
        fit_keys = [fit.selected_epoch.get_selection_key(task) for fit in self.fits]
        return tuple(float(f"{fmean(component):.12g}") for component in zip(*fit_keys, strict=True))


class FoldScores(ScoreStatistics):
    """One result per fold, with the statistics over the folds."""

    folds: list[FoldResult]

    def get_repeats_by_fold(self) -> list[list[Fit]]:
        return [fold.fits for fold in self.folds]

    @property
    def validation(self) -> float:
        """The mean validation score."""
        return fmean(fold.validation for fold in self.folds)

    @property
    def fits(self) -> list[Fit]:
        return [fit for fold in self.folds for fit in fold.fits]

    @property
    def seconds_per_epoch(self) -> float:
        """The median over the fits."""
        return median(fit.seconds_per_epoch for fit in self.fits)

    @property
    def parameters(self) -> int:
        """The median parameter count of the fits."""
        return round(median(fit.parameters for fit in self.fits))


class CellResult(GridCell, FoldScores):
    """A grid cell with its scores. `folds` is empty if the cell failed on any fold."""

    comparison: Comparison | None = None  # with the baseline's cell that has the same values


class TrialSchedule(FrozenModel):
    """The epochs of a model's trials under successive halving."""

    rung_epochs: tuple[int, ...]  # the epoch counts after which a trial could be pruned
    max_epochs: int


class ModelResult(FoldScores):
    """The result of one model. Each fold holds the configuration that was best on that fold's validation set."""

    code: str | None  # the code digest of a plug-in
    # The output checksum of a plug-in, with which `predict` detects that the plug-in has changed.
    behaviour: tuple[list[dict[str, Any]], float] | None = None
    searched: dict[str, list[Any] | dict[str, Any]]  # the searched ranges, in the format of a search space file
    recipe_values: dict[str, Any] = Field(default_factory=dict)  # the defaults that came from the recipe
    excluded_shapes: list[tuple[int, int]] = Field(default_factory=list)  # each (k, depth) over the search's DAG budget
    trial_schedule: TrialSchedule | None = None  # None without a search, without epochs, or in a record of format 1
    cells: list[CellResult]
    reads_bounds: bool = True  # False if the model trained on censored targets as if they were exact

    @property
    def trials(self) -> list[TrialSummary]:
        return [trial for fold in self.folds for trial in fold.trials]

    @property
    def state_counts(self) -> Counter[str]:
        """The number of trials in each final state."""
        return Counter(trial.state for trial in self.trials)

    @property
    def seconds(self) -> float:
        """The total duration of all training runs, including those of grid cells that no fold selected."""
        cell_fits = [fit for cell in self.cells if cell.is_trained for fit in cell.fits]
        runs = [*self.trials, *(fit for fit in cell_fits or self.fits if fit.reused_trial is None)]
        return sum(run.seconds for run in runs)

    def get_main_params(self, params: dict[str, Any]) -> dict[str, Any]:
        """Return the entries of `params` that tables show: k, depth and the hyperparameters of the grid."""
        grid_names = self.cells[0].values if self.cells else ()
        return {name: params[name] for name in (*TREE_SHAPE_PARAM_NAMES, *grid_names) if name in params}

    def get_most_selected_params(self) -> dict[str, Any]:
        """Return the whole configuration of one fold, to represent all folds. No score determines which.

        Its main hyperparameters are the combination that most folds selected. Among such configurations it is the most
        frequent, and the earliest fold breaks a tie.
        """
        return max(
            (fold.params for fold in self.folds),
            key=lambda params: (self.count_folds_with(self.get_main_params(params)), self.count_folds_with(params)),
        )

    def count_folds_with(self, params: dict[str, Any]) -> int:
        """Return the number of folds whose selected configuration has all the values of `params`."""
        return sum(params.items() <= fold.params.items() for fold in self.folds)

    def count_selections(self, cell: CellResult) -> int:
        """Return the number of folds that selected `cell`."""
        if not cell.is_trained:
            return 0
        return self.count_folds_with(cell.params)

    def get_best_cell(self, task: Task) -> CellResult:
        """Return the cell with the best mean validation score over all folds.

        It is a recommendation for later experiments. No reported score depends on it.
        """
        trained_cells = [cell for cell in self.cells if cell.is_trained]
        return max(trained_cells, key=lambda cell: FoldResult(fits=cell.fits).get_selection_key(task))


def select_cells_by_fold(cells: list[CellResult], task: Task) -> list[FoldResult]:
    """Return, for each fold, the result of the cell that is best on that fold's validation set.

    Selecting one cell across folds would leak, because one fold's validation graphs are another fold's test graphs.
    """
    results_by_cell = [cell.folds for cell in cells if cell.state == "complete"]
    results_by_fold = zip(*results_by_cell, strict=True)
    return [max(candidates, key=lambda result: result.get_selection_key(task)) for candidates in results_by_fold]
