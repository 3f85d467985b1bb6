"""Parsing of the machine-readable text of identity documents.

Two formats are supported: the machine-readable zone (MRZ) of ICAO Doc 9303, on passports, visas and ID cards,
and the AAMVA PDF417 barcode of a US or Canadian licence. Neither proves that a document is genuine.
"""

import datetime
import re
import string
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, replace

from fedid.dates import parse_birth_date, parse_expiry_date
from fedid.errors import FedidError, Reason
from fedid.person_input import PARSER_VERSION, PersonInput

MAX_DOCUMENT_CHARACTERS = 4_000
"""A PDF417 symbol holds at most 2,710 characters, and scanners expand its control characters to text."""


@dataclass(frozen=True, repr=False)
class IdentityDocument(PersonInput):
    """The holder's details, with the document's own."""

    number: str = ""
    expiry_date: datetime.date | None = None
    """The last valid day, or None if the document has none."""


def parse_document(text: str, parser_version: int = PARSER_VERSION) -> IdentityDocument:
    """Return the holder's details, the number and the expiry date in an MRZ or a licence's barcode.

    An earlier `parser_version` gives the details that a receipt of that release committed to.
    """
    if len(text) > MAX_DOCUMENT_CHARACTERS:
        message = (
            f"The document is longer than {MAX_DOCUMENT_CHARACTERS} characters. "
            "Give only its machine-readable zone, or its barcode's text."
        )
        raise FedidError(Reason.LIMIT_EXCEEDED, message, field="document")
    text = _LINE_BREAK.sub("\n", unicodedata.normalize("NFKC", text))
    person = _parse_barcode(text, parser_version) if _BARCODE_SIGNATURE.search(text) else _parse_mrz(text)
    if not (person.name or person.given_name or person.family_name):
        raise _build_document_error(
            "The document holds no name. Scan it again, or give the person's details instead."
        )
    return person


# Control characters, and the escape sequences that scanners, shells and JSON write for them.
_LINE_BREAK = re.compile(r"[\n\r\x1c-\x1e␊␍␞]|\\[nr]|\\x1[ce]|\\u001[ce]|_x00(?:0D|1E)_")
_NAMED_LINE_BREAK = re.compile(r"[<\[](?:LF|CR|RS|FS)[>\]]")


def _build_document_error(message: str) -> FedidError:
    return FedidError(Reason.FIELD_INVALID, message, field="document")


def _normalize_birth_date(text: str) -> str:
    try:
        # Canada and AAMVA version 1 put the year first. That is unambiguous, so "mdy" doesn't apply to it.
        date = parse_birth_date(text, "mdy")
    except FedidError:
        raise _build_document_error(
            "The document's date of birth is not a past date. Scan it again."
        ) from None
    return date.isoformat() if date else ""


@dataclass(frozen=True)
class _MrzLayout:
    """The offsets of an MRZ's fields in the concatenation of its lines."""

    line_length: int
    line_count: int
    name_range: slice
    number_offset: int
    """The document number has nine characters. Like each date, it is followed by its check digit."""
    birth_date_offset: int
    expiry_date_offset: int
    composite_check_ranges: tuple[slice, ...]
    """The ranges that the composite check digit covers. The digit directly follows the last range."""


_MRZ_LAYOUTS = (
    _MrzLayout(44, 2, slice(5, 44), 44, 57, 65, (slice(44, 54), slice(57, 64), slice(65, 87))),
    _MrzLayout(36, 2, slice(5, 36), 36, 49, 57, (slice(36, 46), slice(49, 56), slice(57, 71))),
    _MrzLayout(30, 3, slice(60, 90), 5, 30, 38, (slice(5, 30), slice(30, 37), slice(38, 45), slice(48, 59))),
)
_MRZ_CHARACTER_VALUES = {"<": 0} | {
    symbol: value for value, symbol in enumerate(string.digits + string.ascii_uppercase)
}


def _parse_mrz(text: str) -> IdentityDocument:
    zone, layout = _normalize_mrz(text)
    if zone.startswith("IDFRA") and layout.line_length == 36:
        return _parse_french_card(zone)
    number, birth, expiry = (
        zone[start : start + length]
        for start, length in (
            (layout.number_offset, 10),
            (layout.birth_date_offset, 7),
            (layout.expiry_date_offset, 7),
        )
    )
    if number.endswith("<") and layout.line_length != 44:
        # On a card, a longer number continues in the optional data, followed by its check digit.
        optional_data = zone[15:30] if layout.line_count == 3 else zone[64:71]
        long_numbers = [number[:9] + filler + optional_data.partition("<")[0] for filler in ("", "<")]
        number = next(filter(_has_valid_check_digit, long_numbers), number)
    checked_fields = {"document number": number, "date of birth": birth, "date of expiry": expiry}
    if not zone.startswith("V"):  # A visa has no overall check digit.
        checked_fields["whole zone"] = (
            "".join(zone[part] for part in layout.composite_check_ranges)
            + zone[layout.composite_check_ranges[-1].stop]
        )
    _verify_check_digits(checked_fields)
    family, _, given = zone[layout.name_range].partition("<<")
    document = replace(
        _build_mrz_person(given, family, birth[:6], expiry[:2]),
        number=number[:-1].replace("<", ""),
        expiry_date=_parse_mrz_expiry_date(expiry[:6]),
    )
    return _mark_truncation(document, zone[layout.name_range])


def _parse_mrz_expiry_date(digits: str) -> datetime.date | None:
    """Parse YYMMDD. A document that never expires has fillers there, or digits such as 991231 or 999999."""
    if digits.isdecimal() and digits != "991231":
        with suppress(FedidError):
            return parse_expiry_date(f"{digits[:2]}-{digits[2:4]}-{digits[4:]}", "ymd")
    return None


def _parse_french_card(zone: str) -> IdentityDocument:
    """Parse a French ID card from before 2021, which has a nonstandard layout and no expiry date."""
    _verify_check_digits({"document number": zone[36:49], "date of birth": zone[63:70], "whole zone": zone})
    document = replace(_build_mrz_person(zone[49:63], zone[5:30], zone[63:69], ""), number=zone[36:48])
    return _mark_truncation(document, zone[49:63])


def _mark_truncation(person: IdentityDocument, name_field: str) -> IdentityDocument:
    """ICAO Doc 9303: if `name_field` ends in a letter, any component of the name may be truncated."""
    if name_field.endswith("<"):
        return person
    return replace(person, truncated_words=tuple(f"{person.family_name} {person.given_name}".split()))


def _normalize_mrz(text: str) -> tuple[str, _MrzLayout]:
    lines = [re.sub(r"[\s\ufeff\u200b\"']", "", line) for line in text.split("\n")]
    # Word processors turn << into a guillemet, and web pages escape each <.
    lines = [line.replace("«", "<<").replace("&lt;", "<").upper() for line in lines if line]
    for layout in _MRZ_LAYOUTS:
        zone = "".join(lines)
        if len(lines) == layout.line_count:
            # Trailing fillers carry no data and are often miscounted, so the lines are padded again.
            zone = "".join(line.rstrip("<").ljust(layout.line_length, "<") for line in lines)
            if layout.line_length - max(map(len, lines)) >= 8:
                continue
        if len(zone) == layout.line_length * layout.line_count and re.fullmatch(r"[A-Z][A-Z0-9<]+", zone):
            return zone, layout
    raise _build_document_error(
        "The document is neither a whole machine-readable zone (two lines of 44 or 36 characters, or three "
        "of 30) nor the text of a licence's barcode. Copy or scan it again."
    )


def _has_valid_check_digit(field: str) -> bool:
    total = sum(
        _MRZ_CHARACTER_VALUES[symbol] * (7, 3, 1)[index % 3] for index, symbol in enumerate(field[:-1])
    )
    return total % 10 == _MRZ_CHARACTER_VALUES[field[-1]]


def _verify_check_digits(fields: dict[str, str]) -> None:
    for label, field in fields.items():
        if not _has_valid_check_digit(field):
            raise _build_document_error(
                f"The machine-readable zone's check digit for the {label} is wrong, so a character was "
                "misread. Copy or scan it again."
            )


def _build_mrz_person(
    given_name: str, family_name: str, birth_date: str, expiry_year: str
) -> IdentityDocument:
    if re.search(r"\d", given_name + family_name):
        # No check digit covers the name, so a digit is the only evidence of a scanning error in it.
        raise _build_document_error(
            "The machine-readable zone has a digit in the name. Copy or scan it again."
        )
    iso_birth_date = ""
    if birth_date[:2].isdecimal():
        today = datetime.date.today()
        year = today.year - (today.year - int(birth_date[:2])) % 100
        month, day = birth_date[2:4].replace("<", "X"), birth_date[4:].replace("<", "X")
        # A birth date can't be in the future or after the document's expiry year.
        is_after_expiry = expiry_year.isdecimal() and 2000 + int(expiry_year) < year
        if is_after_expiry or (
            year == today.year and birth_date[2:].isdecimal() and birth_date[2:] > f"{today:%m%d}"
        ):
            year -= 100
        iso_birth_date = _normalize_birth_date(f"{year}-{month}-{day}")
    given_name, family_name = (" ".join(part.replace("<", " ").split()) for part in (given_name, family_name))
    return IdentityDocument(given_name=given_name, family_name=family_name, date_of_birth=iso_birth_date)


_BARCODE_SIGNATURE = re.compile(r"(?:ANSI|AAMVA) ?\d{6}|^DBB\d{8}", re.MULTILINE)
# No separator comes between the header, the subfile type and the first element.
_HEADER_WITH_TYPE = re.compile(r"^(?:.*(?:ANSI|AAMVA) ?\d{6}.*?\d{4})?(?:DL|ID|EN)(?=D[A-D][A-Z])")
# Connecticut's version 1 cards omit the subfile type: the first element follows the last subfile designator.
_HEADER_WITHOUT_TYPE = re.compile(r"^.*(?:ANSI|AAMVA) ?\d{6,}(?:[A-Z]{2}\d{8})+(?=D[A-D][A-Z])")
# The flag whose value is T if a name was truncated, and the elements that may hold that name.
_TRUNCATION_FLAGS = {"DDE": ("DCS", "DAB"), "DDG": ("DAD",), "DDF": ("DAC", "DCT")}
_PLACEHOLDER_VALUES = {"NONE", "UNAVL", "UNAVAIL"}


def _parse_barcode(text: str, parser_version: int) -> IdentityDocument:
    elements: dict[str, str] = {}
    for line in _NAMED_LINE_BREAK.sub("\n", text).split("\n"):
        element = _HEADER_WITH_TYPE.sub("", line.strip())
        if parser_version > 1:
            element = _HEADER_WITHOUT_TYPE.sub("", element)
        if (value := element[3:].strip(" ,")) and value.upper() not in _PLACEHOLDER_VALUES:
            elements.setdefault(element[:3], value)
    if "DBB" not in elements:
        raise _build_document_error(
            "The licence's barcode has no date of birth, so it was cut short or lost its line breaks. "
            "Scan it again, with the scanner set to keep line breaks."
        )

    def join_elements(*element_ids: str) -> str:
        return " ".join(" ".join(elements.get(code, "") for code in element_ids).replace(",", " ").split())

    # Versions 2 and 3 keep all given names in DCT. Version 1 has DAB, or only the whole name in DAA.
    given_name = (
        join_elements("DAC", "DAD") if "DAC" in elements else join_elements("DCT") or join_elements("DAD")
    )
    family_name, full_name = join_elements("DCS") or join_elements("DAB"), ""
    if not family_name:
        family_name, *given_parts = re.split(r"[,$@]", elements.get("DAA", ""))
        given_name = " ".join(" ".join(given_parts).split())
        if not given_parts:
            family_name, full_name = "", family_name
    if family_name:
        family_name = f"{family_name} {join_elements('DCU') or join_elements('DAE')}".strip()

    # Version 1 may give a home address beside the mailing one.
    has_home_address = "DAL" in elements and "DAN" in elements
    street, unit, city, state, postcode = (
        ("DAL", "DAM", "DAN", "DAO", "DAP") if has_home_address else ("DAG", "DAH", "DAI", "DAJ", "DAK")
    )
    if parser_version > 1 and street not in elements:
        # Oregon's cards give only the street as a home address, and the rest as a mailing address.
        street, unit = "DAL", "DAM" if "DAM" in elements else unit
    # A ZIP code is padded to nine digits with zeros.
    code = re.sub(r"^(\d{5})-?(\d{4})\d*$", r"\1-\2", join_elements(postcode)).removesuffix("-0000")
    parts = join_elements(street, unit), join_elements(city), f"{join_elements(state)} {code}".strip()
    truncated_names = [
        join_elements(*codes)
        for flag, codes in _TRUNCATION_FLAGS.items()
        if elements.get(flag, "").upper() == "T"
    ]
    return IdentityDocument(
        name=full_name,
        given_name=given_name,
        family_name=family_name,
        address=", ".join(filter(None, parts)),
        date_of_birth=_normalize_birth_date(elements["DBB"]),
        truncated_words=tuple(word for name in truncated_names for word in name.split()[-1:]),
        number=elements.get("DAQ", "").strip(string.punctuation + " "),
        expiry_date=_parse_barcode_expiry_date(elements.get("DBA", "")),
    )


def _parse_barcode_expiry_date(text: str) -> datetime.date | None:
    """Parse MMDDYYYY or YYYYMMDD. Issuers mark a card that never expires with text or an impossible date."""
    with suppress(FedidError):
        return parse_expiry_date(text, "mdy")
    return None
