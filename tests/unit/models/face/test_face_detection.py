"""Face detection in realistic photos and scans, with both detectors."""

import io
from concurrent.futures import ThreadPoolExecutor

import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageFilter

from fedid.errors import FedidError, Reason
from fedid_models.bundles.heads import l2_normalize
from fedid_models.face.backbones.resnet import ResnetFaceModel
from fedid_models.face.backbones.sface import SfaceModel
from fedid_models.face.detection.hog import HogDetector

pytestmark = pytest.mark.slow

CARD_COLOR = (222, 230, 224)


@pytest.fixture(scope="module")
def models():
    return {"sface": SfaceModel(), "resnet": ResnetFaceModel()}


@pytest.fixture(scope="module")
def portraits(read_photo):
    """Two people, each in a square three face widths across, with the face in the middle."""

    def crop_square(person):
        face = HogDetector().detect_subject(read_photo(person))
        half = 1.5 * face.width
        box = (face.x - half, face.y - half, face.x + half, face.y + half)
        return Image.fromarray(face.image).crop(box).resize((600, 600))

    return crop_square(2), crop_square(5)


def encode_image(image, image_format="JPEG"):
    if isinstance(image, bytes):
        return image
    data = io.BytesIO()
    image.save(data, image_format, quality=90)
    return data.getvalue()


def compose_image(size, *placements, color="grey"):
    canvas = Image.new("RGB", size, color)
    for image, side, corner in placements:
        canvas.paste(image.resize((side, side)), corner)
    return canvas


def build_card(face, ghost_side=300, strength=0.6):
    """Return an identity card with a ghost image of the portrait, and a date printed over the ghost image."""
    ghost = Image.blend(Image.new("RGB", face.size, CARD_COLOR), face.convert("L").convert("RGB"), strength)
    image = compose_image(
        (1011, 638), (face, 400, (30, 130)), (ghost, ghost_side, (600, 200)), color=CARD_COLOR
    )
    ImageDraw.Draw(image).text((660, 390), "1984-06-17", "black", font_size=24)
    return image


def build_page(face):
    """Return a scan of a real-size card on an A4 page, at 300 dpi."""
    image = Image.new("RGB", (2480, 3508), "white")
    image.paste(build_card(face, 150), (200, 200))
    return image


def darken_image(face, exposure):
    noise = np.random.default_rng(0).normal(0, 2, (face.height, face.width, 3))
    return Image.fromarray((np.asarray(face) * exposure + noise).clip(0, 255).astype(np.uint8))


USABLE_PHOTOS = {
    "sideways": lambda face, _: face.rotate(90),
    "sideways the other way": lambda face, _: face.rotate(270),
    "upside down": lambda face, _: face.rotate(180),
    "tilted": lambda face, _: face.rotate(20),
    "tight crop": lambda face, _: face.crop((200, 180, 400, 410)),
    "passport chip": lambda face, _: face.crop((150, 100, 450, 500)).resize((90, 120)),
    "phone photo": lambda face, _: compose_image((3000, 4000), (face, 2400, (300, 600))),
    "far away": lambda face, _: compose_image((1024, 768), (face, 240, (500, 100))),
    "bystander": lambda face, other: compose_image((900, 600), (face, 600, (0, 0)), (other, 300, (600, 0))),
    "in the middle": lambda face, other: compose_image(
        (1000, 400), (other, 400, (-50, 0)), (face, 400, (300, 0))
    ),
    "grey": lambda face, _: face.convert("L"),
    "a little soft": lambda face, _: face.filter(ImageFilter.GaussianBlur(3)),
    "dim": lambda face, _: darken_image(face, 0.2),
    "a card with a smaller ghost": lambda face, _: build_card(face),
    "a card with a fainter ghost": lambda face, _: build_card(face, 400, 0.5),
    "a card on a page": lambda face, _: build_page(face),
    "a PDF": lambda face, _: encode_image(build_card(face, 150), "PDF"),
}
# For each of these, dlib takes over a second or doesn't detect the face.
SFACE_ONLY_PHOTOS = {
    "a card upside down on a page": lambda face, _: build_page(face).rotate(180),
    "a PDF of a page": lambda face, _: encode_image(build_page(face), "PDF"),
    "askew": lambda face, _: face.rotate(40),
    "a small face": lambda face, _: face.resize((100, 100)),
}
# Thresholds well above the two people's cosine. dlib's vectors aren't centered, so all its cosines are high.
MATCH_THRESHOLDS = {"sface": 0.6, "resnet": 0.95}


@pytest.mark.parametrize(
    ("model", "case"),
    [(model, case) for model in MATCH_THRESHOLDS for case in USABLE_PHOTOS]
    + [("sface", case) for case in SFACE_ONLY_PHOTOS],
)
def test_transformed_photo_matches_only_same_person(models, portraits, model, case):
    photo = (USABLE_PHOTOS | SFACE_ONLY_PHOTOS)[case](*portraits)
    probe, mated, other = (
        l2_normalize(models[model].embed_photo(encode_image(image))) for image in (photo, *portraits)
    )
    assert probe @ mated > MATCH_THRESHOLDS[model] > probe @ other


UNUSABLE_PHOTOS = {
    "blank": (lambda *_: compose_image((400, 400)), Reason.NO_FACE),
    "a gradient": (lambda *_: Image.linear_gradient("L"), Reason.NO_FACE),
    "one pixel": (lambda *_: compose_image((1, 1)), Reason.NO_FACE),
    "a line": (lambda *_: compose_image((900, 1)), Reason.NO_FACE),
    "noise": (
        lambda *_: Image.fromarray(np.random.default_rng(0).integers(0, 256, (200, 200, 3), np.uint8)),
        Reason.NO_FACE,
    ),
    "thumbnail": (lambda face, _: face.resize((54, 54)), Reason.FACE_TOO_SMALL),
    "a pair": (
        lambda face, other: compose_image((1100, 600), (face, 600, (0, 0)), (other, 500, (600, 0))),
        Reason.SEVERAL_FACES,
    ),
    "a card with someone else as its ghost": (
        lambda face, other: compose_image((900, 500), (face, 450, (0, 0)), (other, 350, (500, 50))),
        Reason.SEVERAL_FACES,
    ),
    "out of focus": (lambda face, _: face.filter(ImageFilter.GaussianBlur(12)), Reason.PHOTO_BLURRED),
    "far out of focus": (
        lambda face, _: face.resize((200, 200)).filter(ImageFilter.GaussianBlur(12)),
        Reason.PHOTO_BLURRED,
    ),
    "shaken": (lambda face, _: Image.fromarray(cv2.blur(np.asarray(face), (50, 1))), Reason.PHOTO_BLURRED),
    "dark": (lambda face, _: darken_image(face.resize((250, 250)), 0.04), Reason.PHOTO_TOO_DARK),
    "dark against a window": (
        lambda face, _: compose_image(
            (300, 250), (face.point(lambda level: level // 16), 250, (0, 0)), color="white"
        ),
        Reason.PHOTO_TOO_DARK,
    ),
}


@pytest.mark.parametrize("case", UNUSABLE_PHOTOS)
@pytest.mark.parametrize("model", MATCH_THRESHOLDS)
def test_an_unusable_photo_is_refused(models, portraits, model, case):
    build_photo, reason = UNUSABLE_PHOTOS[case]
    with pytest.raises(FedidError) as caught:
        models[model].embed_photo(encode_image(build_photo(*portraits)))
    assert (caught.value.reason, caught.value.field) == (reason, "photo")


def test_sface_matches_selfies_to_portraits_across_threads(models, read_photo):
    photos = [
        read_photo(person, kind) for kind in ("studio_portrait", "amateur_selfie") for person in (1, 2, 3)
    ]
    vectors = np.array(list(ThreadPoolExecutor(6).map(models["sface"].embed_photo, photos)))
    assert np.array_equal(vectors[0], models["sface"].embed_photo(photos[0]))
    assert np.array_equal(l2_normalize(vectors[:3]) @ l2_normalize(vectors[3:]).T > 0.5, np.eye(3))
