"""One record's statuses on real ciphertexts, over gRPC and HTTP."""

import itertools
import json
import time
import uuid

import pytest
from google.protobuf import json_format

from fedid import Result
from fedid.receipts import read_public_key, verify_receipt, verify_recheck_receipt
from fedid.v1 import agency_pb2 as pb
from fedid.v1.agency_pb2_grpc import AgencyServiceStub
from fedid.v1.common_pb2 import MODE_ALIAS
from fedid_cli.demo import sample_people
from tests.support.http_client import NodeHttpClient
from tests.support.people import BEN
from tests.support.record_statuses import build_record, enroll_records, list_lifecycle_steps

pytestmark = pytest.mark.slow


class DualTransportClient:
    """Calls the dmv's node over both transports, which take turns to be first."""

    def __init__(self, federation):
        settings = json.loads((federation.directory / "dmv/client.json").read_text())
        self._http = NodeHttpClient(
            settings["http"], settings["server_name"], federation.directory / "dmv/client"
        )
        self._stub = AgencyServiceStub(federation.open_channel("dmv", "dmv/client"))
        self._orders = itertools.cycle([(self.call_grpc, self.call_http), (self.call_http, self.call_grpc)])

    def call_grpc(self, method, request):
        return getattr(self._stub, method)(request)

    def call_http(self, method, request):
        self._http.close()  # The node closes a connection that idles during a long check.
        response = self._http.call_method(method, json_format.MessageToDict(request))
        assert response.status == 200, response.body
        return json_format.ParseDict(response.body, getattr(pb, f"{method}Response")())

    def run_check(self, method, request):
        """Return the response. The second transport repeats the idempotency key, which costs no CKKS."""
        request.options.idempotency_key = uuid.uuid4().hex
        first_response, second_response = (call(method, request) for call in next(self._orders))
        assert first_response == second_response
        return first_response


def build_verify_request(person, number):
    options = pb.CheckOptions(purpose="kyc", review=True, findings=True)
    return pb.VerifyRequest(person=person, options=options, agency="dmv", document_number=number)


def test_a_record_goes_from_valid_to_deleted(federation):
    enroll_records(
        federation, build_record("key-1", sample_people.build_record(3).person, numbers=["S87457446"])
    )
    client, person, first_receipt = DualTransportClient(federation), sample_people.build_person(3), None
    alias = sample_people.build_person(3, name=BEN.name, address=BEN.address, date_of_birth=BEN.date_of_birth)
    authority_key = read_public_key(federation.directory / "authority.pub")
    for (changes, expected_status), write in zip(
        list_lifecycle_steps(time.time()), itertools.cycle([client.call_grpc, client.call_http])
    ):
        if exists := changes is not None:
            write("Enroll", pb.EnrollRequest(record=build_record("key-1", **changes)))
        else:
            write("Delete", pb.DeleteRequest(ids=["key-1"]))
        answer = client.run_check("Verify", build_verify_request(person, "s874-57-446")).answer
        result, first_receipt = Result.from_receipt(answer.receipt), first_receipt or answer.receipt
        assert result.outcome == (
            "match" if expected_status == "valid" else "review" if exists else "no_match"
        )
        assert result.record_status == (expected_status if exists else "withheld")
        assert result.findings["face"] == ("agrees" if exists else "differs")
        statement = verify_receipt(answer.receipt, authority_key)
        assert statement["findings"] == result.findings and answer.match == result.match
        search = pb.SearchRequest(person=person, options=pb.CheckOptions(purpose="kyc"))
        assert client.run_check("Search", search).answer.match == exists
        identify = pb.IdentifyRequest(person=alias, options=pb.CheckOptions(purpose="fraud", mode=MODE_ALIAS))
        assert client.run_check("Identify", identify).answer.match == exists
        for call in (client.call_grpc, client.call_http):
            (item,) = call("Recheck", pb.RecheckRequest(purpose="kyc", receipts=[first_receipt])).items
            assert verify_recheck_receipt(item.receipt, authority_key)["record_status"] == expected_status


def test_a_stranger_gets_the_same_bytes_for_a_valid_a_deceased_and_an_unknown_record(federation):
    person = sample_people.build_record(3).person
    enroll_records(
        federation,
        build_record("a", person, numbers=["N1"]),
        build_record("b", person, "deceased", numbers=["N2"]),
    )
    stranger = sample_people.build_person(
        3,
        face_number=sample_people.NONMATED_FACE,
        name=BEN.name,
        address=BEN.address,
        date_of_birth=BEN.date_of_birth,
    )
    client, observations = DualTransportClient(federation), set()
    for number in ("N1", "N2", "N3"):
        response = client.run_check("Verify", build_verify_request(stranger, number))
        result = Result.from_receipt(response.answer.receipt)
        assert (result.outcome, result.record_status) == ("no_match", "withheld")
        observations.add(
            (str(result.findings), response.ByteSize(), len(json_format.MessageToJson(response)))
        )
    assert len(observations) == 1
