"""Scans each party's files for personal data, secret keys and erased ciphertexts."""

import urllib.request

import duckdb
import numpy as np
import pytest
import tomli

from fedid import Person, Reason
from fedid.person_parser import parse_person
from fedid_cli.demo import sample_people
from fedid_core import limits
from fedid_models.encoding.encoder import PersonEncoder
from tests.support.disk_inspection import find_files_containing, read_middle_bytes, sample_secret_key
from tests.support.federation import wait_until
from tests.support.people import (
    ANN,
    BEN,
    CAI,
    assert_raises_reason,
    delete_records,
    enroll_people,
    search_matches,
)

pytestmark = pytest.mark.slow


def test_no_file_log_or_metric_contains_personal_data_or_a_plaintext_secret_key(federation):
    record, probe = sample_people.build_record(3), sample_people.build_person(3)
    enroll_people(federation, "dmv", **{record.id: record.person})
    with federation.create_client("bank") as bank:
        assert bank.verify(probe, agency="dmv", id=record.id, purpose="kyc")
        assert bank.search(probe, purpose="kyc")
        with assert_raises_reason(Reason.FIELD_INVALID):
            bank.search(Person(name=probe.name, date_of_birth="Lindqvist"), purpose="kyc", mode="biographic")
        with assert_raises_reason(Reason.POLICY_DENIED):
            bank.search(probe, purpose=probe.name)

    encoded = PersonEncoder(federation.bundle).encode_person(parse_person(record.person))
    texts = ["Lindqvist", "Katherine", "Savage River", "1984-03-19", record.id]
    byte_strings = [spelling.encode() for text in texts for spelling in (text, text.lower())]
    byte_strings += [person.photo[5000:5048] for person in (record.person, probe)]
    # Take each plane's densest segment, because some planes are sparse and every file has a run of zeros.
    segments = [max(v.reshape(-1, 8), key=np.count_nonzero) for v in encoded.record.values()]
    byte_strings += [
        segment.astype(dtype).tobytes() for segment in segments for dtype in (np.float32, np.float64)
    ]
    assert find_files_containing(federation.directory, *byte_strings) == []
    plain_key, sealed_key = sample_secret_key(federation)
    assert find_files_containing(federation.directory, plain_key) == []
    assert {
        path.parts[len(federation.directory.parts)]
        for path in find_files_containing(federation.directory, sealed_key)
    } == {"authority"}
    for party in federation.parties:
        address = tomli.loads((federation.directory / party / "config.toml").read_text())["health_listen"]
        metrics = urllib.request.urlopen(f"http://{address}/metrics").read()
        assert b"fedid_ready 1" in metrics and not any(byte_string in metrics for byte_string in byte_strings)


def test_the_three_databases_are_duckdb_and_hold_the_ciphertexts(federation):
    enroll_people(federation, "dmv", a=ANN)
    for database, ciphertexts in (("biometric", 1), ("biographic", 2), ("fused", 1)):
        path = max(
            federation.directory.glob(f"matcher/data/epochs/*/{database}/dmv.*"),
            key=lambda p: p.stat().st_mtime,
        )
        with duckdb.connect(path, read_only=True) as db:
            sizes = db.execute("SELECT octet_length(data) FROM ciphertexts").fetchall()
        assert sizes == [(5_505_024,)] * ciphertexts


def test_a_delete_erases_the_tile_and_its_index(federation):
    enroll_people(federation, "dmv", a=ANN, b=BEN, **{f"n{n}": CAI for n in range(255)})
    # Two tiles remain, which are enough for an index block.
    delete_records(federation, "dmv", *(f"n{n}" for n in range(254)))
    assert search_matches(federation, ANN)
    wait_until(lambda: len(list(federation.directory.glob("matcher/data/epochs/*/*/dmv.*.duckdb"))) == 6)
    wait_until(lambda: len(list(federation.directory.glob("matcher/data/epochs/*/index/*/*.npy"))) == 3)
    patterns = (
        "dmv/data/tiles/0.*",
        "matcher/data/epochs/*/*/dmv.0.*.duckdb",
        "matcher/data/epochs/*/index/*/*.npy",
    )
    samples = [
        [read_middle_bytes(path) for path in federation.directory.glob(pattern)] for pattern in patterns
    ]
    assert all(group and find_files_containing(federation.directory, group[0]) for group in samples)
    delete_records(federation, "dmv", "a")
    assert not find_files_containing(federation.directory / "dmv", *samples[0])
    wait_until(
        lambda: not find_files_containing(federation.directory, *samples[1], *samples[2]),
        limits.ERASURE_DEADLINE_SECONDS,
    )
    assert [search_matches(federation, person) for person in (ANN, BEN)] == [False, True]
