"""Runs random operations on a real gallery, and compares the results with an in-memory model."""

import random
from collections import Counter

from fedid import FedidError, Reason, Record
from tests.support.people import BIOGRAPHIC_OPTIONS, generate_people

PEOPLE = generate_people(24, seed=5)
TRANSIENT_REASONS = {Reason.PARTY_UNAVAILABLE, Reason.GALLERY_STALE, Reason.EPOCH_CHANGED, Reason.TIMED_OUT}


class GalleryModel:
    """Models four record ids of one agency. An id has several possible values after a write fails."""

    def __init__(self, federation, agency, seed):
        self.agency, self.rng, self.operation_counts = agency, random.Random(seed), Counter()
        self.client = federation.create_client(agency, timeout=60)
        self.peer_client = federation.create_client(federation.agencies[seed - 1], timeout=60)
        self.possible_values = {f"id{number}": {None} for number in range(4)}
        self.candidates = {
            id_: [8 * seed + 2 * n, 8 * seed + 2 * n + 1] for n, id_ in enumerate(self.possible_values)
        }

    def run_random_operation(self):
        id_ = self.rng.choice(list(self.possible_values))
        action = self.rng.choice(
            [
                self.enroll_record,
                self.enroll_record,
                self.delete_record,
                self.verify_record,
                self.verify_record,
                self.search_gallery,
                self.reconcile_candidates,
            ]
        )
        try:
            action(id_, self.rng.choice(self.candidates[id_]))
            self.operation_counts[action.__name__] += 1
        except FedidError as error:
            assert error.reason in TRANSIENT_REASONS, error
            self.operation_counts["failed"] += 1

    def enroll_record(self, id_, person):
        self.possible_values[id_].add(person)
        self.client.enroll(Record(id=id_, person=PEOPLE[person]))
        self.possible_values[id_] = {person}

    def delete_record(self, id_, _):
        self.possible_values[id_].add(None)
        self.client.delete([id_])
        self.possible_values[id_] = {None}

    def verify_record(self, id_, person):
        self._assert_result(
            id_,
            person,
            self.client.verify(PEOPLE[person], agency=self.agency, id=id_, **BIOGRAPHIC_OPTIONS),
        )

    def verify_all_candidates(self):
        candidates = [(id_, person) for id_, persons in self.candidates.items() for person in persons]
        rows = [Record(id=id_, person=PEOPLE[person]) for id_, person in candidates]
        answers = self.client.reconcile(rows, verify_at=self.agency, **BIOGRAPHIC_OPTIONS)
        for (id_, person), answer in zip(candidates, answers, strict=True):
            self._assert_result(id_, person, answer.result)

    def search_gallery(self, id_, person):
        self._assert_result(id_, person, self.client.search(PEOPLE[person], **BIOGRAPHIC_OPTIONS))

    def reconcile_candidates(self, *_):
        """Reconcile all candidates in one batch, as the agency (a duplicate search) or as its peer."""
        candidates = [(id_, person) for id_, persons in self.candidates.items() for person in persons]
        rows = [Record(id="row", person=PEOPLE[person]) for _, person in candidates]
        client = self.rng.choice([self.client, self.peer_client])
        answers = client.reconcile(rows, agencies=[self.agency], **BIOGRAPHIC_OPTIONS)
        for (id_, person), answer in zip(candidates, answers, strict=True):
            assert answer.error is None, answer.error
            self._assert_result(id_, person, answer.result)

    def _assert_result(self, id_, person, result):
        assert result.match in {value == person for value in self.possible_values[id_]}, (
            self.agency,
            id_,
            self.possible_values,
        )
