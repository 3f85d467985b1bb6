"""Idempotent deletion of records, with signed proofs of erasure."""

import json
import time
import uuid
from pathlib import Path

from fedid import commitments, identifiers
from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.authority_pb2 import AttestErasuresRequest
from fedid.v1.common_pb2 import Signed
from fedid_agency import validation
from fedid_agency.federation.client import FederationClient
from fedid_agency.fraud.case_store import CaseStore
from fedid_agency.gallery.recovery_tracker import RecoveryTracker
from fedid_agency.gallery.synchronizer import GallerySynchronizer
from fedid_agency.gallery.writer import GalleryWriter
from fedid_core import limits
from fedid_core.storage import files
from fedid_core.storage.secret import RootSecret

_EVICTION_INTERVAL_SECONDS = 3600


class RecordDeleter:
    """Each call stores a sealed idempotency entry: a flag per id for whether it existed, but no ids."""

    def __init__(
        self,
        federation: FederationClient,
        synchronizer: GallerySynchronizer,
        writer: GalleryWriter,
        recovery_tracker: RecoveryTracker,
        case_store: CaseStore,
        root_secret: RootSecret,
        data_directory: Path,
    ) -> None:
        self._federation = federation
        self._synchronizer = synchronizer
        self._writer = writer
        self._recovery_tracker = recovery_tracker
        self._case_store = case_store
        self._root_secret = root_secret
        self._idempotency_directory = data_directory / "deletions"

    def delete_records(self, request: pb.DeleteRequest) -> pb.DeleteResponse:
        validation.check_count(len(request.ids), "ids", limits.MAX_DELETE_IDS)
        keys = [identifiers.normalize_record_id(record_id) for record_id in request.ids]
        idempotency_key = (
            identifiers.check_length(request.idempotency_key, "idempotency_key") or uuid.uuid4().hex
        )
        deleted, version = self._delete_idempotently(idempotency_key, keys)
        salts = [
            self._root_secret.compute_fingerprint("erasure", json.dumps([idempotency_key, key]).encode())
            for key in keys
        ]
        erasure_commitments = [
            commitments.compute_erasure_commitment(salt, key) for salt, key in zip(salts, keys, strict=True)
        ]
        with self._federation.authority() as authority:
            signed_erasures = authority.AttestErasures(
                AttestErasuresRequest(gallery_version=version, records=erasure_commitments)
            ).erasures
        erasures = [
            Signed(payload=erasure.payload, signature=erasure.signature, salt=salt)
            for erasure, salt in zip(signed_erasures, salts, strict=True)
        ]
        return pb.DeleteResponse(deleted=deleted, erasures=erasures)

    def _delete_idempotently(self, idempotency_key: str, record_keys: list[str]) -> tuple[list[bool], int]:
        """Return whether each record existed, and a gallery version that contains none of them."""
        entry_name = self._root_secret.compute_fingerprint("deletion", idempotency_key.encode()).hex()
        request_digest = self._root_secret.compute_fingerprint(
            f"deletion/{idempotency_key}", json.dumps(record_keys).encode()
        ).hex()
        path = self._idempotency_directory / entry_name

        def save_idempotency_entry(version: int | None) -> None:
            files.write_file(
                path,
                self._root_secret.seal_data(
                    json.dumps([request_digest, deleted, version]).encode(), entry_name
                ),
            )

        with self._synchronizer.lock_synchronized_store() as store:
            entry = (
                json.loads(self._root_secret.unseal_data(path.read_bytes(), entry_name))
                if path.exists()
                else None
            )
            stored_digest, deleted, finished_version = entry or (
                request_digest,
                [False] * len(record_keys),
                None,
            )
            if stored_digest != request_digest:
                message = "This idempotency key was used for other ids. Use a new one."
                raise FedidError(Reason.IDEMPOTENCY_KEY_REUSED, message, "idempotency_key")
            if finished_version is not None:
                return deleted, finished_version
            locations = [store.location_by_key.get(key) for key in record_keys]
            deleted = [
                was_deleted or location is not None
                for was_deleted, location in zip(deleted, locations, strict=True)
            ]
            store.retained_statuses.remove_statuses(map(self._federation.compute_own_handle, record_keys))
            if any(locations):
                # Saved before the commit. After a crash, a retry could not tell which records had existed.
                save_idempotency_entry(None)
                self._writer.commit_tiles(store.build_edited_tiles(dict.fromkeys(filter(None, locations))))
            self._case_store.erase_cases(record_keys)
            self._recovery_tracker.record_writes(record_keys)
            # This runs even if no id is enrolled, since an interrupted enrollment may have staged one.
            self._writer.discard_staged_tiles()
            save_idempotency_entry(store.state.version)
            return deleted, store.state.version

    def evict_expired_entries(self) -> float:
        with self._synchronizer.lock:
            for path in self._idempotency_directory.glob("*"):
                if time.time() - path.stat().st_mtime > limits.IDEMPOTENCY_TTL_SECONDS:
                    files.remove_path(path)
        return _EVICTION_INTERVAL_SECONDS
