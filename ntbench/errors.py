"""The exceptions that ntbench raises deliberately, and helpers that build their messages."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from difflib import get_close_matches


class NtbenchError(Exception):
    """An error that the user can fix. The message names the cause and the fix."""


class TooLargeError(NtbenchError):
    """A data structure exceeds its size limit. In a search, only the trial fails."""


class DivergedError(NtbenchError):
    """A training run produced no finite loss. In a search, only the trial fails."""


class WorkerLostError(NtbenchError):
    """The worker process died on every attempt to run a job. In a search, only the trial fails."""


class JobRequeueError(NtbenchError):
    """A job was not run, for a reason unrelated to the job, and must be submitted again."""


class GpuMemoryError(NtbenchError):
    """A GPU ran out of memory. If other jobs were using it, the job runs again with fewer of them."""


class DiskFullError(NtbenchError):
    """A write failed because the disk is full or the quota is exceeded."""


class DeletedExperimentError(NtbenchError):
    """An MLflow experiment was deleted in a store that others may share, so ntbench does not restore it."""


class PluginError(NtbenchError):
    """A plug-in raised an exception. The message contains the plug-in's frames of the traceback."""


@contextmanager
def require_extra(extra: str, feature: str) -> Iterator[None]:
    """Translate an ImportError into the instruction to install `extra`. `feature` is a plural noun that needs it."""
    try:
        yield
    except ImportError as error:
        raise NtbenchError(
            f"{feature} need the `{extra}` extra ({error}). In ntbench's clone, run `pip install '.[{extra}]'`."
        ) from None


def find_closest_match(name: str, candidates: Iterable[str]) -> str | None:
    """Return the candidate closest to `name`, ignoring letter case, or None if none is close."""
    candidate_by_lowercase = {candidate.lower(): candidate for candidate in candidates}
    matches = get_close_matches(name.lower(), candidate_by_lowercase, n=1)
    return candidate_by_lowercase[matches[0]] if matches else None


def format_suggestion(name: str, candidates: Iterable[str]) -> str:
    """Return " Did you mean 'X'?" for the candidate closest to `name`, or "" if none is close."""
    match = find_closest_match(name, candidates)
    return "" if match is None else f" Did you mean '{match}'?"
