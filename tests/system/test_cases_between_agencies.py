"""A lead and its reply between real processes. The simulator's tests kill each party at every step."""

import pytest

from tests.support.case_workflows import LEAD_OPTIONS, call_as, grant_leads, list_cases
from tests.support.people import ANN, BIOGRAPHIC_OPTIONS, enroll_people


@pytest.mark.slow
def test_a_decision_returns_despite_kills_of_every_party(federation):
    grant_leads(federation)
    enroll_people(federation, "dmv", a=ANN)
    federation.kill_parties("dmv")
    result = call_as(federation, "bank", "identify", ANN, **LEAD_OPTIONS, case_reference="APP-7")

    # The lead is only in the authority's queue.
    federation.kill_parties("authority", "matcher")
    federation.restart_stopped_parties()
    (lead,) = list_cases(federation, "dmv", query=result.receipt_id)
    federation.kill_parties("bank")
    with federation.create_client("dmv") as dmv:
        for name, is_closed in (("R. Vega", False), ("M. Okoye", True)):
            investigator = dmv.acting_for(name, ["investigator"])
            case = investigator.close_case(lead.number, decision="confirmed", fraudulent_ids=["a"])
            assert case.closed == is_closed
        investigator.reply_to_case(lead.number, reply="fraud_confirmed")

    # The reply is only in the authority's queue.
    federation.kill_parties("authority", "dmv")
    federation.restart_stopped_parties()
    (sent_lead,) = list_cases(federation, "bank", query="APP-7")
    (sent_reply,) = [case.sent_reply for case in list_cases(federation, "dmv", query=result.receipt_id)]
    assert sent_lead.number == result.case_number
    assert [(reply.agency, reply.reply) for reply in sent_lead.replies] == [("dmv", sent_reply)]
    verification = call_as(
        federation, "bank", "verify", ANN, agency="dmv", id="a", findings=True, **BIOGRAPHIC_OPTIONS
    )
    assert (verification.match, verification.record_status) == (False, "fraud")
