"""The status values that need no --status-map. A value that agencies use in several senses is left out."""

import re
from collections.abc import Iterable

from anyascii import anyascii

from fedid.v1 import common_pb2
from fedid.v1.common_pb2 import RecordStatus

# English with its usual abbreviations and AAMVA's LIC and RPD, then Spanish, French, German and others.
_WORDS_BY_STATUS = {
    common_pb2.RECORD_STATUS_VALID: "valid active current ok good goodstanding ingoodstanding inforce issued "
    "licensed licenced renewed reinstated unexpired notexpired val act actv lic alive living "
    "valido valida vigente activo activa vivo viva valide actif vivant gultig gueltig aktiv attivo geldig",
    common_pb2.RECORD_STATUS_EXPIRED: "expired lapsed exp expd "
    "vencido vencida caducado caducada expirado expirada expire expiree perime perimee abgelaufen scaduto",
    common_pb2.RECORD_STATUS_REVOKED: "revoked suspended cancelled canceled void voided withdrawn annulled "
    "invalidated revocation suspension cancellation rev rvk revk sus susp can canc cncl cxl "
    "revocado revocada suspendido suspendida cancelado cancelada anulado anulada revoque revoquee suspendu "
    "suspendue annule annulee widerrufen entzogen gesperrt revocato sospeso ingetrokken",
    common_pb2.RECORD_STATUS_LOST_OR_STOLEN: "lost stolen loststolen stolenlost lostorstolen theft "
    "perdido perdida extraviado extraviada robado robada perdu perdue vole volee verloren gestohlen rubato",
    common_pb2.RECORD_STATUS_DECEASED: "deceased dead died death decd dcsd rpd "
    "fallecido fallecida difunto difunta decede decedee verstorben deceduto falecido overleden",
    common_pb2.RECORD_STATUS_FRAUD: "fraud fraudulent fraude betrug",
}
_SEVERITY_ORDER = tuple(_WORDS_BY_STATUS)
_STATUS_BY_WORD = {word: status for status, words in _WORDS_BY_STATUS.items() for word in words.split()}
_REDUNDANT_WORDS = re.compile(
    r"\b(reported|confirmed|holder|licen[cs]e|document|card|passport|record|status|is|as)\b"
)
# A code beside its description, as in "A - Active" and "Active (01)".
_CODE = re.compile(r"^([a-z]|\d{1,3})\s*[-:=]\s*(?=[a-z]{2})|\s*\(([a-z]|\d{1,3})\)$")
_SEPARATOR = re.compile(r"[/,;:&+|()]| - | or | and ")
_FLAG_VALUES = dict.fromkeys(["y", "yes", "true", "t", "1", "-1", "x", "si", "oui", "ja", "j"], True)
_FLAG_VALUES |= dict.fromkeys(["n", "no", "false", "f", "0", "non", "nein", "none", "na"], False)
_UNRELATED_STATUS = re.compile(
    r"(never|un|not)?married|single|divorced|widow(ed|er)?|(legally)?separated|cohabit.*|commonlaw|engaged"
    r"|(civil|domestic)?(partner(ed|ship)?|union)|(full|part)time|(un|self)?employed|retired|student"
    r"|contractor|(us|non)?citizen|(lawful)?(permanent|temporary|non)?resident|refugee|asylee|veteran"
    r"|solter[oa]|casad[oa]|divorciad[oa]|viud[oa]|celibataire|mariee?|divorcee?|veu(f|ve)|pacsee?"
    r"|ledig|verheiratet|geschieden|verwitwet"
)
_REFUSAL = re.compile(
    r"(?i)(consent )?(declined|refused|denied|withdrawn|withheld|revoked|expired|pending|opt(ed)?[ -]?out"
    r"|not (given|obtained|provided|signed)|no consent)"
)
_MAX_VALUE_LENGTH = 100


def find_built_in_status(text: str) -> RecordStatus.ValueType | None:
    """Return the status that `text` states. Of several, as in "Expired/Suspended", return the most severe."""
    if len(text) > _MAX_VALUE_LENGTH or "?" in text:
        return None
    text = _CODE.sub("", anyascii(text).lower().replace("_", " "))
    words = (re.sub(r"[\W_]", "", _REDUNDANT_WORDS.sub("", part)) for part in _SEPARATOR.split(text))
    statuses = {_STATUS_BY_WORD.get(word) for word in words if word}
    if None in statuses or (common_pb2.RECORD_STATUS_VALID in statuses and len(statuses) > 1):
        return None
    return select_most_severe(statuses)


def select_most_severe(statuses: Iterable[RecordStatus.ValueType | None]) -> RecordStatus.ValueType | None:
    return max(filter(None, statuses), key=_SEVERITY_ORDER.index, default=None)


def parse_flag(text: str) -> bool | None:
    """Return the value of a yes-or-no cell, or None if `text` is something else."""
    return _FLAG_VALUES.get(anyascii(text[:_MAX_VALUE_LENGTH]).lower().removesuffix(".0"))


def is_refusal(text: str) -> bool:
    """True for a consent cell that says that there is no consent."""
    return parse_flag(text) is False or bool(_REFUSAL.fullmatch(text))


def is_unrelated_status(text: str) -> bool:
    """True for a marital, employment or residency status."""
    return bool(_UNRELATED_STATUS.fullmatch(re.sub("[^a-z]", "", anyascii(text[:_MAX_VALUE_LENGTH]).lower())))
