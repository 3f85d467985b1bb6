"""Adding and removing staff, acting for a person, and what the node logs, in the simulator."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding

from fedid import Person, Reason, Record
from fedid_agency.staff.actors import Actor
from fedid_cli.demo import sample_people
from fedid_core.pki.certificates import CertificateAuthority
from fedid_core.storage import backup
from fedid_core.transport.identity import PartyIdentity, PartyRole
from tests.support.people import ANN, BEN, BIOGRAPHIC_OPTIONS, CAI, assert_raises_reason, enroll_people
from tests.support.staff import add_staff_member


def build_certificate_request(curve=ec.SECP256R1):
    builder = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([]))
    return builder.sign(ec.generate_private_key(curve()), hashes.SHA256()).public_bytes(Encoding.PEM)


def list_member_names(simulator):
    return [member.name for member in simulator.create_client("dmv").list_staff()]


def test_invalid_members_are_refused_and_a_retry_returns_the_same_certificate(simulator):
    dmv, request = simulator.create_client("dmv"), build_certificate_request()
    first_response = dmv.add_staff(" Jose\u0301  Ruiz", roles=["clerk"], certificate_request=request)
    assert dmv.add_staff("José Ruiz", roles=["clerk"], certificate_request=request) == first_response
    for name, roles, certificate_request, field in (
        ("JOSÉ RUIZ", ["clerk"], build_certificate_request(), "name"),
        ("José Ruiz", ["registrar"], request, "name"),
        (" ", ["clerk"], request, "name"),
        ("José\u200b Ruiz", ["clerk"], request, "name"),
        ("Client/dmv", ["clerk"], request, "name"),
        ("x" * 201, ["clerk"], request, "name"),
        ("Bo", [], request, "roles"),
        ("Bo", ["clerk"], b"not PEM", "certificate_request"),
        ("Bo", ["clerk"], build_certificate_request(ec.SECP256K1), "certificate_request"),
    ):
        with assert_raises_reason(
            Reason.FIELD_INVALID, Reason.FIELD_MISSING, Reason.LIMIT_EXCEEDED
        ) as raised:
            dmv.add_staff(name, roles=roles, certificate_request=certificate_request)
        assert raised.value.field == field
    with assert_raises_reason(Reason.STAFF_NOT_FOUND):
        dmv.remove_staff("Bo")
    assert list_member_names(simulator) == ["José Ruiz"]


@pytest.mark.parametrize(
    ("name", "roles"), [("%FF", "clerk"), ("José", "clerk"), ("%00", ""), ("", "clerk"), ("Ana", "admin")]
)
def test_invalid_actor_headers_are_refused(name, roles):
    with assert_raises_reason(Reason.FIELD_INVALID, Reason.FIELD_MISSING):
        Actor.from_headers(name, roles)


def test_the_log_names_each_actor_and_holds_no_answer(simulator, tmp_path):
    dmv = simulator.create_client("dmv")
    ana = add_staff_member(simulator, tmp_path / "ana", "Ana", "clerk")
    dmv.acting_for("Bo", ["registrar"]).enroll(Record(id="a", person=ANN))
    match, no_match = (
        ana.verify(person, agency="dmv", id="a", **BIOGRAPHIC_OPTIONS) for person in (ANN, BEN)
    )
    assert (match.match, no_match.match) == (True, False)
    for caller in (ana, dmv.acting_for("Cy", [])):
        with assert_raises_reason(Reason.ROLE_DENIED):
            caller.delete(["a"])
    with assert_raises_reason(Reason.FIELD_MISSING):
        dmv.enroll(Record(id="b", person=Person()), dry_run=True)

    entries = list(dmv.list_activity())[::-1]
    for entry in entries:
        entry.number = entry.time = 0
    assert [{field.name: value for field, value in entry.ListFields()} for entry in entries] == [
        {"actor": "node/dmv", "method": "CreateLog"},
        {"actor": "client/dmv", "method": "AddStaff", "staff_name": "Ana"},
        {"actor": "Bo", "method": "Enroll", "record_count": 1},
        {"actor": "Ana", "method": "Verify", "receipt_id": match.receipt_id, "purpose": "kyc"},
        {"actor": "Ana", "method": "Verify", "receipt_id": no_match.receipt_id, "purpose": "kyc"},
        {"actor": "Ana", "method": "Delete", "record_count": 1, "denied": True, "error": "ROLE_DENIED"},
        {"actor": "Cy", "method": "Delete", "record_count": 1, "denied": True, "error": "ROLE_DENIED"},
        {"actor": "client/dmv", "method": "Enroll", "error": "FIELD_MISSING", "dry_run": True},
    ]


def test_an_error_that_replaces_a_no_match_is_logged_like_an_answer(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    bank = simulator.create_client("bank")
    with assert_raises_reason(Reason.SEARCH_INCOMPLETE):
        bank.search(sample_people.build_person(3), purpose="kyc")
    (entry,), (check,) = bank.list_activity(method="Search"), bank.list_checks(made=True)
    assert (entry.receipt_id, entry.error, check.actor) == (check.receipt_id, "", "client/bank")


def test_a_modified_log_is_reported_in_the_status_and_the_node_keeps_working(simulator):
    simulator.kill_parties("dmv")
    with closing(sqlite3.connect(simulator.directory / "dmv/data/staff/activity.sqlite")) as database:
        database.executescript("DELETE FROM entries")
    simulator.restart_stopped_parties()
    enroll_people(simulator, "dmv", a=ANN)
    assert "The activity log was modified" in simulator.run_cli("status", as_party="dmv").stdout
    with assert_raises_reason(Reason.LOG_TAMPERED):
        simulator.create_client("dmv").list_activity_page()


def test_paged_checks_name_their_actors_only_to_the_caller(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    bank, expected_actors = simulator.create_client("bank"), {}
    for name in ("Ana", "Bo"):
        rows = [Record(id=str(index), person=person) for index, person in enumerate((ANN, BEN, CAI))]
        list(bank.acting_for(name, ["clerk"]).reconcile(rows, agencies=["dmv"], **BIOGRAPHIC_OPTIONS))
        expected_actors |= {
            entry.receipt_id: name for entry in bank.list_activity(actor=name) if entry.receipt_id
        }
        simulator.advance_clock(1)
    checks = list(bank.list_checks(made=True))
    assert {check.receipt_id: check.actor for check in checks} == expected_actors
    assert len(checks) == bank.list_activity_page().daily_counts[-1].checks == 6

    paged_checks, token = [], ""
    for expected_token in (True, True, False):
        page = bank.list_checks_page(made=True, page_size=2, page_token=token)
        paged_checks, token = [*paged_checks, *page.checks], page.next_page_token
        assert bool(token) is expected_token
    assert paged_checks == checks
    assert {check.actor for check in simulator.create_client("dmv").list_checks()} == {""}


def test_revoking_a_client_certificate_locks_out_the_members_that_it_added(simulator, tmp_path):
    ana = add_staff_member(simulator, tmp_path / "ana", "Ana", "clerk")
    tls_directory = simulator.directory / "dmv/client"
    shutil.copy(tls_directory / "tls.crt", tmp_path / "old.crt")
    CertificateAuthority(simulator.directory / "ca").issue_certificate(
        PartyIdentity(PartyRole.CLIENT, "dmv"), tls_directory
    )
    bo = add_staff_member(simulator, tmp_path / "bo", "Bo", "clerk")
    assert ana.get_caller().name == "Ana"
    simulator.run_cli("revoke", tmp_path / "old.crt", as_party="operator")
    simulator.advance_clock(2)
    with assert_raises_reason(Reason.UNAUTHENTICATED):
        ana.get_caller()
    assert bo.get_caller().name == "Bo"


@pytest.mark.parametrize("procedure", ["in_place", "twice_in_place", "new_disk", "snapshot"])
def test_a_restore_never_brings_back_a_removed_member(simulator, tmp_path, procedure):
    data_directory, dmv = simulator.directory / "dmv/data", simulator.create_client("dmv")
    ana, bo = (add_staff_member(simulator, tmp_path / name, name, "clerk") for name in ("Ana", "Bo"))
    backup.create_backup(data_directory, tmp_path / "backup.tar")
    snapshot = simulator.back_up_party("dmv")
    dmv.remove_staff("Ana")
    simulator.advance_clock(2)

    simulator.kill_parties("dmv")
    if procedure in ("new_disk", "snapshot"):
        shutil.rmtree(data_directory)
    if procedure == "snapshot":
        shutil.copytree(snapshot, data_directory)
    for _ in range({"snapshot": 0, "twice_in_place": 2}.get(procedure, 1)):
        backup.restore_backup(tmp_path / "backup.tar", data_directory, "node/dmv")
    simulator.start_parties()
    with assert_raises_reason(Reason.PARTY_UNAVAILABLE):
        ana.get_caller()
    simulator.advance_clock(2)

    with assert_raises_reason(Reason.UNAUTHENTICATED):
        ana.get_caller()
    removals = {(entry.actor, entry.staff_name) for entry in dmv.list_activity(method="RemoveStaff")}
    assert len(list(dmv.list_activity(method="Restore"))) == 1
    if procedure.endswith("in_place"):
        assert (bo.get_caller().name, removals) == ("Bo", {("client/dmv", "Ana")})
    else:
        assert (list_member_names(simulator), removals) == ([], {("node/dmv", "Ana"), ("node/dmv", "Bo")})

    cy = add_staff_member(simulator, tmp_path / "cy", "Cy", "clerk")
    simulator.kill_parties("dmv")
    simulator.restart_stopped_parties()
    assert cy.get_caller().name == "Cy"
