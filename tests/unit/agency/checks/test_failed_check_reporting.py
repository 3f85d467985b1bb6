"""`fedid usage` counts the checks that fail in an outage, against the simulator."""

from fedid import Reason, Record
from tests.support.people import (
    ANN,
    BEN,
    BIOGRAPHIC_OPTIONS,
    assert_raises_reason,
    enroll_people,
    search_matches,
)
from tests.support.simulator.transport import UnavailableRpcError


def get_usage_counts(simulator):
    simulator.advance_clock(3)
    rows = simulator.run_cli("usage", "--json", as_party="operator").json["usage"]
    return {row["agency"]: (row["checks"], row["failure_reasons"]) for row in rows}


def test_a_check_that_cannot_reach_the_matcher_counts_once_despite_retries(simulator):
    def refuse_match(_invoke):
        simulator.network.hooks["Match"] = refuse_match
        raise UnavailableRpcError

    enroll_people(simulator, "dmv", a=ANN)
    simulator.network.hooks["Match"] = refuse_match
    simulator.fail_next_call("ReportFailedChecks", is_delivered=True)
    with assert_raises_reason(Reason.PARTY_UNAVAILABLE):
        search_matches(simulator, ANN)
    assert get_usage_counts(simulator) == {"bank": (0, {"PARTY_UNAVAILABLE": 1})}


def test_checks_that_fail_while_the_authority_is_down_are_reported_afterwards(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    simulator.kill_parties("authority")
    with assert_raises_reason(Reason.PARTY_UNAVAILABLE):
        search_matches(simulator, ANN)
    simulator.restart_stopped_parties()
    assert search_matches(simulator, ANN)
    assert get_usage_counts(simulator) == {"bank": (1, {"PARTY_UNAVAILABLE": 1})}


def test_rows_of_a_batch_count_while_the_matcher_is_down(simulator):
    enroll_people(simulator, "dmv", a=ANN)
    simulator.kill_parties("matcher")
    simulator.advance_clock(10)
    rows = [Record(id="a", person=ANN), Record(id="b", person=BEN)]
    with simulator.create_client("bank") as bank, assert_raises_reason(Reason.PARTY_UNAVAILABLE):
        list(bank.reconcile(rows, agencies=["dmv"], **BIOGRAPHIC_OPTIONS))
    assert get_usage_counts(simulator) == {"bank": (0, {"PARTY_UNAVAILABLE": 2})}
