"""The generator of the paper's data set."""

from collections import defaultdict
from pathlib import Path

import pytest

from fedid_training.synthetic.dataset import generate_rows
from fedid_training.synthetic.identities import IdentityGenerator, RelativeKind

PHOTOS = {f"set/{n}": [Path(f"{n}/{k}.jpg") for k in range(1 + n % 4)] for n in range(200)}


@pytest.fixture(scope="module")
def rows():
    return list(generate_rows(PHOTOS, 400, seed=1))


def test_dataset_is_deterministic_and_extends_smaller_one(rows):
    smaller = list(generate_rows(PHOTOS, 50, seed=1))
    assert smaller == rows[: len(smaller)]
    assert smaller != list(generate_rows(PHOTOS, 50, seed=2))


def test_each_person_is_in_one_split_and_each_photo_in_one_table(rows):
    splits, tables = defaultdict(set), defaultdict(set)
    for row in rows:
        splits[row.id].add(row.table_name.partition("-")[0])
        if row.photo_path:
            assert row.photo_path in PHOTOS[row.id]
            tables[row.photo_path].add(row.table_name)
    assert len(splits) == 400
    assert {len(names) for names in (*splits.values(), *tables.values())} == {1}


def test_training_people_have_further_addresses_and_varied_names(rows):
    people = defaultdict(list)
    for row in rows:
        if row.table_name == "train":
            people[row.id].append(row.person)
    assert {len(records) - 2 for records in people.values()} == {4, 5, 6, 7}
    assert all(len({record.address for record in records}) >= 5 for records in people.values())
    assert sum(len({record.name for record in records}) > 1 for records in people.values()) > 0.8 * len(
        people
    )


def test_at_least_40_percent_of_mated_probes_have_new_address(rows):
    enrolled = {row.id for row in rows if row.table_name.endswith("gallery")}
    moved = [
        row.has_changed_address for row in rows if row.table_name.endswith("probes") and row.id in enrolled
    ]
    assert sum(moved) >= 0.4 * len(moved) > 0


@pytest.mark.parametrize(
    ("kind", "shared"),
    [
        (RelativeKind.NAMESAKE, {"given_name", "family_name"}),
        (RelativeKind.SPOUSE, {"family_name", "address"}),
        (RelativeKind.TWIN, {"family_name", "address", "birth_date"}),
        (RelativeKind.PARENT, {"given_name", "family_name", "address"}),
    ],
)
def test_relatives_share_expected_fields(kind, shared):
    generator = IdentityGenerator("test")
    for _ in range(20):
        person = generator.generate_identity()
        relative = generator.generate_relative(kind, person)
        fields = ("given_name", "family_name", "address", "birth_date")
        assert {field for field in fields if vars(relative)[field] == vars(person)[field]} == shared
