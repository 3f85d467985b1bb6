"""Synthetic people without photos, and helpers that enroll, delete and search for them."""

from contextlib import contextmanager
from datetime import date

import pytest
from faker import Faker

from fedid import FedidError, Person, Record

BIOGRAPHIC_OPTIONS = {"purpose": "kyc", "mode": "biographic"}


def generate_people(count, seed=0):
    faker = Faker("en_US")
    faker.seed_instance(seed)
    return [
        Person(
            name=f"{faker.first_name()} {faker.last_name()}",
            address=faker.address().replace("\n", ", "),
            date_of_birth=faker.date_between(date(1940, 1, 1), date(2005, 1, 1)).isoformat(),
        )
        for _ in range(count)
    ]


ANN, BEN, CAI, DEE = generate_people(4)


def enroll_people(federation, agency, **people_by_id):
    with federation.create_client(agency) as client:
        responses = list(
            client.bulk_enroll(Record(id=id_, person=person) for id_, person in people_by_id.items())
        )
    assert not any(response.HasField("error") for response in responses)


def delete_records(federation, agency, *ids):
    with federation.create_client(agency) as client:
        assert all(client.delete(ids))


def search_matches(federation, person, *agencies, caller="bank", **options):
    with federation.create_client(caller, **options) as client:
        return client.search(person, agencies=agencies, **BIOGRAPHIC_OPTIONS).match


def verify_claims(federation, agency, claims, caller="bank", **options):
    """Verify each (record id, person) of `claims` in one batch, which costs as much as one check."""
    rows = [Record(id=record_id, person=person) for record_id, person in claims]
    with federation.create_client(caller) as client:
        answers = list(client.reconcile(rows, verify_at=agency, **BIOGRAPHIC_OPTIONS | options))
    assert [answer.error for answer in answers] == [None] * len(rows)
    return [answer.result for answer in answers]


def list_matches(federation, agency, claims, **options):
    return [result.match for result in verify_claims(federation, agency, claims, **options)]


def build_person_options(person, **overrides):
    """Return the command-line options that describe `person`."""
    fields = {"name": person.name, "address": person.address, "dob": person.date_of_birth} | overrides
    return [part for option, value in fields.items() if value for part in (f"--{option}", value)]


@contextmanager
def assert_raises_reason(*reasons):
    with pytest.raises(FedidError) as raised:
        yield raised
    assert raised.value.reason in reasons
