"""Runs the same tests against `Client` and `AsyncClient`."""

import asyncio
import inspect
import json
import threading
import time
from collections.abc import AsyncIterator, Callable, Iterator
from pathlib import Path

import pytest

from fedid import AsyncClient, Client, EnrollOutcome, FedidError, Mode, Person, Reason, ReconcileRow, Record
from fedid.client import calls, operations
from fedid.v1.agency_pb2_grpc import GRPC_GENERATED_VERSION
from fedid.v1.common_pb2 import Signed
from fedid_core.limits import MAX_MESSAGE_BYTES, MAX_PHOTO_BYTES
from tests.support.fake_node import NO_FACE_PHOTO, RECEIPT_PAYLOAD, FakeNode, create_self_signed_certificate

ANA, BEN = Person(name="Ana Ruiz"), Person(name="Ben Okafor")


class BlockingAdapter:
    """Adapts an `AsyncClient` to the interface of `Client`."""

    def __init__(self, client: AsyncClient, loop: asyncio.AbstractEventLoop | None = None) -> None:
        self.client, self.loop = client, loop or asyncio.new_event_loop()

    def __getattr__(self, name: str) -> Callable:
        def call_method(*args: object, **kwargs: object) -> object:
            pending = getattr(self.client, name)(*args, **kwargs)
            return (
                self.loop.run_until_complete(pending)
                if inspect.iscoroutine(pending)
                else self.iterate_items(pending)
            )

        return call_method

    def iterate_items(self, items: AsyncIterator) -> Iterator:
        while (item := self.loop.run_until_complete(anext(items, None))) is not None:
            yield item


@pytest.fixture(params=["sync", "asyncio"])
def connect(
    request: pytest.FixtureRequest, node: FakeNode, monkeypatch: pytest.MonkeyPatch
) -> Iterator[Callable]:
    monkeypatch.setattr(calls, "INITIAL_BACKOFF_SECONDS", 0.01)
    monkeypatch.setattr(calls, "UNAVAILABLE_RETRY_TIMEOUT_SECONDS", 0.3)
    clients = []

    def connect(**options: float) -> Client | BlockingAdapter:
        if request.param == "sync":
            clients.append(Client.from_folder(node.directory, **options))
        else:
            clients.append(BlockingAdapter(AsyncClient.from_folder(node.directory, **options)))
        return clients[-1]

    yield connect
    for client in clients:
        client.close()
        if isinstance(client, BlockingAdapter):
            client.loop.close()


@pytest.fixture
def client(connect: Callable) -> Client:
    return connect()


def get_error_reason(call: Callable[[], object]) -> Reason:
    with pytest.raises(FedidError) as error_info:
        call()
    return error_info.value.reason


def generate_records(count: int, photo: bytes = b"") -> Iterator[Record]:
    return (Record(id=str(n), person=Person(name=f"Person {n}", photo=photo)) for n in range(count))


def test_enroll_verify_resolve_and_delete(client: Client) -> None:
    assert client.enroll(Record(id="7", person=ANA)) == EnrollOutcome.ENROLL_OUTCOME_CREATED
    assert client.verify(ANA, agency="dmv", id="7", purpose="kyc")
    assert client.resolve(client.identify(ANA, purpose="kyc").references) == ["7"]
    assert client.delete(["7", "8"]) == [True, False]
    assert (client.status().agency, client.recover().missing) == ("dmv", 3)


def test_no_match_is_false(client: Client) -> None:
    assert not client.search(BEN, purpose="kyc")
    assert not client.identify(BEN, purpose="kyc")
    assert not client.verify(BEN, agency="dmv", id="7", purpose="kyc")


@pytest.mark.parametrize("mode", ["face", Mode.MODE_FACE])
def test_check_options_are_sent(client: Client, node: FakeNode, mode: str) -> None:
    result = client.search(
        ANA,
        purpose="kyc",
        agencies=["dmv"],
        mode=mode,
        photos_only=True,
        consent_reference="c",
        idempotency_key="k",
    )
    [request] = node.requests
    assert (result.mode, result.receipt.payload, request.agencies) == (
        Mode.MODE_FACE,
        RECEIPT_PAYLOAD,
        ["dmv"],
    )
    assert [value for _, value in request.options.ListFields()] == ["kyc", Mode.MODE_FACE, "c", "k", True]


def test_a_string_argument_is_not_split_into_characters(client: Client, node: FakeNode) -> None:
    client.delete("123")
    client.search(ANA, purpose="kyc", agencies="dmv")
    assert (node.requests[0].ids, node.requests[1].agencies) == (["123"], ["dmv"])


def test_retries_reuse_the_idempotency_key_and_a_new_check_does_not(client: Client, node: FakeNode) -> None:
    node.faults = {0: Reason.OVERLOADED, 1: Reason.EPOCH_CHANGED}
    client.search(ANA, purpose="kyc")
    client.search(ANA, purpose="kyc")
    first, second, third, other = (request.options.idempotency_key for request in node.requests)
    assert first == second == third != other


def test_a_refusal_is_not_retried(client: Client, node: FakeNode) -> None:
    node.faults = {0: Reason.QUOTA_EXCEEDED}
    with pytest.raises(FedidError, match="As planned") as error_info:
        client.search(ANA, purpose="kyc")
    assert (error_info.value.reason, error_info.value.field, len(node.requests)) == (
        Reason.QUOTA_EXCEEDED,
        "x",
        1,
    )


def test_an_expired_deadline_raises_timed_out(connect: Callable, node: FakeNode) -> None:
    release = threading.Event()
    node.faults = {0: release.wait}
    try:
        assert get_error_reason(lambda: connect(timeout=0.3).search(ANA, purpose="kyc")) is Reason.TIMED_OUT
    finally:
        release.set()


def test_a_stopped_node_raises_party_unavailable(client: Client, node: FakeNode) -> None:
    node.server.stop(None).wait()
    start_time = time.monotonic()
    assert get_error_reason(client.status) is Reason.PARTY_UNAVAILABLE
    assert get_error_reason(lambda: list(client.bulk_enroll(generate_records(2)))) is Reason.PARTY_UNAVAILABLE
    assert time.monotonic() - start_time < 5


def test_a_server_name_mismatch_sends_no_request(connect: Callable, node: FakeNode) -> None:
    settings = node.directory / "client.json"
    settings.write_text(json.dumps(json.loads(settings.read_text()) | {"server_name": "bank.node.fedid"}))
    assert get_error_reason(lambda: connect().search(ANA, purpose="kyc")) is Reason.PARTY_UNAVAILABLE
    assert not node.requests


def test_an_untrusted_server_certificate_sends_no_request(connect: Callable, node: FakeNode) -> None:
    (node.directory / "client/ca.crt").write_bytes(create_self_signed_certificate("another")[1])
    assert get_error_reason(lambda: connect().search(ANA, purpose="kyc")) is Reason.PARTY_UNAVAILABLE
    assert not node.requests


@pytest.mark.parametrize(
    ("name", "content"),
    [("client.json", "["), ("client.json", "{}"), ("client/ca.crt", ""), ("client/tls.key", None)],
)
def test_an_invalid_client_directory_raises_config_invalid(
    node: FakeNode, name: str, content: str | None
) -> None:
    (node.directory / name).unlink()
    if content is not None:
        (node.directory / name).write_text(content)
    assert get_error_reason(lambda: Client.from_folder(node.directory)) is Reason.CONFIG_INVALID


def test_invalid_arguments_raise_fedid_error(client: Client) -> None:
    assert get_error_reason(lambda: client.search(ANA, purpose="kyc", mode="voice")) is Reason.FIELD_INVALID
    assert get_error_reason(lambda: client.delete([7])) is Reason.FIELD_INVALID
    assert get_error_reason(lambda: list(client.bulk_enroll([ANA]))) is Reason.FIELD_INVALID
    client.close()
    assert get_error_reason(client.status) is Reason.CONFIG_INVALID


def test_photo_and_message_size_limits(client: Client, node: FakeNode) -> None:
    client.search(Person(name="A", photo=bytes(MAX_PHOTO_BYTES)), purpose="kyc")
    assert len(node.requests[0].person.photo) == MAX_PHOTO_BYTES
    too_large = Person(name="A", photo=bytes(MAX_MESSAGE_BYTES))
    assert get_error_reason(lambda: client.search(too_large, purpose="kyc")) is Reason.LIMIT_EXCEEDED


def test_an_interrupted_stream_resumes_at_the_first_pending_request(client: Client, node: FakeNode) -> None:
    node.faults = {100: Reason.PARTY_UNAVAILABLE, 290: Reason.EPOCH_CHANGED}
    assert [response.id for response in client.bulk_enroll(generate_records(300))] == [
        str(n) for n in range(300)
    ]
    assert len(node.requests) == 302


def test_an_error_during_upload_keeps_its_reason(client: Client, node: FakeNode) -> None:
    node.faults = dict.fromkeys(range(60), Reason.NODE_BEHIND)
    assert (
        get_error_reason(lambda: list(client.bulk_enroll(generate_records(60, bytes(1 << 20)))))
        is Reason.NODE_BEHIND
    )


def test_records_are_read_a_batch_at_a_time(client: Client) -> None:
    record_source = generate_records(1000)
    next(client.bulk_enroll(record_source))
    assert next(record_source).id == "256"


def test_a_failing_source_raises_its_own_error(client: Client) -> None:
    with pytest.raises(ZeroDivisionError):
        list(client.bulk_enroll(Record(id=str(1 // n)) for n in (1, 0)))


def test_an_interrupted_listing_yields_no_duplicates(client: Client, node: FakeNode) -> None:
    node.faults = {2: Reason.PARTY_UNAVAILABLE}
    assert [check.decided_at for check in client.list_checks(since=1)] == [1, 2, 3, 4]


def test_a_reconcile_error_raises_instead_of_being_false(client: Client, node: FakeNode) -> None:
    node.records["7"] = ANA
    rows = [
        Record(id=id, person=person)
        for id, person in zip("abc", (ANA, BEN, Person(photo=NO_FACE_PHOTO)), strict=True)
    ]
    ana, ben, faceless = client.reconcile(rows, purpose="kyc", agencies=["dmv"])
    assert (bool(ana), ana.duplicate_ids, bool(ben)) == (True, ("7",), False)
    assert faceless.error.reason is get_error_reason(lambda: bool(faceless)) is Reason.NO_FACE


def test_reconcile_idempotency_keys_depend_on_the_run_key_and_the_record(
    client: Client, node: FakeNode
) -> None:
    for key in ("monday", "monday", "tuesday"):
        list(client.reconcile(generate_records(2), purpose="kyc", idempotency_key=key))
    keys = [request.options.idempotency_key for request in node.requests]
    assert keys[:2] == keys[2:4]
    assert len(set(keys)) == 4


def test_async_client_accepts_an_async_iterable(node: FakeNode) -> None:
    async def generate_records_async() -> AsyncIterator[Record]:
        for record in generate_records(3):
            yield record

    async def enroll_records() -> list[str]:
        async with AsyncClient.from_folder(node.directory) as client:
            return [response.id async for response in client.bulk_enroll(generate_records_async())]

    assert asyncio.run(enroll_records()) == ["0", "1", "2"]


def test_dependency_lower_bounds_match_the_generated_stubs() -> None:
    protos = Path(__file__).parents[3] / "protos"
    protobuf = (protos / "fedid/v1/agency_pb2.py").read_text().split("Python Version: ")[1].split()[0]
    declared = (protos / "pyproject.toml").read_text()
    assert f'"protobuf>={protobuf}"' in declared
    assert f'"grpcio>={GRPC_GENERATED_VERSION}"' in declared


def test_recheck_sends_batches_lazily_without_salts(client: Client, node: FakeNode) -> None:
    receipts = (Signed(payload=b"%d" % index, signature=b"s", salt=b"salt") for index in range(1001))
    node.faults = {1: Reason.OVERLOADED}
    results = client.recheck(receipts, purpose="kyc")
    assert next(results).error.reason is Reason.RECEIPT_NOT_RECHECKABLE and len(node.requests) == 1
    remaining = list(results)
    assert [(item.record_status, bool(item)) for item in remaining] == [("deceased", False)] * 1000
    assert [len(request.receipts) for request in node.requests] == [1000, 1, 1]
    assert not any(receipt.salt for receipt in node.requests[0].receipts)


def test_activity_listing_retries_only_the_failed_page(client: Client, node: FakeNode) -> None:
    node.faults = {1: Reason.OVERLOADED}
    assert [entry.number for entry in client.list_activity(actor="Ana")] == [3, 2, 1]
    assert [request.page_token for request in node.requests] == ["", "2", "2", "1"]


def test_page_methods_return_one_response(client: Client, node: FakeNode) -> None:
    node.records["7"] = ANA
    assert [record.id for record in client.list_records_page(page_size=1).records] == ["7"]
    assert get_error_reason(lambda: client.list_records_page(page_size=0)) is Reason.FIELD_INVALID
    # This node ignores the page size of checks, as an older one would.
    assert get_error_reason(client.list_checks_page) is Reason.CONFIG_INVALID


def test_acting_for_sends_the_actor_only_from_the_view(client: Client) -> None:
    is_async = isinstance(client, BlockingAdapter)
    view = (client.client if is_async else client).acting_for("Zoë, Ng", ["Clerk", "auditor"])
    if is_async:
        view = BlockingAdapter(view, client.loop)
    assert view.get_caller().name == "Zo%C3%AB%2C%20Ng clerk,auditor"
    view.close()
    assert client.get_caller().name == ""
    client.close()
    assert get_error_reason(view.get_caller) is Reason.CONFIG_INVALID


def test_reconcile_rows_override_the_options_of_the_call(client: Client, node: FakeNode) -> None:
    record = Record(id="1", person=ANA)
    rows = [ReconcileRow(record, consent_reference="form-2", document_number="S1"), record]
    list(client.reconcile(rows, purpose="kyc", verify_at="dmv", consent_reference="form-1"))
    sent = [(request.options.consent_reference, request.document_number) for request in node.requests]
    assert sent == [("form-2", "S1"), ("form-1", "")]


def test_update_status_sends_only_the_given_fields(client: Client, node: FakeNode) -> None:
    client.update_status("7", status="lost or stolen", expires="")
    assert [field.name for field, _ in node.requests[0].record.ListFields()] == ["id", "status", "expires"]
    assert get_error_reason(lambda: client.update_status("7", status="gone")) is Reason.FIELD_INVALID


def test_bulk_enroll_batches_grow_in_whole_tiles() -> None:
    def list_batch_sizes(records: Iterator[Record]) -> list[int]:
        batcher = operations.bulk_enroll()
        return [len(batcher.take_batch().requests) for record in records if batcher.add_record(record)]

    assert list_batch_sizes(generate_records(10_000)) == [256, 1024, 4096, 4096]
    assert list_batch_sizes(generate_records(800, bytes(100_000))) == [256, 512]
