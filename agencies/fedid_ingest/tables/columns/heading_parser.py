"""Parses a single heading: its field, the person that it describes, its address type and its date order."""

import re
from functools import lru_cache

from anyascii import anyascii

from fedid.dates import DateOrder
from fedid_ingest.tables.columns.qualifiers import (
    extract_bracketed_text,
    find_dependent_word,
    mentions_third_party,
)

MAX_HEADING_LENGTH = 100
_GENERIC_SUBJECTS = (
    "customer|client|person|record|member|citizen|applicant|employee|user|subject|holder|cust|rec"
)
# A file may list these roles beside its subject, as an insurer lists a patient beside the member.
SUBJECT_ROLES = "patient|pt|voter|student|resident|individual|claimant|passenger|travell?er"
_SUBJECT_PREFIX = f"(({_GENERIC_SUBJECTS})|({SUBJECT_ROLES})s?)?"
_NAME_PREFIX = f"{_SUBJECT_PREFIX}(legal)?"
_ADDRESS_TYPE_WORDS = {
    "home": "home|residential|residence|physical|res",
    "current": "current|present",
    "permanent": "permanent",
    "mailing": "mailing|mail|correspondence|postal",
}
_ADDRESS_TYPE_PATTERN = re.compile(
    "|".join(f"(?P<{address_type}>{words})" for address_type, words in _ADDRESS_TYPE_WORDS.items())
)
_ADDRESS_PREFIX = f"{_SUBJECT_PREFIX}({'|'.join(_ADDRESS_TYPE_WORDS.values())})?(address|addr)?"
_NUMBER = "(id|no|nr|num|number)"
_DOCUMENT = "(drivers?)?licen[cs]e|dl|passport|account|document|national|nationalid"
_STREET = "(street|st|str|road)"
_DIRECTION = "dir(ection(al)?)?"
_SURNAME = "((last|family|sur)name|apellido)"


def _build_birth_pattern(english_words: str, other_patterns: str) -> str:
    english_pattern = f"(birth|dob|dateofbirth)({english_words})|({english_words})ofbirth"
    return f"{_SUBJECT_PREFIX}({english_pattern})|{other_patterns}"


# Matched in this order against a heading's lower-case letters and digits.
_PATTERNS_BY_FIELD = {
    "id": f"{_SUBJECT_PREFIX}(id|identifier)|(?!{_NUMBER}$)({_SUBJECT_PREFIX}|{_DOCUMENT}|id){_NUMBER}"
    "|uid|uuid",
    "name": f"(?!username){_SUBJECT_PREFIX}(full)?(legal|complete)?name"
    "|nom(complet)?|nombre(completo)?|nome|naam",
    "given_name": f"{_NAME_PREFIX}(first|given|fore|christian|f)names?|first|given|prenoms?|vorname|nombres"
    "|(first|given|fore)name1|primernombre|voornaam",
    "middle_name": f"{_NAME_PREFIX}(middle|m)(names?|initial)|middle|mi|patronymic|segundonombre"
    "|(first|given|fore)name2",
    "family_name": f"{_NAME_PREFIX}(last|family|sur|l)names?|last|nachname|familienname|apellidos?|cognome"
    f"|(first|primer|paternal){_SURNAME}|{_SURNAME}1|(apellido|ap)?paterno"
    "|nomdefamille|achternaam|sobrenome",
    "family_name2": f"(second|segundo|maternal){_SURNAME}|{_SURNAME}2|(apellido|ap)?materno",
    "suffix": f"{_SUBJECT_PREFIX}(name|generation(al)?)?(suffix|sfx)",
    "house_number": f"{_ADDRESS_PREFIX}(house|street|st|building){_NUMBER}|addnum(ber)?|hausnummer",
    "house_suffix": f"{_ADDRESS_PREFIX}((house|street)?{_NUMBER}?frac(tion)?"
    f"|(house{_NUMBER}?|(street)?{_NUMBER})suffix)",
    "street_prefix": f"{_ADDRESS_PREFIX}({_STREET}?(pre(fix)?{_DIRECTION}|{_DIRECTION}prefix)"
    f"|{_STREET}(name)?prefix)|typedevoie|tipodevia",
    "street": f"{_ADDRESS_PREFIX}street(name|address)?(line)?1?|stname|road|strasse|rue|calle",
    "street_type": f"{_ADDRESS_PREFIX}({_STREET}(name)?(type|suffix|sfx)|{_STREET}?posttype)",
    "street_direction": f"{_ADDRESS_PREFIX}({_STREET}?((post|suffix){_DIRECTION}|{_DIRECTION}suffix)"
    f"|{_STREET}{_DIRECTION}|quadrant)",
    "address": f"({_ADDRESS_PREFIX}|full)(address|addr)(line)?1?|line1|(wohn)?(adresse|anschrift)"
    "|adresse(postale|personnelle|(du)?domicile|complete)|(woon)?adres|indirizzo|endereco|morada"
    "|(direccion|domicilio)"
    "(particular|personal|habitual|actual|postal|complet[ao]|(de)?(residencia|domicilio))?",
    "address2": f"{_ADDRESS_PREFIX}(address|addr|street|streetaddress|line)(line)?2",
    "address3": f"{_ADDRESS_PREFIX}(address|addr|street|streetaddress|line)(line)?3",
    "unit": f"{_ADDRESS_PREFIX}((apt|apartment|unit|suite|flat){_NUMBER}?|aptsuite)",
    "city": f"{_ADDRESS_PREFIX}(city|town|citytown|towncity|suburb|locality)|ort|stadt|ville|ciudad"
    "|wohnort|localidad|woonplaats|cidade|citta",
    "state": f"{_ADDRESS_PREFIX}(state|province|stateprovince)(code)?",
    "zip": f"{_ADDRESS_PREFIX}(zip(code|5)?|(zip)?post(al)?code)|postal|plz|codepostal|codigopostal",
    "dob": f"{_SUBJECT_PREFIX}(dob|dateofbirth|birth(date|day|dt)|born)|geburtsdatum|datedenaissance"
    "|fecha(de)?nac(imiento)?|geboortedatum|datadenascimento|datadinascita",
    "birth_year": _build_birth_pattern(
        "year|yr|yyyy|yy", "yob|geburtsjahr|anneedenaissance|ani?o(de)?nacimiento"
    ),
    "birth_month": _build_birth_pattern("month|mo|mon|mm", "geburtsmonat|moisdenaissance|mes(de)?nacimiento"),
    "birth_day": _build_birth_pattern("day|dd", "geburtstag|jourdenaissance|dia(de)?nacimiento"),
    "document": "(passport|document)?(mrz|machinereadablezone)(text|data|(line)?[123])?"
    "|((drivers?)?licen[cs]e|dl)?(aamva(barcode)?|pdf417|barcode)(text|data)?",
    "photo": f"{_SUBJECT_PREFIX}(face|id|passport)?"
    "(photo|photograph|foto|image|img|picture|pic|portrait|headshot|face|selfie|mugshot)"
    "(file)?(name|path|url)?",
}
FIELDS = tuple(_PATTERNS_BY_FIELD)
NAME_FIELDS = frozenset(FIELDS[FIELDS.index("name") : FIELDS.index("house_number")])
ADDRESS_FIELDS = FIELDS[FIELDS.index("house_number") : FIELDS.index("dob")]
BIRTH_DATE_FIELDS = frozenset({"dob", "birth_year", "birth_month", "birth_day"})
_FIELD_PATTERN = re.compile(
    "|".join(f"(?P<{field}>{pattern})" for field, pattern in _PATTERNS_BY_FIELD.items())
)
# A qualifier may come last, as in "Name (first)" and "address_home".
_TRAILING_QUALIFIER = re.compile(
    rf"(?i)(.+?)[\W_]+(first|given|middle|last|family|{'|'.join(_ADDRESS_TYPE_WORDS.values())})\W*"
)
# The placeholders with which a heading states a date format, in English, German, French, Spanish and Italian.
_DAY, _MONTH, _YEAR = "(?:dd|tt|jj|gg|day)", "(?:mm|mmm|mon|month)", "(?:yyyy|yy|jjjj|jj|aaaa|aa|year)"
_DATE_ORDER_PATTERNS: dict[DateOrder, re.Pattern[str]] = {
    "dmy": re.compile(f"{_DAY}{_MONTH}{_YEAR}(?:format)?|dmy+(?:format)?$"),
    "mdy": re.compile(f"{_MONTH}{_DAY}{_YEAR}(?:format)?|mdy+(?:format)?$"),
    "ymd": re.compile(f"{_YEAR}{_MONTH}{_DAY}(?:format)?|y+md(?:format)?$"),
    "ydm": re.compile(f"{_YEAR}{_DAY}{_MONTH}(?:format)?|y+dm(?:format)?$"),
}

_NAME_KEYWORDS = re.compile(
    r"(?:first|given|middle|last|family|second|2nd|third|other|additional|maiden|married|birth)(?:name|nm)"
    r"|surname|forename|patronym|matronym|^maiden|middleinit|^initials$|(?:name|nm)(?:line|part)?\d$"
    r"|^name(?:first|given|middle|last|family|cont|extension|particle|suffix)|^generation$"
    r"|^(?:[fml]|fst|lst|mid)(?:name|nm)"
    r"|apellido|prenom|nomd(?:e?naissance|usage|ejeunefille)|(?:vor|nach|geburts|zweit)name|namenszusatz"
    r"|voornamen|voorletters|tussenvoegsel|voorvoegsel|cognome|sobrenome|nombre\d|nazwisko|familiia|otchestvo"
)
_BIRTH_KEYWORDS = re.compile(
    r"birth|brth|^born|(?:year|date)born|^[dy]ob|dob\d?$|^bda(?:y|te)|naiss|nacimiento|^f(?:echa|ec)?nac"
    r"|nascim|nascita|^geb(?:urt|oorte|dat)|rozhdeniia"
)
_NON_DATE_KEYWORDS = re.compile(
    r"place|city|town|country|state|province|county|zip|code|lieu|lugar|luogo|pais|ort$|land$|plaats|cert"
    r"|weight|order|sex|gender|flag|verif|estimat|source|time$"
)
_THIRD_PARTY_KEYWORDS = re.compile(
    r"mother|father|parent|spouse|partner|husband|wife|guardian|nextofkin|contact|emergency|employer"
    r"|doctor|physician|provider|agent|manager|officer|referee|sponsor|witness"
)


def format_heading(heading: str) -> str:
    """Return a heading as messages print it and --map takes it: on one line, without control characters."""
    single_line = " ".join(heading[: 2 * MAX_HEADING_LENGTH].split())
    return single_line if single_line.isprintable() else "".join(filter(str.isprintable, single_line))


@lru_cache(maxsize=1024)
def normalize_heading(heading: str) -> str:
    return re.sub(r"[^a-z0-9]", "", anyascii(heading[:MAX_HEADING_LENGTH]).lower())


def detect_field(heading: str) -> str | None:
    if not 0 < len(heading := heading.strip()) < MAX_HEADING_LENGTH:
        return None
    if (bracketed_text := extract_bracketed_text(heading)) and mentions_third_party(bracketed_text):
        return None
    qualifier_match = _TRAILING_QUALIFIER.fullmatch(heading)
    # Brackets may hold a remark, as in "DOB (ISO)".
    for spelling in dict.fromkeys(
        (
            heading,
            qualifier_match[2] + qualifier_match[1] if qualifier_match else "",
            strip_bracketed_text(heading),
        )
    ):
        if field_match := _FIELD_PATTERN.fullmatch(normalize_heading(spelling.replace("#", "no"))):
            return field_match.lastgroup
    if detect_date_order(heading) and detect_field(strip_date_format(normalize_heading(heading))) == "dob":
        return "dob"
    return None


def strip_date_format(heading_key: str) -> str:
    """Remove a format such as ddmmyyyy from a result of `normalize_heading`."""
    date_order = detect_date_order(heading_key)
    return _DATE_ORDER_PATTERNS[date_order].sub("", heading_key) if date_order else heading_key


def detect_date_order(heading: str) -> DateOrder | None:
    """Return the order that a heading such as "DOB (DD/MM/YYYY)" states, if any."""
    return next(
        (
            date_order
            for date_order, pattern in _DATE_ORDER_PATTERNS.items()
            if pattern.search(normalize_heading(heading))
        ),
        None,
    )


def detect_subject(heading: str) -> str:
    """Return the word that says whom the column describes, such as "patient" or "child", or ""."""
    bracketed_text = extract_bracketed_text(heading)
    subject_match = re.match(
        f"{_GENERIC_SUBJECTS}|{SUBJECT_ROLES}", normalize_heading(heading)
    ) or re.fullmatch(f"{_GENERIC_SUBJECTS}|{SUBJECT_ROLES}", normalize_heading(bracketed_text))
    return find_dependent_word(bracketed_text) or (subject_match[0] if subject_match else "")


def is_subject_label(heading: str) -> bool:
    """True for a heading such as "Student" or "Employee", whose column may hold the subject's name."""
    return bool(re.fullmatch(f"{_GENERIC_SUBJECTS}|{SUBJECT_ROLES}", normalize_heading(heading)))


def detect_address_type(heading: str) -> str:
    """Return the address type that `heading` states, such as "home" or "mailing", or ""."""
    text = re.sub(r"postalcode|^postal$|code?(igo)?postal|add?ress?e?", " ", normalize_heading(heading))
    if re.search("work|business|office|billing|shipping|previous|former|birth", text):
        return "other"
    text = text.removeprefix("resident") if not text.startswith("residential") else text
    type_match = _ADDRESS_TYPE_PATTERN.search(text)
    return (type_match and type_match.lastgroup) or ""


def find_similar_field(heading: str) -> str | None:
    """Return "name" or "dob" if an unrecognised heading resembles a part of that field."""
    text = normalize_heading(heading)
    if _THIRD_PARTY_KEYWORDS.search(text) or mentions_third_party(extract_bracketed_text(heading)):
        return None
    if _NAME_KEYWORDS.search(text):
        return "name"
    birth_match = _BIRTH_KEYWORDS.search(text) or re.search(
        r"(?i)(?<![a-z])[dy]\.?o\.?b(?![a-z])", format_heading(heading)
    )
    return "dob" if birth_match and not _NON_DATE_KEYWORDS.search(text) else None


def strip_bracketed_text(heading: str) -> str:
    return re.sub(r"\(.*\)|\[.*\]", "", heading)
