"""The HTTPS server, in front of a fake servicer that records its requests."""

import base64
import gzip
import json
import ssl
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection, HTTPException

import pytest
import structlog
from google.rpc.error_details_pb2 import ErrorInfo
from prometheus_client import REGISTRY

from fedid import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.common_pb2 import MODE_FACE, OUTCOME_NO_MATCH
from fedid_agency.api.http import body_codecs, connect_protocol
from fedid_agency.api.http.server import HttpServer
from fedid_cli.local import scaffold
from fedid_core import limits
from fedid_core.pki.certificates import CertificateAuthority
from fedid_core.transport.admission import AdmissionController
from fedid_core.transport.identity import PartyIdentity, PartyRole
from fedid_core.transport.tls import TlsDirectory
from tests.support.federation import wait_until
from tests.support.http_client import JSON_HEADERS, OPENAPI, NodeHttpClient, get_method_path

NODE, CLIENT = PartyIdentity(PartyRole.NODE, "dmv"), PartyIdentity(PartyRole.CLIENT, "dmv")
PRIVATE_TEXT = "Ruiz"
GZIP_JSON = JSON_HEADERS | {"Content-Encoding": "gzip"}
PHOTO = bytes(range(256)) * 2 + b"!"


class RecordingHttpNode:
    def __init__(self, directory):
        self.directory, self.ca = directory, CertificateAuthority(directory / "ca")
        self.ca.issue_certificate(NODE, directory / "tls")
        self.ca.issue_certificate(CLIENT, directory / "client")
        self.requests, self.error, self.can_respond = [], None, threading.Event()
        self.can_respond.set()
        self.address = f"127.0.0.1:{scaffold.find_free_port_range(1)}"
        self.admission = AdmissionController(lambda *_: None)
        self.server = HttpServer(self.address, self, self.admission, TlsDirectory(directory / "tls"))

    def create_client(self, **options):
        return NodeHttpClient(self.address, NODE.server_name, self.directory / "client", **options)

    def open_socket(self):
        client = self.create_client()
        client.connect()
        return client.sock

    def Search(self, request, context):
        self.requests.append(request)
        self.request_id = structlog.contextvars.get_contextvars()["request_id"]
        self.can_respond.wait()
        if self.error:
            raise self.error
        return pb.SearchResponse(answer=pb.Answer(outcome=OUTCOME_NO_MATCH))


@pytest.fixture
def node(tmp_path, caplog):
    with structlog.testing.capture_logs([structlog.contextvars.merge_contextvars]) as logs:
        node = RecordingHttpNode(tmp_path)
        node.logs = logs
        yield node
        node.can_respond.set()
        node.server.stop(0).wait()
    assert PRIVATE_TEXT not in f"{logs} {caplog.text}"


def list_log_events(node):
    return [line["event"] for line in node.logs]


def test_every_unary_rpc_has_a_route_and_is_documented():
    assert get_method_path("Verify") in connect_protocol.ROUTES
    assert get_method_path("BulkEnroll") not in connect_protocol.ROUTES
    assert set(OPENAPI["paths"]) == set(connect_protocol.ROUTES)
    assert all(path["post"]["description"] for path in OPENAPI["paths"].values())


def test_a_no_match_response_includes_match_false(node):
    status, body = node.create_client().call_method("Search")
    assert (status, body["answer"]["match"], body["answer"]["outcome"]) == (200, False, "OUTCOME_NO_MATCH")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(
    ("name", "mode", "photo"),
    [
        ("givenName", "MODE_FACE", base64.b64encode(PHOTO + b"!")),
        ("given_name", MODE_FACE, base64.urlsafe_b64encode(PHOTO + b"!").rstrip(b"=")),
        ("givenName", "MODE_FACE", base64.encodebytes(PHOTO + b"!").replace(b"\n", b"\r\n")),
    ],
)
def test_alternative_json_encodings_parse_to_the_same_request(node, encoding, name, mode, photo):
    person = {name: "José", "photo": photo.decode(), "address": None}
    text = json.dumps({"person": person, "options": {"mode": mode}, "agencies": ["dmv"]}, ensure_ascii=False)
    headers = {"Content-Type": f"application/json; charset={encoding}"}
    assert node.create_client().call_method("Search", text.encode(encoding), headers).status == 200
    person, options = pb.Person(given_name="José", photo=PHOTO + b"!"), pb.CheckOptions(mode=MODE_FACE)
    assert node.requests == [pb.SearchRequest(person=person, options=options, agencies=["dmv"])]


@pytest.mark.parametrize(
    ("body", "field", "expected_text"),
    [
        ({PRIVATE_TEXT: 1}, "", "The body has an unknown field. It takes: person, options, agencies"),
        ({"person": {"dob": PRIVATE_TEXT}}, "person", "dateOfBirth"),
        ({"person": PRIVATE_TEXT}, "person", "person must be an object"),
        ({"person": []}, "person", "an object"),
        ({"person": {"name": 7}}, "name", "person.name must be a string"),
        ({"person": {"name": f"{PRIVATE_TEXT}\ud800"}}, "name", "a string"),
        ({"person": {"givenName": PRIVATE_TEXT, "given_name": "A"}}, "given_name", "Keep one"),
        ({"person": {"photo": f"data:image/jpeg;base64,{PRIVATE_TEXT}"}}, "photo", "base64"),
        ({"person": {"photo": f"{PRIVATE_TEXT}.jpg"}}, "photo", "base64"),
        ({"person": {"photo": f"QQ=={PRIVATE_TEXT}"}}, "photo", "base64"),
        ({"person": {"photo": "QQQQQ"}}, "photo", "base64"),
        ({"options": {"mode": PRIVATE_TEXT}}, "mode", "MODE_BIOGRAPHIC"),
        ({"options": {"mode": True}}, "mode", "MODE_BIOGRAPHIC"),
        ({"options": {"mode": 99}}, "mode", "MODE_BIOGRAPHIC"),
        ({"options": {"review": "false"}}, "review", "true or false"),
        ({"agencies": PRIVATE_TEXT}, "agencies", "a list, each item a string"),
        ({"agencies": [None]}, "agencies", "a list"),
        ([PRIVATE_TEXT], "", "a JSON object"),
        (b"", "", "line 1, column 1"),
        (b'{"person": Ruiz}', "", "line 1, column 12"),
        (b'{"Ruiz": 1, "Ruiz": 2}', "", "twice"),
        ('{"person": {"name": "José Ruiz"}}'.encode("latin-1"), "", "UTF-8"),
        pytest.param(b"[" * 100_000, "", "nested", id="deep"),
    ],
)
def test_an_invalid_body_error_names_the_field_and_never_quotes_it(node, body, field, expected_text):
    status, error = node.create_client().call_method("Search", body)
    assert (status, error["reason"], error["field"]) == (400, "FIELD_INVALID", field)
    assert expected_text in error["message"] and PRIVATE_TEXT not in str(error)
    assert not node.requests


def test_a_oneof_takes_one_member():
    with pytest.raises(FedidError, match="not both"):
        body_codecs.CODECS_BY_CONTENT_TYPE[body_codecs.JSON_CONTENT_TYPE].parse_body(
            b'{"outcome": 1, "error": {}}', pb.BulkEnrollResponse()
        )


def test_binary_protobuf_is_supported(node):
    client, request = node.create_client(), pb.SearchRequest(agencies=["dmv"])
    headers = {"Content-Type": "application/proto"}
    client.request("POST", get_method_path("Search"), request.SerializeToString(), headers)
    assert pb.SearchResponse.FromString(client.getresponse().read()).answer.outcome == OUTCOME_NO_MATCH
    assert node.requests == [request]
    assert client.call_method("Search", b"\xff", headers).reason == "FIELD_INVALID"


@pytest.mark.parametrize("encoding", ["gzip", "GZIP"])
def test_a_gzip_body_equals_the_uncompressed_one(node, encoding):
    client, request = node.create_client(), pb.SearchRequest(agencies=["dmv"])
    headers = JSON_HEADERS | {"Content-Encoding": encoding}
    assert client.call_method("Search", gzip.compress(b'{"agencies": ["dmv"]}'), headers).status == 200
    headers["Content-Type"] = "application/proto"
    # Connect sends an empty message without compressing it.
    for body in (gzip.compress(request.SerializeToString()), b""):
        client.request("POST", get_method_path("Search"), body, headers)
        assert pb.SearchResponse.FromString(client.getresponse().read()).answer.outcome == OUTCOME_NO_MATCH
    assert node.requests == [request, request, pb.SearchRequest()]


@pytest.mark.parametrize(
    "body",
    [b"{}", gzip.compress(b"{}")[:-1], gzip.compress(b"{}")[:-8] + bytes(8), gzip.compress(b"{}") + b"x"],
    ids=["uncompressed", "truncated", "wrong checksum", "trailing data"],
)
def test_an_invalid_gzip_body_is_refused(node, body):
    status, error = node.create_client().call_method("Search", body, GZIP_JSON)
    assert (status, error["reason"]) == (400, "FIELD_INVALID") and "gzip" in error["message"]
    assert not node.requests


def test_decompression_stops_at_the_size_limit(node, monkeypatch):
    size_limit = 1 << 20
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", size_limit)
    at_limit, over_limit, far_over_limit = (
        gzip.compress(b"{}".ljust(size)) for size in (size_limit, size_limit + 1, 32 * size_limit)
    )
    client = node.create_client()
    assert client.call_method("Search", at_limit, GZIP_JSON).status == 200
    assert client.call_method("Search", over_limit, GZIP_JSON).reason == "LIMIT_EXCEEDED"
    tracemalloc.start()
    try:
        assert client.call_method("Search", far_over_limit, GZIP_JSON).reason == "LIMIT_EXCEEDED"
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < 8 * size_limit and len(node.requests) == 1


def test_every_reason_maps_to_a_connect_error(node):
    client, statuses = node.create_client(), {}
    for reason in Reason:
        node.error = FedidError(reason, "Do this.", "photo")
        statuses[reason], error = client.call_method("Search")
        fields = [error[key] for key in ("code", "message", "reason", "field", "retryable")]
        assert fields == [reason.code.name.lower(), "Do this.", reason.name, "photo", reason.retryable]
        detail = error["details"][0]
        assert detail["type"] == "google.rpc.ErrorInfo"
        assert ErrorInfo.FromString(base64.b64decode(detail["value"] + "==")).reason == reason.name
    sample_reasons = Reason.NO_FACE, Reason.POLICY_DENIED, Reason.QUOTA_EXCEEDED, Reason.PARTY_UNAVAILABLE
    assert [statuses[reason] for reason in sample_reasons] == [400, 403, 429, 503]


def test_an_unexpected_error_is_not_quoted(node):
    node.error = KeyError(PRIVATE_TEXT)
    status, error = node.create_client().call_method("Search")
    assert (status, error["reason"]) == (500, "INTERNAL") and PRIVATE_TEXT not in str(error)


@pytest.mark.parametrize(
    ("http_method", "path", "headers", "status"),
    [
        ("POST", f"/{PRIVATE_TEXT}", JSON_HEADERS, 404),
        ("POST", get_method_path("BulkEnroll"), JSON_HEADERS, 404),
        ("GET", get_method_path("Search"), JSON_HEADERS, 405),
        ("POST", get_method_path("Search"), {"Content-Type": f"text/{PRIVATE_TEXT}"}, 415),
        ("POST", get_method_path("Search"), JSON_HEADERS | {"Content-Encoding": "br"}, 415),
    ],
)
def test_an_unsupported_request_is_refused(node, http_method, path, headers, status):
    client = node.create_client()
    client.request(http_method, path, b"{}", headers)
    response = client.getresponse()
    error = json.load(response)
    assert (response.status, error["code"]) == (status, "unimplemented") and PRIVATE_TEXT not in str(error)


@pytest.mark.parametrize(
    "suffix", [f"{PRIVATE_TEXT} Ana\r\n\r\n", f"Transfer-Encoding: chunked\r\n\r\n{PRIVATE_TEXT}\r\n"]
)
def test_malformed_http_is_not_quoted(node, suffix):
    with node.open_socket() as connection:
        start = f"POST {get_method_path('Search')} HTTP/1.1\r\nHost: a\r\nContent-Type: application/json\r\n"
        connection.sendall(f"{start}{suffix}".encode())
        response_text = connection.makefile().read()
    assert " 400 " in response_text and "FIELD_INVALID" in response_text and PRIVATE_TEXT not in response_text


def test_an_oversized_request_is_refused_unread(node, monkeypatch):
    client = node.create_client()
    client.send_headers("Search", limits.MAX_MESSAGE_BYTES + 1)
    assert client.read_response("Search").reason == "LIMIT_EXCEEDED"
    too_many_values = b'{"agencies": [%b""]}' % (b'"",' * limits.MAX_JSON_VALUES)
    assert client.call_method("Search", too_many_values).reason == "LIMIT_EXCEEDED"
    monkeypatch.setattr(limits, "MAX_MESSAGE_BYTES", 1 << 20)
    client.request("POST", get_method_path("Search"), (b" " * (1 << 20) for _ in range(4)), JSON_HEADERS)
    assert client.read_response("Search").reason == "LIMIT_EXCEEDED"
    assert not node.requests


def test_expect_100_continue_gets_an_interim_response(node):
    client = node.create_client()
    client.send_headers("Search", 2, Expect="100-continue")
    assert client.sock.recv(100) == b"HTTP/1.1 100 Continue\r\n\r\n"
    client.send(b"{}")
    assert client.read_response("Search").status == 200


def test_a_stalled_request_times_out_but_a_slow_handler_does_not(node, monkeypatch):
    monkeypatch.setattr(limits, "IDLE_TIMEOUT_SECONDS", 0.5)
    node.can_respond.clear()
    waiting_client, stalled_in_body = node.create_client(), node.create_client()
    waiting_client.request("POST", get_method_path("Search"), b"{}", JSON_HEADERS)
    stalled_in_body.send_headers("Search", 2)
    with node.open_socket() as stalled_in_headers:
        stalled_in_headers.sendall(b"POST /")
        assert stalled_in_headers.recv(1) == b""
    assert stalled_in_body.read_response("Search").reason == "TIMED_OUT"
    node.can_respond.set()
    assert waiting_client.read_response("Search").status == 200


def test_http_and_grpc_calls_share_the_concurrency_limit(node, monkeypatch):
    monkeypatch.setattr(limits, "MAX_CALLS_PER_CALLER", 2)
    node.can_respond.clear()
    with node.admission.limit_concurrency(CLIENT):
        disconnecting_client = node.create_client()
        disconnecting_client.request("POST", get_method_path("Search"), b"{}", JSON_HEADERS)
        wait_until(lambda: node.requests)
        disconnecting_client.close()  # Its handler is still running, so it still counts.
        assert node.create_client().call_method("Search").reason == "OVERLOADED"
        node.can_respond.set()
        wait_until(lambda: node.create_client().call_method("Search").status == 200)


def test_a_client_disconnect_is_logged_as_cancelled(node):
    client = node.create_client()
    client.send_headers("Search", 2, Expect="100-continue")
    client.sock.recv(100)
    client.close()
    wait_until(lambda: "cancelled" in list_log_events(node), 10)
    assert "unexpected_error" not in list_log_events(node)


def test_a_request_id_is_accepted_only_if_it_is_a_uuid(node):
    node.create_client().call_method("Search", headers=JSON_HEADERS | {"X-Request-Id": "a" * 32})
    assert node.request_id == "a" * 32
    node.create_client().call_method("Search", headers=JSON_HEADERS | {"X-Request-Id": PRIVATE_TEXT})
    assert node.request_id not in ("a" * 32, PRIVATE_TEXT)


def test_search_incomplete_is_logged_and_counted_as_an_answer(node):
    def get_call_count():
        return REGISTRY.get_sample_value("fedid_rpc_seconds_count", {"method": "Search"}) or 0

    before, node.error = get_call_count(), FedidError(Reason.SEARCH_INCOMPLETE, "Some have no photo.")
    assert node.create_client().call_method("Search").reason == "SEARCH_INCOMPLETE"
    assert (list_log_events(node)[-1], get_call_count()) == ("answered", before + 1)


def test_a_client_without_a_certificate_is_rejected(node):
    for connection in (node.create_client(certificate=False), HTTPConnection(node.address)):
        with pytest.raises((OSError, HTTPException)):
            connection.request("POST", get_method_path("Search"), b"{}", JSON_HEADERS)
            connection.getresponse()
    assert not node.requests


def test_a_new_certificate_and_a_new_ca_apply_without_a_restart(node, tmp_path):
    def fetch_certificate():
        with node.open_socket() as connection:
            return ssl.DER_cert_to_PEM_cert(connection.getpeercert(binary_form=True))

    old_certificate, certificate = fetch_certificate(), tmp_path / "tls/tls.crt"
    (tmp_path / "tls/tls.key").write_bytes((tmp_path / "client/tls.key").read_bytes())
    assert fetch_certificate() == old_certificate  # The new key has no matching certificate yet.
    node.ca.issue_certificate(NODE, tmp_path / "tls")
    assert fetch_certificate() == certificate.read_text() != old_certificate

    other_ca = CertificateAuthority(tmp_path / "other")
    other_ca.issue_certificate(NODE, tmp_path / "tls")
    (tmp_path / "client/ca.crt").write_bytes((tmp_path / "other/ca.crt").read_bytes())
    with pytest.raises(OSError):
        node.create_client().call_method("Search")
    other_ca.issue_certificate(CLIENT, tmp_path / "client")
    assert node.create_client().call_method("Search").status == 200


def test_stop_drains_active_calls_and_rejects_new_ones(node):
    idle_client, uploading_client = node.create_client(), node.create_client()
    idle_client.call_method("Search")
    node.can_respond.clear()
    uploading_client.send_headers("Search", 2, Expect="100-continue")
    uploading_client.sock.recv(100)
    with ThreadPoolExecutor() as threads:
        pending_response = threads.submit(node.create_client().call_method, "Search")
        wait_until(lambda: len(node.requests) == 2)
        stopped = node.server.stop(60)
        try:
            assert idle_client.call_method("Search").reason == "PARTY_UNAVAILABLE"
            with pytest.raises(ConnectionRefusedError):
                node.open_socket()
            uploading_client.send(b"{}")
            assert not stopped.is_set()
        finally:
            node.can_respond.set()
        assert pending_response.result().status == uploading_client.read_response("Search").status == 200
    assert stopped.wait(30)


def test_the_error_for_a_port_in_use_names_the_address(node):
    with pytest.raises(FedidError, match=f"{node.address}.*in use"):
        HttpServer(node.address, node, node.admission, TlsDirectory(node.directory / "tls"))
