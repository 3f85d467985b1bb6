"""The authority and the matcher reject a node that violates the protocol."""

import random
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest

from fedid import FedidError, Reason, Result
from fedid.v1.authority_pb2 import CommitGalleryRequest
from fedid.v1.common_pb2 import OPERATION_IDENTIFY, Receipt, Signed
from fedid.v1.federation_pb2 import GalleryState, Manifest, MatchResult, Ticket
from fedid.v1.matcher_pb2 import SetGalleryRequest
from fedid_core import signing
from fedid_core.ckks.scheme import residues
from fedid_core.ckks.scheme.context import MULTIPLICATIVE_DEPTH
from tests.support.malicious_node import MaliciousNode
from tests.support.people import ANN, assert_raises_reason, enroll_people, search_matches

pytestmark = pytest.mark.slow

FORGERY_REASONS = (Reason.SIGNATURE_INVALID, Reason.TICKET_INVALID)


@pytest.fixture
def bank(federation):
    enroll_people(federation, "dmv", a=ANN)
    return MaliciousNode(federation, "bank")


def alter_payload(signed, message_type, **changes):
    statement = message_type.FromString(signed.payload)
    statement.MergeFrom(message_type(**changes))
    return Signed(payload=statement.SerializeToString(), signature=signed.signature)


def test_the_matcher_accepts_a_ticket_once_from_its_owner_for_its_probe(federation, bank):
    probe = bank.encrypt_probe()
    ticket = bank.request_ticket(probe)
    for node, presented, data in [
        (MaliciousNode(federation, "passport"), ticket, probe),
        (bank, ticket, bank.encrypt_probe()),
        (bank, alter_payload(ticket, Ticket, purpose="fraud"), probe),
        (bank, bank.heartbeat_response.gallery, probe),
        (bank, Signed(), probe),
    ]:
        with assert_raises_reason(*FORGERY_REASONS):
            node.request_match(presented, data)
    assert bank.request_match(ticket, probe)
    with assert_raises_reason(Reason.TICKET_INVALID):
        bank.request_match(ticket, probe)


def test_decide_is_no_decryption_oracle(federation, bank):
    probe = bank.encrypt_probe()
    ticket, other_ticket = bank.request_ticket(probe), bank.request_ticket(probe)
    (result, ciphertexts), (other_result, other_ciphertexts) = (
        bank.request_match(t, probe) for t in (ticket, other_ticket)
    )
    tile = bank.encrypt_tile()
    truncated = residues.parse_ciphertexts(tile, 0, 4)[
        :2, :, : residues.get_ciphertext_shape(MULTIPLICATIVE_DEPTH)[1]
    ].tobytes()
    for node, *presented in [
        (MaliciousNode(federation, "passport"), ticket, result, ciphertexts),
        (bank, other_ticket, result, ciphertexts),
        (bank, ticket, other_result, other_ciphertexts),
        (bank, ticket, result, other_ciphertexts),
        (bank, ticket, result, truncated),
        (
            bank,
            ticket,
            alter_payload(result, MatchResult, ciphertext_digest=signing.compute_digest(truncated)),
            truncated,
        ),
        (bank, alter_payload(ticket, Ticket, purpose="fraud"), result, ciphertexts),
        (bank, ticket, ticket, ciphertexts),
        (bank, ticket, Signed(), ciphertexts),
    ]:
        with assert_raises_reason(*FORGERY_REASONS):
            node.request_decision(*presented)
    with assert_raises_reason(Reason.CIPHERTEXT_INVALID):
        bank.request_decision(ticket, result, tile)
    receipt = bank.request_decision(ticket, result, ciphertexts)
    assert not Receipt.FromString(receipt.payload).match
    assert bank.request_decision(ticket, result, ciphertexts) == receipt


def test_one_idempotency_key_allows_one_decryption(bank):
    key, probes = uuid.uuid4().bytes, [bank.encrypt_probe(), bank.encrypt_probe()]
    tickets = [bank.request_ticket(probe, idempotency_key=key) for probe in probes]
    receipts = [
        bank.request_decision(ticket, *bank.request_match(ticket, probe))
        for ticket, probe in zip(tickets, probes, strict=True)
    ]
    assert receipts[0] == receipts[1]


def test_mixed_epochs_encoders_and_codecs_are_refused(bank):
    probe, tile = bank.encrypt_probe(), bank.encrypt_tile()
    with assert_raises_reason(Reason.EPOCH_CHANGED):
        bank.request_ticket(probe, key_tag="0" * 32)
    with assert_raises_reason(Reason.EPOCH_CHANGED):
        bank.put_tile(tile, key_tag="../../escape")
    with assert_raises_reason(Reason.CIPHERTEXT_INVALID):
        bank.put_tile(tile, codec="residues32/2/0")
    with assert_raises_reason(Reason.FIELD_INVALID):
        bank.put_tile(tile, revision="../../escape")
    with assert_raises_reason(Reason.ENCODER_MISMATCH):
        bank.request_ticket(probe, encoder_digest="another")
    with assert_raises_reason(Reason.ENCODER_MISMATCH), bank.authority() as authority:
        authority.CommitGallery(CommitGalleryRequest(encoder_digest="another"))


def test_no_agency_writes_to_anothers_gallery(federation, bank):
    dmv = MaliciousNode(federation, "dmv").heartbeat_response.gallery
    for state in (
        dmv,
        alter_payload(dmv, GalleryState, agency="bank"),
        alter_payload(bank.heartbeat_response.gallery, GalleryState, agency="dmv"),
    ):
        with assert_raises_reason(Reason.SIGNATURE_INVALID), bank.matcher() as matcher:
            matcher.SetGallery(
                SetGalleryRequest(key_tag=bank.public_key.tag, state=state, manifest=Manifest())
            )
    (revision,) = [path.suffix[1:] for path in federation.directory.glob("dmv/data/tiles/0.*")]
    bank.put_tile(bank.encrypt_tile(), revision=revision)
    assert search_matches(federation, ANN, "dmv")


def test_500_corrupted_ciphertexts_crash_no_service(federation, bank):
    pids, rng = federation.pids, random.Random(0)
    probe, tile = bank.encrypt_probe(), bank.encrypt_tile()
    ticket = bank.request_ticket(probe)
    result, ciphertexts = bank.request_match(ticket, probe)

    def corrupt_bytes(data):
        if rng.random() < 0.5:
            return data[: rng.randrange(1, len(data))]
        flipped = bytearray(data)
        flipped[rng.randrange(len(data))] ^= 1 << rng.randrange(8)
        return flipped

    for number in range(480):
        with assert_raises_reason(Reason.CIPHERTEXT_INVALID, Reason.TICKET_INVALID):
            if number % 16 == 0:
                bank.put_tile(corrupt_bytes(tile), digest=signing.compute_digest(tile))
            elif number % 4 == 0:
                bank.request_match(ticket, corrupt_bytes(probe))
            else:
                bank.request_decision(ticket, result, corrupt_bytes(ciphertexts))
    # If the ticket is for the corrupted probe and its residues are in range, the matcher evaluates it.
    # Corrupting a score that only larger galleries use has no effect.
    for _ in range(20):
        corrupted_probe = bytes(corrupt_bytes(probe))
        try:
            ticket = bank.request_ticket(corrupted_probe)
            assert not Result.from_receipt(
                bank.request_decision(ticket, *bank.request_match(ticket, corrupted_probe))
            )
        except FedidError as error:
            assert error.reason in (Reason.CIPHERTEXT_INVALID, Reason.INCONCLUSIVE)
    assert not federation.reap_exited_parties() and federation.pids == pids
    assert search_matches(federation, ANN)


def test_a_full_queue_refuses_at_once(federation, monkeypatch):
    enroll_people(federation, "bank", a=ANN)
    federation.kill_parties("matcher")
    monkeypatch.setenv("FEDID_QUEUE_LIMIT", "1")
    federation.restart_stopped_parties()
    bank = MaliciousNode(federation, "bank")
    probe = bank.encrypt_probe(OPERATION_IDENTIFY)

    def get_match_error(ticket):
        try:
            bank.request_match(ticket, probe)
        except FedidError as error:
            return error.reason
        return None

    with ThreadPoolExecutor(4) as pool:
        outcomes = set(
            pool.map(get_match_error, [bank.request_ticket(probe, OPERATION_IDENTIFY) for _ in range(4)])
        )
    federation.kill_parties("matcher")
    monkeypatch.undo()
    assert outcomes == {None, Reason.OVERLOADED}
