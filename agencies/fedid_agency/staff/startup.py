"""Opens the staff registry and the activity log, and handles a data directory that was restored.

A backup's registry may list members who were removed since, so it is never used. `fedid restore` keeps a copy
of the staff directory that it replaces, and the node continues with that. If there is none, as after the loss
of a disk, every member must be added again. A directory that was rolled back by other means has no marker,
and is detected by the registry's revision.
"""

import shutil
from collections.abc import Sequence
from contextlib import closing, suppress
from pathlib import Path

from fedid.errors import FedidError
from fedid.v1.agency_pb2 import ActivityEntry
from fedid_agency.staff.activity_log import ActivityLog
from fedid_agency.staff.activity_store import LOG_FILE, ActivityStore
from fedid_agency.staff.registry import REGISTRY_FILE, StaffRegistry
from fedid_core.monitoring.logs import log
from fedid_core.storage import backup, files
from fedid_core.storage.secret import RootSecret


def open_staff_data(
    agency: str, data_directory: Path, root_secret: RootSecret
) -> tuple[StaffRegistry, ActivityLog]:
    directory = data_directory / backup.STAFF_DIRECTORY
    if (data_directory / backup.RESTORED_MARKER).exists():
        _complete_restore(agency, data_directory, root_secret)
    files.remove_path(data_directory / backup.REPLACED_STAFF_DIRECTORY)
    registry = StaffRegistry(agency, directory, root_secret)
    return registry, _open_activity_log(agency, directory, root_secret)


def confirm_registry_revision(
    agency: str, registry: StaffRegistry, activity_log: ActivityLog, recorded_revision: int
) -> None:
    """Remove every member if the authority has recorded a removal that `registry` lacks."""
    if recorded_revision > registry.revision:
        if names := [member.name for member in registry.list_members()]:
            _log_restore(agency, activity_log, names)
        registry.remove_all_members(recorded_revision + 1)
    registry.is_revision_confirmed = True


def _log_restore(agency: str, activity_log: ActivityLog, removed_names: Sequence[str]) -> None:
    activity_log.append_entry(ActivityEntry(actor=f"node/{agency}", method="Restore"))
    for name in removed_names:
        activity_log.append_entry(
            ActivityEntry(actor=f"node/{agency}", method="RemoveStaff", staff_name=name)
        )
    if removed_names:
        log.warning("staff_removed_after_restore", member_count=len(removed_names))


def _open_activity_log(agency: str, directory: Path, root_secret: RootSecret) -> ActivityLog:
    store = ActivityStore(directory, root_secret)
    activity_log = ActivityLog(store)
    # The first entry dates the log, which shows if an earlier one was discarded.
    if not store.head.entry_count:
        activity_log.append_entry(ActivityEntry(actor=f"node/{agency}", method="CreateLog"))
    return activity_log


def _complete_restore(agency: str, data_directory: Path, root_secret: RootSecret) -> None:
    """Every step can be repeated, and the marker is removed last, so a kill in between is harmless."""
    directory = data_directory / backup.STAFF_DIRECTORY
    replaced_directory = data_directory / backup.REPLACED_STAFF_DIRECTORY
    restored_names = _read_member_names(agency, directory, root_secret)
    current_names = _read_member_names(agency, replaced_directory, root_secret)
    if _is_log_continued(directory, replaced_directory, root_secret):
        with files.replace_file(directory / LOG_FILE) as temporary_path:
            shutil.copy(replaced_directory / LOG_FILE, temporary_path)

    activity_log = _open_activity_log(agency, directory, root_secret)
    if current_names is None:
        _log_restore(agency, activity_log, restored_names or [])
        files.remove_path(directory / REGISTRY_FILE)
    else:
        _log_restore(agency, activity_log, [])
        files.write_file(directory / REGISTRY_FILE, (replaced_directory / REGISTRY_FILE).read_bytes())
    activity_log.close_store()
    files.fsync_path(directory)
    (data_directory / backup.RESTORED_MARKER).unlink()
    files.fsync_path(data_directory)


def _read_member_names(agency: str, directory: Path, root_secret: RootSecret) -> list[str] | None:
    """Return None if `directory` has no registry that this secret can open."""
    if (directory / REGISTRY_FILE).exists():
        with suppress(FedidError):
            return [member.name for member in StaffRegistry(agency, directory, root_secret).list_members()]
    return None


def _is_log_continued(directory: Path, replaced_directory: Path, root_secret: RootSecret) -> bool:
    """Return True if the replaced log is intact, and has all of the restored log's entries.

    Closing a database merges its write-ahead log, so each log is a single file afterwards.
    """
    if not (replaced_directory / LOG_FILE).exists():
        return False
    with (
        suppress(FedidError),
        closing(ActivityStore(directory, root_secret)) as restored_store,
        closing(ActivityStore(replaced_directory, root_secret)) as replaced_store,
    ):
        ActivityLog(replaced_store).verify_all_entries()
        return not restored_store.head.entry_count or replaced_store.is_continuation_of(restored_store)
    return False
