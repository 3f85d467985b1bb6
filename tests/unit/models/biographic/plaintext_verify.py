"""Evaluates Verify in plaintext at the built-in bundles' thresholds."""

from fedid.errors import FedidError
from fedid.person_input import PersonInput
from fedid_core.rules.conditions import NO_PHOTO
from fedid_core.rules.schema import Mode
from fedid_models.bundles.bundle import Bundle
from fedid_models.schemes.interface import FACE_SCORE

GENUINE_FACE_SCORE = 0.7
ADDRESS = "52 Heron Way, Salem, OR 97301"
BIRTH_DATE = "1979-11-23"
BUNDLES = {name: Bundle.from_name_or_path(name) for name in ("sface", "resnet")}


def build_person(name="", address=ADDRESS, **fields):
    return PersonInput(name=name, address=address, date_of_birth=BIRTH_DATE, **fields)


def encode_details(person, bundle="sface"):
    return BUNDLES[bundle].scheme.encode_details(person, None)


def verify_pair(record, probe, mode=Mode.SCORE, bundle="sface"):
    """Return the result of Verify with a matching face. A rejected input is a non-match."""
    try:
        planes, vectors = encode_details(record, bundle).record, encode_details(probe, bundle).probe
    except FedidError:
        return False
    rules = BUNDLES[bundle].rules
    scores = {
        name: vectors[name] @ planes[score.plane] for name, score in rules.scores.items() if name in vectors
    }
    return (
        rules.modes[mode].verify.match.compute_margin(
            scores | {FACE_SCORE: GENUINE_FACE_SCORE, NO_PHOTO: 0.0}
        )
        > 0
    )
