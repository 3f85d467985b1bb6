"""Handles checks: supplies the locking, storage and keys around the pure decisions in `trust`."""

import uuid
from collections.abc import Callable
from functools import partial

from fedid.errors import FedidError, Reason
from fedid.v1.authority_pb2 import AuthorizeRequest, AuthorizeResponse, GetLookupKeyRequest
from fedid.v1.common_pb2 import OPERATION_VERIFY, Signed
from fedid.v1.federation_pb2 import Ticket
from fedid_authority.authority import Authority
from fedid_authority.trust import authorize, decide
from fedid_authority.trust.ledger_entry import LedgerEntry
from fedid_authority.trust.policy import AccessRequest
from fedid_core import signing, wire
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.context import MULTIPLICATIVE_DEPTH
from fedid_core.decoding import Slots


class AuthorityCheckHandler:
    def __init__(self, authority: Authority) -> None:
        self._authority, self._ledger = authority, authority.ledger
        self._decrypted_batch_cache: dict[bytes, list[Slots]] = {}
        """The latest batch's plaintext by ciphertext digest, so that a batch is decrypted only once."""

    def get_lookup_key(self, caller: str, request: GetLookupKeyRequest) -> bytes:
        """Refuse and audit here a Verify for which the policy has no grant at `request.agency`."""
        if request.agency != caller:
            verify_request = AuthorizeRequest(
                operation=OPERATION_VERIFY,
                mode=request.mode,
                purpose=request.purpose,
                agencies=[request.agency],
            )
            with self._authority.audit_refusals(caller, verify_request):
                config = self._authority.config_loader.get_config()
                config.require_valid()
                config.policy.require_operation_grants(
                    AccessRequest.from_request(caller, verify_request), request.agency
                )
        return self._authority.root_secret.derive_key(f"lookup/{request.agency}")

    def authorize_check(self, caller: str, request: AuthorizeRequest) -> AuthorizeResponse:
        with self._authority.audit_refusals(caller, request), self._ledger.lock:
            existing_entry = self._ledger.find_entry_by_key(caller, request.idempotency_key)
            check_id = existing_entry.id if existing_entry else uuid.uuid4().hex
            record_handle = b"" if request.is_document_handle else request.handle
            usage = self._ledger.get_usage(caller, check_id, record_handle)
            ticket_or_entry = authorize.authorize_check(
                self._authority.take_snapshot(), caller, request, check_id, existing_entry, usage
            )
            if not isinstance(ticket_or_entry, LedgerEntry):
                self._ledger.store_ticket(
                    ticket_or_entry, request.idempotency_key, authorize.compute_request_digest(request)
                )
                return AuthorizeResponse(
                    ticket=signing.sign_message(self._authority.signing_key, ticket_or_entry)
                )
        return AuthorizeResponse(receipt=ticket_or_entry.get_receipt_or_raise())

    def decide_check(
        self,
        caller: str,
        signed_ticket: Signed,
        signed_result: Signed,
        read_ciphertexts: Callable[[int], bytes],
    ) -> Signed:
        """`read_ciphertexts(max_bytes)` reads the ciphertexts from the caller's stream."""
        authority = self._authority
        ticket, result = decide.authenticate_result(
            authority.take_snapshot(), authority.public_key, caller, signed_ticket, signed_result
        )
        data = read_ciphertexts(result.ciphertexts * residues.get_ciphertext_size(MULTIPLICATIVE_DEPTH))
        digest, sign_receipt = (
            signing.compute_digest(data),
            partial(signing.sign_message, authority.signing_key),
        )

        def decrypt_result() -> list[Slots]:
            if (slots := self._decrypted_batch_cache.get(digest)) is None:
                secret_key = authority.keyring[ticket.thresholds.key_tag].secret_key
                slots = [
                    secret_key.decrypt_slots(ciphertext)
                    for ciphertext in residues.parse_ciphertexts(
                        data, MULTIPLICATIVE_DEPTH, result.ciphertexts
                    )
                ]
                if wire.is_batched(ticket):
                    self._decrypted_batch_cache = {digest: slots}
            return slots

        verify_inputs = decide.VerifyInputs(
            authority.status_keys,
            list(result.ticket_digests).index(signing.compute_digest(signed_ticket.payload)),
            partial(self._ledger.count_checks, caller, ticket.id),
        )
        with self._ledger.lock:
            entry, snapshot = self._ledger.find_entry_by_id(ticket.id), authority.take_snapshot()
            try:
                decision = decide.decide_check(
                    snapshot, ticket, result, digest, entry, decrypt_result, sign_receipt, verify_inputs
                )
            except FedidError as error:
                if error.reason is Reason.QUOTA_EXCEEDED:
                    authority.record_refusal(caller, error.reason, _rebuild_request(ticket))
                raise
            if isinstance(decision, LedgerEntry):
                return decision.get_receipt_or_raise()
            authority.audit_log.record_check(ticket, decision.entry.receipt)
            self._ledger.store_outcome(decision.entry)
        if decision.entry.refusal == Reason.INCONCLUSIVE.name:
            authority.integrity_checks.schedule_checks(result.gallery_versions)
        return decision.entry.get_receipt_or_raise()


def _rebuild_request(ticket: Ticket) -> AuthorizeRequest:
    """Return the fields of the ticket's request that a refusal's audit entry has."""
    return AuthorizeRequest(
        operation=ticket.thresholds.operation,
        mode=ticket.thresholds.mode,
        review=ticket.thresholds.review,
        findings=ticket.thresholds.findings,
        purpose=ticket.purpose,
        agencies=list(ticket.gallery_versions),
    )
