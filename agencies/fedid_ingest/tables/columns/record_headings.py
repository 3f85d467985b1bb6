"""Parses the headings of the columns that describe a record or a check, and not the person."""

import re
from functools import lru_cache

from fedid_ingest.tables.columns.heading_parser import (
    MAX_HEADING_LENGTH,
    normalize_heading,
    strip_bracketed_text,
    strip_date_format,
)
from fedid_ingest.tables.columns.qualifiers import extract_bracketed_text, mentions_third_party

STATUS_FIELDS = ("status", "expires", "date_of_death")
ENROLLMENT_FIELDS = (*STATUS_FIELDS, "document_number")
CHECK_FIELDS = ("consent", "case_reference")
RECORD_FIELDS = (*ENROLLMENT_FIELDS, *CHECK_FIELDS)

_DOCUMENT = (
    "((drivers?|driving)?(licen[cs]e|lic)|dl|dlid|passport|ppt|(id|identity|travel)?(document|doc)|credential"
    "|(national|state)?(id|identity|identification)card|nationalid|stateid|(residence)?permit)"
)
_HOLDER = "(record|rec|person|holder|driver|customer|cust|client|member|voter)"
_OWNER = f"(current)?({_DOCUMENT}|{_HOLDER}|card|id)?"
_NUMBER = "(id|no|nr|nbr|num|number)"
_DATE = "(date|dt|dte|on|at|datetime|timestamp)"
_DEATH = "(death|dth|deceased?|died)"
_VITAL_STATUS = f"{_HOLDER}?(vital|life|living)(status|stat)(code|cd)?"

_PATTERNS_BY_FIELD = {
    "status": f"{_OWNER}(status|stat|sts|validitystatus)(code|cd|desc|description|name|text|ind)?"
    f"|statusof(the)?{_DOCUMENT}|{_VITAL_STATUS}|statut((du|dela)(document|permis|titre|carte))?"
    "|estatus|estado(del?|dela)(documento|licencia|registro)|(dokument|ausweis)(en)?status",
    "expires": f"{_OWNER}({_DATE}(of)?)?(exp|expir(y|es?|ed|ation)?|expn|expy){_DATE}?"
    f"|{_OWNER}(valid|good)(until|till?|to|thru|through){_DATE}?|{_OWNER}(endofvalidity|validityend){_DATE}?"
    "|(fecha)?(de)?(vencimiento|caducidad|expiracion)|valid[oa]hasta|vence|(date)?d?expiration"
    "|(datede)?findevalidite|valablejusquau?|expirele|g(u|ue)ltigbis|ablauf(datum)?"
    "|(datadi)?scadenza|(datade)?validade|geldigtot|vervaldatum",
    "date_of_death": f"{_HOLDER}?(dod|{_DATE}(of)?{_DEATH}|{_DEATH}{_DATE})"
    "|(fecha)?(de)?(defuncion|fallecimiento)|fecha(de)?muerte|(date(de|du))?deces|(sterbe|todes)(datum|tag)"
    "|datadi(morte|decesso)|datad[eo]obito|overlijdensdatum",
    "document_number": f"((primary|secondary|other|alt|alternate|second)?{_DOCUMENT}{_NUMBER}s?"
    "|dln|nationalid|stateid|drivers?licen[cs]e|drivinglicen[cs]e)[1-9]?"
    "|(numero|num|nro|no)(de|du)?(documento?|licencia|pasaporte|passeport|permis)"
    "|(dokument(en)?|ausweis|(reise)?pass|f(u|ue)hrerschein)(nummer|nr)",
    "consent": f"{_HOLDER}?consent(form|record)?(ref(erence)?)?({_NUMBER}|code|token)?",
    "case_reference": f"caseref(erence)?{_NUMBER}?",
}
_FIELD_PATTERN = re.compile(
    "|".join(f"(?P<{field}>{pattern})" for field, pattern in _PATTERNS_BY_FIELD.items())
)
# The headings of yes-or-no columns, by the status that "yes" means.
_FLAG_WORDS = {
    "deceased": f"{_DEATH}|dead|fallecido|decede|verstorben",
    "lost_or_stolen": "(reported)?(lost|stolen|lost(or)?stolen)",
    "revoked": "revoked|suspended|cancell?ed",
    "expired": "expired",
    "valid": "valid|active",
}
_FLAG_PATTERN = re.compile(
    f"{_OWNER}(is|has)?("
    + "|".join(f"(?P<{status}>{words})" for status, words in _FLAG_WORDS.items())
    + ")(flag|flg|ind|indicator|status|yn)?"
)
# These usually name a region or a person's experience, so their values must show that they are a field.
_AMBIGUOUS_HEADINGS = {"status": f"{_OWNER}state|estado|etat|stato|zustand", "expires": "exp"}
# These don't say what their status is of.
_UNQUALIFIED_STATUS = re.compile(f"(current)?{_HOLDER}?(status|stat|sts|statut|estatus).*")


@lru_cache(maxsize=1024)
def detect_record_field(heading: str) -> str | None:
    """Return the member of RECORD_FIELDS that `heading` names. A yes-or-no column is a status."""
    key = _build_heading_key(heading)
    if _FLAG_PATTERN.fullmatch(key) or re.fullmatch(_AMBIGUOUS_HEADINGS["status"], key):
        return "status"
    field_match = _FIELD_PATTERN.fullmatch(key)
    return field_match.lastgroup if field_match else None


def detect_flag_status(heading: str) -> str | None:
    """Return the status that "yes" means under a heading such as "Deceased" or "Is Revoked"."""
    flag_match = _FLAG_PATTERN.fullmatch(_build_heading_key(heading))
    return next((status for status in _FLAG_WORDS if flag_match[status]), None) if flag_match else None


def is_partial_status_heading(heading: str) -> bool:
    """True if the column covers only one cause of invalidity, as "Stolen" and "Vital Status" do."""
    is_vital_status = bool(re.fullmatch(_VITAL_STATUS, _build_heading_key(heading)))
    return is_vital_status or detect_flag_status(heading) not in (None, "valid")


def is_ambiguous_heading(heading: str, field: str) -> bool:
    return field in _AMBIGUOUS_HEADINGS and bool(
        re.fullmatch(_AMBIGUOUS_HEADINGS[field], _build_heading_key(heading))
    )


def is_unqualified_status_heading(heading: str) -> bool:
    return bool(_UNQUALIFIED_STATUS.fullmatch(_build_heading_key(heading)))


def _build_heading_key(heading: str) -> str:
    """Return the heading's letters and digits without any remark, or "" if it is about someone else."""
    if len(heading := heading.strip()) >= MAX_HEADING_LENGTH:
        return ""
    if (bracketed_text := extract_bracketed_text(heading)) and mentions_third_party(bracketed_text):
        return ""
    return strip_date_format(normalize_heading(strip_bracketed_text(heading).replace("#", "no")))
