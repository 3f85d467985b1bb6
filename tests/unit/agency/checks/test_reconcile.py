"""Reconcile in the simulator. tests/system/test_batched_reconcile.py covers batches."""

import json
import queue
from contextlib import closing

import grpc

from fedid.v1 import agency_pb2 as pb
from fedid.v1.agency_pb2_grpc import AgencyServiceStub
from fedid.v1.common_pb2 import MODE_BIOGRAPHIC, MODE_FACE
from fedid_cli.demo import sample_people
from tests.support.cli_runner import read_csv_rows
from tests.support.csv_exports import write_export
from tests.support.people import ANN, BEN, CAI, enroll_people
from tests.system.test_batched_reconcile import build_records, list_outcomes, reconcile_records


def test_only_the_duplicates_option_excludes_the_own_record(simulator, tmp_path):
    enroll_people(simulator, "dmv", a=ANN, b=BEN)
    export = write_export(tmp_path, {"a": ANN, "x": BEN, "c": CAI})
    for scope, expected in (
        (["--in", "dmv"], [("match", ""), ("match", ""), ("no_match", "")]),
        (["--in", "DMV,dmv"], [("match", ""), ("match", ""), ("no_match", "")]),
        (["--duplicates"], [("no_match", ""), ("match", "b"), ("no_match", "")]),
    ):
        options = "--purpose", "kyc", "--mode", "biographic", "--out", tmp_path / f"{scope[-1]}.csv", "--json"
        result = simulator.run_cli("reconcile", export, *scope, *options, as_party="dmv")
        assert [
            (row["result"], row["duplicate_ids"]) for row in read_csv_rows(result.json["out"])
        ] == expected


def test_a_raw_stream_may_wait_for_each_answer_and_change_its_options(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    enroll_people(simulator, "passport", b=BEN)

    def build_request(person, agency, mode=MODE_BIOGRAPHIC):
        options = pb.CheckOptions(purpose="kyc", mode=mode)
        return pb.ReconcileRequest(record=pb.Record(person=person), options=options, agencies=[agency])

    request_queue = queue.Queue()
    target = json.loads((simulator.directory / "bank/client.json").read_text())["target"]
    certificate = (simulator.directory / "bank/client/tls.crt").read_bytes()
    with closing(grpc.secure_channel(target, certificate, ())) as channel:
        responses = AgencyServiceStub(channel).Reconcile(iter(request_queue.get, None), timeout=120)
        request_queue.put(build_request(ANN, "dmv"))
        assert next(responses).answer.match
        for request in [
            *(build_request(person, agency) for agency in ("dmv", "passport") for person in (ANN, BEN, CAI)),
            build_request(ANN, "dmv", MODE_FACE),
            None,
        ]:
            request_queue.put(request)
        remaining_outcomes = [response.error.reason or response.answer.match for response in responses]
    assert remaining_outcomes == [True, False, False, False, True, False, "PHOTO_REQUIRED"]


def test_a_node_adopts_the_score_names_of_a_larger_tier(simulator):
    """The tier for a million records reads another score. This test makes it apply from two records."""
    enroll_people(
        simulator, "dmv", d3=sample_people.build_record(3).person, d2=sample_people.build_record(2).person
    )
    path = simulator.directory / "bundle/rules.json"
    original = path.read_text()
    rules = json.loads(original)
    tiers = rules["modes"]["score"]["search"]
    tiers[:] = [tiers[0] | {"up_to": 1}, *tiers[-2:]]
    try:
        for text in (json.dumps(rules), original):
            path.write_text(text)
            records = build_records(
                sample_people.build_person(3),
                sample_people.build_person(3, name="Daniel Kowalczyk"),
                sample_people.build_person(3, address=""),
            )
            assert list_outcomes(reconcile_records(simulator, records, mode="score")) == [True, False, True]
    finally:
        path.write_text(original)
