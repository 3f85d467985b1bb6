"""The three calls of a check: Authorize, Match and Decide."""

from collections.abc import Sequence
from dataclasses import dataclass

from fedid.errors import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1 import common_pb2
from fedid.v1.authority_pb2 import AuthorizeRequest, DecideRequest
from fedid.v1.common_pb2 import Receipt, Signed
from fedid.v1.federation_pb2 import Ticket
from fedid.v1.matcher_pb2 import MatchRequest
from fedid_agency.checks.request import ValidatedCheck
from fedid_agency.federation.client import FederationClient
from fedid_agency.staff import call_context
from fedid_core import limits, signing, wire
from fedid_core.ckks.circuits import packing
from fedid_core.monitoring import metrics
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import Mode, PersonField, get_database_name
from fedid_core.transport import chunks
from fedid_models.encoding.templates import PersonEncoding

_get_stage_histogram = metrics.STAGE_SECONDS.labels


@dataclass(frozen=True, repr=False)
class EncodedCheck:
    """A validated check whose person has been encoded."""

    request: AuthorizeRequest
    encoded_person: PersonEncoding
    validated_check: ValidatedCheck

    @classmethod
    def from_validated(
        cls, validated_check: ValidatedCheck, encoded_person: PersonEncoding, encoder_digest: str
    ) -> "EncodedCheck":
        missing_field_names = (
            sorted(field.value for field in encoded_person.missing_fields)
            if validated_check.request.findings
            else []
        )
        request = AuthorizeRequest(lacking=missing_field_names, encoder_digest=encoder_digest)
        request.MergeFrom(validated_check.request)
        return cls(request, encoded_person, validated_check)

    def require_sufficient_details(self, plan: CheckPlan, record_count: int) -> None:
        """Raise DETAILS_INSUFFICIENT if even an identical record would not match these details.

        A "no match" would be meaningless in that case.
        """
        if plan.mode is Mode.ALIAS:
            if PersonField.NAME in self.encoded_person.missing_fields:
                raise FedidError(
                    Reason.DETAILS_INSUFFICIENT, "A placeholder conflicts with no name. Give one.", "name"
                )
            return
        # In impostor mode, the best possible match has these details and an unrelated face.
        planes = {
            plane: vector
            for plane, vector in self.encoded_person.record.items()
            if plan.mode is not Mode.IMPOSTOR or get_database_name(plane) != "biometric"
        }
        self_scores = plan.rules.compute_scores(self.encoded_person.probe, planes)
        conditions = plan.list_conditions(record_count)[: 1 + plan.review]
        if all(planned.condition.compute_margin(self_scores) <= 0 for planned in conditions):
            missing_fields = set(self.encoded_person.missing_fields) - {PersonField.FACE}
            required_fields = (
                missing_fields & {PersonField.NAME}
                or missing_fields & {PersonField.GIVEN_NAME}
                or missing_fields
            )
            missing_field_names = sorted(field.value.replace("_", " ") for field in required_fields)
            advice = (
                f"Add the {' or the '.join(missing_field_names)}"
                if missing_field_names
                else "Give them in full"
            )
            message = f"These details are too few to match anyone in {plan.mode.value} mode. {advice}."
            size_advice = " Or search fewer records." if record_count else ""
            raise FedidError(Reason.DETAILS_INSUFFICIENT, message + size_advice, "person")


def classify_outcome(is_match: bool, is_review: bool) -> common_pb2.Outcome.ValueType:
    return (
        common_pb2.OUTCOME_MATCH
        if is_match
        else common_pb2.OUTCOME_REVIEW
        if is_review
        else common_pb2.OUTCOME_NO_MATCH
    )


@dataclass(frozen=True)
class CheckResult:
    signed_receipt: Signed

    @property
    def receipt(self) -> Receipt:
        return Receipt.FromString(self.signed_receipt.payload)

    @property
    def answer(self) -> pb.Answer:
        receipt = self.receipt
        return pb.Answer(
            match=receipt.match,
            outcome=classify_outcome(receipt.match, receipt.review),
            findings=receipt.findings if receipt.HasField("findings") else None,
            mode=receipt.mode,
            receipt_id=receipt.id,
            receipt=self.signed_receipt,
        )

    def require_complete_search(self, has_hit: bool, photos_only: bool) -> None:
        """Raise SEARCH_INCOMPLETE if nothing matched and records without a photo were skipped.

        The node raises it because the authority's audit log must look the same for every answer.
        """
        if self.receipt.partial and not (has_hit or photos_only):
            raise wire.build_search_incomplete_error()


class CheckSession:
    """The RPCs for one encrypted probe. Several `checks` form a batch, and may differ only in the person."""

    def __init__(self, federation: FederationClient, checks: Sequence[EncodedCheck]) -> None:
        self._federation, self._checks = federation, checks
        key, (rules, rules_digest) = federation.get_active_key(), federation.get_rules()
        self._plan = plan = CheckPlan.from_request(rules, checks[0].request)
        request = checks[0].request
        self._score_cache_key = (
            request.operation,
            request.mode,
            request.review,
            request.purpose,
            request.others_only,
            *request.agencies,
        )
        # Larger galleries are searched with other scores, and only a ticket reveals the gallery's size tier.
        self._score_names = plan.list_score_names(0)
        if request.operation != common_pb2.OPERATION_VERIFY:
            self._score_names = federation.score_names_cache.get(self._score_cache_key, self._score_names)
        probes = [check.encoded_person.probe for check in checks]
        with _get_stage_histogram("encrypt_probe").time():
            self._encrypted_probe = packing.encrypt_probe(
                key, request.operation, probes, self._score_names
            ).data
        self._probe_binding = AuthorizeRequest(
            key_tag=key.tag,
            rules_digest=rules_digest,
            probe_digest=signing.compute_digest(self._encrypted_probe),
        )
        self._signed_result, self._result_ciphertexts = Signed(), b""

    def authorize_check(self, batch_index: int) -> Signed | CheckResult:
        """Return a ticket, or the stored result if the idempotency key has already been answered."""
        check = self._checks[batch_index]
        if check.request.encoder_digest != self._plan.rules.encoder_digest:
            raise wire.build_model_changed_error()
        check.require_sufficient_details(self._plan, 0)
        request = AuthorizeRequest(seat=batch_index if len(self._checks) > 1 else None)
        request.MergeFrom(check.request)
        request.MergeFrom(self._probe_binding)
        with _get_stage_histogram("authorize").time(), self._federation.authority() as authority:
            response = authority.Authorize(request)
        if response.HasField("receipt"):
            return self._build_result(batch_index, response.receipt)
        # An unused ticket is not charged to the quota.
        ticket = Ticket.FromString(response.ticket.payload)
        if (scores := [score.name for score in ticket.circuit.scores]) != self._score_names:
            self._federation.score_names_cache[self._score_cache_key] = scores
            raise FedidError(Reason.EPOCH_CHANGED, "The thresholds changed during this check. Try again.")
        if ticket.thresholds.up_to:  # Larger galleries have stricter thresholds.
            check.require_sufficient_details(self._plan, ticket.thresholds.up_to)
        return response.ticket

    def match_probe(self, tickets: Sequence[Signed]) -> bool:
        """Send the probe to the matcher. Return False if the matcher declines a batch."""
        with _get_stage_histogram("match").time(), self._federation.matcher() as matcher:
            requests = chunks.split_stream(MatchRequest(tickets=tickets), self._encrypted_probe)
            responses = list(matcher.Match(requests, timeout=limits.TICKET_TTL_SECONDS))
        if responses:
            self._signed_result = responses[0].result
            self._result_ciphertexts = b"".join(response.chunk for response in responses)
        return bool(responses)

    def request_decision(self, batch_index: int, ticket: Signed) -> CheckResult:
        with _get_stage_histogram("decide").time(), self._federation.authority() as authority:
            requests = chunks.split_stream(
                DecideRequest(ticket=ticket, result=self._signed_result), self._result_ciphertexts
            )
            return self._build_result(batch_index, authority.Decide(requests).receipt)

    def _build_result(self, batch_index: int, receipt: Signed) -> CheckResult:
        parsed_receipt = Receipt.FromString(receipt.payload)
        call_context.log_receipt(parsed_receipt.id, parsed_receipt.purpose)
        return CheckResult(
            Signed(
                payload=receipt.payload,
                signature=receipt.signature,
                salt=self._checks[batch_index].validated_check.salt,
            )
        )
