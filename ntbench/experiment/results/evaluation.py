"""An `Evaluation` is one finished run of an experiment, with everything that a report needs.

The record stores each evaluation as a JSON file, whose keys are the field names of these classes.
"""

from collections.abc import Sequence

from pydantic import Field, ValidationInfo, field_validator

from ntbench.data.catalog.cards import PublishedScore
from ntbench.data.graphs.folds import FoldSizes
from ntbench.data.tasks.task import Task
from ntbench.experiment.results.cell_comparisons import attach_cell_comparisons
from ntbench.experiment.results.comparisons import compare_results
from ntbench.experiment.results.formatting import PILOT_PREFIX, format_constant_verdict, format_verdict
from ntbench.experiment.results.model_result import ModelResult, TrialSchedule
from ntbench.experiment.results.score_summary import ConstantResult
from ntbench.experiment.results.statistics import Comparison, compute_mean_difference
from ntbench.utils.hashing import digest_json
from ntbench.utils.validation import FrozenModel


class DatasetInfo(FrozenModel):
    """The properties of the dataset that a report shows."""

    name: str
    fingerprint: str
    bare_fingerprint: str  # of the graphs and targets only, so equal for every choice of features
    graphs: int  # the graph count
    has_edge_features: bool = False
    problems: int = 0  # the number of input rows or values that could not be used
    bound_count: int = 0  # the number of censored target values, such as ">10"
    credit: str = ""  # the citation
    published: tuple[PublishedScore, ...] = ()
    usual_features: bool = True  # whether the features are those that the published scores used
    # The fraction of test graphs with a duplicate in their fold's training or validation set; None if not counted.
    twins: float | None


class ProtocolConfig(FrozenModel):
    """The folds, budget and seed of an evaluation."""

    splits: str  # `Partition.source`
    grouping: str = ""
    sizes: FoldSizes
    trials: int  # per fold and model; 0 for no search
    random_trials: int  # the number of trials that are sampled at random before TPE starts
    repeats: int
    epochs: int
    seed: int
    quick: bool
    recipe: str | None = None  # the name of the recipe that supplied defaults

    @property
    def folds(self) -> int:
        """The fold count."""
        return len(self.sizes)

    @property
    def title(self) -> str:
        if self.folds > 1:
            return f"{self.folds} {self.splits} folds"
        return f"1 {self.splits} split"

    @property
    def std_source(self) -> str:
        """What the standard deviation is computed over, or "" if there is only one fit."""
        if self.folds > 1:
            return "the folds"
        if self.repeats > 1:
            return f"{self.repeats} seeds on the one split"
        return ""


class Evaluation(FrozenModel):
    """The test results of one finished run, for its models and budget."""

    experiment: str
    finished: float  # Unix timestamp
    commands: list[str]  # the commands or Python calls that reproduce it
    versions: dict[str, str]
    machine: str
    data: DatasetInfo
    task: Task
    protocol: ProtocolConfig
    pairs: list[tuple[str, str]]  # (model, baseline)
    models: dict[str, ModelResult]
    constant: ConstantResult | None = None  # None in a record of format 1
    # The number of folds whose training set has too few values of a target column, for each column with such folds.
    untrained_fold_counts: dict[str, int] = Field(default_factory=dict)

    @field_validator("models")
    @classmethod
    def _compare_cells(cls, models: dict[str, ModelResult], info: ValidationInfo) -> dict[str, ModelResult]:
        """Derive the cells' comparisons from their scores, like `comparisons`, also when a record is read."""
        if not {"pairs", "protocol"} <= info.data.keys():  # One of them is invalid, and pydantic reports that.
            return models
        return attach_cell_comparisons(models, info.data["pairs"], info.data["protocol"].sizes)

    @property
    def comparisons(self) -> list[Comparison]:
        return compare_results(self.models, self.pairs, self.protocol.sizes)

    @property
    def has_grid(self) -> bool:
        return any(model.cells for model in self.models.values())

    @property
    def has_target_scores(self) -> bool:
        """Whether there are several target columns, and the score of each is recorded."""
        return any(fit.test_by_target for model in self.models.values() for fit in model.fits)

    @property
    def has_selection(self) -> bool:
        """Whether each fold selected its configuration, from a search or a grid."""
        return self.protocol.trials > 0 or self.has_grid

    @property
    def key(self) -> str:
        """An identifier that is equal for runs of one experiment with the same models, pairs and trial count."""
        storage_names = sorted(self.get_storage_name(name) for name in self.models)
        digest = digest_json([storage_names, self.pairs])
        return f"{self.protocol.trials}-trials-{digest}" if self.protocol.trials else digest

    @property
    def verdict(self) -> str:
        """One line for each comparison, and one more if no model beats the constant predictor."""
        lines = [self._format_verdict_line(comparison) for comparison in self.comparisons]
        if self.constant and not self._is_outscored(self.constant):
            lines.append(format_constant_verdict(self.constant, self.task))
        prefix = PILOT_PREFIX if self.protocol.quick else ""
        return "\n".join(prefix + line for line in lines)

    def get_storage_name(self, name: str) -> str:
        """Return the name under which the record stores the training runs of model `name`."""
        return format_storage_name(name, self.models[name].code)

    def group_models_by_schedule(self) -> dict[TrialSchedule, list[str]]:
        """Return the names of the models that have each trial schedule. A plug-in's may differ from the networks'."""
        names_by_schedule: dict[TrialSchedule, list[str]] = {}
        for name, model in self.models.items():
            if model.trial_schedule:
                names_by_schedule.setdefault(model.trial_schedule, []).append(name)
        return names_by_schedule

    def get_comparisons(self, name: str) -> list[Comparison]:
        """Return the comparisons of model `name`, starting with the one against its default baseline."""
        return [comparison for comparison in self.comparisons if comparison.model == name]

    def _is_outscored(self, constant: ConstantResult) -> bool:
        """Return whether any model has a better mean test score than `constant`."""
        return any(
            self.task.sign * compute_mean_difference(model.test_scores, constant.test_scores) > 0
            for model in self.models.values()
        )

    def _format_verdict_line(self, comparison: Comparison) -> str:
        line = format_verdict(comparison, self.task, self.protocol.folds, self.protocol.repeats)
        # Trials that exceeded a size limit make the budgets of the two models unequal.
        for name in (comparison.model, comparison.baseline):
            counts = self.models[name].state_counts
            if counts["too large"]:
                line += f" {counts['too large']} of the {counts.total()} trials of {name} were too large to run."
        return line


def format_storage_name(model_name: str, code_digest: str | None) -> str:
    """Return the name under which a model's training runs are stored.

    A plug-in's name includes its code digest, so an edited plug-in does not reuse earlier runs.
    """
    return f"{model_name}@{code_digest}" if code_digest else model_name


def merge_evaluations(evaluations: Sequence[Evaluation]) -> Evaluation:
    """Return the last of an experiment's evaluations, with the models and pairs that earlier ones add to it.

    `evaluations` is in chronological order. Those with a different protocol from the last one are ignored.
    """
    latest = evaluations[-1]
    models: dict[str, ModelResult] = {}
    pairs: dict[frozenset[str], tuple[str, str]] = {}
    commands: list[str] = []
    for evaluation in reversed(evaluations):
        if evaluation.protocol != latest.protocol:
            continue
        new_models = {name: model for name, model in evaluation.models.items() if name not in models}
        new_pairs = {frozenset(pair): pair for pair in evaluation.pairs if frozenset(pair) not in pairs}
        if new_models or new_pairs:
            models |= new_models
            pairs |= new_pairs
            commands += evaluation.commands
    commands.reverse()
    return latest.model_copy(update={"models": models, "pairs": list(pairs.values()), "commands": commands})
