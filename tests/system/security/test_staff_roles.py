"""Calls every RPC of a real node with every role, over gRPC and over HTTP."""

import json
import queue
import re
from pathlib import Path

import grpc
import pytest
from google.protobuf.message_factory import GetMessageClass

from fedid import FedidError, Reason
from fedid.v1 import agency_pb2 as pb
from fedid.v1.agency_pb2_grpc import AgencyServiceStub
from fedid.v1.common_pb2 import MODE_ALIAS, MODE_IMPOSTOR
from fedid_agency.api.http.connect_protocol import ROUTES, SERVICE_DESCRIPTOR
from tests.support.federation import TIMEOUT_SECONDS
from tests.support.http_client import JSON_HEADERS, NodeHttpClient
from tests.support.people import ANN, BEN, BIOGRAPHIC_OPTIONS, assert_raises_reason, enroll_people
from tests.support.staff import add_staff_member

pytestmark = pytest.mark.slow

ROLES = ("clerk", "registrar", "investigator", "auditor")
# The agency's client certificate may call every RPC. A new RPC needs a row here.
ALLOWED_ROLES = {
    "Enroll": {"registrar"},
    "BulkEnroll": {"registrar"},
    "Delete": {"registrar"},
    "ListRecords": {"registrar", "investigator", "auditor"},
    "FindDuplicates": {"investigator"},
    "ListCases": {"investigator", "auditor"},
    "GetCase": {"investigator", "auditor"},
    "CloseCase": {"investigator"},
    "ReopenCase": {"investigator"},
    "ReplyToCase": {"investigator"},
    "DisputeCheck": {"clerk", "registrar", "investigator"},
    "Verify": {"clerk", "registrar", "investigator"},
    "Search": {"clerk", "registrar", "investigator"},
    "Identify": {"clerk", "registrar", "investigator"},
    "Reconcile": {"clerk", "registrar", "investigator"},
    "Recheck": {"clerk", "registrar", "investigator"},
    "Resolve": set(ROLES),
    "ListChecks": {"investigator", "auditor"},
    "ListActivity": {"investigator", "auditor"},
    "ListStaff": {"auditor"},
    "AddStaff": set(),
    "RemoveStaff": set(),
    "Recover": set(),
    "GetStatus": set(ROLES),
    "GetCaller": set(ROLES),
}
HTTP_METHODS = [method.name for method in ROUTES.values()]
UNEXPECTED_REASONS = {"INTERNAL", "UNAUTHENTICATED", "PARTY_UNAVAILABLE", "CONFIG_INVALID"}


class NodeCaller:
    """One open connection to each of the node's ports."""

    def __init__(self, federation, tls_directory, headers=()):
        settings = json.loads((federation.directory / "dmv/client.json").read_text())
        self.channel, self.headers = federation.open_channel("dmv", tls_directory), dict(headers)
        self.http = NodeHttpClient(settings["http"], settings["server_name"], tls_directory)

    def get_grpc_reason(self, method_name, request=None):
        method = SERVICE_DESCRIPTOR.methods_by_name[method_name]
        request = request or GetMessageClass(method.input_type)()
        try:
            response = getattr(AgencyServiceStub(self.channel), method_name)(
                iter([request]) if method.client_streaming else request, metadata=list(self.headers.items())
            )
            if method.server_streaming:
                list(response)
        except grpc.RpcError as error:
            return FedidError.from_rpc(error, "the node").reason.name
        return None

    def get_http_reason(self, method_name, body=b"{}"):
        return self.http.call_method(method_name, body, JSON_HEADERS | self.headers).reason


@pytest.fixture
def create_member(federation, tmp_path):
    def create_member(name, role):
        client = add_staff_member(federation, tmp_path / name, name, role, timeout=TIMEOUT_SECONDS)
        return client, NodeCaller(federation, tmp_path / name / "client")

    yield create_member
    federation.restart_stopped_parties()
    with federation.create_client("dmv") as dmv:
        for member in dmv.list_staff():
            dmv.remove_staff(member.name)


def test_the_table_and_the_manual_list_every_rpc():
    assert set(ALLOWED_ROLES) == set(SERVICE_DESCRIPTOR.methods_by_name)
    manual = (Path(__file__).parents[3] / "docs/staff.md").read_text()
    documented_roles = {
        method: {role for role, cell in zip(ROLES, cells, strict=True) if cell.strip() == "yes"}
        for methods, *cells in re.findall(r"^\| (`[A-Z].*?)" + r"\|( yes | no )" * 4, manual, re.MULTILINE)
        for method in re.findall(r"`(\w+)`", methods)
    }
    assert documented_roles == ALLOWED_ROLES


@pytest.mark.parametrize("role", ROLES)
def test_a_role_may_call_exactly_its_rpcs(federation, create_member, role):
    client, member = create_member("Ana", role)
    headers = {"fedid-actor": "Jos%C3%A9", "fedid-roles": role}
    represented_person = NodeCaller(federation, federation.directory / "dmv/client", headers)
    expected_methods = {method for method, roles in ALLOWED_ROLES.items() if role in roles}
    assert set(client.get_caller().methods) == expected_methods

    for caller in (member, represented_person):
        for get_reason, methods in (
            (caller.get_grpc_reason, ALLOWED_ROLES),
            (caller.get_http_reason, HTTP_METHODS),
        ):
            reasons = {method: get_reason(method) for method in methods}
            allowed_methods = {method for method, reason in reasons.items() if reason != "ROLE_DENIED"}
            assert allowed_methods == expected_methods.intersection(methods)
            assert not UNEXPECTED_REASONS.intersection(reasons.values()), reasons

        for mode in (MODE_ALIAS, MODE_IMPOSTOR):
            for method in ("Verify", "Search", "Identify", "Reconcile"):
                request = getattr(pb, f"{method}Request")(options=pb.CheckOptions(mode=mode))
                reasons = [caller.get_grpc_reason(method, request)]
                if method in HTTP_METHODS:
                    reasons.append(caller.get_http_reason(method, {"options": {"mode": mode}}))
                assert {reason == "ROLE_DENIED" for reason in reasons} == {role != "investigator"}, method


def test_a_removed_member_is_refused_on_open_connections_and_streams(federation, create_member):
    _, member = create_member("Ana", "registrar")
    requests = queue.Queue()
    responses = AgencyServiceStub(member.channel).BulkEnroll(iter(requests.get, None))
    requests.put(
        pb.BulkEnrollRequest(record=pb.Record(id="a", person=ANN), options=pb.EnrollOptions(dry_run=True))
    )
    assert next(responses).id == "a"

    assert member.get_http_reason("GetCaller") is None
    open_socket = member.http.sock
    with federation.create_client("dmv") as dmv:
        dmv.remove_staff("ana")
    assert member.http.sock is open_socket is not None
    assert member.get_http_reason("GetCaller") == "UNAUTHENTICATED"
    requests.put(pb.BulkEnrollRequest(record=pb.Record(id="b", person=BEN)))
    requests.put(None)
    with pytest.raises(grpc.RpcError) as raised:
        next(responses)
    assert raised.value.code() is grpc.StatusCode.UNAUTHENTICATED
    assert federation.list_record_ids("dmv") == set()
    assert {member.get_grpc_reason(method) for method in ALLOWED_ROLES} == {"UNAUTHENTICATED"}
    assert {member.get_http_reason(method) for method in HTTP_METHODS} == {"UNAUTHENTICATED"}


def test_a_members_name_and_certificate_are_known_only_to_their_node(federation, create_member, tmp_path):
    name = "Quilliam"
    client, member = create_member(name, "clerk")
    enroll_people(federation, "dmv", a=ANN)
    receipt_id = client.verify(ANN, agency="dmv", id="a", **BIOGRAPHIC_OPTIONS).receipt_id

    auditor = NodeCaller(
        federation, federation.directory / "dmv/client", {"fedid-actor": "Bo", "fedid-roles": "auditor"}
    )
    body = auditor.http.call_method(
        "ListChecks", {"filter": {"made": True}, "pageSize": 1000}, JSON_HEADERS | auditor.headers
    ).body
    assert {check["receiptId"]: check["actor"] for check in body["checks"]}[receipt_id] == name
    assert auditor.http.call_method("ListRecords").body["records"][0]["id"] == "a"

    for party in ("authority", "matcher", "bank"):
        with (
            federation.open_channel(party, tmp_path / name / "client") as channel,
            pytest.raises(grpc.RpcError) as raised,
        ):
            channel.unary_unary("/grpc.health.v1.Health/Check")(b"", timeout=TIMEOUT_SECONDS)
        assert raised.value.code() is grpc.StatusCode.UNAVAILABLE, party
    for path in federation.directory.rglob("*"):
        if path.is_file() and path.stat().st_size < 8 << 20 and "epochs" not in path.parts:
            assert name.encode() not in read_existing_file(path), path

    member.headers = {"fedid-actor": "The%20Commissioner", "fedid-roles": "registrar"}
    assert member.get_grpc_reason("Delete") == member.get_http_reason("GetCaller") == "ROLE_DENIED"
    with assert_raises_reason(Reason.ROLE_DENIED):
        client.delete(["a"])


def read_existing_file(path):
    """Return no bytes for a temporary file that its party has removed meanwhile."""
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""
