"""Authorize: validates a node's request, and issues a ticket if all of the following hold.

1. The request is well formed, and comes from a node with the federation's encoders.
2. The policy allows it at every target agency.
3. Its idempotency key belongs to no other request. A retry of a decided request gets the first outcome.
4. The probe was made for the active key and for the effective rules, which support this check.
5. Every gallery is searchable, and their total size is within the range that the rule is calibrated for.
6. The caller is within its quotas. For a document number, Decide applies the record's quota.
"""

from fedid.errors import FedidError, Reason
from fedid.identifiers import MAX_FIELD_CHARACTERS
from fedid.v1.authority_pb2 import AuthorizeRequest
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, OPERATION_SEARCH, OPERATION_VERIFY
from fedid.v1.federation_pb2 import ThresholdName, Ticket
from fedid_authority.trust.ledger_entry import LedgerEntry, QuotaUsage
from fedid_authority.trust.policy import AccessRequest, Quotas
from fedid_authority.trust.recovery import require_gallery_recovered
from fedid_authority.trust.snapshot import AuthoritySnapshot
from fedid_core import limits, signing, wire
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import PersonField

_DIGEST_BYTES = 32


def authorize_check(
    snapshot: AuthoritySnapshot,
    caller: str,
    request: AuthorizeRequest,
    check_id: str,
    existing_entry: LedgerEntry | None,
    usage: QuotaUsage,
) -> Ticket | LedgerEntry:
    """Return a ticket to sign, or `existing_entry` if it already has a final outcome.

    `existing_entry` is the ledger entry with the request's idempotency key. For a retry, `check_id` must be
    that entry's id, so that only one of the check's tickets is ever decrypted.
    """
    config = snapshot.config
    # 1. The request is well formed, and from a node with the right encoders.
    _validate_request(request)
    snapshot.require_encoder(request.encoder_digest)
    snapshot.require_matcher_heartbeat()

    # 2. The policy allows it.
    config.require_valid()
    access_request = AccessRequest.from_request(caller, request)
    targets = sorted(set(request.agencies)) or [
        agency
        for agency in snapshot.active_agencies
        if config.policy.list_matching_grants(access_request, agency)
        and not (request.others_only and agency == caller)
    ]
    config.policy.check_access(access_request, targets)

    # 3. A retry repeats the request, possibly with the encoders of a migration, and is not decided twice.
    encoder_digests = (request.encoder_digest, *snapshot.state.former_encoders)
    if existing_entry and existing_entry.request_digest not in (
        compute_request_digest(request, digest) for digest in encoder_digests
    ):
        message = "This idempotency key was used for another request. Use a new one."
        raise FedidError(Reason.IDEMPOTENCY_KEY_REUSED, message, field="idempotency_key")
    if existing_entry and existing_entry.has_final_outcome(wire.is_batched(request)):
        return existing_entry

    # 4. The probe matches the active key and the effective rules.
    if request.key_tag != wire.get_active_epoch(snapshot.state).key_tag:
        raise FedidError(Reason.EPOCH_CHANGED, "The probe is not under the active key. Try again.")
    if request.rules_digest != config.rules_digest:
        message = "The probe was not made for the current rules. Try again, or upgrade the node."
        raise FedidError(Reason.EPOCH_CHANGED, message)
    plan = CheckPlan.from_request(config.rules, request)
    if request.seat >= plan.max_batch_size:
        message = (
            f"The batch index (seat) {request.seat} is out of range: the maximum batch size for this "
            f"operation is {plan.max_batch_size}."
        )
        raise FedidError(Reason.FIELD_INVALID, message)

    # 5. The galleries are searchable. Their sizes are the matcher's counts, since an agency could misreport.
    for agency in targets:
        check_gallery_searchable(snapshot, agency)
    galleries = [snapshot.get_matcher_gallery(request.key_tag, agency) for agency in targets]
    record_count = sum(
        gallery.records if plan.covers_records_without_photo else gallery.records_with_photo
        for gallery in galleries
    )
    up_to = plan.get_tier_limit(record_count)

    # 6. The caller is within its quotas.
    _check_quotas(caller, config.policy.get_quotas(caller), usage)

    return Ticket(
        id=check_id,
        caller=caller,
        expires_at=int(snapshot.now) + limits.TICKET_TTL_SECONDS,
        thresholds=ThresholdName(
            key_tag=request.key_tag,
            rules_digest=config.rules_digest,
            operation=request.operation,
            mode=wire.encode_mode(plan.mode),
            up_to=up_to,
            review=request.review,
            findings=request.findings,
        ),
        circuit=plan.build_circuit(up_to)[0],
        probe_digest=request.probe_digest,
        gallery_versions={agency: snapshot.get_gallery(agency).version for agency in targets},
        handle=request.handle,
        purpose=request.purpose,
        consent_reference=request.consent_reference,
        seat=request.seat if wire.is_batched(request) else None,
        commitments=request.commitments,
        lacking=request.lacking,
        is_document_handle=request.is_document_handle,
    )


def compute_request_digest(request: AuthorizeRequest, encoder_digest: str = "") -> bytes:
    """Hash the fields that a retry must repeat. `encoder_digest`, if given, overrides the request's.

    A retry encrypts its probe again, possibly outside a batch, or for a new key or new rules, so those fields
    are excluded. So are the fields derived from the person, which the node's `request_digest` covers.
    """
    canonical_request = AuthorizeRequest()
    canonical_request.CopyFrom(request)
    canonical_request.encoder_digest = encoder_digest or request.encoder_digest
    for field in ("probe_digest", "key_tag", "rules_digest", "seat", "commitments", "lacking"):
        canonical_request.ClearField(field)
    return signing.compute_digest(canonical_request.SerializeToString(deterministic=True))


def _validate_request(request: AuthorizeRequest) -> None:
    if request.operation == OPERATION_VERIFY:
        is_well_formed = len(request.agencies) == 1 and len(request.handle) == _DIGEST_BYTES
    else:
        is_well_formed = request.operation in (OPERATION_SEARCH, OPERATION_IDENTIFY)
        is_well_formed &= not (request.handle or request.findings or request.is_document_handle)
    digests = (
        request.probe_digest,
        request.idempotency_key,
        request.request_digest,
        request.commitments.person,
        request.commitments.record,
    )
    if (
        not is_well_formed
        or max(map(len, digests)) > _DIGEST_BYTES
        or len(request.consent_reference) > MAX_FIELD_CHARACTERS
        or len(request.lacking) != len({field.value for field in PersonField}.intersection(request.lacking))
    ):
        message = (
            "The request is not a well-formed check: its operation, agencies, handle, findings, digests, "
            "consent_reference or missing fields are invalid."
        )
        raise FedidError(Reason.FIELD_INVALID, message)


def check_gallery_searchable(snapshot: AuthoritySnapshot, agency: str) -> None:
    if agency in snapshot.state.revoked:
        raise FedidError(Reason.AGENCY_REVOKED, f"{agency} has been revoked. Leave it out.", field="agency")
    if agency in snapshot.state.quarantined:
        message = f"The gallery of {agency} holds a bad tile and is quarantined. Leave it out, or wait."
        raise FedidError(Reason.GALLERY_QUARANTINED, message, field="agency")
    if not snapshot.is_gallery_confirmed(agency):
        message = f"The authority's data was restored or lost, and it is waiting for {agency}'s node."
        raise FedidError(Reason.GALLERY_STALE, message)
    require_gallery_recovered(snapshot, agency)


def _check_quotas(caller: str, quotas: Quotas, usage: QuotaUsage) -> None:
    if usage.check_count >= quotas.checks:
        raise FedidError(
            Reason.QUOTA_EXCEEDED, f"{caller} has used its {quotas.checks:,} checks in 24 hours."
        )
    check_record_quota(quotas, usage.record_verify_count)


def check_record_quota(quotas: Quotas, record_verify_count: int) -> None:
    if record_verify_count >= quotas.verifies_of_one_record:
        message = f"A record may be verified {quotas.verifies_of_one_record:,} times in 24 hours."
        raise FedidError(Reason.QUOTA_EXCEEDED, message, field="id")
