"""The authority's gRPC service."""

import re
from collections.abc import Iterator
from functools import partial
from itertools import islice

import grpc

from fedid.errors import FedidError, Reason
from fedid.v1 import authority_pb2 as pb
from fedid.v1 import authority_pb2_grpc
from fedid_authority.authority import Authority
from fedid_authority.case_relay import relay_case_message
from fedid_authority.checks import AuthorityCheckHandler
from fedid_authority.rechecks import RecheckHandler
from fedid_authority.settings import AuthoritySettings
from fedid_authority.trust.failure_reports import sanitize_report
from fedid_core import limits, signing
from fedid_core.ckks.scheme.keys import EVALUATION_KEYS_FILE
from fedid_core.transport import chunks, server
from fedid_core.transport.admission import RpcContext, build_role_denied_error, get_caller_agency, get_peer
from fedid_core.transport.identity import PartyRole, PeerCertificate

# One message per line would make exporting a long log slow.
_AUDIT_LINES_PER_MESSAGE = 1000
_ALLOWED_ROLES_BY_METHOD = {
    "Heartbeat": {PartyRole.NODE, PartyRole.MATCHER},
    "GetEpoch": {PartyRole.NODE, PartyRole.MATCHER},
    "GetRules": {PartyRole.NODE},
    "GetEvaluationKeys": {PartyRole.MATCHER},
    "GetThresholds": {PartyRole.MATCHER},
    "GetLookupKey": {PartyRole.NODE},
    "CommitGallery": {PartyRole.NODE},
    "Authorize": {PartyRole.NODE},
    "Decide": {PartyRole.NODE},
    "AuthorizeRecheck": {PartyRole.NODE},
    "DecideRecheck": {PartyRole.NODE},
    "RelayCaseMessage": {PartyRole.NODE},
    "ReportFailedChecks": {PartyRole.NODE},
    "JudgeCanary": {PartyRole.MATCHER},
    "AttestErasures": {PartyRole.NODE},
    "ListGalleryChecks": {PartyRole.NODE},
    "GetFederationStatus": {PartyRole.NODE, PartyRole.OPERATOR},
    "RotateKeys": {PartyRole.OPERATOR},
    "StartMigration": {PartyRole.OPERATOR},
    "ActivateMigration": {PartyRole.OPERATOR},
    "AbandonMigration": {PartyRole.OPERATOR},
    "SetRevoked": {PartyRole.OPERATOR},
    "ExportAudit": {PartyRole.OPERATOR},
}


class AuthorityService(authority_pb2_grpc.AuthorityServiceServicer):
    service_name = pb.DESCRIPTOR.services_by_name["AuthorityService"].full_name
    methods_without_idle_timeout = ()

    def __init__(self, authority: Authority) -> None:
        self._authority, self._check_handler = authority, AuthorityCheckHandler(authority)
        self._recheck_handler = RecheckHandler(authority)
        self.health = authority.heartbeats.authority_health
        self.periodic_tasks: dict[str, server.PeriodicTask] = {
            "rotation": authority.rotator.advance_rotation,
            "migration": authority.migrator.advance_migration,
            "ledger": authority.run_maintenance,
            "metrics": authority.export_metrics,
        }

    def register_service(self, grpc_server: grpc.Server) -> None:
        authority_pb2_grpc.add_AuthorityServiceServicer_to_server(self, grpc_server)

    def is_ready(self) -> bool:
        return True  # The other parties must be able to reach the authority before it has generated keys.

    def authorize_peer(self, peer: PeerCertificate, method: str) -> None:
        peer.check_not_revoked_or_expired(self._authority.registry.state.revoked)
        if peer.identity.role not in _ALLOWED_ROLES_BY_METHOD[method]:
            raise build_role_denied_error(method)
        if (
            peer.identity.agency
            and peer.identity.agency not in self._authority.config_loader.get_config().policy.agencies
        ):
            raise FedidError(Reason.POLICY_DENIED, "The policy doesn't list this agency.")

    def Heartbeat(self, request: pb.HeartbeatRequest, context: RpcContext) -> pb.HeartbeatResponse:
        return self._authority.handle_heartbeat(get_peer(context), request)

    def GetEpoch(self, request: pb.GetEpochRequest, context: RpcContext) -> pb.GetEpochResponse:
        return pb.GetEpochResponse(epoch=self._authority.get_epoch(request.key_tag))

    def GetRules(self, request: pb.GetRulesRequest, context: RpcContext) -> pb.GetRulesResponse:
        return pb.GetRulesResponse(rules=self._authority.take_snapshot().config.rules.model_dump_json())

    def GetEvaluationKeys(
        self, request: pb.GetEvaluationKeysRequest, context: RpcContext
    ) -> Iterator[pb.GetEvaluationKeysResponse]:
        with (self._authority.keyring[request.key_tag].directory / EVALUATION_KEYS_FILE).open("rb") as file:
            while chunk := file.read(limits.CHUNK_BYTES):
                yield pb.GetEvaluationKeysResponse(chunk=chunk)

    def GetThresholds(
        self, request: pb.GetThresholdsRequest, context: RpcContext
    ) -> Iterator[pb.GetThresholdsResponse]:
        return chunks.split_stream(
            pb.GetThresholdsResponse(), self._authority.encrypt_thresholds(request.name).data
        )

    def GetLookupKey(self, request: pb.GetLookupKeyRequest, context: RpcContext) -> pb.GetLookupKeyResponse:
        return pb.GetLookupKeyResponse(
            key=self._check_handler.get_lookup_key(get_caller_agency(context), request)
        )

    def CommitGallery(
        self, request: pb.CommitGalleryRequest, context: RpcContext
    ) -> pb.CommitGalleryResponse:
        signed = self._authority.commit_gallery(
            get_caller_agency(context), request.gallery, request.encoder_digest
        )
        return pb.CommitGalleryResponse(gallery=signed)

    def Authorize(self, request: pb.AuthorizeRequest, context: RpcContext) -> pb.AuthorizeResponse:
        return self._check_handler.authorize_check(get_caller_agency(context), request)

    def Decide(self, request_iterator: Iterator[pb.DecideRequest], context: RpcContext) -> pb.DecideResponse:
        first_message = chunks.read_first_message(request_iterator)
        read_ciphertexts = partial(chunks.join_stream, first_message, request_iterator)
        return pb.DecideResponse(
            receipt=self._check_handler.decide_check(
                get_caller_agency(context), first_message.ticket, first_message.result, read_ciphertexts
            )
        )

    def AuthorizeRecheck(
        self, request: pb.AuthorizeRecheckRequest, context: RpcContext
    ) -> pb.AuthorizeRecheckResponse:
        return self._recheck_handler.authorize_recheck(get_caller_agency(context), request)

    def DecideRecheck(
        self, request: pb.DecideRecheckRequest, context: RpcContext
    ) -> pb.DecideRecheckResponse:
        return self._recheck_handler.decide_recheck(get_caller_agency(context), request)

    def RelayCaseMessage(
        self, request: pb.RelayCaseMessageRequest, context: RpcContext
    ) -> pb.RelayCaseMessageResponse:
        return relay_case_message(self._authority, get_caller_agency(context), request)

    def ReportFailedChecks(
        self, request: pb.ReportFailedChecksRequest, context: RpcContext
    ) -> pb.ReportFailedChecksResponse:
        report = sanitize_report(self._authority.config_loader.get_config().policy, request)
        self._authority.audit_log.record_failed_checks(get_caller_agency(context), report)
        return pb.ReportFailedChecksResponse()

    def JudgeCanary(self, request: pb.JudgeCanaryRequest, context: RpcContext) -> pb.JudgeCanaryResponse:
        self._authority.integrity_checks.evaluate_result(request)
        return pb.JudgeCanaryResponse()

    def AttestErasures(
        self, request: pb.AttestErasuresRequest, context: RpcContext
    ) -> pb.AttestErasuresResponse:
        return pb.AttestErasuresResponse(
            erasures=self._authority.attest_erasures(get_caller_agency(context), request)
        )

    def ListGalleryChecks(
        self, request: pb.ListGalleryChecksRequest, context: RpcContext
    ) -> Iterator[pb.ListGalleryChecksResponse]:
        for check in self._authority.list_checks(get_caller_agency(context), request):
            yield pb.ListGalleryChecksResponse(check=check)

    def GetFederationStatus(
        self, request: pb.GetFederationStatusRequest, context: RpcContext
    ) -> pb.GetFederationStatusResponse:
        return pb.GetFederationStatusResponse(status=self._authority.get_status(get_peer(context).identity))

    def RotateKeys(self, request: pb.RotateKeysRequest, context: RpcContext) -> pb.RotateKeysResponse:
        return pb.RotateKeysResponse(epoch=self._authority.rotator.start_rotation(_get_actor_fields(context)))

    def StartMigration(
        self, request: pb.StartMigrationRequest, context: RpcContext
    ) -> pb.StartMigrationResponse:
        self._authority.migrator.start_migration(request, _get_actor_fields(context))
        return pb.StartMigrationResponse()

    def ActivateMigration(
        self, request: pb.ActivateMigrationRequest, context: RpcContext
    ) -> pb.ActivateMigrationResponse:
        self._authority.migrator.approve_migration(request.drop_missing, _get_actor_fields(context))
        return pb.ActivateMigrationResponse()

    def AbandonMigration(
        self, request: pb.AbandonMigrationRequest, context: RpcContext
    ) -> pb.AbandonMigrationResponse:
        self._authority.migrator.abandon_migration(_get_actor_fields(context))
        return pb.AbandonMigrationResponse()

    def SetRevoked(self, request: pb.SetRevokedRequest, context: RpcContext) -> pb.SetRevokedResponse:
        if request.subject in (get_peer(context).fingerprint, get_peer(context).tbs_fingerprint):
            raise FedidError(
                Reason.FIELD_INVALID, "Revoke this certificate with its successor.", field="subject"
            )
        if not re.fullmatch("sha256:[0-9a-f]{64}", request.subject):
            self._authority.config_loader.get_config().policy.check_agency_exists(request.subject)
        self._authority.registry.set_revoked(request.subject, request.revoked, _get_actor_fields(context))
        return pb.SetRevokedResponse()

    def ExportAudit(
        self, request: pb.ExportAuditRequest, context: RpcContext
    ) -> Iterator[pb.ExportAuditResponse]:
        checkpoint = self._authority.audit_log.checkpoint
        yield pb.ExportAuditResponse(checkpoint=signing.sign_message(self._authority.signing_key, checkpoint))
        lines = self._authority.audit_log.read_lines(checkpoint)
        while chunk := b"".join(islice(lines, _AUDIT_LINES_PER_MESSAGE)):
            yield pb.ExportAuditResponse(chunk=chunk)


def _get_actor_fields(context: RpcContext) -> dict[str, str]:
    """Identify the caller in the audit log. Operators share one identity, and differ only by certificate."""
    peer = get_peer(context)
    return {"actor": str(peer.identity), "certificate": peer.fingerprint}


def serve(settings: AuthoritySettings) -> None:
    server.run_server(
        settings, PartyRole.AUTHORITY, lambda _identity, tls: AuthorityService(Authority(settings, tls))
    )
