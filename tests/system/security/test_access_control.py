"""Calls every RPC with every kind of certificate, and checks which calls are authorized."""

import socket
import ssl
import time
from datetime import timedelta

import grpc
import pytest
from grpc_health.v1 import health_pb2, health_pb2_grpc

from fedid import FedidError, Reason
from fedid.v1 import agency_pb2, authority_pb2, matcher_pb2
from fedid_cli.local import scaffold
from fedid_core.pki.certificates import CertificateAuthority
from fedid_core.transport.identity import PartyIdentity, PartyRole
from fedid_core.transport.tls import TlsDirectory
from tests.support.federation import wait_until
from tests.support.people import ANN, BIOGRAPHIC_OPTIONS, assert_raises_reason, enroll_people, search_matches

pytestmark = pytest.mark.slow

SERVICES = {
    party: next(iter(module.DESCRIPTOR.services_by_name.values()))
    for party, module in (("authority", authority_pb2), ("matcher", matcher_pb2), ("dmv", agency_pb2))
}
NODES = {"dmv/tls", "bank/tls"}
MATCHER, OPERATOR = {"matcher/tls"}, {"operator/client"}
CALLERS = NODES | MATCHER | OPERATOR | {"authority/tls", "dmv/client", "bank/client"}
ALLOWED_CALLERS = {
    "authority": {
        **dict.fromkeys(["Heartbeat", "GetEpoch"], NODES | MATCHER),
        **dict.fromkeys(["GetEvaluationKeys", "GetThresholds", "JudgeCanary"], MATCHER),
        **dict.fromkeys(
            [
                "AttestErasures",
                "GetRules",
                "GetLookupKey",
                "CommitGallery",
                "Authorize",
                "Decide",
                "ListGalleryChecks",
                "ReportFailedChecks",
                "AuthorizeRecheck",
                "DecideRecheck",
                "RelayCaseMessage",
            ],
            NODES,
        ),
        **dict.fromkeys(["RotateKeys", "SetRevoked", "ExportAudit"], OPERATOR),
        **dict.fromkeys(["StartMigration", "ActivateMigration", "AbandonMigration"], OPERATOR),
        "GetFederationStatus": NODES | OPERATOR,
    },
    "matcher": dict.fromkeys(SERVICES["matcher"].methods_by_name, NODES),
    "dmv": {method: {"dmv/client"} for method in SERVICES["dmv"].methods_by_name},
}
ACCESS_DENIED_REASONS = {
    Reason.ROLE_DENIED,
    Reason.AGENCY_REVOKED,
    Reason.UNAUTHENTICATED,
    Reason.PARTY_UNAVAILABLE,
}
# An empty request would start a rotation, or count as the matcher's heartbeat. Other tests make these calls.
SKIPPED_CALLS = {("RotateKeys", "operator/client"), ("Heartbeat", "matcher/tls")}


def get_error_reason(channel, party, method):
    """Send an empty request, and return the error's reason, or None if the call succeeds."""
    try:
        list(channel.stream_stream(f"/{SERVICES[party].full_name}/{method}")(iter([b""]), timeout=30))
    except grpc.RpcError as error:
        return FedidError.from_rpc(error, party).reason
    return None


def list_authorized_methods(channel, party):
    return {
        method
        for method in SERVICES[party].methods_by_name
        if get_error_reason(channel, party, method) not in ACCESS_DENIED_REASONS
    }


@pytest.mark.parametrize("party", SERVICES)
def test_only_the_intended_roles_are_authorized(federation, party):
    assert set(ALLOWED_CALLERS[party]) == set(SERVICES[party].methods_by_name)
    for caller in CALLERS:
        with federation.open_channel(party, caller) as channel:
            for method, allowed in ALLOWED_CALLERS[party].items():
                if (method, caller) not in SKIPPED_CALLS:
                    reason = get_error_reason(channel, party, method)
                    if caller in allowed:
                        assert reason not in ACCESS_DENIED_REASONS | {Reason.INTERNAL}, (method, caller)
                    else:
                        assert reason is Reason.ROLE_DENIED, (method, caller)


@pytest.mark.parametrize("party", SERVICES)
def test_an_invalid_certificate_is_rejected_by_every_method(federation, party, tmp_path):
    identity = PartyIdentity(PartyRole.CLIENT if party == "dmv" else PartyRole.NODE, "dmv")
    federation_ca, address = (
        CertificateAuthority(federation.directory / "ca"),
        scaffold.get_listen_address(federation.directory, party),
    )
    roots = (federation.directory / "ca/ca.crt").read_bytes()
    CertificateAuthority(tmp_path / "ca").issue_certificate(identity, tmp_path / "foreign")
    (tmp_path / "foreign/ca.crt").write_bytes(roots)
    federation_ca.issue_certificate(identity, tmp_path / "expired", timedelta(seconds=-60))
    federation_ca.issue_certificate(identity, tmp_path / "revoked")
    federation_ca.issue_certificate(identity, tmp_path / "expiring", timedelta(seconds=3))
    open_channels = [federation.open_channel(party, tmp_path / name) for name in ("expiring", "revoked")]
    method = {"authority": "GetEpoch", "matcher": "SetGallery", "dmv": "GetStatus"}[party]
    assert not {get_error_reason(channel, party, method) for channel in open_channels} & ACCESS_DENIED_REASONS

    assert federation.run_cli("revoke", tmp_path / "revoked/tls.crt", "--as", "operator").returncode == 0
    wait_until(lambda: get_error_reason(open_channels[1], party, method) is Reason.AGENCY_REVOKED, 5)
    time.sleep(max(0, TlsDirectory(tmp_path / "expiring").read_certificate().expires_at - time.time()))
    for channel in (
        *open_channels,
        grpc.insecure_channel(address),
        grpc.secure_channel(address, grpc.ssl_channel_credentials(roots)),
        *(federation.open_channel(party, tmp_path / name) for name in ("foreign", "expired")),
    ):
        with channel:
            assert list_authorized_methods(channel, party) == set()


def test_a_revoked_agency_can_be_neither_caller_nor_target(federation):
    enroll_people(federation, "passport", a=ANN)
    with federation.create_client("passport") as passport:
        assert passport.search(ANN, **BIOGRAPHIC_OPTIONS)
        assert federation.run_cli("revoke", "passport", "--as", "operator").returncode == 0
        try:
            with assert_raises_reason(Reason.AGENCY_REVOKED):
                passport.search(ANN, **BIOGRAPHIC_OPTIONS)
            with assert_raises_reason(Reason.AGENCY_REVOKED):
                passport.delete(["a"])
            with assert_raises_reason(Reason.AGENCY_REVOKED):
                search_matches(federation, ANN, "passport")
            assert not search_matches(federation, ANN)
        finally:
            federation.run_cli("reinstate", "passport", "--as", "operator")
    assert search_matches(federation, ANN)


def test_certificates_renew_without_a_restart(federation):
    enroll_people(federation, "dmv", a=ANN)
    old_fingerprint = TlsDirectory(federation.directory / "bank/tls").read_certificate().fingerprint
    assert federation.run_cli("keys", "renew", ".").returncode == 0
    assert federation.run_cli("revoke", old_fingerprint, "--as", "operator").returncode == 0
    assert search_matches(federation, ANN)
    with federation.open_channel("matcher", "dmv/tls") as channel:
        health = health_pb2_grpc.HealthStub(channel).Check(health_pb2.HealthCheckRequest())
    assert health.status == health.SERVING
    tls = federation.directory / "matcher/tls"
    context = ssl.create_default_context(cafile=tls / "ca.crt")
    context.load_cert_chain(tls / "tls.crt", tls / "tls.key")
    context.set_alpn_protocols(["h2"])
    host, port = scaffold.get_listen_address(federation.directory, "matcher").split(":")
    with context.wrap_socket(
        socket.create_connection((host, int(port))), server_hostname="matcher.fedid"
    ) as connection:
        assert connection.getpeercert(binary_form=True) == ssl.PEM_cert_to_DER_cert(
            (tls / "tls.crt").read_text()
        )
