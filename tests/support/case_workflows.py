"""Helpers for the tests of cases."""

from fedid import FedidError
from tests.support.simulator.transport import UnavailableRpcError

_LEAD_GRANT = """
[[allow]]
callers = ["bank"]
targets = ["dmv"]
operations = ["identify"]
modes = ["biographic"]
purposes = ["fraud"]
case_messages = true
"""
LEAD_OPTIONS = {"agencies": ["dmv"], "purpose": "fraud", "mode": "biographic"}


def grant_leads(federation):
    """Let the bank run an Identify at the DMV with `LEAD_OPTIONS`, and the DMV reply."""
    federation.policy_path.write_text(federation.policy_path.read_text() + _LEAD_GRANT)


def call_as(federation, agency, method, /, *arguments, **options):
    """Make one call on a new connection."""
    with federation.create_client(agency) as client:
        return getattr(client, method)(*arguments, **options)


def list_cases(federation, agency, **filters):
    with federation.create_client(agency) as client:
        return list(client.list_cases(include_closed=True, **filters))


def kill_during_call(simulator, party, method, is_delivered, operation):
    """Run `operation`, kill `party` when the RPC `method` is called, and then restart the party.

    If `is_delivered`, the RPC's handler runs first. The client's own retries may complete the operation.
    """

    def kill_party(invoke):
        if is_delivered and hasattr(response := invoke(), "__next__"):
            list(response)
        simulator.kill_parties(party)
        raise UnavailableRpcError

    simulator.network.hooks[method] = kill_party
    try:
        operation()
    except FedidError as error:
        assert error.retryable
    assert method not in simulator.network.hooks
    simulator.restart_stopped_parties()
