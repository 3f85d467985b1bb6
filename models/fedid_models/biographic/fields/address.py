"""Parses an address into weighted features. The house number and the street weigh more than the town."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fedid_models.normalization.addresses import is_common_address_word, normalize_address
from fedid_models.normalization.features import WeightedFeatures, mix_features, weight_uniformly
from fedid_models.normalization.synonyms import parse_synonym_table
from fedid_models.normalization.transliteration import to_ascii

MAX_ADDRESS_WORDS = 24

# Each word's weight in the similarity, before the weights are normalized to sum to 1. They were fitted
# on FEBRL 2 and 3 and on addresses generated with Faker.
_PO_BOX_WEIGHT = 1.1
_HOUSE_NUMBER_WEIGHT = 0.3
_UNIT_WEIGHT = 0.08
_POSTCODE_WEIGHT = 0.14
_FIRST_WORD_WEIGHTS = (0.24, 0.17, 0.14)
_LATER_WORD_WEIGHT = 0.1
_COMMON_WORD_WEIGHT = 0.015
# The total weight of a house number, a street and a town. An address with less is incomplete.
_FULL_ADDRESS_WEIGHT = 0.65
_INSTITUTION_STRENGTH = 0.35
_NO_HOUSE_NUMBER_STRENGTH = 0.6

_PLACEHOLDER = re.compile(
    r"\b(?:(?:address )?(?:unk|unkn|unknown|withheld|redacted|confidential|refused|declined|undisclosed)"
    r"(?: address)?|(?:address )?not (?:known|given|provided|available|applicable|stated|listed|on file)"
    r"|no (?:fixed |known |permanent |current )?(?:abode|address)(?: given| provided| on file)?|nfa"
    r"|homeless(?! shelter)|transient|unhoused|undomiciled|(?:same|see) (?:as )?(?:above|mailing|notes?)"
    r"|(?:bad|invalid) address|return(?:ed)? (?:mail|to sender)|general delivery|gen del|poste restante"
    r"|lista de correos|postlagernd|ohne festen wohnsitz|sans domicile fixe|sin domicilio|desconocid[oa]"
    r"|unbekannt|inconnue?|tb[acd]|null|none|xx+|0{5,}|9{5,})\b"
    r"|^(?:same|test|address|n k|123 (?:main|fake|any|test) (?:st|street))$"
)
# Many unrelated people give these as their address.
_INSTITUTION = re.compile(
    r"\b(?:shelter|rescue mission|salvation army|ymca|ywca|hostel|refuge|prison|jail|correctional"
    r"|penitentiary|detention|hmp|nursing home|care home|hospital|hospice|dormitory|barracks)\b"
    r"(?! (?:st|street|rd|road|ave|avenue|dr|drive|ln|lane|way|cove|island|bay)\b)"
)
_PO_BOX_NUMBER = re.compile(
    r"\b(?:(?:g? ?p ?o|post(?: office)?) ?(?:box|bx|b)|p o|box|pmb|postfach|postbus|apartado(?: postal)?|apdo"
    r"|b ?p|boite postale|case postale|ca(?:ixa|sella) postale?|(?:locked|private) bag)(?: no)? ?(\d+)\b"
)
_UNIT_NUMBER = re.compile(
    r"\b(?:apartment|apt|appt|apto|unit|suite|ste|flat|room|rm|piso|depto|dpto|int|whg|wohnung|kv|kvartira)"
    r"(?: no)? ?(\d+ ?[a-z]?|[a-z] ?\d*)\b"
)
# British and Canadian postcodes, which are written with or without a space.
_ALPHANUMERIC_POSTCODE = re.compile(
    r"\b([a-z]{1,2}\d[a-z\d]?) ?(\d[a-z]{2}|\d[a-z]\d)\b(?<!\d(?:st|nd|rd|th))"
)
# German, Dutch and Nordic street names have the street type as a suffix.
_STREET_TYPE_SUFFIX = re.compile(
    r"(?<=[a-z]{3})(strasse|str|straat|gasse|platz|weg|laan|gatan|vagen|vej|veien)\b"
)
_STREET_TYPES = parse_synonym_table("""
    st strasse straat gasse gatan rue r calle carrer rua via ulitsa ulica ul jalan jl sokak sk,
    ave avenida avda avenu av viale prospekt prosp laan allee, rd weg vagen vej veien carretera ctra marg,
    pl platz pza piazza praca, blvd bd bulevar bulvar, ln pereulok per chemin ch
""")
_COMMON_STREET_NAMES = frozenset(
    """main high oak pine maple cedar elm walnut willow cherry chestnut spruce birch ash locust dogwood sunset
    washington lincoln jefferson jackson madison adams franklin wilson johnson church school college market
    broad broadway front water railroad state central highland lakeview ridge london king queen queens kings
    new haupt schul bahnhof dorf garten kirch kerk eglise mayor real roma lenina""".split()  # noqa: SIM905
)
_STOP_WORDS = re.compile(
    r"\b(?:d|dom|g|gorod|nr|num|numero|de|del|la|le|du|des|col|colonia|cp|uk|united kingdom|england|canada"
    r"|australia|germany|deutschland|france|spain|espana|mexico|italy|italia|india|russia|netherlands)\b"
    r"(?<!new mexico)"
)


@dataclass(frozen=True, repr=False)
class ParsedAddress:
    features: WeightedFeatures
    """Empty for a blank address or a placeholder."""
    strength: float
    """The evidence that a match on this address provides, from 0 to 1."""
    street: WeightedFeatures
    """The features of the house number, unit and street. Empty for a PO box, or without a house number."""
    locality: WeightedFeatures
    """The features that are in neither `street` nor `postcode`."""
    postcode: WeightedFeatures
    """A British or Canadian postcode, which only a few houses share. Empty for an institution."""
    has_common_street: bool
    """Whether most towns have a street of this name."""


def parse_address(text: str) -> ParsedAddress:
    text = re.sub(r"\b(\d{5})[- ]?\d{4}\b(?=\D*$)", r"\1", to_ascii(text)).replace("#", " apt ")
    text = " ".join(re.findall("[a-z0-9]+", text))
    # The text that accompanies a placeholder such as General Delivery is at most a town.
    text, placeholder_count = _PLACEHOLDER.subn(" ", text)
    institution_match = _INSTITUTION.search(text)
    weights: dict[str, float] = {}
    for pattern, weight in (
        (_PO_BOX_NUMBER, _PO_BOX_WEIGHT),
        (_ALPHANUMERIC_POSTCODE, _POSTCODE_WEIGHT),
        (_UNIT_NUMBER, _UNIT_WEIGHT),
    ):
        for match in pattern.finditer(text):
            weights.setdefault("".join(match.groups()).replace(" ", "").lstrip("0") or "0", weight)
        text = pattern.sub(" ", text)
    text = _STOP_WORDS.sub(" ", _STREET_TYPE_SUFFIX.sub(r" \1", text))
    words = normalize_address(" ".join(_STREET_TYPES.get(word, word) for word in text.split()))[
        :MAX_ADDRESS_WORDS
    ]

    has_house_number = _PO_BOX_WEIGHT in weights.values()
    postcodes = [word for word, weight in weights.items() if weight == _POSTCODE_WEIGHT]
    street_words = [word for word in weights if word not in postcodes]
    rank = len(_FIRST_WORD_WEIGHTS) if has_house_number else 0  # A PO box has no street.
    street_words += _find_street_words(words)
    for word in dict.fromkeys(words):
        if word.isdigit():
            # The first number is the house number, unless it is long and last, like a postcode.
            is_house_number = not has_house_number and (len(word) < 4 or word != words[-1])
            weight, has_house_number = (
                _HOUSE_NUMBER_WEIGHT if is_house_number else _POSTCODE_WEIGHT,
                has_house_number or is_house_number,
            )
            street_words += [word] * is_house_number
        elif is_common_address_word(word):
            weight = _COMMON_WORD_WEIGHT
        else:
            weight, rank = (
                _FIRST_WORD_WEIGHTS[rank] if rank < len(_FIRST_WORD_WEIGHTS) else _LATER_WORD_WEIGHT,
                rank + 1,
            )
        weights[word] = max(weight, weights.get(word, 0))
    strength = min(1.0, sum(weights.values()) / _FULL_ADDRESS_WEIGHT) * (
        1 if has_house_number else _NO_HOUSE_NUMBER_STRENGTH
    )
    if institution_match or (placeholder_count and not has_house_number):
        strength, postcodes = min(strength, _INSTITUTION_STRENGTH), []
    # A PO box has no street, and shares its postcode with many others.
    if _PO_BOX_WEIGHT in weights.values():
        street_words, postcodes = [], []
    street_words = street_words if has_house_number else []
    street_names = {word for word in street_words if word.isalpha() and not is_common_address_word(word)}
    has_common_street = street_names <= _COMMON_STREET_NAMES
    locality_words = [word for word in weights if word not in street_words and word not in postcodes]
    parts = {word: (weight, _extract_word_features(word)) for word, weight in weights.items()}
    features, street, locality, postcode = (
        mix_features(part for word, part in parts.items() if word in selection)
        for selection in (weights, street_words, locality_words, postcodes)
    )
    return ParsedAddress(features, strength, street, locality, postcode, has_common_street)


def _find_street_words(words: Sequence[str]) -> list[str]:
    """Return the words up to and including the street type, or the first word if there is no type."""
    alphabetic_words = [word for word in words if not word.isdigit()]
    type_index = next(
        (index for index, word in enumerate(alphabetic_words[:4]) if index and is_common_address_word(word)),
        0,
    )
    return alphabetic_words[: type_index + 1]


def _extract_word_features(word: str) -> WeightedFeatures:
    if word.isdigit():
        # A typo preserves part of a number's similarity, and a neighbour's number preserves less.
        pairs = [f"digits {word[start : start + 2]}" for start in range(len(word) - 1)]
        keys = [f"number {word}", f"sorted {''.join(sorted(word))}"]
        return mix_features(
            [(0.55, weight_uniformly(keys)), (0.45, weight_uniformly(sorted(set(pairs)) or keys))]
        )
    # Köln is also written Koeln.
    word = re.sub("(?<=[aou])e", "", word)
    return weight_uniformly(sorted({word[start : start + 3] for start in range(max(1, len(word) - 2))}))
