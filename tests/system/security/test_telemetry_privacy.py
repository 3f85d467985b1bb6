"""No party's log, metrics or audit entries distinguish a match from a non-match."""

import json
import time
import urllib.request
from collections import Counter
from functools import partial

import pytest
from prometheus_client.parser import text_string_to_metric_families

from fedid import FedidError, Reason, Record
from fedid_cli.demo import sample_people
from tests.support.people import ANN, enroll_people

# These fields differ between any two checks, because they depend on the time or are random.
VARIABLE_FIELDS = {
    "timestamp",
    "seconds",
    "request_id",
    "time",
    "id",
    "number",
    "previous",
    "signature",
    "receipt",
}


class TelemetryRecorder:
    def __init__(self, federation):
        paths = [
            *federation.directory.glob("*/log.jsonl"),
            federation.directory / "authority/data/audit.jsonl",
        ]
        # Earlier tests leave long logs, so start at the current end and read each line once.
        self._offsets = {path: path.stat().st_size for path in paths}
        self._addresses = {party: federation.get_health_address(party) for party in federation.parties}
        self._line_counts, self._previous_counts = Counter(), Counter()

    def _read_new_lines(self, path):
        with path.open("rb") as file:
            file.seek(self._offsets[path])
            lines = [line for line in file if line.endswith(b"\n")]
        self._offsets[path] += sum(map(len, lines))
        return lines

    def _count_telemetry(self):
        """Count the log lines of each shape, and read fedid's metrics other than timings and heartbeats."""
        time.sleep(0.2)  # A party logs a call just after it responds.
        for path in self._offsets:
            for entry in (json.loads(line) for line in self._read_new_lines(path) if line.startswith(b"{")):
                shape = {
                    key: len(value) if key == "receipt" else key in VARIABLE_FIELDS or value
                    for key, value in entry.items()
                }
                self._line_counts[path.parent.name, json.dumps(shape)] += 1
        counts = self._line_counts.copy()
        for party, address in self._addresses.items():
            text = urllib.request.urlopen(f"http://{address}/metrics").read().decode()
            for sample in (
                sample for family in text_string_to_metric_families(text) for sample in family.samples
            ):
                is_timing = sample.name.endswith(("_sum", "_bucket", "_created", "_seconds"))
                if (
                    sample.name.startswith("fedid")
                    and not is_timing
                    and "Heartbeat" not in sample.labels.values()
                ):
                    counts[party, sample.name, str(sample.labels)] = sample.value
        return counts

    def record_check(self, check):
        """Run `check`, and return whether it matched and the telemetry since the previous check."""
        try:
            is_match = bool(check())
        except FedidError as error:
            assert error.reason is Reason.SEARCH_INCOMPLETE
            is_match = False
        counts = self._count_telemetry()
        difference = counts.copy()
        difference.subtract(self._previous_counts)
        self._previous_counts = counts
        return is_match, {
            key: count for key, count in difference.items() if count and "gallery_records" not in key[1]
        }


def reconcile_person(client, person, **options):
    return any(list(client.reconcile([Record(id="row", person=person)], **options)))


CHECKS = {
    "verify": lambda dmv, person, **options: dmv.verify(
        person, agency="dmv", id="d3", findings=options["review"], **options
    ),
    "search": lambda dmv, person, **options: dmv.search(person, **options),
    "identify": lambda dmv, person, **options: dmv.identify(person, **options),
    "reconcile": lambda dmv, person, **options: reconcile_person(
        dmv, person, agencies=["dmv", "bank"], **options
    ),
    "duplicates": lambda dmv, person, **options: reconcile_person(dmv, person, agencies=["dmv"], **options),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("review", "names"), [(False, ["search", "duplicates"]), (True, ["verify", "identify", "reconcile"])]
)
def test_a_match_and_a_non_match_produce_the_same_telemetry(federation, review, names):
    """One record has no photo, so the search for a non-mated person is incomplete."""
    enroll_people(federation, "dmv", d3=sample_people.build_record(3).person, without=ANN)
    recorder, people = (
        TelemetryRecorder(federation),
        (
            sample_people.build_person(3),
            sample_people.build_person(3, face_number=sample_people.NONMATED_FACE),
        ),
    )
    with federation.create_client("dmv") as dmv:
        for name in names:
            check = CHECKS[name]
            check_match, check_nonmatch = (
                partial(check, dmv, person, purpose="kyc", review=review) for person in people
            )
            mated_result, match_telemetry = recorder.record_check(check_match)
            nonmated_result, nonmatch_telemetry = recorder.record_check(check_nonmatch)
            if (
                match_telemetry != nonmatch_telemetry
            ):  # The first check of a kind also fetches its thresholds.
                mated_result, match_telemetry = recorder.record_check(check_match)
            assert (mated_result, nonmated_result) == (True, False), name
            assert match_telemetry == nonmatch_telemetry and any(
                '"event": "check"' in key[1] for key in match_telemetry
            ), name
