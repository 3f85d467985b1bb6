"""Measures matching by naming tradition, and on hard pairs: `python -m benchmarks.names [PAIRS.csv ...]`.

It prints tables for docs/biographic.md. A file of pairs has the same columns as benchmarks/pairs.csv.
"""

import argparse
import csv
from collections import defaultdict
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from random import Random

import numpy as np
from faker import Faker

from benchmarks.support import households
from benchmarks.support.biographic_evaluator import BiographicEvaluator, format_rate, print_table
from benchmarks.support.naming_traditions import TRADITIONS, GeneratedName, NamingTradition
from fedid.person_input import PersonInput
from fedid_core.rules.conditions import NO_PHOTO
from fedid_core.rules.schema import Mode
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training import plaintext_reference

PERSON_COUNT = 2000
SEED = 13
ADDRESS_CHANGE_RATE = 0.4
TYPO_RATE = 0.1
GENUINE_FACE_SCORE = 0.7
"""A typical score for two portraits of one person."""
FALSE_CLAIM_HEADINGS = {
    "family": "False family name",
    "given": "False given name",
    "alone": "Given name alone",
}


def generate_tradition_pairs(tradition: NamingTradition) -> dict[str, households.PersonPairs]:
    """Pair each person's official record with a variant spelling, with a twin, and with each false claim."""
    fake = Faker(tradition.locale)
    fake.seed_instance(SEED)
    random = fake.random
    others = households.generate_people(PERSON_COUNT + 1, SEED)
    pairs: dict[str, households.PersonPairs] = defaultdict(list)
    for details, neighbour in pairwise(others):
        is_female = random.random() < 0.5
        name = false_name = tradition.generate_name(fake, is_female)
        while {*name.given, *name.family} & {*false_name.given, *false_name.family}:
            false_name = tradition.generate_name(fake, is_female)
        variants = tradition.list_variants(name, random)
        record = PersonInput(name=variants[0], address=details.address, date_of_birth=details.date_of_birth)
        variant = random.choice(variants)
        variant = households.add_typo(variant, random) if random.random() < TYPO_RATE else variant
        address = neighbour.address if random.random() < ADDRESS_CHANGE_RATE else record.address
        pairs["same"].append((record, replace(record, name=variant, address=address)))
        twin_name = tradition.list_variants(tradition.generate_twin_name(name, fake, is_female), random)[0]
        pairs["twin"].append((record, replace(record, name=twin_name)))
        for kind, claim in _generate_false_claims(tradition, name, false_name, random).items():
            pairs[kind].append((record, replace(record, name=claim)))
    return pairs


def _generate_false_claims(
    tradition: NamingTradition, name: GeneratedName, other: GeneratedName, random: Random
) -> dict[str, str]:
    """Return false names by kind. A person with a single name adds `other`'s as a false family name."""
    false_given = tradition.list_variants(replace(name, given=other.given), random)[0]
    if not name.family:
        return {"family": f"{name.given[0]} {other.given[0]}", "given": false_given}
    false_family = tradition.list_variants(replace(name, family=other.family), Random(SEED))[0]
    return {"family": false_family, "given": false_given, "alone": name.given[0]}


def verify_with_genuine_face(
    evaluator: BiographicEvaluator, pairs: households.PersonPairs
) -> plaintext_reference.BoolArray:
    scores = evaluator.compute_scores(pairs) | {
        FACE_SCORE: np.array(GENUINE_FACE_SCORE),
        NO_PHOTO: np.array(0.0),
    }
    return plaintext_reference.simulate_verify(evaluator.bundle.rules.modes[Mode.SCORE].verify.match, scores)


def print_traditions(evaluator: BiographicEvaluator) -> None:
    rows, tier = [], evaluator.rule.get_tier(PERSON_COUNT)
    for label, tradition in TRADITIONS.items():
        pairs = generate_tradition_pairs(tradition)
        same, twins = (evaluator.evaluate_pairs(pairs[kind], tier) for kind in ("same", "twin"))
        missed = ~verify_with_genuine_face(evaluator, pairs["same"])
        accepted = (
            format_rate(verify_with_genuine_face(evaluator, pairs[kind])) if pairs[kind] else ""
            for kind in FALSE_CLAIM_HEADINGS
        )
        rows.append(
            [label, *map(format_rate, (~same.match, ~same.match_or_review, twins.match, missed)), *accepted]
        )
    header = [
        "Missed",
        "Not even reviewed",
        "Twins matched",
        "With a face: missed",
        *FALSE_CLAIM_HEADINGS.values(),
    ]
    print_table(["Tradition", *header], rows)


def evaluate_pairs_file(evaluator: BiographicEvaluator, path: Path) -> list[str]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))

    def parse_person(row: dict[str, str], side: str) -> PersonInput:
        return PersonInput(
            name=row[f"{side}_name"], address=row[f"{side}_address"], date_of_birth=row[f"{side}_dob"]
        )

    pairs = [(parse_person(row, "record"), parse_person(row, "probe")) for row in rows]
    same = np.array([row["expected"] == "same" for row in rows])
    outcomes = evaluator.evaluate_pairs(pairs, evaluator.rule.verify)
    # The score is 1 unless the dates conflict, and falls by one step for each position that differs.
    compatible = same & (evaluator.compute_scores(pairs)["birth_date"] > 0.9)
    groups = (
        outcomes.match[same],
        outcomes.match_or_review[same],
        outcomes.match[~same],
        verify_with_genuine_face(evaluator, pairs)[compatible],
    )
    return [str(path), *(f"{format_rate(group, 0)} of {len(group)}" for group in groups)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="*", type=Path, default=[Path(__file__).with_name("pairs.csv")])
    paths = parser.parse_args().pairs
    evaluator = BiographicEvaluator("sface")
    header = ["Same: match", "Same: match or review", "Different: match", "Same, with a face: verified"]
    print_table(["Pairs", *header], [evaluate_pairs_file(evaluator, path) for path in paths])
    print_traditions(evaluator)


if __name__ == "__main__":
    main()
