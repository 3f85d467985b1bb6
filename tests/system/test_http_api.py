"""A real node's HTTPS port authorizes the same callers, and returns the same results, as its gRPC port."""

import base64
import json
import os
import re
import signal
import socket
import time
from datetime import timedelta
from http.client import HTTPException

import pytest
from google.protobuf import json_format

from fedid.v1.common_pb2 import Receipt
from fedid_agency.api.http.connect_protocol import ROUTES
from fedid_agency.settings import AgencySettings
from fedid_cli.local import scaffold
from fedid_cli.local.supervisor import LOG_FILE
from fedid_core.pki.certificates import CertificateAuthority
from fedid_core.transport.identity import PartyIdentity, PartyRole
from fedid_core.transport.tls import TlsDirectory
from tests.support.federation import wait_until
from tests.support.http_client import JSON_HEADERS, NodeHttpClient
from tests.support.people import ANN, BEN, enroll_people, search_matches

pytestmark = pytest.mark.slow

METHODS = [method.name for method in ROUTES.values()]
# These involve no other party, so a revoked agency can still manage its staff and read its own log.
STAFF_METHODS = {"AddStaff", "ListStaff", "RemoveStaff", "GetCaller", "ListActivity"}
ACCESS_DENIED_REASONS = {"ROLE_DENIED", "AGENCY_REVOKED", "UNAUTHENTICATED", "NO_CONNECTION"}


def create_http_client(federation, agency, tls=None, **options):
    settings = json.loads((federation.directory / agency / "client.json").read_text())
    tls = federation.directory / (tls or f"{agency}/client")
    return NodeHttpClient(settings["http"], settings["server_name"], tls, **options)


def get_error_reason(connection, method):
    """Send an empty request, and return the error's reason, or None if the call succeeds."""
    try:
        return connection.call_method(method).reason
    except (OSError, HTTPException):
        connection.close()
        return "NO_CONNECTION"


def build_check_request(person, **fields):
    options = {"purpose": "kyc", "mode": "MODE_BIOGRAPHIC"}
    return {"person": json_format.MessageToDict(person), "options": options, **fields}


def test_a_record_is_enrolled_checked_and_deleted(federation):
    dmv, bank, request_id = (
        create_http_client(federation, "dmv"),
        create_http_client(federation, "bank"),
        "c0ffee00" * 4,
    )
    record = {"id": "a", "person": json_format.MessageToDict(ANN)}
    assert dmv.call_method("Enroll", {"record": record}).body["outcome"] == "ENROLL_OUTCOME_CREATED"
    assert search_matches(federation, ANN)
    verified = bank.call_method(
        "Verify", build_check_request(ANN, agency="dmv", id="a"), JSON_HEADERS | {"X-Request-Id": request_id}
    )
    answer = verified.body["answer"]
    receipt = Receipt.FromString(base64.b64decode(answer["receipt"]["payload"]))
    assert answer["match"] is True and (receipt.match, receipt.id) == (True, answer["receiptId"])
    assert bank.call_method("Search", build_check_request(BEN)).body["answer"]["match"] is False
    dmv.close()  # The node closes an idle connection, and the next call opens a new one.
    references = dmv.call_method("Identify", build_check_request(ANN)).body["references"]
    assert dmv.call_method("Resolve", {"references": references}).body["ids"] == ["a"]
    bank.close()
    assert bank.call_method("Identify", build_check_request(ANN, agencies=["dmv"])).reason == "POLICY_DENIED"
    assert dmv.call_method("Delete", {"ids": ["a", "b"]}).body["deleted"] == [True, False]

    logs = {party: (federation.directory / party / LOG_FILE).read_text() for party in federation.parties}
    assert all(request_id in logs[party] for party in ("bank", "authority", "matcher"))
    assert ANN.name not in str(logs)


def test_only_the_agencys_own_clients_are_authorized(federation):
    for tls in ("dmv/tls", "bank/tls", "matcher/tls", "authority/tls", "operator/client", "bank/client"):
        other_client = create_http_client(federation, "dmv", tls)
        assert {get_error_reason(other_client, method) for method in METHODS} == {"ROLE_DENIED"}, tls
    own_client = create_http_client(federation, "dmv")
    for method in METHODS:
        assert get_error_reason(own_client, method) not in {*ACCESS_DENIED_REASONS, "INTERNAL"}, method


def test_an_invalid_certificate_is_rejected_by_every_method(federation, tmp_path):
    identity, federation_ca = (
        PartyIdentity(PartyRole.CLIENT, "dmv"),
        CertificateAuthority(federation.directory / "ca"),
    )
    CertificateAuthority(tmp_path / "ca").issue_certificate(identity, tmp_path / "foreign")
    (tmp_path / "foreign/ca.crt").write_bytes((federation.directory / "ca/ca.crt").read_bytes())
    federation_ca.issue_certificate(identity, tmp_path / "expired", timedelta(seconds=-60))
    federation_ca.issue_certificate(identity, tmp_path / "revoked")
    federation_ca.issue_certificate(identity, tmp_path / "expiring", timedelta(seconds=3))
    expiring, revoked = (
        create_http_client(federation, "dmv", tmp_path / name) for name in ("expiring", "revoked")
    )
    assert get_error_reason(expiring, "GetStatus") is get_error_reason(revoked, "GetStatus") is None

    # Both certificates must be rejected on connections that are already open.
    revoked.auto_open = expiring.auto_open = False
    time.sleep(max(0, TlsDirectory(tmp_path / "expiring").read_certificate().expires_at - time.time()))
    assert get_error_reason(expiring, "GetStatus") == "UNAUTHENTICATED"
    assert federation.run_cli("revoke", tmp_path / "revoked/tls.crt", "--as", "operator").returncode == 0
    assert wait_until(lambda: get_error_reason(revoked, "GetStatus"), 5) == "AGENCY_REVOKED"
    for connection in (
        *(
            create_http_client(federation, "dmv", tmp_path / name)
            for name in ("revoked", "foreign", "expired")
        ),
        create_http_client(federation, "dmv", certificate=False),
    ):
        assert {get_error_reason(connection, method) for method in METHODS} <= ACCESS_DENIED_REASONS


def test_a_revoked_agency_can_be_neither_caller_nor_target(federation):
    enroll_people(federation, "passport", a=ANN)
    passport, bank = create_http_client(federation, "passport"), create_http_client(federation, "bank")
    assert federation.run_cli("revoke", "passport", "--as", "operator").returncode == 0
    try:
        # The authority rejects the call, so each request must be valid enough for the node to forward it.
        checks = {
            "Verify": build_check_request(ANN, agency="dmv", id="a"),
            "Search": build_check_request(ANN),
            "Identify": build_check_request(ANN),
            "Recheck": {"purpose": "kyc", "receipts": [{"payload": "AA=="}]},
            "DisputeCheck": {"receiptId": "0" * 32},
        }
        checks["Enroll"] = {"record": {"id": "b", "person": build_check_request(BEN)["person"]}}
        reasons = {
            method: passport.call_method(method, checks.get(method, {})).reason
            for method in METHODS
            if method not in STAFF_METHODS
        }
        assert reasons == dict.fromkeys(reasons, "AGENCY_REVOKED")
        assert (
            bank.call_method("Search", build_check_request(ANN, agencies=["passport"])).reason
            == "AGENCY_REVOKED"
        )
    finally:
        federation.run_cli("reinstate", "passport", "--as", "operator")
    assert (
        wait_until(lambda: passport.call_method("Search", build_check_request(ANN)).body.get("answer"), 10)[
            "match"
        ]
        is True
    )


def test_sigterm_drains_the_port_and_a_node_starts_without_one(federation):
    config, dmv = federation.directory / "dmv" / scaffold.CONFIG_FILE, create_http_client(federation, "dmv")
    settings, body = config.read_text(), json.dumps(build_check_request(ANN)).encode()

    def is_listening():
        with socket.socket() as probe:
            return probe.connect_ex((dmv.host, dmv.port)) == 0

    enroll_people(federation, "dmv", a=ANN)
    dmv.send_headers("Search", len(body), Expect="100-continue")
    dmv.sock.recv(100)
    os.kill(federation.pids["dmv"], signal.SIGTERM)
    wait_until(lambda: not is_listening())
    dmv.send(body)
    assert dmv.read_response("Search").body["answer"]["match"] is True
    federation.stop_parties(["dmv"])
    config.write_text(re.sub("http_listen.*\n", "", settings))
    try:
        federation.restart_stopped_parties()
        assert search_matches(federation, ANN, caller="dmv") and not is_listening()
    finally:
        config.write_text(settings)
        federation.stop_parties(["dmv"])


def test_every_party_gets_ports_of_its_own(tmp_path):
    def list_ports(agency):
        settings = AgencySettings.from_file(tmp_path / agency / scaffold.CONFIG_FILE)
        addresses = settings.listen, settings.health_listen, settings.http_listen
        return [int(address.partition("127.0.0.1:")[2]) for address in addresses if address]

    scaffold.create_federation(tmp_path, "resnet", ["dmv", "bank"], 7300)
    assert (list_ports("dmv"), list_ports("bank")) == ([7304, 7305, 7308], [7306, 7307, 7309])
    assert json.loads((tmp_path / "bank/client.json").read_text())["http"] == "https://127.0.0.1:7309"
    scaffold.add_agency(tmp_path, "library")
    assert list_ports("library") == [7310, 7311, 7312]

    for config in tmp_path.glob(f"*/{scaffold.CONFIG_FILE}"):  # The first release wrote no `http_listen`.
        config.write_text(re.sub("http_listen.*\n", "", config.read_text()))
    scaffold.add_agency(tmp_path, "port")
    assert (list_ports("library"), list_ports("port")) == ([7310, 7311], [7312, 7313, 7314])
