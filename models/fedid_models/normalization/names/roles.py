"""Infers which words of a name are given names and which are family names.

If the words and their order are ambiguous, each possible assignment is weighted by its probability. The
constants were fitted on FEBRL 2 and 3 and on identities from benchmarks/support/naming_traditions.py.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cache

from fedid_models.normalization.names.east_asian import (
    list_east_asian_assignments,
    list_vietnamese_assignments,
)
from fedid_models.normalization.names.lexicon import (
    NameWord,
    compute_candidate_weights,
    get_entry,
    get_syllable_counts,
)
from fedid_models.normalization.names.parser import ParsedName
from fedid_models.normalization.names.patronymics import (
    PATRONYMIC_PATTERN,
    assign_south_indian_roles,
    parse_patronymic,
)
from fedid_models.normalization.names.phonetics import compute_name_key
from fedid_models.normalization.names.segmentation import (
    RoleAssignment,
    find_father_name,
    segment_words,
    split_at_parent_name,
    split_concatenated_name,
)

# The log odds against the family name coming first, and against the two fields being swapped.
_FAMILY_FIRST_PENALTY = 2.1
_SWAPPED_FIELDS_PENALTY = 2.8
# The log odds against each family name after the first.
_EXTRA_FAMILY_NAME_PENALTY = 0.5
# The log odds against a hyphen joining a given name to a family name.
_HYPHEN_SPLIT_PENALTY = 5.0
_INITIAL_LOG_ODDS = 4.0
# The log odds against a word with a particle being a given name, as in María del Carmen.
_PARTICLE_PENALTY = 2.5
# The lexicon's odds are overconfident, since any family name may be used as a given name.
_LEXICON_LOG_ODDS_SCALE = 0.75
_MIN_RELATIVE_ODDS = 0.015
# The maximum weight of an alternative assignment, relative to the most likely one. It is enough to match a
# name whose order was misjudged on one side, and too low for siblings to match on an ambiguous family name.
_MAX_ALTERNATIVE_WEIGHT = 0.45
# A syllabic name is misjudged in the same way in either order, so it needs a lower weight.
_MAX_SYLLABIC_ALTERNATIVE_WEIGHT = 0.3
# As an assignment's probability rises between these values, its second given name's weight goes from 0 to 1.
_SECOND_NAME_LOW_THRESHOLD, _SECOND_NAME_HIGH_THRESHOLD = 0.4, 0.75

# The weight of the given names after the first, and of the name that the first two form when joined.
_LATER_GIVEN_WEIGHT = 0.25
_JOINED_NAME_WEIGHT = 0.4
# These first names are so common that their bearers are known by the next name.
_GENERIC_FIRST_NAME_KEYS = {compute_name_key(name) for name in ("muhammad", "maria", "jose", "syed", "nur")}
# The same applies to these, which are also used as titles.
_GENERIC_FIRST_NAME_KEYS |= {compute_name_key(name) for name in ("prince", "princess", "sri", "don")}
# The log odds for the next word being a given name too.
_AFTER_GENERIC_NAME_LOG_ODDS = 1.2

# The fraction of the family name's weight that goes to a birth name, if there is one.
_BIRTH_NAME_WEIGHT = 0.5

_SLAVIC_FAMILY_NAME = re.compile(".+(?:[oe]va?|[iy]na?|sk[iy]+|skaya|ko|[uy]k)")


@dataclass(repr=False)
class NameRoles:
    """The weight of each word in each role. A word that contains a space has a particle: "dela cruz"."""

    given_weights: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    family_weights: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    second_names: tuple[str, ...] = ()
    """The names that distinguish this person from a sibling with the same first given name."""
    second_name_probability: float = 0.0
    is_east_asian: bool = False
    """Whether the family name is Chinese or Korean."""
    is_vietnamese: bool = False
    is_mononym: bool = False
    """Whether the same words fill both roles, because the name has no others."""
    given_unknown_probability: float = 0.0
    """The probability that the input is only the family name of a person who also has a given name."""
    word_cache: dict[str, NameWord] = field(default_factory=dict)

    def get_word(self, text: str) -> NameWord:
        if text not in self.word_cache:
            self.word_cache[text] = NameWord(text)
        return self.word_cache[text]


def infer_name_roles(parsed_name: ParsedName) -> NameRoles:
    result = NameRoles(
        word_cache={word: NameWord(word, is_prefix=True) for word in parsed_name.truncated_words}
    )
    if parts := [words for words in parsed_name.parts if words]:
        _assign_roles(result, parsed_name, parts)
    if parsed_name.refers_to_relative:
        result.given_weights, result.second_names, result.given_unknown_probability = {}, (), 0.0
    if birth_names := segment_words(parsed_name.birth_family_name, is_full_name=False):
        family = {word: weight * (1 - _BIRTH_NAME_WEIGHT) for word, weight in result.family_weights.items()}
        for word in birth_names:
            family[word] = family.get(word, 0) + _BIRTH_NAME_WEIGHT / len(birth_names)
        result.family_weights = family
    for word in parsed_name.truncated_words.intersection(result.second_names):
        # A prefix can conflict with another second name only if it has one dominant completion.
        result.second_name_probability *= (
            max(compute_candidate_weights(result.get_word(word).count_given_candidates()).values())
            > _SECOND_NAME_HIGH_THRESHOLD
        )
    return result


def _assign_roles(name_roles: NameRoles, parsed_name: ParsedName, parts: list[list[str]]) -> None:
    if len(parsed_name.parts) == 2 and not parsed_name.parts[0] and len(parts[0]) < 3:
        _assign_mononym(name_roles, segment_words(parts[0], is_full_name=False), parsed_name)
    elif assignments := list_vietnamese_assignments(parts):
        name_roles.is_vietnamese = True
        _accumulate_role_weights(name_roles, assignments)
    elif assignments := list_east_asian_assignments(parts):
        name_roles.is_east_asian = True
        _accumulate_role_weights(name_roles, assignments)
    elif assignment := assign_south_indian_roles([word for words in parts for word in words]):
        _accumulate_role_weights(name_roles, [assignment])
    else:
        parts = [segment_words(words, is_full_name=len(parts) == 1) for words in parts]
        father_names, parts = find_father_name(parts), split_at_parent_name(parts)
        if len(parsed_name.parts) == 1 and len(parts[0]) == 1:
            parts = [split_concatenated_name(parts[0][0]), *parts[1:]]
        if len(parts) == 1 and len(parts[0]) == 1:
            _assign_mononym(name_roles, parts[0], parsed_name)
        else:
            _accumulate_role_weights(
                name_roles,
                list(_generate_assignments(parts, name_roles, _find_words_after_hyphens(parsed_name))),
            )
            name_roles.is_east_asian = any(get_syllable_counts(word)[1] for word in name_roles.family_weights)
        if father_names:
            name_roles.second_names, name_roles.second_name_probability = father_names, 1.0


def _assign_mononym(name_roles: NameRoles, words: list[str], parsed_name: ParsedName) -> None:
    """Assign both roles to `words`, because a single name may be the person's full name."""
    log_odds = (
        _LEXICON_LOG_ODDS_SCALE * name_roles.get_word(words[0].replace(" ", "")).compute_given_log_odds()
    )
    if len(parsed_name.parts) == 2:
        log_odds += 2 * _SWAPPED_FIELDS_PENALTY * (1 if parsed_name.parts[0] else -1)
    name_roles.family_weights, name_roles.is_mononym = dict.fromkeys(words, 1 / len(words)), True
    if not parsed_name.is_withheld or log_odds > 0:
        name_roles.given_weights = _compute_given_weights(words, "first")
        name_roles.given_unknown_probability = 1 / (1 + math.exp(log_odds))


def _accumulate_role_weights(name_roles: NameRoles, assignments: list[RoleAssignment]) -> None:
    max_alternative_weight = (
        _MAX_SYLLABIC_ALTERNATIVE_WEIGHT
        if name_roles.is_east_asian or name_roles.is_vietnamese
        else _MAX_ALTERNATIVE_WEIGHT
    )
    best = max(assignments, key=lambda assignment: assignment.log_odds)
    odds = {assignment: math.exp(assignment.log_odds - best.log_odds) for assignment in assignments}
    odds = {
        assignment: max_alternative_weight * math.sqrt(relative_odds)
        for assignment, relative_odds in odds.items()
        if relative_odds > _MIN_RELATIVE_ODDS
    }
    odds[best] = 1.0
    for assignment, relative_odds in odds.items():
        probability = relative_odds / sum(odds.values())
        # Source files omit middle initials too often for them to be evidence.
        given = [word for word in assignment.given if len(word) > 1]
        given = given if len(assignment.given[0]) > 1 else [assignment.given[0], *given]
        for word, weight in _compute_given_weights(given, assignment.primary_position).items():
            name_roles.given_weights[word] += probability * weight
        for word in assignment.family:
            name_roles.family_weights[word] += probability / len(assignment.family)
        if assignment is best and (len(given) > 1 or assignment.father_name):
            if assignment.father_name:
                # Two equal words share one bucket, so that Vladimir conflicts in full with Vladislav.
                name_roles.second_names = (assignment.father_name, assignment.father_name)
            elif name_roles.is_vietnamese:
                name_roles.second_names = tuple(given) if len(given[0]) > 1 else ()
            else:
                name_roles.second_names = (given[1].rpartition(" ")[2],)
            name_roles.second_name_probability = min(
                1.0,
                max(
                    0.0,
                    (probability - _SECOND_NAME_LOW_THRESHOLD)
                    / (_SECOND_NAME_HIGH_THRESHOLD - _SECOND_NAME_LOW_THRESHOLD),
                ),
            )


def _compute_given_weights(words: list[str], primary_position: str) -> dict[str, float]:
    primary_word, *other_words = words[::-1] if primary_position == "last" else words
    if not other_words:
        return {primary_word: 1.0}
    if primary_position == "any":
        return dict.fromkeys(words, 1 / len(words))
    other_weight = (
        0.5
        if len(primary_word) == 1 or compute_name_key(primary_word) in _GENERIC_FIRST_NAME_KEYS
        else _LATER_GIVEN_WEIGHT
    )
    weights = dict.fromkeys(other_words, other_weight / len(other_words)) | {primary_word: 1 - other_weight}
    if primary_position == "first" and get_entry(joined := primary_word + other_words[0]).given:
        return {word: weight * (1 - _JOINED_NAME_WEIGHT) for word, weight in weights.items()} | {
            joined: _JOINED_NAME_WEIGHT
        }
    return weights


def _find_words_after_hyphens(parsed_name: ParsedName) -> set[str]:
    return {piece for words in parsed_name.parts for word in words for piece in word.split("-")[1:]}


def _generate_assignments(
    parts: list[list[str]], name_roles: NameRoles, words_after_hyphens: set[str]
) -> Iterator[RoleAssignment]:
    def build_assignment(
        given: list[str], family: list[str], prior: float, patronymic: str = ""
    ) -> RoleAssignment:
        lexicon_log_odds = sum(map(compute_word_log_odds, given)) - sum(map(compute_word_log_odds, family))
        if given[1:] and compute_name_key(given[0]) in _GENERIC_FIRST_NAME_KEYS:
            prior += _AFTER_GENERIC_NAME_LOG_ODDS
        names = [word for word in family if len(word) > 1] or family
        log_odds = prior + _LEXICON_LOG_ODDS_SCALE * lexicon_log_odds / 2
        return RoleAssignment(tuple(given), tuple(names), log_odds, father_name=parse_patronymic(patronymic))

    @cache
    def compute_word_log_odds(word: str) -> float:
        if len(word) == 1:
            return _INITIAL_LOG_ODDS
        return name_roles.get_word(word.rpartition(" ")[2]).compute_given_log_odds() - _PARTICLE_PENALTY * (
            " " in word
        )

    if len(parts) == 2:
        given, family = parts
        patronymics = list(filter(PATRONYMIC_PATTERN.fullmatch, given[1:]))
        given = [given[0], *(word for word in given[1:] if word not in patronymics)]
        yield build_assignment(given, family, 0, *patronymics[:1])
        yield build_assignment(family, given, -_SWAPPED_FIELDS_PENALTY, *patronymics[:1])
        return
    (words,) = parts
    # A patronymic follows the given name. Siblings share it and many files omit it, so it can only conflict.
    index = next((index for index in range(1, len(words)) if PATRONYMIC_PATTERN.fullmatch(words[index])), 0)
    # At the end, it may instead be a family name such as Markovich.
    starts_with_family_name = compute_word_log_odds(words[0]) < (
        _INITIAL_LOG_ODDS / 2 if _SLAVIC_FAMILY_NAME.fullmatch(words[0]) else 0
    )
    if (
        len(words) > 2
        and index
        and (index < len(words) - 1 or starts_with_family_name or words[index].endswith("na"))
    ):
        yield build_assignment([words[index - 1]], words[: index - 1] + words[index + 1 :], 0, words[index])
        return
    for family_count in range(1, len(words)):
        prior = -_EXTRA_FAMILY_NAME_PENALTY * (family_count - 1)
        given_first_split_penalty, family_first_split_penalty = (
            _HYPHEN_SPLIT_PENALTY * (words[split_index] in words_after_hyphens)
            for split_index in (-family_count, family_count)
        )
        yield build_assignment(
            words[:-family_count], words[-family_count:], prior - given_first_split_penalty
        )
        yield build_assignment(
            words[family_count:],
            words[:family_count],
            prior - family_first_split_penalty - _FAMILY_FIRST_PENALTY,
        )
