"""The result of a dry run."""

from dataclasses import dataclass

from ntbench.utils.text import format_duration, pluralize


@dataclass(frozen=True)
class Estimate:
    """The result of a dry run.

    Attributes:
        experiment: The name of the experiment.
        trainings: The total number of training runs.
        remaining: The number of training runs that are not in the record yet.
        workers: The number of workers that `seconds` assumes. On GPUs, the number of concurrent training runs.
        seconds: A lower and an upper estimate of the duration, which differ by a factor of two.
        gpus: The number of local GPUs that run training runs concurrently.
    """

    experiment: str
    trainings: int
    remaining: int
    workers: int
    seconds: tuple[float, float]
    gpus: int = 0

    def __repr__(self) -> str:
        text = f"{self.experiment}: {pluralize(self.trainings, 'training run')}"
        if self.remaining < self.trainings:
            text += f", {self.remaining:,} remaining"
        if not self.remaining:
            return f"{text}."
        lower, upper = map(format_duration, self.seconds)
        duration = lower if lower == upper else f"{lower} to {upper}"
        if self.gpus:
            return f"{text}. About {duration} on {pluralize(self.gpus, 'GPU')}, with up to {self.workers} at a time."
        return f"{text}. About {duration} on {pluralize(self.workers, 'worker')} as fast as this machine."
