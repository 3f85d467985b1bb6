"""Batched rows get the same results, receipts and quota charges as single checks."""

import csv
import uuid

import numpy as np
import pytest

from fedid import Person, Reason, Record
from fedid.v1.common_pb2 import Receipt
from fedid_authority.storage.ledger import Ledger
from fedid_cli.demo import sample_people
from fedid_core.rules.schema import DIMENSIONS
from fedid_core.slot_layout import SEARCH_BATCH_SIZE
from tests.support.malicious_node import MaliciousNode
from tests.support.people import (
    ANN,
    BEN,
    BIOGRAPHIC_OPTIONS,
    CAI,
    assert_raises_reason,
    delete_records,
    enroll_people,
    generate_people,
)

pytestmark = pytest.mark.slow

NONMATED_PEOPLE = generate_people(40, seed=3)


def build_records(*persons):
    return [Record(id=str(number), person=person) for number, person in enumerate(persons)]


def list_outcomes(answers):
    return [answer.error.reason if answer.error else answer.result.match for answer in answers]


def count_probes(answers):
    """Count the distinct encrypted probes among the rows that have a result."""
    return len({Receipt.FromString(a.result.receipt.payload).probe_digest for a in answers if not a.error})


def list_receipt_ids(federation, agency="dmv"):
    with federation.create_client(agency) as client:
        return [check.receipt_id for check in client.list_checks()]


def reconcile_records(federation, records, caller="bank", **options):
    with federation.create_client(caller) as client:
        return list(client.reconcile(records, **BIOGRAPHIC_OPTIONS | options))


def test_each_row_has_its_own_answer_and_receipt_and_is_charged_once(federation):
    enroll_people(federation, "dmv", a=ANN, b=BEN)
    enroll_people(federation, "passport", c=CAI)
    records, key = (
        build_records(ANN, *NONMATED_PEOPLE[:13], Person(name=" "), CAI, BEN, *NONMATED_PEOPLE[13:20]),
        uuid.uuid4().hex,
    )
    initial_count = len(list_receipt_ids(federation))
    answers = reconcile_records(federation, records[:10], idempotency_key=key)
    resumed_answers = reconcile_records(federation, records, idempotency_key=key)
    assert list_outcomes(resumed_answers) == [
        True,
        *[False] * 13,
        Reason.FIELD_MISSING,
        True,
        True,
        *[False] * 7,
    ]
    assert resumed_answers[:10] == answers and count_probes(resumed_answers) <= 4
    assert list_receipt_ids(federation)[initial_count:] == [
        answer.result.receipt_id for answer in resumed_answers if not answer.error
    ]
    assert len(set(list_receipt_ids(federation)[initial_count:])) == 23

    delete_records(federation, "dmv", "a")
    enroll_people(federation, "dmv", s=NONMATED_PEOPLE[0])
    assert list_outcomes(reconcile_records(federation, records[:10], agencies=["dmv"])) == [
        False,
        True,
        *[False] * 8,
    ]


def test_photos_and_the_face_gate(federation):
    enroll_people(federation, "dmv", d3=sample_people.build_record(3).person)
    genuine, impostor = (
        sample_people.build_person(3),
        sample_people.build_person(3, face_number=sample_people.NONMATED_FACE),
    )
    records = build_records(
        impostor, genuine, ANN, Person(name=ANN.name, photo=b"not a photo"), *[impostor] * 3, genuine
    )
    errors = [Reason.PHOTO_REQUIRED, Reason.PHOTO_UNREADABLE]
    answers = reconcile_records(federation, records, mode="score")
    assert (
        list_outcomes(answers) == [False, True, *errors, False, False, False, True]
        and count_probes(answers) == 1
    )
    enroll_people(federation, "passport", without=BEN)
    incomplete = Reason.SEARCH_INCOMPLETE
    assert list_outcomes(reconcile_records(federation, records[4:], mode="score")) == [
        *[incomplete] * 3,
        True,
    ]


def test_an_overflowing_row_affects_no_other_and_the_quota_ends_the_stream_in_order(federation):
    enroll_people(federation, "dmv", b=BEN, **{f"a{number}": ANN for number in range(100)})
    used_count, _ = Ledger(federation.directory / "authority/data/ledger.sqlite").get_usage("passport")
    federation.policy_path.write_text(
        f"{federation.policy_path.read_text()}[agency_quotas.passport]\nchecks = {used_count + 5}\n"
    )
    answers, initial_count = [], len(list_receipt_ids(federation))
    with federation.create_client("passport") as passport, assert_raises_reason(Reason.QUOTA_EXCEEDED):
        for answer in passport.reconcile(
            build_records(CAI, ANN, BEN, *NONMATED_PEOPLE[:5]), **BIOGRAPHIC_OPTIONS
        ):
            answers.append(answer)
    assert list_outcomes(answers) == [False, Reason.INCONCLUSIVE, True, False, False]
    assert len(list_receipt_ids(federation)) == initial_count + 5


def test_duplicates_and_verifies_are_right_at_every_batch_index(federation):
    people = generate_people(300, seed=1)
    enroll_people(federation, "dmv", **{f"n{number}": person for number, person in enumerate(people)})
    numbers = [0, 1, 7, 14, 15, 16, 100, 240, 254, 255, 256, 257, 270, 299, 3]
    answers = reconcile_records(
        federation, build_records(*(people[n] for n in numbers), ANN), "dmv", agencies=["dmv"]
    )
    assert [answer.duplicate_ids for answer in answers] == [*[(f"n{n}",) for n in numbers], ()]
    assert list_outcomes(answers) == [True] * 15 + [False] and count_probes(answers) == 1

    records = [Record(id=f"n{n}", person=people[n if n % 2 else n - 1]) for n in range(150, 300)]
    records[1:1] = [Record(id="nobody", person=ANN), Record(id=" ", person=ANN)]
    initial_count, key = len(list_receipt_ids(federation)), uuid.uuid4().hex
    answers = reconcile_records(federation, records, verify_at="dmv", idempotency_key=key)
    assert list_outcomes(answers) == [
        False,
        False,
        Reason.FIELD_MISSING,
        *[n % 2 == 1 for n in range(151, 300)],
    ]
    assert count_probes(answers) < 10
    assert list_outcomes(
        reconcile_records(federation, records, verify_at="dmv", idempotency_key=key)
    ) == list_outcomes(answers)
    assert list_receipt_ids(federation)[initial_count:] == [
        answer.result.receipt_id for answer in answers if not answer.error
    ]


def test_each_row_of_a_file_has_its_findings_and_one_records_quota_stops_no_other(federation, tmp_path):
    federation.policy_path.write_text(
        federation.policy_path.read_text().replace("one_record = 100", "one_record = 3")
    )
    record_id = uuid.uuid4().hex
    enroll_people(
        federation, "dmv", **{record_id: sample_people.build_record(5).person, "without a photo": BEN}
    )
    claims = [
        (record_id, sample_people.build_person(5)),
        (record_id, sample_people.build_person(5, name="Daniel Kowalczyk")),
        (record_id, sample_people.build_person(5, face_number=sample_people.NONMATED_FACE)),
        (record_id, sample_people.build_person(5, address="")),
        (record_id, sample_people.build_person(5)),
        (
            "without a photo",
            sample_people.build_person(5, name=BEN.name, date_of_birth=BEN.date_of_birth, address=""),
        ),
    ]
    with (tmp_path / "rows.csv").open("w") as file:
        csv.writer(file).writerow(["id", "name", "dob", "address", "photo"])
        for number, (id, person) in enumerate(claims):
            (tmp_path / f"{number}.jpg").write_bytes(person.photo)
            csv.writer(file).writerow(
                [id, person.name, person.date_of_birth, person.address, f"{number}.jpg"]
            )
    options = "--as", "bank", "--purpose", "kyc", "--verify-at", "dmv", "--findings"
    assert federation.run_cli("reconcile", tmp_path / "rows.csv", *options).returncode == 2
    answers = csv.DictReader((tmp_path / "rows.reconciled.csv").read_text().splitlines())
    assert [(row["result"], row["reason"], row["face"], row["name"], row["address"]) for row in answers] == [
        ("match", "", "agrees", "agrees", "agrees"),
        ("no_match", "", "agrees", "differs", "agrees"),
        ("no_match", "", "differs", "agrees", "agrees"),
        ("error", "QUOTA_EXCEEDED", "", "", ""),
        ("match", "", "agrees", "agrees", "agrees"),
        ("no_match", "", "missing", "agrees", "missing"),
    ]


@pytest.fixture
def malicious_node(federation):
    enroll_people(federation, "dmv", a=ANN)
    return MaliciousNode(federation, "bank")


def test_a_batch_result_is_decrypted_only_with_its_own_tickets(federation, malicious_node):
    probe, other = (malicious_node.encrypt_batch_probe(np.zeros(DIMENSIONS)) for _ in range(2))
    tickets = [
        malicious_node.request_ticket(probe, batch_index=batch_index)
        for batch_index in range(SEARCH_BATCH_SIZE)
    ]
    result = malicious_node.request_match(tickets[0], probe, *tickets[1:])
    passport = MaliciousNode(federation, "passport")
    for node, foreign_ticket in [
        (malicious_node, malicious_node.request_ticket(probe)),
        (malicious_node, malicious_node.request_ticket(probe, batch_index=0)),
        (malicious_node, malicious_node.request_ticket(other, batch_index=1)),
        (malicious_node, malicious_node.request_ticket(probe, batch_index=1, agencies=["dmv"])),
        (passport, passport.request_ticket(probe, batch_index=1)),
    ]:
        with assert_raises_reason(Reason.TICKET_INVALID):
            node.request_decision(foreign_ticket, *result)
        with assert_raises_reason(Reason.TICKET_INVALID):
            malicious_node.request_match(
                malicious_node.request_ticket(probe, batch_index=0), probe, foreign_ticket
            )
    assert malicious_node.request_decision(tickets[0], *result) != malicious_node.request_decision(
        tickets[1], *result
    )
    with assert_raises_reason(Reason.TICKET_INVALID):
        malicious_node.request_match(malicious_node.request_ticket(probe, batch_index=0), probe, tickets[2])
    with assert_raises_reason(Reason.CIPHERTEXT_INVALID):
        malicious_node.request_match(malicious_node.request_ticket(probe), probe)
    with assert_raises_reason(Reason.FIELD_INVALID):
        malicious_node.request_ticket(probe, batch_index=SEARCH_BATCH_SIZE)


def test_an_inconclusive_batched_check_gets_one_unbatched_retry(malicious_node):
    key, valid_probe = uuid.uuid4().bytes, malicious_node.encrypt_batch_probe(np.zeros(DIMENSIONS))
    overflowing = malicious_node.encrypt_batch_probe(np.random.default_rng(0).normal(0, 500, DIMENSIONS))
    overflowing_ticket, valid_ticket = (
        malicious_node.request_ticket(probe, batch_index=0, idempotency_key=key)
        for probe in (overflowing, valid_probe)
    )

    def match_in_batch(ticket, probe):
        return malicious_node.request_match(
            ticket,
            probe,
            *(malicious_node.request_ticket(probe, batch_index=n) for n in range(1, SEARCH_BATCH_SIZE)),
        )

    with assert_raises_reason(Reason.INCONCLUSIVE):
        malicious_node.request_decision(overflowing_ticket, *match_in_batch(overflowing_ticket, overflowing))
    singles = [
        (malicious_node.request_ticket(probe, idempotency_key=key), probe)
        for probe in (malicious_node.encrypt_probe(), malicious_node.encrypt_probe())
    ]
    with assert_raises_reason(Reason.INCONCLUSIVE):
        malicious_node.request_decision(valid_ticket, *match_in_batch(valid_ticket, valid_probe))
    with assert_raises_reason(Reason.INCONCLUSIVE):
        malicious_node.request_ticket(valid_probe, batch_index=0, idempotency_key=key)
    first, second = (
        malicious_node.request_decision(ticket, *malicious_node.request_match(ticket, probe))
        for ticket, probe in singles
    )
    assert first == second
