"""The input of the report sections."""

from dataclasses import dataclass
from typing import Self

from ntbench.experiment.results.evaluation import Evaluation, merge_evaluations


@dataclass(frozen=True)
class ExperimentReport:
    """What a report shows of one experiment."""

    evaluation: Evaluation  # the source of the tables and figures
    history: list[Evaluation]  # every evaluation on the experiment's test folds, earliest first

    @classmethod
    def from_evaluations(cls, history: list[Evaluation]) -> Self:
        """Show the latest evaluation, with the models that earlier ones evaluated at the same budget."""
        return cls(merge_evaluations(history), history)
