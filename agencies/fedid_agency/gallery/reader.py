"""Listing and resolving the agency's own records."""

from collections.abc import Callable, Iterator, Sequence

from fedid import identifiers
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.common_pb2 import Reference
from fedid_agency import validation
from fedid_agency.federation.client import FederationClient
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.tile_format import RecordMetadata
from fedid_core import limits

_RECORDS_PER_RESPONSE = 2000


class GalleryReader:
    def __init__(
        self,
        federation: FederationClient,
        synchronizer: GallerySynchronizer,
        list_keys_with_cases: Callable[[], set[str]],
    ) -> None:
        self._federation = federation
        self._synchronizer = synchronizer
        self._list_keys_with_cases = list_keys_with_cases

    def list_records(self, after_id: str, page_size: int = 0) -> Iterator[pb.ListRecordsResponse]:
        """Yield the records after `after_id`, in key order. With `page_size`, yield exactly one page."""
        after_key = identifiers.normalize_record_id(after_id) if after_id else ""
        with self._synchronizer.lock_synchronized_store() as store:
            records = [
                metadata
                for tile in store.metadata_by_tile.values()
                for metadata in tile.values()
                if metadata.key > after_key
            ]
            keys_with_cases = self._list_keys_with_cases()
            next_encoder = self._federation.authority_client.state.migration.encoder_digest
            unmigrated_keys = {
                tile[lane].key
                for tile_index, tile in store.metadata_by_tile.items()
                if next_encoder
                for lane in store.get_unencoded_lanes(tile_index, next_encoder)
            }
        records.sort(key=lambda metadata: metadata.key)

        def build_response(batch: Sequence[RecordMetadata], next_after: str = "") -> pb.ListRecordsResponse:
            return pb.ListRecordsResponse(
                records=[
                    pb.ListRecordsResponse.Record(
                        id=metadata.id,
                        has_photo=metadata.has_photo,
                        awaits_migration=metadata.key in unmigrated_keys,
                        has_case=metadata.key in keys_with_cases,
                    )
                    for metadata in batch
                ],
                next_after=next_after,
            )

        if page_size:
            page = records[:page_size]
            yield build_response(page, page[-1].id if len(page) < len(records) else "")
        else:
            for offset in range(0, len(records), _RECORDS_PER_RESPONSE):
                yield build_response(records[offset : offset + _RECORDS_PER_RESPONSE])

    def resolve_references(self, references: Sequence[Reference]) -> list[RecordMetadata | None]:
        validation.check_count(len(references), "references", limits.MAX_RESOLVE_REFERENCES)
        if any(reference.agency != self._federation.agency for reference in references):
            message = "A reference belongs to another agency. Only that agency can resolve it."
            raise FedidError(Reason.POLICY_DENIED, message, field="references")
        with self._synchronizer.lock_synchronized_store() as store:
            return [
                store.get_metadata(store.location_by_reference.get(reference.token))
                for reference in references
            ]
