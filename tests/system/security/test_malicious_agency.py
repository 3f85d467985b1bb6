"""Checks that exclude an agency give correct results, whatever that agency's node sends."""

import threading
from contextlib import suppress

import grpc
import numpy as np
import pytest

from fedid import FedidError, Reason
from fedid.person_parser import parse_person
from fedid.v1.common_pb2 import OPERATION_SEARCH
from fedid_core import limits
from fedid_core.ckks.circuits.packing import get_probe_level
from fedid_core.ckks.scheme import residues
from fedid_models.encoding.encoder import PersonEncoder
from tests.support.cli_runner import run_fedid
from tests.support.federation import wait_until
from tests.support.malicious_node import MaliciousNode, generate_random_ciphertext, multiply_by_ten
from tests.support.people import ANN, BEN, CAI, DEE, enroll_people, list_matches, search_matches

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def galleries(federation):
    enroll_people(federation, "dmv", a=ANN)
    enroll_people(federation, "bank", b=BEN)


@pytest.fixture
def passport(federation):
    """Replace the passport agency's node with a malicious one. The real node recovers after the test."""
    federation.kill_parties("passport")
    return MaliciousNode(federation, "passport")


@pytest.fixture
def authority_reset(federation):
    """Undo a revocation, and restart the authority to reset the minimum interval between integrity checks."""
    yield
    run_fedid("reinstate", "passport", "--as", federation.directory)
    federation.kill_parties("authority")


def assert_other_agencies_are_unaffected(federation):
    assert not search_matches(federation, CAI, "dmv", "bank")
    assert list_matches(federation, "dmv", [("a", ANN), ("a", CAI)]) == [True, False]


def test_oversized_and_noisy_tiles_and_probes(federation, passport, authority_reset):
    cai = PersonEncoder(federation.bundle).encode_person(parse_person(CAI))
    tile = residues.parse_ciphertexts(passport.encrypt_tile(cai.record), 0, 4)
    score_count = len(passport.list_score_names(OPERATION_SEARCH))
    probe = residues.parse_ciphertexts(
        passport.encrypt_probe(templates=cai.probe), get_probe_level(OPERATION_SEARCH), score_count
    )

    def send_corrupt_ciphertexts(tile, probe):
        passport.write_gallery(tile.tobytes())
        for send in (
            lambda: search_matches(federation, DEE),
            lambda: passport.request_match(
                passport.request_ticket(probe.tobytes(), agencies=["dmv"]), probe.tobytes()
            ),
        ):
            with suppress(FedidError):
                send()
        assert_other_agencies_are_unaffected(federation)

    for exponent in range(1, 9):
        tile, probe = (
            np.stack([multiply_by_ten(ciphertext) for ciphertext in stack]) for stack in (tile, probe)
        )
        if exponent in (3, 8):
            send_corrupt_ciphertexts(tile, probe)
    send_corrupt_ciphertexts(
        *(
            np.stack([generate_random_ciphertext(ciphertext) for ciphertext in stack])
            for stack in (tile, probe)
        )
    )
    assert run_fedid("revoke", "passport", "--as", federation.directory).exit_code == 0
    assert [search_matches(federation, person) for person in (BEN, CAI)] == [True, False]


def test_a_corrupt_gallery_is_quarantined_even_while_it_changes(federation, passport, authority_reset):
    noise = np.stack(
        [
            generate_random_ciphertext(ciphertext)
            for ciphertext in residues.parse_ciphertexts(passport.encrypt_tile(), 0, 4)
        ]
    ).tobytes()
    passport.write_gallery(noise)
    with pytest.raises(FedidError):
        search_matches(federation, DEE)

    def rewrite_and_check_quarantine():
        passport.write_gallery(noise)
        return "passport is quarantined" in " ".join(federation.get_status().problems)

    wait_until(rewrite_and_check_quarantine, 30)


def test_a_claimed_gallery_size_does_not_affect_the_threshold(federation, passport):
    passport.write_gallery(passport.encrypt_tile(), claimed_record_count=10**9)
    assert [search_matches(federation, person) for person in (ANN, CAI)] == [True, False]
    assert "passport misstates" in " ".join(federation.get_status().problems)


def test_stalled_calls_block_no_other_caller_and_are_cancelled(federation):
    """The calls exceed the limit only if those of the streaming and the unary method are both counted."""
    stop_event = threading.Event()
    with federation.open_channel("authority", "passport/tls") as channel:
        stalled = [
            channel.stream_unary(f"/fedid.v1.AuthorityService/{method}").future(iter(stop_event.wait, True))
            for method in ["Decide", "Authorize"] * (limits.MAX_CALLS_PER_CALLER // 2 + 4)
        ]
        try:
            wait_until(lambda: any(call.done() for call in stalled))
            assert_other_agencies_are_unaffected(federation)
            wait_until(lambda: all(call.done() for call in stalled), limits.IDLE_TIMEOUT_SECONDS + 10)
        finally:
            stop_event.set()
    assert {call.code() for call in stalled} == {grpc.StatusCode.CANCELLED, Reason.OVERLOADED.code}
