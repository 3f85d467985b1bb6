"""The document numbers that a record claims."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace

from fedid import identifiers
from fedid.errors import FedidError
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.status_format import NumberClaim, StoredStatus


def assign_numbers(
    federation: FederationClient, status: StoredStatus, record_key: str, numbers: Collection[str], rank: int
) -> StoredStatus:
    """Return `status` with claims to the normalized `numbers` or, if there are none, to `record_key`.

    A number that the record already claims keeps its rank. The others get `rank`.
    """
    claimed_numbers = set(numbers)
    if not numbers:
        with suppress(FedidError):  # An id without letters or digits is no document number.
            claimed_numbers.add(identifiers.normalize_document_number(record_key))
    ranks = dict(status.claims)
    handles = sorted(map(federation.compute_own_document_handle, claimed_numbers))
    claims = tuple(NumberClaim(handle, ranks.get(handle, rank)) for handle in handles)
    if (claims, bool(numbers)) == (status.claims, status.has_explicit_numbers):
        return status
    return replace(status, claims=claims, has_explicit_numbers=bool(numbers))


def build_default_status(federation: FederationClient, record_key: str) -> StoredStatus:
    """Return the status of a record that a release without statuses enrolled."""
    return assign_numbers(
        federation, StoredStatus(federation.compute_own_handle(record_key)), record_key, (), rank=0
    )
