"""`fedid status` reports each broken connection and each unwritable disk until the cause is fixed."""

import json
import resource
import time
from contextlib import contextmanager
from http.client import HTTPConnection

import pytest

from fedid import Reason, Record
from fedid_cli.local import scaffold
from tests.support.federation import wait_until
from tests.support.people import ANN, BEN, assert_raises_reason, enroll_people, list_matches, search_matches
from tests.system.resilience.tcp_proxy import TcpProxy

pytestmark = pytest.mark.slow

DETECTION_TIMEOUT_SECONDS = 15
DEPENDENCIES = {"matcher": ["authority"], "dmv": ["authority", "matcher"], "bank": ["authority", "matcher"]}


@pytest.fixture
def proxies(federation):
    """A proxy for each (party, dependency). The parties are restarted to connect through them."""
    proxies = {}
    for party, dependencies in DEPENDENCIES.items():
        federation.kill_parties(party)
        with pytest.MonkeyPatch.context() as environment:
            for dependency in dependencies:
                proxies[party, dependency] = TcpProxy(
                    scaffold.get_listen_address(federation.directory, dependency)
                )
                environment.setenv(f"FEDID_{dependency.upper()}", proxies[party, dependency].address)
            federation.start_parties([party])
    federation.wait_until_ready()
    wait_until_healthy(federation)
    yield proxies
    for party in DEPENDENCIES:
        federation.kill_parties(party)
    for proxy in proxies.values():
        proxy.restore_link()
        proxy.refuse_connections()


def list_unready_parties(federation):
    def get_readiness_code(party):
        connection = HTTPConnection(federation.get_health_address(party))
        connection.request("GET", "/readyz")
        return connection.getresponse().status

    return {party for party in federation.parties if get_readiness_code(party) != 200}


def wait_until_healthy(federation):
    wait_until(lambda: not federation.get_status().problems and not list_unready_parties(federation))


def assert_outage_is_reported(federation, unready_parties, *expected_phrases):
    def is_reported():
        problems = " ".join(federation.get_status().problems)
        has_phrases = all(phrase in problems for phrase in expected_phrases)
        return has_phrases and list_unready_parties(federation) == unready_parties

    wait_until(is_reported, DETECTION_TIMEOUT_SECONDS)
    result = federation.run_cli("status", ".")
    assert result.returncode == 2 and all(phrase in result.stdout for phrase in expected_phrases)


@contextmanager
def limit_file_size(pid, byte_count):
    soft_limit, hard_limit = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.prlimit(pid, resource.RLIMIT_FSIZE, (byte_count, hard_limit))
    try:
        yield
    finally:
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (soft_limit, hard_limit))


def count_failures(federation):
    rows = json.loads(federation.run_cli("usage", "--as", "operator", "--json").stdout)["usage"]
    return sum(row["failures"] for row in rows if (row["agency"], row["operation"]) == ("dmv", "search"))


def test_each_cut_link_is_reported_until_it_is_restored(federation, proxies):
    enroll_people(federation, "dmv", a=ANN)
    proxies["dmv", "matcher"].refuse_connections()
    proxies["bank", "matcher"].drop_packets()
    phrases = [f"The node of {agency} can't reach the matcher" for agency in ("dmv", "bank")]
    assert_outage_is_reported(federation, {"dmv", "bank"}, *phrases)
    failure_count = count_failures(federation)
    with assert_raises_reason(Reason.PARTY_UNAVAILABLE) as raised:
        search_matches(federation, ANN, caller="dmv")
    assert "matcher" in raised.value.message
    wait_until(lambda: count_failures(federation) == failure_count + 1, DETECTION_TIMEOUT_SECONDS)

    def restore_links():
        for proxy in proxies.values():
            proxy.restore_link()
        wait_until_healthy(federation)

    restore_links()
    proxies["dmv", "authority"].refuse_connections()
    proxies["bank", "authority"].drop_packets()
    proxies["matcher", "authority"].drop_packets()
    started_at = time.monotonic()
    with federation.create_client("bank") as bank, assert_raises_reason(Reason.PARTY_UNAVAILABLE) as raised:
        bank.status()
    assert "node can't reach the authority" in raised.value.message
    assert time.monotonic() - started_at < DETECTION_TIMEOUT_SECONDS
    phrases = [f"The {party} is offline" for party in ("matcher", "node of dmv", "node of bank")]
    assert_outage_is_reported(federation, set(DEPENDENCIES), *phrases)

    restore_links()
    proxies["matcher", "authority"].refuse_connections()
    assert_outage_is_reported(federation, {"matcher"}, "The matcher is offline")
    restore_links()
    assert list_matches(federation, "dmv", [("a", ANN)], caller="dmv") == [True]


def test_each_unwritable_disk_is_reported_until_it_is_writable(federation):
    descriptions = {"authority": "the authority", "matcher": "the matcher", "dmv": "the node of dmv"}
    phrases = {party: f"The disk of {name} can't be written to" for party, name in descriptions.items()}
    for party, phrase in phrases.items():
        with limit_file_size(federation.pids[party], 100):
            assert_outage_is_reported(federation, {party}, phrase)
            with federation.create_client("dmv") as dmv, assert_raises_reason(Reason.DISK_FULL) as raised:
                dmv.enroll(Record(id="b", person=BEN))
            assert phrase in raised.value.message
            if party == "authority":  # A check fails to write to SQLite, and an enrollment to a plain file.
                with assert_raises_reason(Reason.DISK_FULL) as raised:
                    search_matches(federation, BEN)
                assert phrase in raised.value.message
        wait_until_healthy(federation)
    enroll_people(federation, "dmv", b=BEN)
    assert list_matches(federation, "dmv", [("b", BEN)]) == [True]
