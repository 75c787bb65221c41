"""Deciding whether an existing record belongs to a plan, so that the plan may resume or repair it."""

from contextlib import suppress
from pathlib import Path

from ntbench.errors import NtbenchError
from ntbench.experiment.planning.plan import Plan
from ntbench.experiment.storage.record_files import DamagedFileError, read_document, read_stamp
from ntbench.experiment.storage.record_reader import (
    FITS_DIRECTORY,
    SETTINGS_FILE,
    TRIALS_FILE,
    RecordHeader,
    list_evaluation_paths,
    read_header,
)
from ntbench.experiment.storage.trial_store import TrialStore, read_database_record_id
from ntbench.utils.hashing import digest_json

# The values of these settings are digests, which an error message need not show.
_DIGEST_SETTINGS = ("graphs", "features", "inputs", "targets", "splits")


def get_record_id(plan: Plan) -> str:
    """Return the id that the files of the plan's record carry."""
    return digest_json([plan.name, plan.settings])


def check_record_matches_plan(record_directory: Path, plan: Plan, trial_store: TrialStore) -> None:
    """Raise an NtbenchError if the record exists and belongs to a different experiment.

    If `settings.json` is damaged, the ids in the stored trials, fits and evaluations decide.
    """
    record_id = get_record_id(plan)
    settings_path = record_directory / SETTINGS_FILE
    header = None
    with suppress(DamagedFileError):
        header = read_header(record_directory)

    differences = []
    if header is None:
        stored_ids = _read_stored_ids(record_directory)
        if stored_ids and record_id not in stored_ids:
            raise NtbenchError(
                f"{settings_path} is missing or corrupt, and the record's training runs are from other data, settings "
                "or versions. Choose another --name, or restore the file."
            )
    elif header["record_id"] != record_id:
        stored_ids = _read_stored_ids(record_directory)
        is_header_foreign = record_id in stored_ids and header["record_id"] not in stored_ids
        if not is_header_foreign:
            differences = _describe_changed_settings(header, plan) or ["the record id differs"]
    if plan.options.name and not differences:
        differences = _describe_edited_plugins(record_directory, plan, trial_store)
    if differences:
        raise NtbenchError(
            f"The experiment '{plan.name}' has other settings ({'; '.join(differences)}). "
            f"Choose another --name. Its settings are in {settings_path}."
        )


def _read_stored_ids(record_directory: Path) -> set[str | None]:
    """Return the record ids in the readable trials, fits and evaluations. Files of format 1 have the id None."""
    record_ids = set()
    with suppress(DamagedFileError):
        record_ids.add(read_database_record_id(record_directory / TRIALS_FILE))
    for path in (record_directory / FITS_DIRECTORY).glob("*/*/*.npz"):
        with suppress(DamagedFileError):
            record_ids.add(read_stamp(path).record_id)
    for path in list_evaluation_paths(record_directory):
        with suppress(DamagedFileError):
            record_id, _ = read_document(path)
            record_ids.add(record_id)
    return record_ids


def _describe_changed_settings(header: RecordHeader, plan: Plan) -> list[str]:
    stored_settings = header["settings"] | {"name": header["name"]}
    planned_settings = plan.settings | {"name": plan.name}
    differences = []
    for key in planned_settings | stored_settings:
        planned_value = planned_settings.get(key)
        stored_value = stored_settings.get(key)
        if stored_value == planned_value:
            continue
        if key in _DIGEST_SETTINGS:
            differences.append(f"the {key} differ")
        else:
            differences.append(f"{key} was {stored_value}, is {planned_value}")
    return differences


def _describe_edited_plugins(record_directory: Path, plan: Plan, trial_store: TrialStore) -> list[str]:
    """Describe each planned model that has stored runs under `NAME@CODE` with a different code digest."""
    fit_paths = (record_directory / FITS_DIRECTORY).glob("*/*/*.json")
    storage_names = trial_store.list_storage_names() | {path.parents[1].name for path in fit_paths}
    differences = []
    for planned in plan.models:
        other_storage_names = storage_names - {planned.storage_name}
        if any(name.partition("@")[0] == planned.model.name for name in other_storage_names):
            differences.append(f"the code of {planned.model.name} was edited")
    return differences
