"""Separates a name from its titles, credentials and account wording, which unrelated people share."""

import re
from dataclasses import dataclass, field, replace

from fedid.person_input import PersonInput
from fedid_models.normalization.names import affix_lists as lists
from fedid_models.normalization.names.formats import split_name_fields
from fedid_models.normalization.names.lexicon import (
    NameWord,
    get_entry,
    is_in_lexicon,
    is_unambiguous_given_name,
)
from fedid_models.normalization.names.phonetics import is_syllable
from fedid_models.normalization.names.segmentation import is_name_prefix
from fedid_models.normalization.synonyms import parse_synonym_table
from fedid_models.normalization.transliteration import to_ascii

_GENERATION_BY_SUFFIX = parse_synonym_table(
    "sr snr senior 1st, jr jnr junior ii filho 2nd, iii neto 3rd, iv 4th"
)
_UNAMBIGUOUS_GENERATIONS = ("jr", "sr", "iii", "3rd")

NAME_BY_ABBREVIATION = parse_synonym_table("""
    muhammad md mohd muhd mhd moh, francisco fco, francisca fca, guadalupe gpe, fernando fdo, guillermo gmo,
    william wm, charles chas, thomas thos, robert robt, john jno, benjamin benj, edward edw, richard richd,
    elizabeth eliz, margaret margt, gonzalez glez, hernandez hdez hdz, fernandez fdez, martinez mtz,
    rodriguez rdz rguez
""")
# Parts of names that look like an abbreviated title or an acronym.
_ABBREVIATED_NAME = re.compile("st|ste|sta|abd|abdl|mc|ng|bt|bte|[fl]nu|n[fl]n|nm[ni]|x+")
_MAX_ABBREVIATION_LENGTH = 6
# A given name with at least this count is treated as Western, even if it is spelt like a syllable.
_MIN_WESTERN_COUNT = 100

_PARENTHETICAL = re.compile(r'[(\[]([^()\[\]]*)[)\]]|["“]([^"“”]*)["”]')
_SPACED_DEGREE = re.compile(
    r"\b(Ph|Ed|Psy|Pharm|LL|[BDM](?=\. (?:Sc|Ed|Eng|Tech|Phil)))\. (?=\w{1,4}\b)", re.IGNORECASE
)
_DOTTED_PREFIX = re.compile(r"(\w{2,}\.)-?(\w.*)")
# Log odds of being a given name, beyond which a word's role is taken as certain.
_CERTAIN_LOG_ODDS = 2.0


@dataclass(repr=False)
class StrippedName:
    texts: list[str] = field(default_factory=list)
    """The given names and then the family names, if the input separates them. Otherwise a single text."""
    sex: str = ""
    """The sex that a title implies: "f", "m" or empty."""
    generation: str = ""
    birth_family_name: str = ""
    refers_to_relative: bool = False
    """Whether any given name in `texts` is someone else's, as in "Baby of Ann Pham"."""


@dataclass(frozen=True, repr=False)
class _NameToken:
    text: str
    key: str
    is_acronym: bool
    """Whether its capitals set it apart from the words around it, as in LCSW and PharmD."""

    @property
    def may_be_name(self) -> bool:
        """Whether it could be a name even if it is listed as an affix."""
        return is_in_lexicon(self.key) or is_syllable(self.key)

    @property
    def is_known_name(self) -> bool:
        return (
            is_in_lexicon(self.key)
            or self.key in NAME_BY_ABBREVIATION
            or bool(_ABBREVIATED_NAME.fullmatch(self.key))
        )

    @property
    def letters(self) -> str:
        return self.key.replace(".", "")

    @property
    def is_listed_suffix(self) -> bool:
        return self.letters in lists.SUFFIXES

    @property
    def is_dotted(self) -> bool:
        return "." in self.text[:-1]

    @property
    def has_no_vowel(self) -> bool:
        return bool(re.fullmatch("[b-df-hj-np-tv-xz]{2,}", self.key)) and not self.is_known_name

    @property
    def is_abbreviated(self) -> bool:
        is_short = len(self.letters) <= _MAX_ABBREVIATION_LENGTH
        return self.is_dotted or (is_short and (self.is_acronym or self.has_no_vowel))


_Segment = list[_NameToken]
"""The words between two commas."""


def parse_affixes(person: PersonInput) -> StrippedName:
    name = StrippedName()
    texts = [lists.JOINED_HONORIFIC.sub(" ", text) for text in split_name_fields(person)]
    is_mixed_case = any(re.search("[A-Z][a-z]{2}", text) for text in texts)
    fields = [
        [_tokenize_segment(part, is_mixed_case) for part in re.split("[,;]", _remove_parentheticals(text))]
        for text in texts
    ]
    parser = _AffixParser(name, fields)
    parser.remove_affixes()
    segments = [[segment for segment in segments if segment] for segments in fields]
    if len(segments) == 1:
        groups = _order_segments(segments[0])
    else:
        groups = [[token for segment in field_segments for token in segment] for field_segments in segments]
        # Beside a field that held only affixes, the other one holds the whole name.
        if not groups[0] and texts[0].strip() and len(groups[1]) > 1:
            del groups[0]
    name.texts = [" ".join(token.text for token in group) for group in groups]
    return name


def remove_affixes(person: PersonInput) -> PersonInput:
    """Return `person` with a bare name, for encoders that use neither titles nor generation suffixes."""
    name = parse_affixes(person)
    if not any(name.texts):
        return person
    text = " ".join(name.texts)
    return replace(
        person, name=text.split()[-1] if name.refers_to_relative else text, given_name="", family_name=""
    )


def _remove_parentheticals(text: str) -> str:
    """Remove nicknames and notes in brackets or quotes, but keep a birth name and a relative marker."""

    def replace_parenthetical(match: re.Match[str]) -> str:
        tokens = _tokenize_segment(match[1] or match[2] or "", is_mixed_case=False)
        is_marker = _match_phrase(lists.BIRTH_NAME_MARKER, tokens, 0) or _match_phrase(
            lists.RELATIVE_MARKER, tokens, 0
        )
        return f" {match[0][1:-1]} " if is_marker else " "

    stripped = _PARENTHETICAL.sub(replace_parenthetical, text)
    return stripped if any(map(str.isalpha, stripped)) else text


def _tokenize_segment(text: str, is_mixed_case: bool) -> _Segment:
    tokens = []
    words = _SPACED_DEGREE.sub(r"\1.", text).split()[::-1]
    while words:
        word = words.pop()
        # Dr.Ann and Dipl.-Ing. are two words each, but Ph.D. is one.
        dotted = _DOTTED_PREFIX.fullmatch(word)
        if dotted and lists.build_lookup_key(word) not in lists.SUFFIXES:
            word, words = dotted[1], [*words, dotted[2]]
        # Punctuation distinguishes c/o from the name Co, and the initials M.R. and J.R. from Mr and Jr.
        lowered = to_ascii(word).strip(".:")
        key = lowered if re.fullmatch(r"[a-z](?:/o|\.[a-z])", lowered) else lists.build_lookup_key(word)
        is_acronym = (
            is_mixed_case and bool(re.fullmatch(r"[A-Z][A-Za-z./-]*", word)) and not word[1:].islower()
        )
        if key:
            tokens.append(_NameToken(word, key, is_acronym and len(key) > 1))
    return tokens


def _match_phrase(pattern: re.Pattern[str], tokens: _Segment, start: int) -> int:
    """Return the number of tokens that `pattern` matches from index `start`."""
    match = pattern.match("".join(f"{token.key} " for token in tokens[start:]))
    return match[0].count(" ") if match else 0


def _compute_given_log_odds(token: _NameToken) -> float:
    return NameWord(re.sub("[^a-z]", "", to_ascii(token.text).split("-")[0])).compute_given_log_odds()


def _order_segments(segments: list[_Segment]) -> list[_Segment]:
    """Return the given names and then the family names. "Pham, Ann" has the family name first."""
    if len(segments) < 2:
        return segments or [[]]
    head, tail = segments[0], [token for segment in segments[1:] for token in segment]
    key = tail[0].key
    may_be_given = (
        get_entry(key).given
        or get_entry(key).formal_names
        or key in NAME_BY_ABBREVIATION
        or len(key.partition(".")[0]) == 1
    )
    is_head_full_name = (
        len(head) > 1
        and is_unambiguous_given_name(head[0].key)
        and not is_unambiguous_given_name(head[-1].key)
    )
    if is_head_full_name and not (may_be_given or is_name_prefix(head[0].key)):
        # In "Ann Pham, Plumber" the tail may still be a rare given name. As a later given name, it can
        # distinguish two people but cannot make them match.
        return [[*head[:-1], tail[-1]], head[-1:]]
    return [tail, head]


def _is_suffix_without_comma(segment: _Segment) -> bool:
    """Capitals alone do not indicate a suffix here: "Jean Paul DUPONT" ends in the family name."""
    token = segment[-1]
    if token.letters in lists.SUFFIXES_IN_ANY_CASE:
        return True
    if not token.is_listed_suffix:
        return token.has_no_vowel and 2 < len(token.key) <= _MAX_ABBREVIATION_LENGTH
    if token.is_dotted or not token.may_be_name or (token.is_acronym and not get_entry(token.key).family):
        return True
    # MA and DO are family names, except after a given name and another family name.
    is_after_whole_name = (
        len(segment) > 2
        and is_unambiguous_given_name(segment[0].key)
        and _compute_given_log_odds(segment[-2]) < 0
    )
    return is_after_whole_name and len(token.key) == 2 and token.text.isupper()


def _is_suffix_after_comma(token: _NameToken, head: _Segment) -> bool:
    """Return whether `token`, alone after the first comma, follows a full name and so is not a given name."""
    if len(head) < 2:
        return False
    if token.is_abbreviated and len(token.letters) > 2:
        return True
    log_odds = [0.0 if is_name_prefix(word.key) else _compute_given_log_odds(word) for word in head]
    if token.is_abbreviated:  # After family names alone, two capitals are initials: "Garcia Lopez, J.D."
        return max(log_odds) > (-_CERTAIN_LOG_ODDS if token.is_listed_suffix else _CERTAIN_LOG_ODDS)
    # "Van Horn, Ira" and "Nguyen Van, Ba" end in a given name.
    may_be_given = get_entry(token.key).given or is_syllable(token.key)
    return (
        not may_be_given
        or token.key in lists.SUFFIXES_IN_ANY_CASE
        or log_odds[0] > max(log_odds[-1], _CERTAIN_LOG_ODDS / 2)
    )


class _AffixParser:
    """Removes affixes from `fields` in place, and stores the attributes that they imply in `name`."""

    def __init__(self, name: StrippedName, fields: list[list[_Segment]]) -> None:
        self._name, self._fields = name, fields

    def remove_affixes(self) -> None:
        for segments in self._fields:
            for segment in segments:
                self._remove_relative(segment)
                self._remove_titles(segment, may_be_names=False)
            self._remove_account_wording(segments)
        for segments in reversed(self._fields):
            for index in reversed(range(len(segments))):
                self._remove_suffixes(segments, index)
        segments = [segment for segment in self._fields[0] if segment]
        # In "Bishop Lopez, Ann" the first segment is the family name.
        for segment in segments[len(segments) > 1 and len(self._fields) == 1 :]:
            self._remove_titles(segment, may_be_names=True)
        for segments in self._fields:
            for segment in segments:
                self._remove_birth_name(segment)

    def _count_words(self) -> int:
        return sum(len(segment) for segments in self._fields for segment in segments)

    def _remove_relative(self, segment: _Segment) -> None:
        for index in range(len(segment)):
            length = _match_phrase(lists.RELATIVE_MARKER, segment, index)
            if not length and index == 0:
                length = _match_phrase(lists.RELATIVE_PREFIX, segment, 0) or self._starts_with_newborn(
                    segment
                )
            if length:
                del segment[index : index + length]
                self._name.refers_to_relative = True
                return

    def _starts_with_newborn(self, segment: _Segment) -> bool:
        if len(segment) < 2 or self._count_words() < 3:
            return False
        # Infant is also a Tamil man's given name.
        is_infant = segment[0].key == "infant" and get_entry(segment[1].key).sex == "f"
        return is_infant or segment[0].key in lists.NEWBORN_ABBREVIATIONS

    def _remove_titles(self, segment: _Segment, may_be_names: bool) -> None:
        while segment and self._is_title(segment, may_be_names):
            title = segment.pop(0)
            self._name.sex = lists.SEX_BY_TITLE.get(title.key, self._name.sex)
            if len(segment) > 1 and segment[0].key in ("and", "und", "et") and segment[1].key in lists.TITLES:
                del segment[:2]  # "Mr and Mrs" keeps the first title's sex.

    def _is_title(self, segment: _Segment, may_be_names: bool) -> bool:
        token = segment[0]
        if token.key in lists.TITLES:
            return not (get_entry(token.key).family and len(segment) == 1)
        if not may_be_names or len(segment) == 1:
            return False
        is_abbreviation = token.text.endswith(".") and "." not in token.text[:-1] and token.text.isascii()
        next_key = segment[1].key
        if token.key == "sr" or (token.key in lists.TITLES_OR_NAMES and next_key in lists.TITLES):
            return True
        if self._count_words() < 3:
            return False
        if token.key in lists.TITLES_OR_NAMES:
            # Eng Wei Ming and Her Mai Yang start with a family name.
            is_syllabic = (
                all(is_syllable(word.key) for word in segment)
                and get_entry(next_key).given < _MIN_WESTERN_COUNT
            )
            return is_abbreviation or not is_syllabic
        if token.is_known_name:
            return is_abbreviation and token.key in lists.ABBREVIATED_TITLES
        if is_abbreviation:
            return 1 < len(token.key) <= _MAX_ABBREVIATION_LENGTH
        is_before_given_name = is_unambiguous_given_name(next_key) and len(segment) > 2
        return (
            is_before_given_name
            and bool(lists.TITLE_ENDING.fullmatch(token.key))
            and not NameWord(token.key).has_lexicon_spelling()
        )

    def _remove_account_wording(self, segments: list[_Segment]) -> None:
        # One word is all of a given-name or a family-name field, but only half of a whole name.
        required_count, preceding_count = 3 - len(self._fields), 0
        for segment_index, segment in enumerate(segments):
            index = 0
            while index < len(segment):
                length = _match_phrase(lists.ACCOUNT_PREFIX, segment, index)
                if preceding_count >= required_count:
                    # In "Ruiz Soto, Estate of Ana" the name goes on after the wording.
                    is_inverted = length and segment_index == 1 and index == 0 and len(segment) == length + 1
                    if not is_inverted and (length or _match_phrase(lists.ACCOUNT_SUFFIX, segment, index)):
                        del segment[index:], segments[segment_index + 1 :]
                        return
                if length:
                    del segment[index : index + length]
                    self._remove_titles(segment, may_be_names=False)
                else:
                    index, preceding_count = index + 1, preceding_count + 1

    def _remove_suffixes(self, segments: list[_Segment], index: int) -> None:
        segment = segments[index]
        while segment and self._count_words() > 1:
            token = segment[-1]
            # Md and Junior are names when they are alone in their field.
            is_whole_field = len(self._fields) == 2 and sum(map(len, segments)) == 1
            is_removable = self._count_words() > 2 and not is_whole_field
            if token.key in _GENERATION_BY_SUFFIX and (is_removable or token.key in _UNAMBIGUOUS_GENERATIONS):
                self._name.generation = _GENERATION_BY_SUFFIX[token.key]
            elif token.key in lists.TITLES and not token.may_be_name and token.key != "siti":
                self._name.sex = lists.SEX_BY_TITLE.get(token.key, self._name.sex)
            elif not self._is_suffix(segments, index, is_removable):
                break
            segment.pop()
        # Files that put the family name first put Jr. after it: Pruitt Jr Walter.
        for token in segment[1:]:
            if token.key in _UNAMBIGUOUS_GENERATIONS and self._count_words() > 2:
                self._name.generation = _GENERATION_BY_SUFFIX[token.key]
                segment.remove(token)

    def _is_suffix(self, segments: list[_Segment], index: int, is_removable: bool) -> bool:
        """Return whether the last token of `segments[index]` is a credential or account wording."""
        segment, head = segments[index], [token for other in segments[:index] for token in other]
        token = segment[-1]
        if token.is_listed_suffix and not token.may_be_name and len(token.letters) > 2:
            return True
        if not is_removable or not token.text.isascii():
            return False
        if not head or not all(other.is_listed_suffix or other.is_acronym for other in segment[:-1]):
            return _is_suffix_without_comma(segment)
        if not (token.is_listed_suffix or (token.is_abbreviated and not token.is_known_name)):
            return False
        is_after_given_names = len(self._fields) == 2 or index > 1 or len(segment) > 1
        return is_after_given_names or _is_suffix_after_comma(token, head)

    def _remove_birth_name(self, segment: _Segment) -> None:
        for index in range(len(segment)):
            length = _match_phrase(lists.BIRTH_NAME_MARKER, segment, index)
            birth_name = segment[index + length :]
            if length and birth_name and self._count_words() - length - len(birth_name) > 1:
                self._name.birth_family_name = " ".join(token.text for token in birth_name)
                del segment[index:]
                return
