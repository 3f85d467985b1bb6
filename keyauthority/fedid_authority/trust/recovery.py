"""Detects galleries that still have missing or unconfirmed records after `fedid recover`."""

from fedid.errors import FedidError, Reason
from fedid_authority.trust.snapshot import AuthoritySnapshot, get_node_identity


def count_unrecovered_records(snapshot: AuthoritySnapshot, agency: str) -> tuple[int, int]:
    """Return the numbers of missing and of unconfirmed records.

    The gallery state has them even while the node is offline. The heartbeat has them for a gallery that
    was last written by a release whose state lacked them.
    """
    gallery = snapshot.get_gallery(agency)
    counts = gallery.missing_records, gallery.unconfirmed_records
    if any(counts) or not (record := snapshot.heartbeat_records.get(get_node_identity(agency))):
        return counts
    return record.heartbeat.missing, record.heartbeat.unconfirmed


def require_gallery_recovered(snapshot: AuthoritySnapshot, agency: str) -> None:
    """A missing record would give a false "no match", and an unconfirmed one may have been deleted."""
    if any(count_unrecovered_records(snapshot, agency)):
        message = (
            f"The gallery of {agency} is incomplete since a recovery, so it can't be checked. Leave it out, "
            f"or wait until {agency} has enrolled its full export or run `fedid recover --settled`."
        )
        raise FedidError(Reason.GALLERY_STALE, message, field="agency")
