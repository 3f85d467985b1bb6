"""Matches, reviews and findings in the built-in bundles that score the fields separately."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from fedid.person_input import PersonInput
from fedid_core.rules.conditions import NO_PHOTO
from fedid_core.rules.schema import Mode, PersonField
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.encoder import PersonEncoder
from fedid_training.feature_cache import FeatureCache
from fedid_training.plaintext_reference import (
    SEARCH_DECISION_THRESHOLD,
    compute_search_indicators,
    simulate_findings,
    simulate_verify,
)

FUSION_MODES = (Mode.SCORE, Mode.FEATURE)
OWNER = PersonInput(
    name="Margaret Okafor", address="254 Savage River Road, Miguelfort, GA", date_of_birth="1980-02-13"
)
NEW_ADDRESS = {"address": "8708 Harris Avenue, Popetown, OH"}
FALSE_DETAILS = {"name": "Julia Diaz", "date_of_birth": "1961-11-30", **NEW_ADDRESS}

# What changes in the claim, and the outcomes of Verify and of Search.
CLAIMS = {
    "nothing": ({}, "match", "match"),
    "a new address": (NEW_ADDRESS, "match", "match"),
    "a new family name": ({"name": "Margaret Lindqvist"}, "review", "match"),
    "a given name alone": ({"name": "Margaret"}, "review", "match"),
    "a nickname": ({"name": "Maggie Okafor"}, "match", "match"),
    "a typo": ({"name": "Margarte Okafor"}, "match", "match"),
    "no birth date": ({"date_of_birth": ""}, "match", "match"),
    "a slip in the birth date": ({"date_of_birth": "1980-02-14"}, "review", "match"),
    "a false birth date": ({"date_of_birth": "1961-11-30"}, "review", "review"),
    "a false name and address": ({"name": "Julia Diaz", **NEW_ADDRESS}, "no match", "no match"),
    "wholly false details": (FALSE_DETAILS, "no match", "no match"),
}


@cache
def load_rules_and_encoder(name):
    bundle = Bundle.from_name_or_path(name)
    return bundle.rules, PersonEncoder(bundle, FeatureCache())


@pytest.fixture(scope="module")
def score_claim(read_photo):
    """A function that scores the selfie of person `face` (by default the owner) against `OWNER`."""

    def compute_scores(model, changes, face=2, record_changes=()):
        rules, encoder = load_rules_and_encoder(model)
        enrolled = replace(replace(OWNER, photo=read_photo(2)), **dict(record_changes))
        probe = encoder.encode_person(replace(OWNER, photo=read_photo(face, "amateur_selfie"), **changes))
        return rules.compute_scores(probe.probe, encoder.encode_person(enrolled).record) | {
            NO_PHOTO: float(not enrolled.photo)
        }

    return compute_scores


def simulate_outcomes(mode, scores):
    def get_outcome(criteria, is_satisfied):
        return (
            "match"
            if is_satisfied(criteria.match)
            else "review"
            if is_satisfied(criteria.review)
            else "no match"
        )

    rule = load_rules_and_encoder("sface")[0].modes[mode]
    return (
        get_outcome(rule.verify, lambda condition: simulate_verify(condition, scores)),
        get_outcome(
            rule.get_tier(1000),
            lambda condition: compute_search_indicators(condition, scores) >= SEARCH_DECISION_THRESHOLD,
        ),
    )


def list_findings(scores):
    return [
        str(simulate_findings(load_rules_and_encoder("sface")[0].grades, field, scores))
        for field in PersonField
    ]


@pytest.mark.parametrize("mode", FUSION_MODES)
@pytest.mark.parametrize("case", CLAIMS)
def test_enrolled_face_matches_only_with_consistent_details(score_claim, mode, case):
    changes, *expected = CLAIMS[case]
    assert list(simulate_outcomes(mode, score_claim("sface", changes))) == expected


@pytest.mark.parametrize("case", CLAIMS)
def test_resnet_verify_accepts_same_claims_as_sface(score_claim, case):
    changes, expected, _ = CLAIMS[case]
    for mode in FUSION_MODES:
        match = load_rules_and_encoder("resnet")[0].modes[mode].verify.match
        assert simulate_verify(match, score_claim("resnet", changes)) == (expected == "match")


@pytest.mark.parametrize("model", ["sface", "resnet"])
def test_record_without_birth_date_verifies(score_claim, model):
    match = load_rules_and_encoder(model)[0].modes[Mode.SCORE].verify.match
    assert simulate_verify(match, score_claim(model, {}, record_changes={"date_of_birth": ""}))


@pytest.mark.parametrize("mode", FUSION_MODES)
def test_stolen_details_get_review_only_if_record_has_no_photo(score_claim, mode):
    assert simulate_outcomes(mode, score_claim("sface", {}, face=8)) == ("no match", "no match")
    assert simulate_outcomes(mode, score_claim("sface", {}, record_changes={"photo": b""})) == (
        "review",
        "review",
    )
    assert simulate_outcomes(mode, score_claim("sface", FALSE_DETAILS, record_changes={"photo": b""})) == (
        "no match",
        "no match",
    )


def test_findings_identify_differing_fields(score_claim):
    assert list_findings(score_claim("sface", {})) == ["agrees"] * 6
    assert list_findings(score_claim("sface", {"date_of_birth": "1980-02-14", **NEW_ADDRESS})) == [
        "agrees",
        "agrees",
        "close",
        "differs",
        "agrees",
        "agrees",
    ]
    renamed = dict(
        zip(PersonField, list_findings(score_claim("sface", {"name": "Margaret Lindqvist"})), strict=True)
    )
    assert [renamed[field] for field in ("name", "given_name", "family_name")] == [
        "differs",
        "agrees",
        "differs",
    ]
    assert list_findings(score_claim("sface", FALSE_DETAILS, face=8)) == ["differs"] * 6
    name_only = {"photo": b"", "date_of_birth": "", "address": ""}
    assert list_findings(score_claim("sface", {}, record_changes=name_only)) == [
        "missing",
        "agrees",
        "missing",
        "missing",
        "agrees",
        "agrees",
    ]


def test_absent_record_differs_in_every_field():
    assert list_findings(load_rules_and_encoder("sface")[0].compute_scores({}, {})) == ["differs"] * 6


def test_no_plane_of_sface_is_a_copy_of_another(read_photo):
    record = load_rules_and_encoder("sface")[1].encode_person(replace(OWNER, photo=read_photo(2))).record
    assert len(record) == 4
    assert abs(np.corrcoef(list(record.values())) - np.eye(4)).max() < 0.5
