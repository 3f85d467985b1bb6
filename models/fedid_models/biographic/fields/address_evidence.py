"""Builds an address probe that weights each part of the address by how few people share it."""

import numpy as np

from fedid_core.comparator import Floats
from fedid_models.biographic.fields.address import ParsedAddress
from fedid_models.biographic.fields.vectors import hash_features

MAX_PROBE_NORM = 1.8
"""The maximum norm of the probe, which also bounds its score."""

# The scores of a matching street, locality and alphanumeric postcode. A common street name recurs in other
# towns, so it has a low weight.
_STREET_LOCALITY_WEIGHTS = (0.66, 0.36, 0.0)
_COMMON_STREET_LOCALITY_WEIGHTS = (0.28, 0.36, 0.0)
_STREET_POSTCODE_WEIGHTS = (0.35, 0.1, 0.58)
# Without a house number, the postcode identifies the house, and the locality's code has this weight.
_LOCALITY_WEIGHT_WITH_POSTCODE = 0.35
# The amplitude of the postcode in a record's code is assumed to lie in this interval, even if the probe
# contains only the postcode.
_POSTCODE_AMPLITUDE_RANGE = (0.5, 0.6)
_MIN_AMPLITUDE = 0.3


def encode_address_evidence(address: ParsedAddress, address_code: Floats) -> Floats:
    """Return a probe that scores about 1 for the same house. `address_code` hashes `address.features`."""
    street, locality, postcode = (
        hash_features(part, len(address_code))
        for part in (address.street, address.locality, address.postcode)
    )
    if address.postcode and not address.street:
        amplitude = np.clip(postcode @ address_code, *_POSTCODE_AMPLITUDE_RANGE)
        probe = postcode / amplitude + _LOCALITY_WEIGHT_WITH_POSTCODE * locality
    elif address.street and (address.locality or address.postcode):
        weights = _COMMON_STREET_LOCALITY_WEIGHTS if address.has_common_street else _STREET_LOCALITY_WEIGHTS
        weights = _STREET_POSTCODE_WEIGHTS if address.postcode else weights
        parts = zip(weights, (street, locality, postcode), strict=True)
        terms = [weight * part / max(float(part @ address_code), _MIN_AMPLITUDE) for weight, part in parts]
        probe = np.sum(terms, axis=0) * address.strength
    else:
        probe = address.strength * address_code
    return np.asarray(probe / max(1.0, float(np.linalg.norm(probe)) / MAX_PROBE_NORM), np.float64)
