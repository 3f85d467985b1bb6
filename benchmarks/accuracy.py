"""Measures a bundle against hard impostors on the test split of `fedid dataset`, for docs/accuracy.md.

python -m benchmarks.accuracy DATASET FACES/london/people.csv --model sface --cache FILE --plot FILE.svg
"""

import csv
from collections.abc import Iterable, Sequence
from difflib import get_close_matches
from pathlib import Path

import numpy as np
import typer

from fedid.person_input import PersonInput
from fedid_cli.commands.models import CacheOption, ModelOption
from fedid_core.rules.conditions import NO_PHOTO
from fedid_core.rules.schema import MatchRules, Mode
from fedid_ingest.tables import PersonTable, TableRow
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training.calibration.populations import compute_relative_scores
from fedid_training.cohorts import cluster_cohorts
from fedid_training.encoded_dataset import EncodedDataset, combine_scores
from fedid_training.evaluation.error_rates import compute_error_rates
from fedid_training.evaluation.evaluate import evaluate_rules, generate_claims
from fedid_training.evaluation.plots import render_curves_svg
from fedid_training.evaluation.rate_estimate import RateEstimate, format_percent
from fedid_training.evaluation.report import EvaluationReport
from fedid_training.feature_cache import FeatureCache
from fedid_training.plaintext_reference import (
    SEARCH_DECISION_THRESHOLD,
    compute_search_indicators,
    simulate_verify,
)
from fedid_training.progress import ignore_progress
from fedid_training.synthetic.identities import RelativeKind


def print_titled_table(title: str, headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n### {title}\n")
    for cells in (headings, ["---"] * len(headings), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")


def has_true_details(probe: PersonInput, record: PersonInput) -> bool:
    """Return whether the probe has the record's family name and birth date.

    A typo in the name or a missing birth date is allowed. `record.name` is the given name, then the family
    name, as in the data set.
    """
    family_name, claimed_name = record.name.split()[-1].casefold(), probe.name.casefold()
    has_family_name = family_name in claimed_name or get_close_matches(family_name, claimed_name.split())
    return bool(has_family_name) and probe.date_of_birth in ("", record.date_of_birth)


def print_rates_by_source(
    rules: MatchRules,
    encoder: PersonEncoder,
    gallery: EncodedDataset,
    record_rows: list[TableRow],
    probe_rows: list[TableRow],
) -> None:
    """Print miss rates by photo source.

    Verify gets only probes with true details, since it must reject mistyped birth dates and new family names.
    """
    enrolled = {row.id: row.person for row in record_rows}
    genuine = [row for row in probe_rows if row.id in enrolled]
    sources = sorted({row.id.partition("/")[0] for row in genuine})
    for mode in (Mode.SCORE, Mode.FEATURE):
        table = []
        for source in sources:
            search_rows = [row for row in genuine if row.id.startswith(f"{source}/")]
            verify_rows = [row for row in search_rows if has_true_details(row.person, enrolled[row.id])]
            search, verify = (
                compute_error_rates(
                    rules.modes[mode], gallery, EncodedDataset.from_entries(encoder, rows), {}
                )
                for rows in (search_rows, verify_rows)
            )
            misses = (search.get(name, "") for name in ("refused", "search_fnir", "search_fnir_with_review"))
            table.append((source, f"{len(search_rows):,}", *misses, verify["verify_fnmr"]))
        headings = (
            "Photos",
            "Searches",
            "Refused",
            "Search misses",
            "Neither match nor review",
            "Verify misses",
        )
        print_titled_table(
            f"Genuine people in `{mode.value}` mode, among {len(gallery):,} records", headings, table
        )

    nonmated = EncodedDataset.from_entries(encoder, [row for row in probe_rows if row.id not in enrolled])
    rates = compute_error_rates(rules.modes[Mode.SCORE], gallery, nonmated, {})
    title = f"{len(nonmated):,} `score` searches for {len(set(nonmated.ids)):,} people who aren't enrolled"
    print_titled_table(
        title, ("Matched", "Sent to review"), [(rates["search_fpir"], rates.get("search_review_rate", ""))]
    )


def print_no_photo_review_rates(rules: MatchRules, gallery: EncodedDataset, probes: EncodedDataset) -> None:
    if not (review := rules.modes[Mode.SCORE].get_tier(len(gallery)).review):
        return
    scores = combine_scores(
        {NO_PHOTO: np.ones(())}, probes.details.score_all_pairs(gallery.details, review.score_names)
    )
    reviewed, same = (
        compute_search_indicators(review, scores) >= SEARCH_DECISION_THRESHOLD,
        probes.ids[:, None] == gallery.ids,
    )
    rates = [
        RateEstimate.from_trials((reviewed & mask).sum(axis=1), mask.sum(axis=1), probes.ids)
        for mask in (same, ~same)
    ]
    print_titled_table(
        "Searches that one record without a photo sends to review",
        ("Its own person's", "A stranger's"),
        [rates],
    )


def print_hard_impostor_rates(
    rules: MatchRules, encoder: PersonEncoder, photos: EncodedDataset, family_count: int
) -> None:
    """Print Verify's FMR when each impostor's face is from the record's cohort of similar faces."""
    groups = cluster_cohorts(photos)
    people = sum(groups[1:], groups[0])
    cohort = np.repeat(np.arange(len(groups)), [len(group) for group in groups])
    pairs = (cohort[:, None] == cohort) & (people.ids[:, None] != people.ids)
    score, biographic = (rules.modes[mode].verify.match for mode in (Mode.SCORE, Mode.BIOGRAPHIC))
    faces = people.faces.score_all_pairs(people.faces, score.score_names)
    kinds = {
        kind.value: compute_relative_scores(encoder, kind, family_count, "test", ignore_progress)
        for kind in RelativeKind
    }
    rows = []
    for kind, details in (kinds | {"stolen": people.score_copied_details()}).items():
        matched = simulate_verify(
            score,
            combine_scores(faces, {name: np.resize(values, len(people)) for name, values in details.items()}),
        )
        rate = RateEstimate.from_trials((matched & pairs).sum(axis=1), pairs.sum(axis=1), people.ids)
        rows.append(
            (kind, rate, format_percent(simulate_verify(biographic, combine_scores({}, details)).mean()))
        )
    title = f"Verify FMR with a like face: {pairs.sum() // 2:,} pairs of photos, each tried both ways"
    print_titled_table(title, ("Whose details", "`score`", "`biographic`"), rows)


def print_demographic_rates(rules: MatchRules, photos: EncodedDataset, labels_path: Path) -> None:
    with labels_path.open(newline="") as file:
        people = {f"{labels_path.parent.name}/{row['face_id']}": row for row in csv.DictReader(file)}
    photos = photos.select_people(people)
    sex, ethnicity = (
        np.array([people[id_][key] for id_ in photos.ids]) for key in ("face_gender", "face_eth")
    )
    faces = photos.faces.score_all_pairs(photos.faces)
    matched = simulate_verify(
        rules.modes[Mode.SCORE].verify.match, combine_scores(faces, photos.score_copied_details())
    )
    upper_triangle, same = np.triu(np.ones_like(matched), 1), photos.ids[:, None] == photos.ids
    same_group = (sex[:, None] == sex) & (ethnicity[:, None] == ethnicity)
    groups = {name: column == name for column in (sex, ethnicity) for name in sorted(set(column))}
    rows = []
    for name, members in (groups | {"all": np.ones(len(photos), bool)}).items():
        genuine, impostors = (upper_triangle & members[:, None] & kind for kind in (same, ~same & same_group))
        if impostors.any():
            counts = (
                ((~matched & genuine).sum(), genuine.sum()),
                ((matched & impostors).sum(), impostors.sum()),
            )
            highest = faces[FACE_SCORE][impostors].max()
            rows.append((name, *(f"{a} of {b:,}" for a, b in counts), f"{highest:.2f}"))
    headings = ("Group", "Genuine missed", "Stolen details matched", "Highest impostor's face score")
    print_titled_table("London, with impostors of the same sex and ethnicity", headings, rows)


def main(
    dataset: Path,
    london_labels: Path,
    model: ModelOption = "sface",
    cache: CacheOption = None,
    plot: Path | None = None,
    families: int = 1000,
) -> None:
    bundle = Bundle.from_name_or_path(model)
    rules, encoder = bundle.rules, PersonEncoder(bundle, FeatureCache(cache))
    records, probe_rows = (
        [row for row in PersonTable(dataset / f"test-{side}.csv", require_unique_ids=False) if row.photo_path]
        for side in ("gallery", "probes")
    )
    gallery, probes = (
        EncodedDataset.from_entries(encoder, records),
        EncodedDataset.from_entries(encoder, probe_rows),
    )
    results = evaluate_rules(rules, gallery, probes, generate_claims(rules, encoder, gallery))
    for section in EvaluationReport(bundle.name, gallery, probes, results).build_sections():
        print_titled_table(section.title, section.headings, section.rows)
    if plot:
        plot.write_text(render_curves_svg({mode: result.ranking for mode, result in results.modes.items()}))
    print_rates_by_source(rules, encoder, gallery, records, probe_rows)
    print_no_photo_review_rates(rules, gallery, probes)
    photos = (gallery + probes).select_distinct_photos()
    print_hard_impostor_rates(rules, encoder, photos, families)
    print_demographic_rates(rules, photos, london_labels)


if __name__ == "__main__":
    typer.run(main)
