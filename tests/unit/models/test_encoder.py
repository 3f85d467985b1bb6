"""The built-in bundles, with the real models and with faces that are not in their training data."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_core.rules.schema import DIMENSIONS, Mode, PersonField
from fedid_models.bundles.bundle import BUILT_IN_BUNDLE_NAMES, Bundle
from fedid_models.encoding.clip_prompt import build_clip_prompt
from fedid_models.encoding.encoder import PersonEncoder
from fedid_training.plaintext_reference import simulate_verify

pytestmark = pytest.mark.slow

ANN = PersonInput(
    name="Ann Pham", address="254 Savage River Suite 120, Miguelfort, GA", date_of_birth="1980-02-03"
)


@pytest.fixture(scope="module", params=BUILT_IN_BUNDLE_NAMES)
def bundle(request):
    return Bundle.from_name_or_path(request.param)


@pytest.fixture(scope="module")
def encoder(bundle):
    return PersonEncoder(bundle)


@pytest.fixture(scope="module")
def encodings(encoder, read_photo):
    """Six faces, all with Ann's details. People 4, 6 and 10 are omitted, because they look alike."""
    return encoder.encode_people([replace(ANN, photo=read_photo(person)) for person in (1, 2, 3, 5, 7, 8)])


def is_verified(bundle, mode, probe, record):
    return bool(
        simulate_verify(
            bundle.rules.modes[mode].verify.match, bundle.rules.compute_scores(probe.probe, record.record)
        )
    )


def test_templates_and_scores_are_within_circuit_bounds(bundle, encodings):
    for probe in encodings:
        assert set(probe.record) == set(bundle.planes) and set(probe.probe) == set(bundle.scores)
        for vector in (*probe.record.values(), *probe.probe.values()):
            assert vector.shape == (DIMENSIONS,) and abs(vector).max() <= 2
        for record in encodings:
            scores = bundle.rules.compute_scores(probe.probe, record.record)
            for name, score in bundle.rules.scores.items():
                assert score.range[0] - 1e-9 <= scores[name] <= score.range[1] + 1e-9


def test_photo_and_details_encode_separately(encoder, read_photo, encodings):
    face, undated, nameless = encoder.encode_people(
        [
            PersonInput(photo=read_photo(1)),
            replace(ANN, date_of_birth=""),
            PersonInput(photo=read_photo(1), address="1 Elm St"),
        ]
    )
    assert set(face.record) == set(face.probe) == {"biometric"}
    assert face.record["biometric"] == pytest.approx(encodings[0].record["biometric"], abs=0.005)
    assert face.missing_fields == set(PersonField) - {PersonField.FACE} and not encodings[0].missing_fields
    assert undated.missing_fields == {PersonField.FACE, PersonField.BIRTH_DATE}
    assert nameless.reason is Reason.FIELD_MISSING


@pytest.mark.parametrize("mode", [Mode.SCORE, Mode.FEATURE, Mode.FACE])
def test_stolen_details_match_only_with_the_owners_face(bundle, encodings, mode):
    decisions = [[is_verified(bundle, mode, probe, record) for record in encodings] for probe in encodings]
    assert np.array_equal(decisions, np.eye(len(encodings)))


def test_details_alone_match_when_respelled_and_not_for_a_stranger(bundle, encoder):
    respelled = replace(ANN, name="Mrs. Ann Pham", address="254 Savage River Ste. 120, Miguelfort, GA")
    stranger = PersonInput(
        name="Jon Diaz", address="8708 Harris Road, Popetown, MH", date_of_birth="1961-11-30"
    )
    record, *probes = encoder.encode_people([ANN, respelled, stranger])
    assert all(plane.startswith("biographic") for plane in record.record)
    assert [is_verified(bundle, Mode.BIOGRAPHIC, probe, record) for probe in probes] == [True, False]


def test_name_alone_does_not_verify(bundle, encoder):
    name_only = encoder.encode_person(PersonInput(name="Ann Pham"))
    assert not is_verified(bundle, Mode.BIOGRAPHIC, name_only, name_only)


def test_batch_preserves_order_and_returns_each_error(bundle, encoder, read_photo, encodings):
    valid_person = replace(ANN, photo=read_photo(1))
    invalid_people = [
        replace(valid_person, name=" "),
        replace(valid_person, date_of_birth="03/04/1980"),
        replace(valid_person, photo=b"text"),
    ]
    *errors, last = encoder.encode_people([*invalid_people, valid_person])
    assert [(error.reason, error.field) for error in errors] == [
        (Reason.FIELD_MISSING, "name"),
        (Reason.DATE_AMBIGUOUS, "date_of_birth"),
        (Reason.PHOTO_UNREADABLE, "photo"),
    ]
    score = bundle.rules.compute_scores
    assert score(last.probe, last.record) == pytest.approx(score(last.probe, encodings[0].record), abs=0.005)
    with pytest.raises(FedidError):
        encoder.encode_person(invalid_people[0])


def test_concurrent_encoding_equals_sequential_encoding(bundle, encoder, read_photo, encodings):
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(
            encoder.encode_person, [replace(ANN, photo=read_photo(person)) for person in (1, 2, 3)]
        )
    for result, expected in zip(results, encodings, strict=False):
        expected_scores = bundle.rules.compute_scores(expected.probe, expected.record)
        assert bundle.rules.compute_scores(result.probe, expected.record) == pytest.approx(
            expected_scores, abs=0.005
        )


def test_clip_prompt_follows_paper_and_omits_missing_fields():
    person = PersonInput(given_name="Ann", family_name="Pham", date_of_birth="3 Feb 1980")
    assert build_clip_prompt(person) == "[ATT]name[VAL]Ann Pham[ATT]born[VAL]1980-02-03"


def test_heavy_libraries_load_only_when_needed():
    script = """
import sys
import fedid_cli.commands.models
assert "numpy" not in sys.modules
from fedid_models.bundles.bundle import Bundle
from fedid_models.encoding.encoder import PersonEncoder
Bundle.from_name_or_path("sface").check_weights()
assert "fedid_models.biographic.ngram" not in sys.modules
Bundle.from_name_or_path("clip")
Bundle.from_name_or_path("resnet").check_weights()
assert not {"torch", "dlib"} & set(sys.modules)
PersonEncoder(Bundle.from_name_or_path("resnet"))
assert "torch" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
