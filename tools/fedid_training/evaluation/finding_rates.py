"""How often each field's finding is correct, for fields that are equal or completely different."""

import numpy as np

from fedid_core.rules.schema import Finding, MatchRules, PersonField
from fedid_training.calibration.objectives import DetailsPairKind
from fedid_training.encoded_dataset import EncodedDataset, combine_scores, iterate_probe_chunks
from fedid_training.evaluation.error_rates import ClaimScores, ErrorCounter, FailureToAcquireCounts
from fedid_training.evaluation.rate_estimate import RateEstimate
from fedid_training.plaintext_reference import simulate_findings

FALSE_CLAIM_BY_FIELD = {
    PersonField.NAME: DetailsPairKind.FALSE_NAME,
    PersonField.BIRTH_DATE: DetailsPairKind.FALSE_BIRTH_DATE,
    PersonField.ADDRESS: DetailsPairKind.FALSE_ADDRESS,
    PersonField.GIVEN_NAME: DetailsPairKind.FALSE_GIVEN_NAME,
    PersonField.FAMILY_NAME: DetailsPairKind.NEW_FAMILY_NAME,
}


def compute_finding_rates(
    rules: MatchRules, gallery: EncodedDataset, probes: EncodedDataset, claims: ClaimScores
) -> dict[PersonField, dict[str, RateEstimate]]:
    """Return each graded field's rates: `same` for a correct "agrees", and `different` for "differs"."""
    counters = {grade.field: ErrorCounter() for grade in rules.grades}
    for field, counter in counters.items():
        if field is PersonField.FACE:
            _count_face_findings(
                rules, gallery.select_rows_with_photos(), probes.select_rows_with_photos(), counter
            )
            continue
        cases = {
            "same": (DetailsPairKind.RETYPED, Finding.AGREES),
            "different": (FALSE_CLAIM_BY_FIELD[field], Finding.DIFFERS),
        }
        for name, (kind, expected) in cases.items():
            records, scores = claims[kind]
            is_correct, is_present = (
                simulate_findings(rules.grades, field, combine_scores({}, scores)) == expected.value,
                records.has_field(field),
            )
            counter.add_trials(name, is_correct & is_present, is_present, records.ids)
    return {field: rates for field, counter in counters.items() if (rates := counter.compute_rates())}


def _count_face_findings(
    rules: MatchRules, gallery: EncodedDataset, probes: EncodedDataset, counter: ErrorCounter
) -> None:
    if not len(gallery) or not len(probes):
        return
    for probe_chunk, is_mated in iterate_probe_chunks(probes, gallery):
        findings = simulate_findings(
            rules.grades,
            PersonField.FACE,
            combine_scores(probe_chunk.faces.score_all_pairs(gallery.faces), {}),
        )
        counter.add_pair_trials("same", np.equal(findings, Finding.AGREES.value), is_mated, probe_chunk.ids)
        counter.add_pair_trials(
            "different", np.equal(findings, Finding.DIFFERS.value), ~is_mated, probe_chunk.ids
        )
    failures = FailureToAcquireCounts.from_datasets(gallery, probes)
    counter.add_trials("same", 0, failures.failed_pair_counts, failures.person_ids)
