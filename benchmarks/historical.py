"""Measures `biographic` Search on sparse details: `python -m benchmarks.historical DIRECTORY`.

DIRECTORY has `gallery.csv` and `probes.csv`, with the columns id, name, address and dob, and one duplicate of
each record under the same id. The output is a table of docs/biographic.md.
"""

import argparse
import csv
from pathlib import Path

from benchmarks.support.biographic_evaluator import BiographicEvaluator, format_rate, print_table
from fedid.person_input import PersonInput


def read_people(path: Path) -> dict[str, PersonInput]:
    with path.open(encoding="utf-8-sig", newline="") as file:
        return {
            row["id"]: PersonInput(name=row["name"], address=row["address"], date_of_birth=row["dob"])
            for row in csv.DictReader(file)
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    directory = parser.parse_args().directory
    gallery, probes = (read_people(directory / name) for name in ("gallery.csv", "probes.csv"))
    if gallery.keys() != probes.keys():
        parser.error(f"gallery.csv and probes.csv in {directory} must have the same ids")
    searches = BiographicEvaluator("sface").evaluate_searches(
        list(gallery.values()), [probes[id_] for id_ in gallery]
    )
    groups = (searches.mated, searches.nonmated)
    print(f"{len(gallery):,} records. The right one ranks first in {format_rate(searches.is_rank_one)}.\n")
    print_table(
        ["Answer", "Duplicates", "Strangers"],
        [
            ["Match", *(format_rate(group.match, 2) for group in groups)],
            ["Match or review", *(format_rate(group.match_or_review, 2) for group in groups)],
        ],
    )


if __name__ == "__main__":
    main()
