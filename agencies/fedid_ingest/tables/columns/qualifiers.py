"""Words in a heading that change its meaning: another person, or a calendar other than the Gregorian."""

import re

from anyascii import anyascii

# People and organisations that an export lists beside its subject.
_THIRD_PARTY_WORDS = (
    "mother|father|mum|mom|dad|(?:grand|step|foster|god)?parent|grand(?:mother|father)|spouse"
    "|partner|husband|wife|guardian|carer|caregiver|custodian|sibling|brother|sister|relative|aunt|uncle|friend"
    "|next ?of ?kin|nok|emergency|contact person|head of (?:household|family)|household head|hoh"
    "|employer|company|business|school|bank|branch"
    "|doctor|physician|gp|nurse|teacher|provider|agent|manager|supervisor|officer|caseworker|referee|referrer"
    "|sponsor|witness|guarantor|landlord|attorney|lawyer|solicitor|representative|proxy|informant|nominee"
    "|co ?(?:applicant|signer|borrower|owner)|joint|second (?:applicant|holder)"
    "|mere|pere|conjointe?|epou(?:x|se)|tut(?:eur|rice)|employeur|responsable|representante?"
    "|madre|padre|conyuge|espos[ao]|tutor[ae]?|apoderad[ao]|acudiente|empleador"
    "|mutter|vater|eltern(?:teil)?|ehe(?:partner(?:in)?|gatte|frau|mann)|erziehungsberechtigter?|vormund"
    "|arbeitgeber|coniuge|genitore|mae|pai|conjuge|responsavel|moeder|vader|ouder|voogd|echtgeno(?:ot|te)"
)
# These are an export's subject only if its name column has the same qualifier.
DEPENDENT_WORDS = (
    "child|son|daughter|baby|infant|minor|depend[ae]nt|enfant|hij[ao]|kind"
    "|beneficiary|insured|subscriber|policy ?holder|payer"
)
_THIRD_PARTY_PATTERN = re.compile(rf"\b(?:{_THIRD_PARTY_WORDS})s?\b")
_DEPENDENT_PATTERN = re.compile(rf"\b({DEPENDENT_WORDS})(?:s|ren)?\b")
# "As given by parent" and "without father's name" describe the subject's own value.
_PROVENANCE_CLAUSE = re.compile(r"\b(?:by|per|from|with|without|incl|including|excl|excluding)\b.*")
_GROUP_LABEL_STOP_WORDS = re.compile(
    r"\b(?:s|or|and|of|the|legal|primary|contact|details|info|information|name|address|data)\b"
)

# Matched against both a heading's original text and its words without dots, so that B.S. is one word.
_CALENDAR_PATTERNS = {
    "Bikram Sambat": r"\b(?:bs|vs|[bv]ikram|sam[bv]at|nepali|miti)\b|वि\.? ?सं",
    "Ethiopian": r"\b(?:ec|eth|ethiopi(?:an|c)|geez)\b|ዓ[./]? ?ም",
    "Solar Hijri": r"\b(?:sh|shamsi|jalali|persian|iranian|afghan|solar hijri)\b|شمسی",
    "Hijri": r"\b(?:ah|hijri|hijrah?|hegire|hicri|islamic)\b|\(h\)|هجر[يی]",
    "Buddhist": r"\b(?:birth|dob|date|year) be\b|\(b\.?e\.?\)|\b(?:buddhist|thai)\b|พ\.?ศ",
    "Minguo": r"\b(?:roc|minguo)\b|民[國国]",
    "Japanese": r"\b(?:wareki|japanese era|showa|heisei)\b|和暦",
    "Hebrew": r"\b(?:hebrew|jewish)\b",
    "lunar": r"\blunar\b|[农農阴陰][历曆]|음력",
    "Julian": r"\b(?:julian|old style)\b",
    "Saka": r"\bsaka\b",
    "Coptic": r"\bcoptic\b",
}


def extract_bracketed_text(heading: str) -> str:
    return " ".join(re.findall(r"[(\[]([^)\]]*)", heading))


def mentions_third_party(text: str) -> bool:
    return bool(_THIRD_PARTY_PATTERN.search(_PROVENANCE_CLAUSE.sub("", _normalize_words(text))))


def find_dependent_word(text: str) -> str:
    """Return the word in `text` that matches DEPENDENT_WORDS, or ""."""
    match = _DEPENDENT_PATTERN.search(_normalize_words(text))
    return match[1] if match else ""


def is_person_label(text: str) -> bool:
    """True for a label such as "Parent/Guardian details", but not for a title that contains such a word."""
    remainder, match_count = re.subn(
        f"{_THIRD_PARTY_PATTERN.pattern}|{_DEPENDENT_PATTERN.pattern}", "", _normalize_words(text)
    )
    return match_count > 0 and not _GROUP_LABEL_STOP_WORDS.sub("", remainder).strip()


def find_calendar(heading: str) -> str | None:
    """Return the name of the non-Gregorian calendar that `heading` states, if any."""
    text = f"{_normalize_words(heading.replace('.', ''))} {heading.lower()}"
    return next((name for name, pattern in _CALENDAR_PATTERNS.items() if re.search(pattern, text)), None)


def _normalize_words(text: str) -> str:
    """Return lower-case ASCII words separated by spaces, splitting camelCase."""
    return " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", anyascii(text)).lower()))
