import hashlib
import itertools
from dataclasses import replace
from typing import Any

import numpy as np
import pytest
from anyascii import anyascii
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.support import households
from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_core.rules.schema import DIMENSIONS
from fedid_models.biographic.ngram import NgramEncoder

# Fitted on FEBRL 1 to 3 and on Faker identities, to keep the match rate of each kind of relative under 1%.
THRESHOLD = 0.38

ROBERT = PersonInput(
    name="Robert Pham",
    address="12 North Main Street, Apt 4, Springfield, Illinois 62704",
    date_of_birth="1980-03-04",
)
OTHER_ADDRESS = "907 Juniper Court, Tulsa, OK 74103"
PEOPLE = households.generate_people(400, seed=7)

encode_person = NgramEncoder().encode_person
people = st.builds(
    PersonInput,
    name=st.tuples(st.text(max_size=20), st.sampled_from(["a", " Pham", "Al Li"])).map("".join),
    address=st.text(max_size=40) | st.just(OTHER_ADDRESS),
    date_of_birth=st.sampled_from(["", "1980-03-04", "1955-11-30"]),
)


def compute_score(record: PersonInput, probe: PersonInput) -> float:
    return float(encode_person(record)[0] @ encode_person(probe)[1])


def compute_match_rate(pairs: households.PersonPairs) -> float:
    return float(np.mean([compute_score(*pair) > THRESHOLD for pair in pairs]))


@settings(derandomize=True, deadline=None, database=None)
@given(people, people)
def test_every_vector_and_score_is_in_range(person: PersonInput, other: PersonInput) -> None:
    for vector in encode_person(person):
        assert vector.shape == (DIMENSIONS,)
        assert vector.dtype == np.float64
        assert np.linalg.norm(vector) <= 1 + 1e-12
    low, high = NgramEncoder.SCORE_RANGE
    assert -1 <= low <= compute_score(person, other) <= high <= 1
    assert low <= compute_score(person, person) <= high


@pytest.mark.parametrize(
    "changes",
    [
        {"name": "", "given_name": "Robert", "family_name": "Pham"},
        {"name": "PHẠM, Dr. Robert A., Jr."},
        {"name": "Robert A. Pham"},
        {"address": "12 N. Main St #4 Springfield IL 62704-1234"},
        {"date_of_birth": "4 Mar 80"},
    ],
)
def test_formatting_variants_yield_identical_templates(changes: dict[str, Any]) -> None:
    assert np.array_equal(encode_person(replace(ROBERT, **changes)), encode_person(ROBERT))


@pytest.mark.parametrize(
    "changes",
    [
        {"name": "Bob Pham"},
        {"name": "R. Pham"},
        {"name": "Pham Robert"},
        {"name": "Robert James Pham"},
        {"name": "Robret Pahm"},
        {"name": "Роберт Фам"},
        {"name": "Robert Okafor"},
        {"name": "Robert Pham-Okafor", "address": OTHER_ADDRESS},
        {"name": "Bob Pham", "address": OTHER_ADDRESS},
        {"address": ""},
        {"date_of_birth": ""},
        {"date_of_birth": "1980-04-03"},
    ],
)
def test_mated_pairs_match(changes: dict[str, Any]) -> None:
    assert compute_score(ROBERT, replace(ROBERT, **changes)) > THRESHOLD


@pytest.mark.parametrize("name", ["Wang Wei", "Pham", "Suharto", "محمد علي", "J. Smith"])
def test_every_name_form_matches_itself(name: str) -> None:
    person = replace(ROBERT, name=name)
    assert compute_score(person, person) > THRESHOLD


@pytest.mark.parametrize(
    "names",
    [
        ("Wang Wei", "Wang Fang"),
        ("王伟", "王芳"),
        ("Nguyen Van An", "Nguyen Van Binh"),
        ("Robert Pham", "Richard Pham"),
        ("Robert Pham", "A. Pham"),
        ("Robert Pham", "Pham"),
    ],
)
def test_twins_do_not_match(names: tuple[str, str]) -> None:
    assert compute_score(*(replace(ROBERT, name=name) for name in names)) < THRESHOLD


@pytest.mark.parametrize("address", ["", "unknown", "Illinois"])
@pytest.mark.parametrize("birth_date", ["", "1900-01-01"])
@pytest.mark.parametrize("name", ["Robert Pham", "Pham"])
def test_name_alone_does_not_match(name: str, address: str, birth_date: str) -> None:
    person = PersonInput(name=name, address=address, date_of_birth=birth_date)
    assert compute_score(person, person) < THRESHOLD


def test_shared_missing_fields_do_not_raise_nonmated_scores() -> None:
    name_only_people = [replace(person, address="", date_of_birth="") for person in PEOPLE[:200]]
    assert np.mean([compute_score(*pair) for pair in itertools.pairwise(name_only_people)]) < 0


def test_relatives_at_same_address_have_low_match_rate() -> None:
    rates = {
        kind: compute_match_rate(pairs)
        for kind, pairs in households.generate_relative_pairs(PEOPLE, seed=7).items()
    }
    assert max(rates.values()) <= 0.015, rates


def test_address_change_scores_above_all_nonmated_pairs() -> None:
    pairs = households.generate_changed_pairs(PEOPLE, seed=7)["new address"]
    records = np.array([encode_person(record)[0] for record, _ in pairs])
    scores = np.array([encode_person(probe)[1] for _, probe in pairs]) @ records.T
    assert np.mean(scores.diagonal() > THRESHOLD) >= 0.99
    assert scores[~np.eye(len(pairs), dtype=bool)].max() < THRESHOLD


@pytest.mark.parametrize(
    ("changes", "reason", "field"),
    [
        ({"name": " - "}, Reason.FIELD_MISSING, "name"),
        ({"date_of_birth": "04/03/1980"}, Reason.DATE_AMBIGUOUS, "date_of_birth"),
        ({"date_of_birth": "soon"}, Reason.FIELD_INVALID, "date_of_birth"),
    ],
)
def test_invalid_fields_are_rejected(changes: dict[str, Any], reason: Reason, field: str) -> None:
    with pytest.raises(FedidError) as exc_info:
        encode_person(replace(ROBERT, **changes))
    assert (exc_info.value.reason, exc_info.value.field) == (reason, field)


def test_templates_match_golden_checksum() -> None:
    """Stored templates outlive this code. If this fails, restore the behaviour or increment the version."""
    names = [
        "Bob Pham",
        "Willaim de la Cruz",
        "Wang Wei",
        "J. Smith",
        "Pham",
        "Mary Ann Ødegård-Li",
        "김민준",
    ]
    addresses = [ROBERT.address, "P.O. Box 0012, Ünterfeld", ""]
    fields = itertools.product(names, addresses, ["1980-03-04", ""])
    vectors = np.array(
        [
            encode_person(PersonInput(name=name, address=address, date_of_birth=birth_date))
            for name, address, birth_date in fields
        ]
    )
    checksum = vectors.ravel() @ np.sin(np.arange(vectors.size))
    scripts = "".join(anyascii(chr(code)) for code in range(0x30000))
    digest = hashlib.sha256(scripts.encode()).hexdigest()[:12]
    assert (NgramEncoder.VERSION, digest) == ("text-2-39b9b5ab069e", "2e55a11ef87b")
    assert checksum == pytest.approx(-3.251446523912, abs=1e-9)
