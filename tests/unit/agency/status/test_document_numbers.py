"""Naming a record by a document number, and records that claim the same number."""

from fedid import CaseKind, Person, Reason, ReconcileRow, Record
from tests.support.disk_inspection import find_files_containing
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
from tests.support.record_statuses import build_record, enroll_records, verify_person
from tests.unit.models.biographic.document_builders import build_aamva_barcode

KATHERINE = Person(name="Katherine Lindqvist", date_of_birth="1984-03-19")


def build_licence(expiry="03192099"):
    return build_aamva_barcode(
        "10", "DAQS87457446", "DCSLINDQVIST", "DACKATHERINE", "DBB03191984", f"DBA{expiry}"
    )


def list_shared_number_cases(simulator):
    with simulator.create_client("dmv") as dmv:
        return [
            list(case.ids)
            for case in dmv.list_cases()
            if case.kind == CaseKind.CASE_KIND_SHARED_DOCUMENT_NUMBER
        ]


def list_matching_numbers(simulator, person, *numbers):
    return [number for number in numbers if verify_person(simulator, person, document_number=number)]


def test_a_record_has_its_id_as_its_number_until_it_gets_others(simulator):
    enroll_people(simulator, "dmv", **{"K-1": ANN, "***": BEN})
    candidates = ("k1", "S874 57 446", "p-9")
    assert list_matching_numbers(simulator, ANN, *candidates) == ["k1"]
    enroll_records(simulator, build_record("K-1", numbers=["s87457446", "P9", "p 9", ""]))
    enroll_people(simulator, "dmv", **{"K-1": ANN})
    assert list_matching_numbers(simulator, ANN, *candidates) == ["S874 57 446", "p-9"]
    assert verify_person(simulator, ANN, id="K-1") and not verify_person(simulator, ANN, id="p9")
    assert not find_files_containing(simulator.directory, b"87457446")
    enroll_records(simulator, build_record("K-1", numbers=[]))
    assert list_matching_numbers(simulator, ANN, *candidates) == ["k1"]
    assert verify_person(simulator, BEN, id="***")


def test_the_first_record_keeps_a_shared_number_until_it_is_deleted(simulator):
    fillers = [build_record(f"n{index}", person) for index, person in enumerate(generate_people(255, seed=1))]
    enroll_records(simulator, build_record("a", ANN), *fillers, build_record("b", BEN, numbers=["X1"]))
    claim = build_record("a", numbers=["x-1", "X2"])
    enroll_records(simulator, claim, dry_run=True)
    assert list_shared_number_cases(simulator) == []
    enroll_records(
        simulator, claim, build_record("b", status="valid", expires="2099-01-01", numbers=["X1", "X3"])
    )
    simulator.kill_parties("dmv")
    simulator.restart_stopped_parties()
    enroll_records(simulator, build_record("a", status="valid", expires="2099-01-01"))
    assert list_shared_number_cases(simulator) == [["a", "b"]]
    assert list_matching_numbers(simulator, ANN, "X1", "X2") == ["X2"]
    assert list_matching_numbers(simulator, BEN, "X1", "X3") == ["X1", "X3"]
    delete_records(simulator, "dmv", "b")  # The two records are in different tiles.
    assert list_matching_numbers(simulator, ANN, "X1") == ["X1"]


def test_only_a_lasting_conflict_with_an_explicit_number_opens_a_case(simulator):
    enroll_records(
        simulator, build_record("1-2", ANN), build_record("12", BEN), build_record("c", CAI, numbers=["C"])
    )
    assert verify_person(simulator, ANN, document_number="12") and verify_person(simulator, BEN, id="12")
    enroll_records(simulator, build_record("1-2", numbers=["C"]), build_record("c", numbers=["D"]))
    assert list_shared_number_cases(simulator) == []
    assert verify_person(simulator, ANN, document_number="C") and verify_person(
        simulator, BEN, document_number="12"
    )
    enroll_records(simulator, build_record("z", ANN, numbers=["E"]), build_record("y", BEN, numbers=["E"]))
    assert list_shared_number_cases(simulator) == [["y", "z"]]
    assert verify_person(simulator, ANN, document_number="E")


def test_a_verify_names_its_record_exactly_once(simulator):
    for arguments, reason in (
        ({}, Reason.FIELD_MISSING),
        ({"id": "a", "document_number": "1"}, Reason.FIELD_INVALID),
    ):
        with assert_raises_reason(reason):
            verify_person(simulator, ANN, **arguments)


def test_a_document_supplies_the_number_and_must_agree_and_be_current(simulator):
    enroll_records(
        simulator, build_record("key-1", KATHERINE, numbers=["S874-57-446"]), build_record("b", BEN)
    )
    assert verify_person(simulator, Person(document=build_licence()))
    assert verify_person(simulator, Person(document=build_licence()), id="key-1")
    thief = Person(name=BEN.name, date_of_birth=BEN.date_of_birth, document=build_licence())
    expired = Person(document=build_licence("03192020"))
    with simulator.create_client("dmv") as dmv:
        for person, reason in ((thief, Reason.DOCUMENT_CONFLICT), (expired, Reason.DOCUMENT_EXPIRED)):
            with assert_raises_reason(reason):
                verify_person(simulator, person, id="b")
            for check in (dmv.search, dmv.identify):
                with assert_raises_reason(reason):
                    check(person, **BIOGRAPHIC_OPTIONS)
            (row,) = dmv.reconcile([Record(id="b", person=person)], **BIOGRAPHIC_OPTIONS)
            assert row.error.reason is reason


def test_reconcile_names_records_by_number_id_or_document(simulator):
    enroll_records(
        simulator,
        build_record("key-1", KATHERINE, numbers=["S87457446"]),
        build_record("b", BEN, "deceased", numbers=["B2"]),
    )
    rows = [
        ReconcileRow(Record(id="customer-1", person=BEN), document_number="b-2"),
        Record(id="key-1", person=KATHERINE),
        Record(person=Person(document=build_licence())),
        ReconcileRow(Record(id="key-1", person=KATHERINE), document_number="other"),
    ]
    with simulator.create_client("bank") as bank:
        responses = list(bank.reconcile(rows, verify_at="dmv", findings=True, **BIOGRAPHIC_OPTIONS))
        assert [(response.id, response.result.record_status) for response in responses] == [
            ("customer-1", "deceased"),
            ("key-1", "valid"),
            ("", "valid"),
            ("key-1", "withheld"),
        ]
        (response,) = bank.reconcile(rows[:1], **BIOGRAPHIC_OPTIONS)
        assert response.error.reason is Reason.FIELD_INVALID


def test_a_records_id_and_numbers_share_its_quota(simulator):
    policy_text = simulator.policy_path.read_text()
    simulator.policy_path.write_text(
        policy_text.replace("verifies_of_one_record = 100", "verifies_of_one_record = 2")
    )
    enroll_records(simulator, build_record("a", ANN, numbers=["N1", "N2"]), build_record("b", BEN))
    assert verify_person(simulator, ANN, id="a") and verify_person(simulator, ANN, document_number="N1")
    rows = [ReconcileRow(Record(id="1", person=ANN), document_number="N2"), Record(id="b", person=BEN)]
    with simulator.create_client("bank") as bank:
        refused, answered = bank.reconcile(rows, verify_at="dmv", **BIOGRAPHIC_OPTIONS)
    assert refused.error.reason is Reason.QUOTA_EXCEEDED and answered.result.match
