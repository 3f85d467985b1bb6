"""Photos with a defect: each matches only its own person, or gets a retake error that names the cause."""

import itertools
import shutil
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance, ImageOps

from benchmarks.support.node_store import StandaloneNodeStore
from fedid.errors import FedidError, Reason
from fedid.person_input import PersonInput
from fedid_core.rules.schema import Mode
from fedid_models.bundles.bundle import Bundle
from fedid_models.bundles.heads import l2_normalize
from fedid_models.encoding.encoder import PersonEncoder
from fedid_models.face.alignment import YunetAligner
from fedid_models.face.defect_correction import load_defect_correction
from fedid_models.photo.decoding import decode_photo
from fedid_models.schemes.interface import FACE_SCORE
from fedid_training import plaintext_reference
from fedid_training.feature_cache import FeatureCache
from fedid_training.synthetic import photo_defects
from fedid_training.synthetic.identities import IdentityGenerator
from fedid_training.synthetic.photo_defects import Portrait
from fedid_training.training.defect_correction import fit_correction

PERSON_NUMBERS = (1, 2, 3, 5, 7, 8)
"""The other synthetic people resemble one of these, or each other."""


@pytest.fixture(scope="module")
def bundle():
    return Bundle.from_name_or_path("sface")


@pytest.fixture(scope="module")
def encoder(bundle):
    return PersonEncoder(bundle, FeatureCache())


@pytest.fixture(scope="module")
def encode_image(encoder):
    return lambda image: encoder.encode_person(PersonInput(photo=photo_defects.encode_jpeg(image)))


@pytest.fixture(scope="module")
def portraits(read_photo):
    aligner = YunetAligner()
    return {number: Portrait.from_photo(read_photo(number), aligner) for number in PERSON_NUMBERS}


def is_verified(bundle, probe, record):
    condition = bundle.rules.modes[Mode.FACE].verify.match
    return bool(
        plaintext_reference.simulate_verify(
            condition, bundle.rules.compute_scores(probe.probe, record.record)
        )
    )


def darken_portrait(portrait):
    """A pattern has the most contrast on a dark face."""
    return Portrait(ImageEnhance.Brightness(portrait.image).enhance(0.6), portrait.landmarks)


def draw_cartoon(_):
    image = Image.new("RGB", (400, 480), "#d8e4d0")
    draw = ImageDraw.Draw(image)
    draw.ellipse((60, 360, 340, 620), "#804040")
    draw.ellipse((105, 70, 295, 230), "#302010")
    draw.ellipse((115, 105, 285, 330), "#c89068")
    for x in (165, 235):
        draw.ellipse((x - 17, 180, x + 17, 200), "white")
        draw.ellipse((x - 8, 182, x + 8, 198), "#201810")
        draw.line((x - 20, 168, x + 20, 168), "#302010", 5)
    draw.line((200, 200, 190, 243, 208, 243), "#805838", 3)
    draw.arc((165, 245, 235, 288), 15, 165, "#902828", 6)
    return image


def cover_face_with_glare(portrait):
    return photo_defects.add_glare(darken_portrait(portrait), 1.0)


RETAKES = {
    "two-level scan": (
        lambda portrait: photo_defects.binarize_portrait(portrait, 0.5),
        Reason.PHOTO_BILEVEL,
        "black",
    ),
    "two-level silhouette": (
        lambda portrait: ImageOps.expand(portrait.image.convert("L").point(lambda _: 0).reduce(2), 90, 255),
        Reason.PHOTO_BILEVEL,
        "black",
    ),
    "glare": (lambda portrait: photo_defects.add_glare(portrait, 0.5), Reason.PHOTO_OVEREXPOSED, "glare"),
    "glare that hides the face": (cover_face_with_glare, Reason.PHOTO_OVEREXPOSED, "glare"),
    "overexposure": (
        lambda portrait: ImageEnhance.Brightness(portrait.image).enhance(4),
        Reason.PHOTO_OVEREXPOSED,
        "overexposure",
    ),
    "cartoon": (draw_cartoon, Reason.NOT_A_PHOTO, "drawing"),
    "blank page": (lambda _: Image.new("RGB", (400, 500), "white"), Reason.NO_FACE, "No face"),
}


@pytest.mark.parametrize("case", RETAKES)
def test_retake_error_names_the_cause(encode_image, portraits, case):
    build_image, expected_reason, expected_text = RETAKES[case]
    with pytest.raises(FedidError, match=expected_text) as error:
        encode_image(build_image(portraits[2]))
    assert (error.value.reason, error.value.field) == (expected_reason, "photo")


def add_security_lines_on_page(portrait):
    """The face is small enough in the page to be decoded a second time."""
    page = Image.new("RGB", (2048, 1400), "white")
    page.paste(photo_defects.add_security_lines(portrait, 0.5), (100, 100))
    return page


PATTERNS = {
    "light lines": lambda portrait: photo_defects.add_security_lines(darken_portrait(portrait), 0.801),
    "dark lines": lambda portrait: photo_defects.add_security_lines(portrait, 0.803),
    "lines at twice the resolution": lambda portrait: ImageOps.scale(
        photo_defects.add_security_lines(darken_portrait(portrait), 0.801), 2
    ),
    "lines upside down": lambda portrait: photo_defects.add_security_lines(
        darken_portrait(portrait), 0.801
    ).rotate(180),
    "lines on a page": add_security_lines_on_page,
    "dithering": lambda portrait: photo_defects.dither_portrait(darken_portrait(portrait), 0.5),
}


@pytest.mark.parametrize("case", PATTERNS)
def test_face_under_fine_pattern_verifies(bundle, encode_image, portraits, case):
    for portrait in (portraits[2], portraits[5]):
        assert is_verified(bundle, encode_image(PATTERNS[case](portrait)), encode_image(portrait.image))


def test_masked_face_is_aligned_upright_when_both_orientations_score_alike(portraits, monkeypatch):
    def refine_favoring_upside_down(_, face):
        is_upright = np.array_equal(face.image, upright_image)
        return face.landmarks, 0.84 if is_upright else 0.85

    photo = photo_defects.encode_jpeg(photo_defects.add_mask(portraits[5], 0.999))
    upright_image = decode_photo(photo)
    monkeypatch.setattr(YunetAligner, "_refine_landmarks", refine_favoring_upside_down)
    assert np.array_equal(YunetAligner().find_face(photo).image, upright_image)


def remove_correction(encoded):
    return replace(encoded, probe={**encoded.probe, FACE_SCORE: encoded.record[FACE_SCORE]})


def compute_mean_stranger_score(people):
    probes = np.array([person.probe[FACE_SCORE] for person in people])
    records = np.array([person.record[FACE_SCORE] for person in people])
    return (probes @ records.T)[~np.eye(len(people), dtype=bool)].mean()


@pytest.mark.parametrize("defect", [photo_defects.stretch_width, photo_defects.add_sunglasses])
def test_shared_defect_does_not_raise_stranger_scores(bundle, encode_image, portraits, defect):
    clean = [encode_image(portrait.image) for portrait in portraits.values()]
    edited = [encode_image(defect(portrait, 0.5)) for portrait in portraits.values()]
    baseline = compute_mean_stranger_score(clean)
    assert compute_mean_stranger_score([*map(remove_correction, edited)]) > baseline + 0.06
    assert compute_mean_stranger_score(edited) < baseline + 0.03
    for probe, record in zip(edited, clean, strict=True):
        assert is_verified(bundle, probe, probe) and is_verified(bundle, probe, record)


def test_duplicates_scan_corrects_stored_probes(bundle, encoder, portraits, tmp_path):
    """The last record repeats the first one's photo under other details, so it is the only alias."""
    generator = IdentityGenerator("defects")
    photos = [
        photo_defects.encode_jpeg(photo_defects.stretch_width(portrait, 0.5))
        for portrait in portraits.values()
    ]
    people = [
        replace(generator.generate_identity().to_person(), photo=photo) for photo in (*photos, photos[0])
    ]
    node = StandaloneNodeStore(tmp_path, bundle)
    stored = [remove_correction(encoded) for encoded in encoder.encode_people(people)]
    assert any(is_verified(bundle, *pair) for pair in itertools.combinations(stored[:-1], 2))
    node.write_records(enumerate(stored))
    assert [set(case.ids) for case in node.scan_duplicates()] == [{"0", str(len(photos))}]


def test_correction_keeps_the_score_range(bundle):
    correction = load_defect_correction(bundle)
    random = np.random.default_rng(0)
    mixtures = random.normal(size=(2000, len(correction.directions))) @ correction.directions
    records = l2_normalize(mixtures + 0.2 * random.normal(size=mixtures.shape)) * random.random((2000, 1))
    records[0] = 0
    probes = correction.correct_templates(records)
    assert (np.linalg.norm(probes, axis=1) <= np.linalg.norm(records, axis=1) + 1e-12).all()
    assert np.allclose(probes[:20], [correction.correct_templates(record) for record in records[:20]])


def test_correction_applies_to_a_copied_bundle_and_not_to_other_face_models(bundle, tmp_path):
    copied = Bundle.from_name_or_path(shutil.copytree(bundle.directory, tmp_path / "bundle"))
    assert np.array_equal(
        load_defect_correction(copied).directions, load_defect_correction(bundle).directions
    )
    assert load_defect_correction(Bundle.from_name_or_path("resnet")) is None


def test_fitted_correction_separates_a_shared_direction():
    random = np.random.default_rng(0)
    clean = l2_normalize(random.normal(size=(80, 1, 128)))
    shifts = l2_normalize(random.normal(size=(len(photo_defects.FITTED_DEFECTS), 128)))
    features = np.concatenate([clean, 0.7 * clean + 0.6 * shifts], axis=1)
    correction = fit_correction(features[:60])
    unseen = l2_normalize(features[60:, 1])
    assert (unseen @ unseen.T)[np.triu_indices(20, 1)].mean() > 0.35
    assert (correction.correct_templates(unseen) @ unseen.T)[np.triu_indices(20, 1)].mean() < 0
