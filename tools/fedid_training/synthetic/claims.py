"""Generates synthetic claims from a record's details: reformatted, or with one field made false."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import lru_cache

import numpy as np

from fedid.dates import parse_full_date
from fedid.person_input import PersonInput
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.encoding.features import call_or_return_error
from fedid_models.normalization.names.parser import parse_name
from fedid_models.normalization.names.roles import infer_name_roles
from fedid_training.calibration.objectives import DetailsPairKind
from fedid_training.encoded_dataset import EncodedDataset, IndexArray, ScoreTable, encode_details
from fedid_training.progress import ProgressTracker, ignore_progress
from fedid_training.synthetic.identities import IdentityGenerator

_MAX_ATTEMPTS = 50

_ClaimGenerator = Callable[[PersonInput, Sequence[PersonInput], IdentityGenerator], PersonInput | None]
"""Takes a record, the population and a random generator. Returns None if this attempt produced no claim."""


def compute_claim_scores(
    encoder: PersonEncoder,
    records: EncodedDataset,
    kind: DetailsPairKind,
    track_progress: ProgressTracker = ignore_progress,
) -> tuple[IndexArray, ScoreTable]:
    """Return the indices of the records that allow a claim of `kind`, and each claim's scores."""
    generator, claims = IdentityGenerator(kind.value), {}
    for row, person in enumerate(records.people):
        attempts = (CLAIM_GENERATORS[kind](person, records.people, generator) for _ in range(_MAX_ATTEMPTS))
        if claim := next(filter(None, attempts), None):
            claims[row] = claim
    encoded = encode_details(encoder, list(claims.values()), track_progress)
    rows = np.array(list(claims), np.intp)[encoded.ids.astype(int)]
    return rows, encoded.details.score_rowwise(records.details.select_rows(rows))


def _extract_name_words(person: PersonInput) -> set[str]:
    return set(re.findall(r"\w+", f"{person.name} {person.given_name} {person.family_name}".casefold()))


def _replace_name(
    person: PersonInput, population: Sequence[PersonInput], generator: IdentityGenerator
) -> PersonInput | None:
    """Use another record's name, so that false names are as similar to true ones as in `population`."""
    other = generator.random.choice(population)
    if _extract_name_words(person) & _extract_name_words(other):
        return None
    return replace(other, address=person.address, date_of_birth=person.date_of_birth)


def _replace_family_name(
    person: PersonInput, population: Sequence[PersonInput], generator: IdentityGenerator
) -> PersonInput | None:
    return _combine_names(person, person, generator.random.choice(population))


def _replace_given_name(
    person: PersonInput, population: Sequence[PersonInput], generator: IdentityGenerator
) -> PersonInput | None:
    return _combine_names(person, generator.random.choice(population), person)


def _drop_family_name(
    person: PersonInput, population: Sequence[PersonInput], generator: IdentityGenerator
) -> PersonInput | None:
    names = _split_name(person)
    return replace(person, name=names[0], given_name="", family_name="") if names else None


def _combine_names(
    person: PersonInput, given_source: PersonInput, family_source: PersonInput
) -> PersonInput | None:
    """Return None unless both sources have two names and have no word in common."""
    given_names, family_names = _split_name(given_source), _split_name(family_source)
    if not given_names or not family_names or set(given_names) & set(family_names):
        return None
    return replace(person, name=f"{given_names[0]} {family_names[1]}", given_name="", family_name="")


@lru_cache(maxsize=16_384)
def _split_name(person: PersonInput) -> tuple[str, str] | None:
    """Return the likeliest given name and family name, or None for a single name or an initial."""
    name = infer_name_roles(parse_name(person))
    if name.is_mononym or not name.given_weights:
        return None
    given, family = (max(words, key=words.__getitem__) for words in (name.given_weights, name.family_weights))
    return (given, family) if given != family and min(len(given), len(family)) > 1 else None


def _replace_birth_date(
    person: PersonInput, population: Sequence[PersonInput], generator: IdentityGenerator
) -> PersonInput | None:
    birth_date = parse_full_date(person.date_of_birth)
    if not birth_date or (other := generator.generate_birth_date()) == birth_date:
        return None
    return replace(person, date_of_birth=other.isoformat())


def _add_birth_date_typo(
    person: PersonInput, population: Sequence[PersonInput], generator: IdentityGenerator
) -> PersonInput | None:
    """Change one digit of the day, the month or the last two digits of the year."""
    if not (birth_date := parse_full_date(person.date_of_birth)):
        return None
    text, digit_index = birth_date.isoformat(), generator.random.choice((2, 3, 5, 6, 8, 9))
    mistyped = call_or_return_error(
        parse_full_date, f"{text[:digit_index]}{generator.random.randrange(10)}{text[digit_index + 1 :]}"
    )
    if not isinstance(mistyped, date) or mistyped == birth_date:
        return None
    return replace(person, date_of_birth=mistyped.isoformat())


CLAIM_GENERATORS: dict[DetailsPairKind, _ClaimGenerator] = {
    DetailsPairKind.RETYPED: lambda person, _, generator: generator.reformat_details(person),
    DetailsPairKind.NEW_FAMILY_NAME: _replace_family_name,
    DetailsPairKind.FALSE_NAME: _replace_name,
    DetailsPairKind.FALSE_GIVEN_NAME: _replace_given_name,
    DetailsPairKind.GIVEN_NAME_ALONE: _drop_family_name,
    DetailsPairKind.FALSE_BIRTH_DATE: _replace_birth_date,
    DetailsPairKind.FALSE_ADDRESS: lambda person, _, generator: replace(
        person, address=generator.generate_address()
    ),
    DetailsPairKind.BIRTH_DATE_TYPO: _add_birth_date_typo,
}
