"""Generates pairs of people: relatives at one address, namesakes, and one person with changed details."""

import datetime
import random
from collections.abc import Sequence
from dataclasses import replace

from faker import Faker
from nicknames import NickNamer

from fedid.person_input import PersonInput

PersonPairs = list[tuple[PersonInput, PersonInput]]
"""A list of (record, probe) pairs."""


def generate_people(count: int, seed: int) -> list[PersonInput]:
    """Generate people with United States names, at their real frequencies."""
    fake = Faker("en_US")
    fake.seed_instance(seed)
    birth_date_range = datetime.date(1940, 1, 1), datetime.date(2005, 12, 31)
    return [
        PersonInput(
            given_name=fake.first_name(),
            family_name=fake.last_name(),
            address=fake.address(),
            date_of_birth=fake.date_between_dates(*birth_date_range).isoformat(),
        )
        for _ in range(count)
    ]


def _pair_with_unrelated_people(people: Sequence[PersonInput], rng: random.Random) -> PersonPairs:
    """Pair each person who has every field with another whose given and family names both differ."""
    complete_people = [p for p in people if p.given_name and p.family_name and p.address and p.date_of_birth]
    pairs = []
    for person in complete_people:
        other = person
        while other.given_name == person.given_name or other.family_name == person.family_name:
            other = rng.choice(complete_people)
        pairs.append((person, other))
    return pairs


def _draw_earlier_birth_date(person: PersonInput, min_years: int, max_years: int, rng: random.Random) -> str:
    days = rng.randint(365 * min_years + 1, 365 * max_years)
    return (datetime.date.fromisoformat(person.date_of_birth) - datetime.timedelta(days)).isoformat()


def generate_relative_pairs(people: Sequence[PersonInput], seed: int) -> dict[str, PersonPairs]:
    """Pair each record with relatives who have exactly the same family name and address."""
    rng = random.Random(seed)
    pairs = _pair_with_unrelated_people(people, rng)
    return {
        "spouse": [
            (p, replace(p, given_name=other.given_name, date_of_birth=_draw_earlier_birth_date(p, 0, 6, rng)))
            for p, other in pairs
        ],
        "twin": [(p, replace(p, given_name=other.given_name)) for p, other in pairs],
        "parent of the same name": [
            (p, replace(p, date_of_birth=_draw_earlier_birth_date(p, 18, 45, rng))) for p, _ in pairs
        ],
    }


def generate_coincidence_pairs(people: Sequence[PersonInput], seed: int) -> dict[str, PersonPairs]:
    """Pair each record with other people who share its full name, or one name and the birth date."""
    pairs = _pair_with_unrelated_people(people, random.Random(seed))
    namesakes = [
        (p, replace(other, given_name=p.given_name, family_name=p.family_name)) for p, other in pairs
    ]
    return {
        "namesake": namesakes,
        "namesake, no birth date on one side": [(p, _remove_birth_date(other)) for p, other in namesakes],
        "namesake, no birth dates": [
            (_remove_birth_date(p), _remove_birth_date(other)) for p, other in namesakes
        ],
        "same given name and birth date": [
            (p, replace(other, given_name=p.given_name, date_of_birth=p.date_of_birth)) for p, other in pairs
        ],
        "same family name and birth date": [
            (p, replace(p, given_name=other.given_name, address=other.address)) for p, other in pairs
        ],
        "name alone on both sides": [(replace(_remove_birth_date(p), address=""),) * 2 for p, _ in pairs],
    }


def generate_changed_pairs(people: Sequence[PersonInput], seed: int) -> dict[str, PersonPairs]:
    """Pair each record with the same person after one change."""
    rng = random.Random(seed)
    pairs = _pair_with_unrelated_people(people, rng)
    namer = NickNamer()
    nicknames = [(p, sorted(namer.nicknames_of(p.given_name))) for p, _ in pairs]
    return {
        "new address": [(p, replace(p, address=other.address)) for p, other in pairs],
        "new family name": [(p, replace(p, family_name=other.family_name)) for p, other in pairs],
        "nickname": [(p, replace(p, given_name=rng.choice(names))) for p, names in nicknames if names],
        "initial": [(p, replace(p, given_name=p.given_name[0])) for p, _ in pairs],
        "middle name": [(p, replace(p, given_name=f"{p.given_name} {o.given_name}")) for p, o in pairs],
        "swapped names": [
            (p, replace(p, given_name=p.family_name, family_name=p.given_name)) for p, _ in pairs
        ],
        "typo in the given name": [(p, replace(p, given_name=add_typo(p.given_name, rng))) for p, _ in pairs],
        "typo in the family name": [
            (p, replace(p, family_name=add_typo(p.family_name, rng))) for p, _ in pairs
        ],
        "no address on one side": [(p, replace(p, address="")) for p, _ in pairs],
        "no birth date on one side": [(p, _remove_birth_date(p)) for p, _ in pairs],
        "no birth dates": [(_remove_birth_date(p), _remove_birth_date(p)) for p, _ in pairs],
    }


def _remove_birth_date(person: PersonInput) -> PersonInput:
    return replace(person, date_of_birth="")


def add_typo(word: str, rng: random.Random) -> str:
    """Delete, insert or replace one letter, or swap it with the next."""
    index, letter = rng.randrange(len(word) - 1), rng.choice("abcdefghijklmnopqrstuvwxyz")
    first, second = word[index], word[index + 1]
    edits = (second, first + letter + second, letter + second, second + first)
    return word[:index] + rng.choice(edits) + word[index + 2 :]
