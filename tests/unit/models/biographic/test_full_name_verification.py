"""Verify requires both the given name and the family name, in every bundle and mode that checks names."""

from dataclasses import replace
from functools import cache
from itertools import pairwise

import numpy as np
import pytest
from faker import Faker

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid.v1.authority_pb2 import AuthorizeRequest
from fedid.v1.common_pb2 import (
    MODE_BIOGRAPHIC,
    MODE_FACE,
    MODE_FEATURE,
    MODE_SCORE,
    OPERATION_SEARCH,
    OPERATION_VERIFY,
)
from fedid_core.rules.conditions import NO_PHOTO
from fedid_core.rules.plans import CheckPlan
from fedid_core.rules.schema import Mode
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.templates import ModalityEncodings
from fedid_training.plaintext_reference import simulate_verify

PERSON_COUNT = 200
NAME_MODES = (Mode.SCORE, Mode.FEATURE, Mode.BIOGRAPHIC)
DETAILS = {"address": "52 Heron Way, Salem, OR 97301", "date_of_birth": "1979-11-23"}

load_bundle = cache(Bundle.from_name_or_path)


@cache
def generate_names():
    """Return pairs of (given name, family name) that have no word in common."""
    fake = Faker("en_US")
    fake.seed_instance(21)
    names = [(fake.first_name(), fake.last_name()) for _ in range(PERSON_COUNT)]
    return [(own, other) for own, other in pairwise(names) if len({*own, *other}) == 4]


@cache
def encode_person(model, person):
    """Encode `person` with a fixed face, so that the face always matches and only the details decide."""
    bundle = load_bundle(model)
    face = bundle.scheme.encode_face(np.random.default_rng(0).normal(size=128) / 11)
    return ModalityEncodings(face, bundle.scheme.encode_details(person, None)).merge_modalities()


def get_outcome(model, mode, record_name, claimed_name, **changes):
    rules, record = load_bundle(model).rules, PersonInput(name=record_name, **DETAILS)
    claim = replace(record, name=claimed_name, **changes)
    scores = rules.compute_scores(encode_person(model, claim).probe, encode_person(model, record).record)
    criteria = rules.modes[mode].verify
    if simulate_verify(criteria.match, scores):
        return "match"
    return (
        "review"
        if criteria.review and simulate_verify(criteria.review, scores | {NO_PHOTO: 0.0})
        else "no_match"
    )


def compute_rate(outcome, model, mode, template, **changes):
    claims = [
        (
            " ".join(own),
            template.format(given=own[0], family=own[1], other_given=other[0], other_family=other[1]),
        )
        for own, other in generate_names()
    ]
    return np.mean([get_outcome(model, mode, *names, **changes) == outcome for names in claims])


@pytest.mark.parametrize("mode", NAME_MODES)
@pytest.mark.parametrize("model", ["sface", "resnet"])
def test_verify_requires_both_names(model, mode):
    assert compute_rate("match", model, mode, "{family}, {given}") >= 0.98
    assert compute_rate("match", model, mode, "{given} {other_family}") <= 0.011
    assert compute_rate("match", model, mode, "{other_given} {family}") <= 0.05
    assert compute_rate("match", model, mode, "{given}") == 0
    assert compute_rate("match", model, mode, "{family}") == 0


@pytest.mark.parametrize("mode", NAME_MODES)
def test_changed_family_name_yields_review_without_address(mode):
    assert compute_rate("review", "sface", mode, "{given} {other_family}", address="") >= 0.97


@pytest.mark.parametrize("mode", NAME_MODES)
@pytest.mark.parametrize(
    ("record_name", "claimed_name", "is_match"),
    [
        ("Rocío Ibarra Montes", "Rocio Ibarra", True),
        ("Corinne Tolliver", "Corinne Tollivre", True),
        ("Щербаков Дмитрий Олегович", "Dmitry Shcherbakov", True),
        ("Khaled Gaddafi", "Khalid Qadhafi", True),
        ("Shivani Arya", "Arya Shivani", True),
        ("Sutrisno", "FNU Sutrisno", True),
        ("Li Li", "Li Li", True),
        ("Corinne Jane Tolliver", "Corinne Jane", False),
        ("Corinne Jane Tolliver", "Corinne Jane Baptiste", False),
        ("Corinne Tolliver", "Corinne Corinne", False),
        ("Corinne Tolliver", "Corinne B.", False),
        ("Sutrisno", "Sutrisno Baptiste", False),
        ("Антонова Нина Петровна", "Соколова Нина Петровна", False),
    ],
)
def test_name_variants_verify_and_partial_names_do_not(mode, record_name, claimed_name, is_match):
    assert (get_outcome("sface", mode, record_name, claimed_name) == "match") == is_match


@pytest.mark.parametrize("mode", [MODE_SCORE, MODE_FEATURE, MODE_BIOGRAPHIC])
def test_rules_without_family_name_score_allow_search_but_reject_verify(mode):
    rules = load_bundle("clip").rules
    CheckPlan.from_request(rules, AuthorizeRequest(operation=OPERATION_SEARCH, mode=mode))
    CheckPlan.from_request(rules, AuthorizeRequest(operation=OPERATION_VERIFY, mode=MODE_FACE))
    with pytest.raises(FedidError, match="fedid migrate start sface") as exc_info:
        CheckPlan.from_request(rules, AuthorizeRequest(operation=OPERATION_VERIFY, mode=mode))
    assert exc_info.value.reason is Reason.RULE_MISSING
