"""The messages that tell the driver how far a job has trained. Dask's workers import this module, so it is light."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from ntbench.data.tasks.epoch import Epoch

REPORT_INTERVAL_SECONDS = 0.5  # between the reports of a job in a worker process

type EpochValues = Sequence[float]  # the fields of an `Epoch`, in order


class EpochReport(NamedTuple):
    """The epochs that a job has finished since its last report. A report without any marks the start of an attempt."""

    offset: int = 0  # the number of epochs in the attempt's earlier reports
    epochs: Sequence[EpochValues] = ()


type ReportCallback = Callable[[EpochReport], None]


class EpochReporter:
    """Reports the start of one attempt at a job to `on_report`, and then its epochs."""

    def __init__(self, on_report: ReportCallback) -> None:
        self._on_report = on_report
        self._epoch_count = 0
        on_report(EpochReport())

    def report_epochs(self, epochs: Sequence[EpochValues]) -> None:
        if epochs:
            self._on_report(EpochReport(self._epoch_count, epochs))
            self._epoch_count += len(epochs)


def get_epoch_values(epoch: Epoch) -> EpochValues:
    """Return the fields of `epoch` as plain floats, since a plug-in may have set them to NumPy or torch scalars."""
    return [float(getattr(epoch, field.name)) for field in fields(epoch)]


def ignore_report(report: EpochReport) -> None:
    pass
