"""Validates a check, and splits it into a request for the authority and personal data for the encoder."""

import uuid
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fedid import commitments, identifiers, person_parser
from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid.v1 import agency_pb2 as pb
from fedid.v1.authority_pb2 import AuthorizeRequest
from fedid.v1.common_pb2 import OPERATION_VERIFY, Operation
from fedid_agency import validation
from fedid_agency.checks.document_rules import check_document
from fedid_agency.federation.client import FederationClient
from fedid_core import wire
from fedid_core.storage.secret import RootSecret


@dataclass(frozen=True, repr=False)
class ValidatedCheck:
    request: AuthorizeRequest
    person_to_encode: PersonInput
    salt: bytes
    """The salt of the receipt's commitments. It is never sent to the authority."""


@dataclass(frozen=True, repr=False)
class CheckRequest:
    operation: Operation.ValueType
    person: pb.Person
    options: pb.CheckOptions
    agencies: Sequence[str]
    record_id: str | None = None
    """The record that a Verify names, or the caller's own id for a reconciled row."""
    others_only: bool = False
    document_number: str = ""
    """Names the record of a Verify, in place of `record_id`."""

    def validate_fields(self, federation: FederationClient, root_secret: RootSecret) -> ValidatedCheck:
        options, person = self.options, person_parser.parse_person(self.person)
        if options.findings and self.operation != OPERATION_VERIFY:
            raise FedidError(Reason.FIELD_INVALID, "Only a Verify has findings.", "findings")
        identifiers.check_length(options.case_reference, "case_reference")
        number = self._select_document_number(check_document(self.person, self.document_number))
        if number:
            record_key, lookup_value = commitments.build_document_key(number), number
        else:
            record_key = lookup_value = (
                "" if self.record_id is None else identifiers.normalize_record_id(self.record_id)
            )
        # If the caller gave no key, a random one prevents the node's own retries from being charged twice.
        idempotency_key = (
            identifiers.check_length(options.idempotency_key, "idempotency_key") or uuid.uuid4().hex
        )
        # Salted with the key, so that the authority can't tell when a person is checked twice.
        request_digest = root_secret.compute_fingerprint(
            f"request/{idempotency_key}", self.person.SerializeToString(deterministic=True)
        )
        # A retry returns the first attempt's receipt, so it must derive the same salt.
        salt = root_secret.compute_fingerprint("receipt", request_digest)
        request = AuthorizeRequest(
            operation=self.operation,
            mode=wire.encode_mode(wire.decode_mode(options.mode)),
            agencies=sorted({identifiers.normalize_identifier(agency, "agency") for agency in self.agencies}),
            others_only=self.others_only,
            purpose=identifiers.normalize_identifier(options.purpose, "purpose"),
            consent_reference=identifiers.check_length(
                options.consent_reference, "consent_reference"
            ).strip(),
            photos_only=options.photos_only,
            review=options.review,
            findings=options.findings,
            idempotency_key=root_secret.compute_fingerprint("idempotency", idempotency_key.encode()),
            request_digest=request_digest,
            commitments=commitments.compute_commitments(salt, person, record_key),
            is_document_handle=bool(number),
        )
        if lookup_value and self.operation == OPERATION_VERIFY:
            request.handle = federation.compute_verify_handle(request, lookup_value)
        return ValidatedCheck(request, self._select_compared_fields(person), salt)

    def _select_document_number(self, given_number: str) -> str:
        """Return the normalized number that names a Verify's record, or "" if no number does.

        `given_number` is `document_number` or, without that, the number in `person.document`.
        """
        has_id = bool(self.record_id and self.record_id.strip())
        if has_id and self.document_number.strip():
            raise FedidError(Reason.FIELD_INVALID, "Give id or document_number, not both.", "document_number")
        if has_id or self.operation != OPERATION_VERIFY:
            return ""
        if not given_number:
            message = "The id is empty. Give an id, a document_number, or a document that has a number."
            raise FedidError(Reason.FIELD_MISSING, message, "id")
        return identifiers.normalize_document_number(given_number)

    def _select_compared_fields(self, person: PersonInput) -> PersonInput:
        mode = wire.decode_mode(self.options.mode)
        if mode.needs_photo and not person.photo:
            message = "This mode compares faces. Give a photo, or ask for biographic mode."
            raise FedidError(Reason.PHOTO_REQUIRED, message, field="photo")
        if mode.needs_name:
            validation.require_name(person)
        elif not self.options.findings:
            return PersonInput(photo=person.photo)
        return person if mode.needs_photo else replace(person, photo=b"")
