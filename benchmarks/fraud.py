"""Injects fraud among the LFW people of `fedid dataset`'s test split, and prints docs/fraud.md's figures.

python -m benchmarks.fraud DATASET --cache FILE
"""

import tempfile
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import typer

from benchmarks.accuracy import print_titled_table
from benchmarks.support.node_store import StandaloneNodeStore
from fedid import FedidError
from fedid.person_input import PersonInput
from fedid.v1.agency_pb2 import CaseKind
from fedid_cli.commands.models import CacheOption, ModelOption
from fedid_core.rules.conditions import Condition
from fedid_core.rules.schema import MatchRules, Mode
from fedid_ingest.tables import PersonTable
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.encoder import PersonEncoder
from fedid_training.encoded_dataset import EncodedDataset, InMemoryEntry, find_mated_pairs
from fedid_training.feature_cache import FeatureCache
from fedid_training.plaintext_reference import SEARCH_DECISION_THRESHOLD, compute_search_indicators
from fedid_training.synthetic.identities import IdentityGenerator

_CASES_PER_KIND = 200
_FALSIFIED_FIELDS = ("name", "birth date", "name and birth date")


class FraudCaseGenerator:
    """Generates applicants' claims. All are reformatted, and half have a different address."""

    def __init__(self) -> None:
        self._identity_generator = IdentityGenerator("fraud")

    def generate_claim(self, record: PersonInput, photo: bytes) -> PersonInput:
        moved = self._identity_generator.random.random() < 0.5
        address = self._identity_generator.generate_address() if moved else record.address
        return replace(
            self._identity_generator.reformat_details(replace(record, address=address)), photo=photo
        )

    def generate_alias(self, record: PersonInput, photo: bytes, falsified_fields: str) -> PersonInput:
        other = self._identity_generator.generate_identity().to_person()
        record = replace(record, name=other.name) if "name" in falsified_fields else record
        return self.generate_claim(
            replace(record, date_of_birth=other.date_of_birth) if "date" in falsified_fields else record,
            photo,
        )

    def generate_family_name_change(self, record: PersonInput, photo: bytes) -> PersonInput:
        return self.generate_claim(
            replace(
                record,
                name=f"{record.name.split()[0]} {self._identity_generator.generate_identity().family_name}",
            ),
            photo,
        )


def _format_ratio(count: int, total: int) -> str:
    return f"{count:,} of {total:,} ({count / total:.1%})"


def _format_lead_rate(condition: Condition, probes: EncodedDataset, gallery: EncodedDataset) -> str:
    """Format the share of `probes` that raise a lead. A rejected photo counts as no lead."""
    indicators = compute_search_indicators(
        condition, probes.score_all_pairs(gallery, condition.score_names)
    ).sum(axis=1)
    return _format_ratio(
        int((indicators >= SEARCH_DECISION_THRESHOLD).sum()), len(probes) + len(probes.rejected_entries)
    )


def _print_duplicate_scan_rates(
    bundle: Bundle,
    encoder: PersonEncoder,
    records: Sequence[InMemoryEntry],
    injected_by_kind: dict[str, list[InMemoryEntry]],
) -> None:
    kinds = {
        len(records) + n: kind
        for n, kind in enumerate(k for k, rows in injected_by_kind.items() for _ in rows)
    }
    rows = [*records, *(row for item in injected_by_kind.values() for row in item)]
    encoded = enumerate(encoder.encode_people([row.person for row in rows]))
    with tempfile.TemporaryDirectory() as directory:
        node = StandaloneNodeStore(Path(directory), bundle)
        node.write_records((n, item) for n, item in encoded if not isinstance(item, FedidError))
        case_counts: Counter[str] = Counter()
        for case in node.scan_duplicates():
            first, second = sorted(map(int, case.ids))
            kind = CaseKind.Name(case.kind).removeprefix("CASE_KIND_").lower()
            case_counts[
                "false" if rows[first].id != rows[second].id else kind if kinds[second] == kind else "other"
            ] += 1
    table = [(kind, _format_ratio(case_counts[kind], len(item))) for kind, item in injected_by_kind.items()]
    table += [
        ("Planted, but listed as another kind", str(case_counts["other"])),
        ("False pairs", str(case_counts["false"])),
    ]
    print_titled_table(f"`fedid duplicates` on {len(rows):,} records", ("", "Found"), table)


def _print_miss_rates_by_tier(
    rules: MatchRules, samples: dict[str, EncodedDataset], gallery: EncodedDataset
) -> None:
    for mode in (Mode.ALIAS, Mode.IMPOSTOR):
        injected = [sample for name, sample in samples.items() if name.lower().startswith(mode.value)]
        probes = sum(injected[1:], injected[0])
        probe_indexes, record_indexes = find_mated_pairs(probes, gallery)
        scores = {
            name: matrix[probe_indexes, record_indexes]
            for name, matrix in probes.score_all_pairs(gallery).items()
        }
        tiers, total = rules.modes[mode].search, len(probes) + len(probes.rejected_entries)
        lead_counts = [
            (compute_search_indicators(tier.match, scores) >= SEARCH_DECISION_THRESHOLD).sum()
            for tier in tiers
        ]
        print_titled_table(
            f"`{mode.value}` missed, by the size searched",
            [f"{tier.up_to:,}" for tier in tiers],
            [[f"{1 - count / total:.1%}" for count in lead_counts]],
        )


def main(dataset: Path, model: ModelOption = "sface", cache: CacheOption = None) -> None:
    bundle, generator = Bundle.from_name_or_path(model), FraudCaseGenerator()
    rules, encoder = bundle.rules, PersonEncoder(bundle, FeatureCache(cache))
    records, probe_rows = (
        [
            InMemoryEntry(row.id, row.load_person())
            for row in PersonTable(path, require_unique_ids=False)
            if row.id.startswith("lfw/")
        ]
        for path in (dataset / "test-gallery.csv", dataset / "test-probes.csv")
    )
    enrolled = {row.id: row.person for row in records}
    genuine = [row for row in probe_rows if row.id in enrolled]
    second_photos = {row.id: row.person.photo for row in genuine}
    nonmated_photos = list(
        {row.id: row.person.photo for row in probe_rows if row.id not in enrolled}.values()
    )
    aliases = {
        falsified_fields: [
            InMemoryEntry(id_, generator.generate_alias(enrolled[id_], photo, falsified_fields))
            for id_, photo in second_photos.items()
        ]
        for falsified_fields in _FALSIFIED_FIELDS
    }
    impostors = [
        InMemoryEntry(row.id, generator.generate_claim(row.person, photo))
        for row, photo in zip(records[::-1], nonmated_photos, strict=False)
    ]
    applicants = {
        **{f"Alias: a false {falsified_fields}": rows for falsified_fields, rows in aliases.items()},
        "Impostor": impostors,
        "Honest: enrolled, half of them moved": genuine,
        "Honest: enrolled, with a new family name": [
            InMemoryEntry(id_, generator.generate_family_name_change(enrolled[id_], photo))
            for id_, photo in second_photos.items()
        ],
        "Honest: not enrolled": [row for row in probe_rows if row.id not in enrolled],
    }
    gallery = EncodedDataset.from_entries(encoder, records)
    samples = {name: EncodedDataset.from_entries(encoder, rows) for name, rows in applicants.items()}
    conditions = [rules.modes[mode].get_tier(len(gallery)).match for mode in (Mode.ALIAS, Mode.IMPOSTOR)]
    table = [
        (name, *(_format_lead_rate(condition, sample, gallery) for condition in conditions))
        for name, sample in samples.items()
    ]
    print_titled_table(f"Leads among {len(gallery):,} records", ("Applicant", "`alias`", "`impostor`"), table)

    _print_miss_rates_by_tier(rules, samples, gallery)

    ids = list(second_photos)
    mixed = [aliases[_FALSIFIED_FIELDS[n % len(_FALSIFIED_FIELDS)]][n] for n in range(_CASES_PER_KIND)]
    duplicates = [
        InMemoryEntry(id_, generator.generate_claim(enrolled[id_], second_photos[id_]))
        for id_ in ids[_CASES_PER_KIND : 2 * _CASES_PER_KIND]
    ]
    disjoint_impostors = [row for row in impostors if row.id not in ids[: 2 * _CASES_PER_KIND]][
        :_CASES_PER_KIND
    ]
    _print_duplicate_scan_rates(
        bundle, encoder, records, {"duplicate": duplicates, "alias": mixed, "impostor": disjoint_impostors}
    )

    if rules.same_face:
        photos = samples["Honest: enrolled, half of them moved"]
        changed = (
            rules.same_face.compute_margin(photos.score_all_pairs(gallery, rules.same_face.score_names)) <= 0
        )
        same = photos.ids[:, None] == gallery.ids
        mated_rate = _format_ratio(
            int(changed[same].sum()) + len(photos.rejected_entries),
            int(same.sum()) + len(photos.rejected_entries),
        )
        rows = [
            ("Another person's", _format_ratio(int(changed[~same].sum()), int(np.sum(~same)))),
            ("One's own", mated_rate),
        ]
        print_titled_table("A new photo for an id", ("Face", "Refused"), rows)


if __name__ == "__main__":
    typer.run(main)
