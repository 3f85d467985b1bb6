"""A fake agency node that serves real mutual TLS, and supports fault injection."""

import datetime
import json
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import grpc
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from grpc_status import rpc_status

from fedid import FedidError, Mode, Reason, Reference
from fedid.v1 import agency_pb2 as pb
from fedid.v1 import agency_pb2_grpc
from fedid.v1.common_pb2 import AuditedCheck, Receipt, Signed

RECEIPT_PAYLOAD = Receipt(id="receipt").SerializeToString()
SERVER_NAME = "dmv.node.fedid"
NO_FACE_PHOTO = b"a photo of a wall"


class FakeNode(agency_pb2_grpc.AgencyServiceServicer):
    """Two people match if their names are equal."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.records: dict[str, pb.Person] = {}
        self.requests: list = []
        # Maps the index of a request or streamed item to an error to return, or a function to call first.
        self.faults: dict[int, Reason | Callable[[], object]] = {}

    def _record_request(self, request: object, context: grpc.ServicerContext) -> None:
        self.requests.append(request)
        fault = self.faults.get(len(self.requests) - 1)
        if isinstance(fault, Reason):
            context.abort_with_status(rpc_status.to_status(FedidError(fault, "As planned.", "x").to_status()))
        elif fault:
            fault()

    def _store_record(self, record: pb.Record) -> int:
        previous, self.records[record.id] = self.records.get(record.id), record.person
        if previous is None:
            return pb.ENROLL_OUTCOME_CREATED
        return pb.ENROLL_OUTCOME_UNCHANGED if previous == record.person else pb.ENROLL_OUTCOME_UPDATED

    def _find_matching_ids(self, person: pb.Person) -> list[str]:
        return [record_id for record_id, enrolled in self.records.items() if enrolled.name == person.name]

    def _build_answer(self, match: object, options: pb.CheckOptions) -> pb.Answer:
        receipt = Signed(payload=RECEIPT_PAYLOAD, signature=b"signature")
        mode = options.mode or Mode.MODE_SCORE
        return pb.Answer(match=bool(match), mode=mode, receipt_id=f"r{len(self.requests)}", receipt=receipt)

    def Enroll(self, request, context):
        self._record_request(request, context)
        return pb.EnrollResponse(outcome=self._store_record(request.record))

    def BulkEnroll(self, requests, context):
        for request in requests:
            self._record_request(request, context)
            record = request.record
            if record.person.photo == NO_FACE_PHOTO:
                yield pb.BulkEnrollResponse(id=record.id, error=_build_no_face_error())
            else:
                yield pb.BulkEnrollResponse(id=record.id, outcome=self._store_record(record))

    def ListRecords(self, request, context):
        for record_id, person in self.records.items():
            yield pb.ListRecordsResponse(records=[{"id": record_id, "has_photo": bool(person.photo)}])

    def Delete(self, request, context):
        self._record_request(request, context)
        return pb.DeleteResponse(
            deleted=[self.records.pop(record_id, None) is not None for record_id in request.ids]
        )

    def Verify(self, request, context):
        self._record_request(request, context)
        return pb.VerifyResponse(
            answer=self._build_answer(request.id in self._find_matching_ids(request.person), request.options)
        )

    def Search(self, request, context):
        self._record_request(request, context)
        return pb.SearchResponse(
            answer=self._build_answer(self._find_matching_ids(request.person), request.options)
        )

    def Identify(self, request, context):
        self._record_request(request, context)
        references = [
            Reference(agency="dmv", token=f"t{record_id}")
            for record_id in self._find_matching_ids(request.person)
        ]
        return pb.IdentifyResponse(
            answer=self._build_answer(references, request.options), references=references
        )

    def Resolve(self, request, context):
        self._record_request(request, context)
        ids = [reference.token[1:] for reference in request.references]
        return pb.ResolveResponse(ids=[record_id if record_id in self.records else "" for record_id in ids])

    def Reconcile(self, requests, context):
        for request in requests:
            self._record_request(request, context)
            record = request.record
            if record.person.photo == NO_FACE_PHOTO:
                yield pb.ReconcileResponse(id=record.id, error=_build_no_face_error())
                continue
            matches = self._find_matching_ids(record.person)
            other_ids = [
                record_id for record_id in matches if record_id != record.id or request.include_own_record
            ]
            duplicates = other_ids if request.agencies == ["dmv"] and not request.include_own_record else []
            answer = self._build_answer(other_ids, request.options)
            yield pb.ReconcileResponse(id=record.id, answer=answer, duplicate_ids=duplicates)

    def ListChecks(self, request, context):
        for second in range(request.since, 5):
            self._record_request(request, context)
            yield pb.ListChecksResponse(check=AuditedCheck(decided_at=second))

    def Recheck(self, request, context):
        self._record_request(request, context)
        refused, deceased = (
            {"error": {"reason": "RECEIPT_NOT_RECHECKABLE"}},
            {"record_status": "RECORD_STATUS_DECEASED"},
        )
        return pb.RecheckResponse(
            items=[refused if receipt.payload == b"0" else deceased for receipt in request.receipts]
        )

    def ListActivity(self, request, context):
        self._record_request(request, context)
        number = int(request.page_token or 3)
        return pb.ListActivityResponse(entries=[{"number": number}], next_page_token=str(number - 1 or ""))

    def GetCaller(self, request, context):
        values = [value for key, value in context.invocation_metadata() if key.startswith("fedid-")]
        return pb.GetCallerResponse(name=" ".join(values))

    def Recover(self, request, context):
        return pb.RecoverResponse(dropped=2, missing=3)

    def GetStatus(self, request, context):
        return pb.GetStatusResponse(agency="dmv")


def _build_no_face_error() -> pb.ItemError:
    return pb.ItemError(reason="NO_FACE", message="No face.", field="photo")


def create_self_signed_certificate(name: str) -> tuple[bytes, bytes]:
    """Return a private key and a self-signed certificate, both in PEM."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    subject, day = x509.Name.from_rfc4514_string(f"CN={name}"), datetime.timedelta(days=1)
    builder = x509.CertificateBuilder(subject, subject, key.public_key(), 1, now - day, now + day)
    builder = builder.add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), critical=False)
    pem = serialization.Encoding.PEM
    private_key_pem = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return private_key_pem, builder.sign(key, hashes.SHA256()).public_bytes(pem)


@pytest.fixture
def node(tmp_path: Path) -> Iterator[FakeNode]:
    fake = FakeNode(tmp_path / "dmv")
    (server_key, server_certificate), (key, certificate) = (
        create_self_signed_certificate(SERVER_NAME),
        create_self_signed_certificate("client"),
    )
    fake.server = grpc.server(ThreadPoolExecutor(4), options=[("grpc.max_receive_message_length", 64 << 20)])
    agency_pb2_grpc.add_AgencyServiceServicer_to_server(fake, fake.server)
    credentials = grpc.ssl_server_credentials([(server_key, server_certificate)], certificate, True)
    port = fake.server.add_secure_port("127.0.0.1:0", credentials)
    (fake.directory / "client").mkdir(parents=True)
    settings = {"target": f"127.0.0.1:{port}", "server_name": SERVER_NAME}
    (fake.directory / "client.json").write_text(json.dumps(settings))
    for name, pem in {"ca.crt": server_certificate, "tls.crt": certificate, "tls.key": key}.items():
        (fake.directory / "client" / name).write_bytes(pem)
    fake.server.start()
    yield fake
    fake.server.stop(None).wait()
