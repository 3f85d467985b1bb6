"""Finds the status entries that a Verify or a recheck names, and seals them for the authority."""

from collections.abc import Callable, Collection, Sequence
from functools import lru_cache

from fedid.v1.common_pb2 import Signed
from fedid.v1.federation_pb2 import RecheckResult, Ticket
from fedid_core import limits, signing
from fedid_core.status.entries import ABSENT_ENTRY, StatusEntry, encrypt_entries
from fedid_core.status.envelopes import EnvelopeItem, seal_envelope
from fedid_core.transport.authority_client import AuthorityClient
from fedid_matcher.checks.tickets import verify_recheck_ticket
from fedid_matcher.storage.galleries import CatalogSnapshot, GalleryCatalog


def resolve_handles(tickets: Sequence[Ticket], snapshot: CatalogSnapshot) -> list[bytes]:
    """Return the handle of the id of each ticket's record. An unknown document handle is returned as it is.

    `snapshot` must hold only the gallery that the Verify tickets name.
    """
    document_handles = {ticket.handle for ticket in tickets if ticket.is_document_handle}
    id_handles = {}
    for tile, table in snapshot.status_tables.items() if document_handles else ():
        for handle in table.lane_by_document_handle.keys() & document_handles:
            if id_handle := snapshot.tiles[tile].find_handle(table.lane_by_document_handle[handle]):
                id_handles[handle] = id_handle
    return [
        id_handles.get(ticket.handle, ticket.handle) if ticket.is_document_handle else ticket.handle
        for ticket in tickets
    ]


def seal_verify_envelopes(
    status_key: bytes, tickets: Sequence[Ticket], handles: Sequence[bytes], snapshot: CatalogSnapshot
) -> list[bytes]:
    """`handles` is the result of `resolve_handles`."""
    (agency,) = tickets[0].gallery_versions
    entries = _find_entries(status_key, agency, handles, snapshot)
    return [
        seal_envelope(status_key, ticket.id, [EnvelopeItem(handle, entries[handle])])
        for ticket, handle in zip(tickets, handles, strict=True)
    ]


def read_statuses(
    membership: AuthorityClient,
    caller: str,
    signed_ticket: Signed,
    get_catalog: Callable[[str], GalleryCatalog],
) -> RecheckResult:
    """`get_catalog` takes a key tag. The ticket may be repeated, since the authority decides it only once."""
    ticket = verify_recheck_ticket(membership, caller, signed_ticket)
    snapshot = get_catalog(ticket.key_tag).get_snapshot(
        ticket.gallery_versions, timeout_seconds=limits.STALE_GALLERY_TIMEOUT_SECONDS
    )
    entries_by_agency = {
        agency: _find_entries(
            membership.status_key,
            agency,
            [item.handle for item in ticket.items if item.agency == agency],
            snapshot,
        )
        for agency in ticket.gallery_versions
    }
    items = [EnvelopeItem(item.handle, entries_by_agency[item.agency][item.handle]) for item in ticket.items]
    return RecheckResult(
        ticket_digest=signing.compute_digest(signed_ticket.payload),
        gallery_versions=snapshot.versions,
        envelope=seal_envelope(membership.status_key, ticket.id, items),
    )


def _find_entries(
    status_key: bytes, agency: str, handles: Collection[bytes], snapshot: CatalogSnapshot
) -> dict[bytes, bytes]:
    """Only `agency`'s tiles are read, because another agency can put the same handles in its own."""
    absent_entry, default_entry = _encrypt_fallback_entries(status_key)
    entries, requested_handles = dict.fromkeys(handles, absent_entry), set(handles)
    for tile, lanes in snapshot.tiles.items():
        for handle in lanes.lane_by_handle.keys() & requested_handles if tile.agency == agency else ():
            table = snapshot.status_tables.get(tile)
            entries[handle] = (
                table.get_encrypted_entry(lanes.lane_by_handle[handle]) if table else default_entry
            )
    return entries


@lru_cache(maxsize=1)
def _encrypt_fallback_entries(status_key: bytes) -> list[bytes]:
    """Return the entries of an unknown handle, and of a record whose tile has no table."""
    return encrypt_entries(status_key, [ABSENT_ENTRY, StatusEntry()])
