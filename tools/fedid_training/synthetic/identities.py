"""Synthetic identities, their relatives, and data entry errors in their details."""

import string
from dataclasses import dataclass, replace
from datetime import date, timedelta
from enum import Enum
from random import Random

from faker import Faker
from nicknames import NickNamer

from fedid.person_input import PersonInput

_ABBREVIATIONS = {
    "Street": "St.", "Avenue": "Ave", "Boulevard": "Blvd", "Road": "Rd", "Drive": "Dr", "Lane": "Ln",
    "Court": "Ct", "Place": "Pl", "Square": "Sq", "Parkway": "Pkwy", "Highway": "Hwy", "Terrace": "Ter",
    "Circle": "Cir", "Trail": "Trl", "Suite": "Ste.", "Apt.": "Apartment", "North": "N", "South": "S",
    "East": "E", "West": "W", "Mount": "Mt", "Fort": "Ft", "Lake": "Lk",
}  # fmt: skip
_STREET_TYPES = tuple(_ABBREVIATIONS)[:14]
_BIRTH_DATE_RANGE = (date(1940, 1, 1), date(2005, 12, 31))

# The probability that a record has each kind of variation.
_NAME_VARIANT_PROBABILITY = 0.35
_ADDRESS_VARIANT_PROBABILITY = 0.4
_TYPO_PROBABILITY = 0.1
_DATE_TYPO_PROBABILITY = 0.03
_MISSING_DATE_PROBABILITY = 0.1


class RelativeKind(str, Enum):
    """Other people who share some of one's details."""

    NAMESAKE = "namesake"
    SPOUSE = "spouse"
    TWIN = "twin"
    PARENT = "parent"
    """A parent with the same name, at the same address."""


@dataclass(frozen=True)
class SyntheticIdentity:
    given_name: str
    family_name: str
    is_female: bool
    birth_date: date
    address: str

    def to_person(self) -> PersonInput:
        name = f"{self.given_name} {self.family_name}"
        return PersonInput(name=name, address=self.address, date_of_birth=self.birth_date.isoformat())


class IdentityGenerator:
    """The same seed and the same calls give the same people, for one version of Faker."""

    def __init__(self, seed: str) -> None:
        self._faker = Faker("en_US")
        self._nicknames = NickNamer()
        self.set_seed(seed)

    def set_seed(self, seed: str) -> None:
        self._faker.seed_instance(seed)
        self.random: Random = self._faker.random

    def generate_identity(self) -> SyntheticIdentity:
        is_female = self.random.random() < 0.5
        birth_date = self.generate_birth_date()
        return SyntheticIdentity(
            self._generate_given_name(is_female),
            self._faker.last_name(),
            is_female,
            birth_date,
            self.generate_address(),
        )

    def generate_birth_date(self) -> date:
        return _BIRTH_DATE_RANGE[0] + timedelta(
            self.random.randrange((_BIRTH_DATE_RANGE[1] - _BIRTH_DATE_RANGE[0]).days)
        )

    def generate_address(self) -> str:
        faker, random = self._faker, self.random
        street = faker.street_address()
        if random.random() < 0.6:  # Faker's own street types are mostly rare ones.
            unit = f" {faker.secondary_address()}" if random.random() < 0.3 else ""
            street = f"{random.randint(1, 9999)} {faker.last_name()} {random.choice(_STREET_TYPES)}{unit}"
        return f"{street}, {faker.city()}, {faker.state_abbr()} {faker.zipcode()}"

    def generate_relative(self, kind: RelativeKind, identity: SyntheticIdentity) -> SyntheticIdentity:
        if kind is RelativeKind.NAMESAKE:
            return replace(
                self.generate_identity(),
                given_name=identity.given_name,
                family_name=identity.family_name,
                is_female=identity.is_female,
            )
        if kind is RelativeKind.PARENT:
            return replace(
                identity, birth_date=identity.birth_date - timedelta(self.random.randint(18 * 365, 40 * 365))
            )
        is_female = not identity.is_female if kind is RelativeKind.SPOUSE else identity.is_female
        while (given_name := self._generate_given_name(is_female)) == identity.given_name:
            pass
        days = (
            self.random.choice((-1, 1)) * self.random.randint(1, 6 * 365)
            if kind is RelativeKind.SPOUSE
            else 0
        )
        return replace(
            identity,
            given_name=given_name,
            is_female=is_female,
            birth_date=identity.birth_date + timedelta(days),
        )

    def generate_noisy_person(self, identity: SyntheticIdentity) -> PersonInput:
        """Return the details of `identity` with random variants, typos and omissions."""
        draw_uniform = self.random.random
        exact_person = identity.to_person()
        name = (
            self._generate_name_variant(identity)
            if draw_uniform() < _NAME_VARIANT_PROBABILITY
            else exact_person.name
        )
        address = (
            self._generate_address_variant(exact_person.address)
            if draw_uniform() < _ADDRESS_VARIANT_PROBABILITY
            else exact_person.address
        )
        birth_date = identity.birth_date + timedelta(
            self.random.choice((-10, -1, 1, 10)) * (draw_uniform() < _DATE_TYPO_PROBABILITY)
        )
        return PersonInput(
            name=self._insert_typo(name) if draw_uniform() < _TYPO_PROBABILITY else name,
            address=self._insert_typo(address) if draw_uniform() < _TYPO_PROBABILITY else address,
            date_of_birth="" if draw_uniform() < _MISSING_DATE_PROBABILITY else birth_date.isoformat(),
        )

    def reformat_details(self, person: PersonInput) -> PersonInput:
        """Return the same details without errors, but with different case, name order and abbreviations."""
        given_name, _, family_name = person.name.partition(" ")
        reordered = (
            f"{family_name}, {given_name}" if given_name.isalpha() and family_name.isalpha() else person.name
        )
        name = self.random.choice((person.name.upper(), person.name.lower(), reordered))
        return replace(person, name=name, address=self._generate_address_variant(person.address))

    def _generate_given_name(self, is_female: bool) -> str:
        return self._faker.first_name_female() if is_female else self._faker.first_name_male()

    def _generate_name_variant(self, identity: SyntheticIdentity) -> str:
        given_name, family_name, choice = identity.given_name, identity.family_name, self.random.choice
        nickname = choice(sorted(self._nicknames.nicknames_of(given_name)) or [given_name]).title()
        title = choice(("Mrs.", "Ms.", "Dr.") if identity.is_female else ("Mr.", "Dr."))
        weight_by_variant = {
            f"{nickname} {family_name}": 6,
            f"{title} {given_name} {family_name}": 3,
            f"{family_name}, {given_name}": 3,
            f"{given_name} {choice(string.ascii_uppercase)}. {family_name}": 3,
            f"{given_name} {family_name}".upper(): 1,
            f"{family_name} {given_name}": 1,
            f"{given_name[0]}. {family_name}": 1,
            f"{given_name} {family_name} {choice(('MD', 'PhD'))}": 1,
            f"{given_name} {self._faker.last_name()}": identity.is_female,
        }
        return self.random.choices(list(weight_by_variant), list(weight_by_variant.values()))[0]

    def _generate_address_variant(self, address: str) -> str:
        abbreviated = " ".join(
            _ABBREVIATIONS.get(word.rstrip(","), word.rstrip(",")) + "," * word.endswith(",")
            for word in address.split()
        )
        return self.random.choice(
            (abbreviated, abbreviated, abbreviated.upper().replace(",", ""), abbreviated.rpartition(" ")[0])
        )

    def _insert_typo(self, text: str) -> str:
        index = self.random.choice([i for i, character in enumerate(text[:-1]) if character.isalnum()])
        random_character = self.random.choice(
            string.digits if text[index].isdigit() else string.ascii_lowercase
        )
        pair = text[index : index + 2]
        typos = (pair[1], pair[::-1], random_character + pair[1], pair[0] + pair)
        return text[:index] + self.random.choice(typos) + text[index + 2 :]
