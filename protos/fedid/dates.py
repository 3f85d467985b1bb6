"""Parsing of birth, death and expiry dates. It never guesses a missing or ambiguous component."""

import calendar
import datetime
import re
import unicodedata
from dataclasses import dataclass
from typing import Literal

from fedid.errors import FedidError, Reason

DateOrder = Literal["dmy", "mdy", "ymd", "ydm"]

EARLIEST_YEAR = 1850
_LATEST_EXPIRY_DATE = datetime.date(2399, 12, 31)
_SHORT_EXPIRY_YEARS_AHEAD = 50

ZERO_DATES = (datetime.date(1899, 12, 30), datetime.date(1900, 1, 1))
"""The zero dates of spreadsheets and databases, which they display for an unknown date."""

# English, French, Spanish, German, Italian, Portuguese and Dutch, without accents.
_MONTH_NAMES = (
    "january janvier enero januar janner gennaio janeiro januari",
    "february fevrier febrero februar febbraio fevereiro februari",
    "march mars marzo marz maerz mrz marco maart mrt",
    "april avril abril aprile",
    "may mai mayo maggio maio mei",
    "june juin junio juni giugno junho",
    "july juillet julio juli luglio julho",
    "august aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october octobre octubre oktober ottobre outubro",
    "november novembre noviembre novembro",
    "december decembre diciembre dezember dicembre dezembro",
)
_TIME_PATTERN = re.compile(
    r"(?:(?<=\d)[t:]|\bat\s+|(?<!\d))(?:[01]?\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:[.,]\d+)?)?(?![\d:])"
    r"(?:\s*[ap]\.?m\b\.?)?(?:\s*(?:z|utc|gmt|[a-z]{1,2}[sd]t|[cew]et)\b)?(?:\s*[+-]\d\d(?::?\d\d)?\b)?"
    r"|(?<=\d{8})t?\d{6}z?$|(?<=\d)z$"
)
# Oracle and Db2 separate a time's parts with dots.
_DOTTED_TIME = re.compile(
    r"(?i)^(\d{1,4}[-/.](?:\d\d?|[^\W\d]{3,9})[-/.]\d{1,4})[-\sT]+(\d\d?)\.(\d\d)(?:\.(\d\d))?(?!\d)"
)
# HL7's YYYYMMDD[HH[MM[SS[.S]]]][+ZZZZ], and the basic format of ISO 8601.
_COMPACT_TIMESTAMP = re.compile(
    r"(?i)((?:18|19|20)\d\d)(\d\d)(\d\d)(?:[T ]?(\d\d)(\d\d)?(?:(\d\d)(?:\.\d+|\d{3})?)?)?\s?(Z|[+-]\d{4})?"
)
# A time with a zone such as Europe/Paris is local, so its date is as written.
_ZONE_NAME = re.compile(r"(?i)(?<=[\dmz])[\s\[]+(?!etc/)[a-z]{2,}(?:/[a-z_-]+){1,2}\]?$")
# Years that are only plausible in another calendar.
_NON_GREGORIAN_YEARS = {"Buddhist": range(2400, 2700), "Hijri or Solar Hijri": range(1280, 1500)}
_IGNORED_WORDS = re.compile(
    r"(?<=\d)(?:st|nd|rd|th|er)\b|\b(?:of|the|de|del)\b|[年月日년월일]"
    r"|\b(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?\b"
)
_UTC_SUFFIX = re.compile(r"(?:z|utc|gmt|\+00(?::?00)?)$")
_TIME_DIGITS = re.compile(r"(?:(?<!\d)\d\d?:\d\d(?::\d\d)?|\d{6})")
_PLACEHOLDER_TEXT = re.compile(
    r"(?:unk(?:n|nown)?|u|na[nt]?|nd|nk|none|null|nil|missing|redacted|withheld|declined|refused|tb[acd]"
    r"|(?:not|un)(?:known|available|applicable|given|provided|recorded|stated|specified)|unavl|n"
    r"|desconocid[oa]|inconnue?|unbekannt|onbekend|sconosciut[oa]|ignorad[oa]|[dmy]{6,9})?"
)
_NO_EXPIRY_TEXT = re.compile(
    r"never(?:expires)?|no(?:n|ne|t)?expir[a-z]*|doesnotexpire|indef(?:inite(?:ly)?)?|unlimited|permanente?"
    r"|life(?:time)?|infinity"
)
# A day or month that is blanked out, as in 1984-XX-XX or UN-UNK-1984.
_MASKED_COMPONENT = re.compile(r"0{1,4}|99|9999|x{1,8}|u{2,4}|unk?|uk|dd|mmm?")
# The minimum and maximum years of date types, and the years that clerks type into a required field.
_PLACEHOLDER_YEARS = {"0000", "0001", "0100", "1000", "1111", "1582", "1600", "1601", "1753", "1800"}
_PLACEHOLDER_YEARS |= {"1840", "2099", "2999", "3000", "4000", "4712", "8888", "9998", "9999"}


@dataclass(frozen=True, repr=False)  # No repr, so that logs and tracebacks contain no personal data.
class BirthDate:
    """A date that may lack its day, or its day and month."""

    year: int
    month: int | None = None
    day: int | None = None

    def isoformat(self) -> str:
        """Return YYYY-MM-DD, YYYY-MM or YYYY."""
        return "-".join(f"{part:02}" for part in (self.year, self.month, self.day) if part)


def parse_birth_date(text: str, order: DateOrder | None = None) -> BirthDate | None:
    """Return the full or partial date in `text`, or None if it is blank or a placeholder.

    `order` applies only if `text` is ambiguous. A two-digit year resolves to the latest past date.
    """
    date = _parse_date_text(text, order)
    if not isinstance(date, datetime.date):
        return date
    if date in ZERO_DATES:
        return None
    if _is_utc_after_midnight(normalize_timestamp(text)):
        message = (
            "The date of birth is a time in UTC, which may fall on another day where it was recorded. "
            "Write the local date as YYYY-MM-DD."
        )
        raise FedidError(Reason.DATE_AMBIGUOUS, message, field="date_of_birth")
    return BirthDate(date.year, date.month, date.day)


def parse_death_date(text: str, order: DateOrder | None = None) -> BirthDate | None:
    """Parse `text` like a birth date, with errors that name the field `date_of_death`."""
    try:
        date = _parse_date_text(text, order)
    except FedidError as error:
        raise FedidError(error.reason, error.message.replace("birth", "death"), "date_of_death") from None
    if isinstance(date, datetime.date):
        return None if date in ZERO_DATES else BirthDate(date.year, date.month, date.day)
    return date


def parse_expiry_date(text: str, order: DateOrder | None = None) -> datetime.date | None:
    """Return the last valid day in `text`, or None if it is blank, a placeholder or a word such as "never".

    A month or a year gives its last day. A two-digit year is at most 50 years ahead.
    """
    date = _parse_expiry_text(text, order)
    if isinstance(date, tuple):
        return datetime.date(*date, calendar.monthrange(*date)[1])
    return None if date in ZERO_DATES else date


def _parse_expiry_text(text: str, order: DateOrder | None) -> datetime.date | tuple[int, int] | None:
    """Return a complete date, or the year and the month of a partial one."""
    tokens = _tokenize_date(normalize_timestamp(text))
    if _is_placeholder(tokens) or _NO_EXPIRY_TEXT.fullmatch("".join(tokens)):
        return None
    candidates = _list_date_candidates(tokens, order)
    if order is None and len(tokens) == 3 and all(token.isdecimal() and len(token) <= 2 for token in tokens):
        # Current years are also days of the month, so 27-03-15 may have its year first.
        candidates += _list_date_candidates(tokens, "ymd")
    dates = {date for parts in candidates if (date := _build_expiry_date(*parts))}
    if len(dates) > 1:
        message = "The order of the expiry date's day, month and year is ambiguous. Write it as YYYY-MM-DD."
        raise FedidError(Reason.DATE_AMBIGUOUS, message, field="expires")
    if dates:
        return dates.pop()
    if year_and_month := _parse_expiry_month(tokens):
        return year_and_month
    message = f"The expiry date is not a date{f' in {order} order' if order else ''}. Write it as YYYY-MM-DD."
    raise FedidError(Reason.FIELD_INVALID, message, field="expires")


def _parse_expiry_month(tokens: list[str]) -> tuple[int, int] | None:
    """Return a four-digit year and its month, which is December if `tokens` has none."""
    match sorted(tokens, key=lambda token: not (len(token) == 4 and token.isdecimal())):
        case [year]:
            month = "12"
        case [year, month]:
            month = month if month.isdecimal() else str(_parse_month_name(month) or 0)
        case _:
            return None
    if len(year) == 4 and (first_day := _build_expiry_date(year, month, "1")):
        return first_day.year, first_day.month
    return None


def parse_full_date(
    text: str, order: DateOrder | None = None, *, allow_future: bool = False
) -> datetime.date | None:
    """Return the complete date in `text`, even a zero date. Return None for a partial date or placeholder.

    With `allow_future`, it is parsed as an expiry date.
    """
    date = _parse_expiry_text(text, order) if allow_future else _parse_date_text(text, order)
    return date if isinstance(date, datetime.date) else None


def normalize_timestamp(text: str) -> str:
    """Rewrite an Oracle, Db2 or HL7 timestamp with its time as HH:MM:SS. Other text is unchanged."""
    if (compact := _COMPACT_TIMESTAMP.fullmatch(text.strip())) and (compact[4] or compact[7]):
        year, month, day, hour, minute, second = (part or "00" for part in compact.groups()[:6])
        return f"{year}-{month}-{day} {hour}:{minute}:{second}{compact[7] or ''}"
    text = _DOTTED_TIME.sub(lambda time: f"{time[1]} {time[2]}:{time[3]}:{time[4] or '00'}", text.strip())
    return _ZONE_NAME.sub("", text) if ":" in text else text


def _parse_date_text(text: str, order: DateOrder | None) -> datetime.date | BirthDate | None:
    tokens = _tokenize_date(normalize_timestamp(text))
    if re.match(r"\s*\d+\s*[年년]", text):
        order = "ymd"
    dates = {date for parts in _list_date_candidates(tokens, order) if (date := _build_past_date(*parts))}
    if len(dates) > 1:
        message = "The date of birth can be read day first or month first. Write it as YYYY-MM-DD."
        raise FedidError(Reason.DATE_AMBIGUOUS, message, field="date_of_birth")
    if dates:
        return dates.pop()
    if partial := _parse_partial_date(tokens, order):
        # Spreadsheets show an empty date as day 0 of January 1900.
        return None if partial.year == 1900 else partial
    if _is_placeholder(tokens):
        return None
    for calendar_name, years in _NON_GREGORIAN_YEARS.items():
        if len(tokens) <= 3 and any(token.isdecimal() and int(token) in years for token in tokens):
            message = (
                f"The year of birth may be in the {calendar_name} calendar. "
                "Write the Gregorian date as YYYY-MM-DD."
            )
            raise FedidError(Reason.FIELD_INVALID, message, field="date_of_birth")
    in_order = f" in {order} order" if order else ""
    message = (
        f"The date of birth is not a past date{in_order}. "
        "Write it as YYYY-MM-DD, or as YYYY-MM or YYYY if no more is known."
    )
    raise FedidError(Reason.FIELD_INVALID, message, field="date_of_birth")


def _is_utc_after_midnight(text: str) -> bool:
    text = text.lower().strip()
    if (
        not (time := _TIME_PATTERN.search(text))
        or not _UTC_SUFFIX.search(time[0])
        or not (clock := _TIME_DIGITS.search(time[0]))
    ):
        return False
    digits = clock[0].replace(":", "")
    if re.search(r"a\.?m", time[0]):
        digits = digits.removeprefix("12")
    return int(digits) > 0


def _is_placeholder(tokens: list[str]) -> bool:
    if _PLACEHOLDER_TEXT.fullmatch("".join(tokens)) or all(map(_MASKED_COMPONENT.fullmatch, tokens)):
        return True
    if len(tokens) == 1 and len(digits := tokens[0]) == 8:
        return digits[:4] in _PLACEHOLDER_YEARS or (digits[4:] in _PLACEHOLDER_YEARS and digits[:2] < "13")
    return tokens in (["1", "1", "1"], ["000000"]) or not _PLACEHOLDER_YEARS.isdisjoint(tokens)


def _parse_partial_date(tokens: list[str], order: DateOrder | None) -> BirthDate | None:
    """Parse a four-digit year and an optional month, where the other components are omitted or masked."""
    if len(tokens) == 1 and (digits := tokens[0]).isdecimal():
        if len(digits) == 8 and digits.startswith(("18", "19", "20")):
            tokens = [digits[:4], digits[4:6], digits[6:]]
        elif len(digits) == 8:
            tokens = [digits[:2], digits[2:4], digits[4:]]
        elif len(digits) == 6 and int(digits[2:4]) > 31:  # Otherwise it may be a date with a short year.
            tokens = [digits[:4], digits[4:]]
    years = [
        token
        for token in tokens
        if len(token) == 4 and token.isdecimal() and _build_past_date(token, "1", "1")
    ]
    if len(years) != 1 or len(tokens) > 3 or years[0] not in (tokens[0], tokens[-1]):
        return None
    year, other_tokens = years[0], [token for token in tokens if token != years[0]]
    unmasked = [token for token in other_tokens if not _MASKED_COMPONENT.fullmatch(token)]
    if not unmasked:
        return BirthDate(int(year))
    if len(unmasked) > 1:
        return None
    if not unmasked[0].isdecimal():
        month = _parse_month_name(unmasked[0])
        return BirthDate(int(year), month) if month and _build_past_date(year, str(month), "1") else None
    if len(other_tokens) == 2 and 1 <= int(unmasked[0]) <= 31:
        # A day without its month can't be compared, so only the year is returned.
        day_index = int(order != "ydm") if tokens[0] == year else {"dmy": 0, "mdy": 1}.get(order or "")
        if int(unmasked[0]) > 12 or other_tokens.index(unmasked[0]) == day_index:
            return BirthDate(int(year))
    return BirthDate(int(year), int(unmasked[0])) if _build_past_date(year, unmasked[0], "1") else None


def _tokenize_date(text: str) -> list[str]:
    unaccented = re.sub("[\u0300-\u036f]", "", unicodedata.normalize("NFKD", text))
    text = unicodedata.normalize("NFC", unaccented).lower().strip()
    # A numeric column drops the leading zero of DDMMYYYY and MMDDYYYY.
    if len(text) == 7 and text.isdecimal():
        return [text.zfill(8)]
    return re.findall(r"\d{1,9}|[^\W\d_]+", _IGNORED_WORDS.sub(" ", _TIME_PATTERN.sub(" ", text)))


def _parse_month_name(word: str) -> int | None:
    months = [
        number
        for number, names in enumerate(_MONTH_NAMES, start=1)
        if len(word) >= 3 and any(name.startswith(word) for name in names.split())
    ]
    return months[0] if len(months) == 1 else None


def _list_date_candidates(tokens: list[str], order: DateOrder | None) -> list[tuple[str, str, str]]:
    """Return every (year, month, day) that `tokens` may mean."""
    numbers = [token for token in tokens if token.isdecimal()]
    # A set, because passports name the month in two languages.
    months = {_parse_month_name(token) for token in tokens if not token.isdecimal()}
    match [*months], numbers:
        case [int(month)], [first, last]:
            is_year_first = _is_year(first) or (order in ("ymd", "ydm") and not _is_year(last))
            year, day = (first, last) if is_year_first else (last, first)
            return [(year, str(month), day)]
        case [], [digits] if len(digits) == 8:
            year_last = _list_date_candidates([digits[:2], digits[2:4], digits[4:]], order)
            return [*_list_date_candidates([digits[:4], digits[4:6], digits[6:]], order), *year_last]
        case [], [year, second, third] if _is_year(year) or (order in ("ymd", "ydm") and len(third) <= 2):
            year = year.zfill(2)
            return [(year, third, second) if order == "ydm" else (year, second, third)]
        case [], [first, second, year]:
            by_order = {"dmy": (year, second, first), "mdy": (year, first, second)}
            return [by_order[order]] if order in by_order else list(by_order.values())
    return []


def _is_year(digits: str) -> bool:
    return len(digits) == 4 or int(digits) > 31


def _build_past_date(year: str, month: str, day: str) -> datetime.date | None:
    # The date is already tomorrow's in some time zones.
    return _build_date(year, month, day, datetime.date.today() + datetime.timedelta(days=1))


def _build_expiry_date(year: str, month: str, day: str) -> datetime.date | None:
    short_year_limit = datetime.date(datetime.date.today().year + _SHORT_EXPIRY_YEARS_AHEAD, 12, 31)
    return _build_date(year, month, day, _LATEST_EXPIRY_DATE if len(year) == 4 else short_year_limit)


def _build_date(year: str, month: str, day: str, latest: datetime.date) -> datetime.date | None:
    if len(day) > 2 or len(month) > 2:
        return None
    century = latest.year - latest.year % 100
    for offset in {2: (century, century - 100), 4: (0,)}.get(len(year), ()):
        try:
            date = datetime.date(offset + int(year), int(month), int(day))
        except ValueError:
            continue
        if date.year >= EARLIEST_YEAR and date <= latest:
            return date
    return None
