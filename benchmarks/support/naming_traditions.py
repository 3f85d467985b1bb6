"""Synthetic names from several naming traditions, and each tradition's variant spellings.

The names come from Faker. The variants are defined separately from the encoder's rules, but by the same
author, and the encoder's tables include Faker's names. The figures are therefore somewhat optimistic.
"""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from random import Random

from anyascii import anyascii
from faker import Faker
from nicknames import NickNamer


@dataclass(frozen=True)
class GeneratedName:
    given: tuple[str, ...]
    family: tuple[str, ...]
    patronymic: str = ""
    """A patronymic, or a word that siblings share."""


@dataclass(frozen=True)
class NamingTradition:
    locale: str
    generate_name: Callable[[Faker, bool], GeneratedName]
    """Generates a name, which is a woman's if the second argument is true."""
    list_variants: Callable[[GeneratedName, Random], list[str]]
    """Lists the ways to write a name. The first is the official one."""

    def generate_twin_name(self, name: GeneratedName, fake: Faker, is_female: bool) -> GeneratedName:
        """Generate a same-sex twin's name. Half of the twins with two given names share the first one."""
        while True:
            given = self.generate_name(fake, is_female).given
            if len(given) == len(name.given) == 2 and fake.random.random() < 0.5:
                given = name.given[0], given[1]
            # If one name were a subset of the other, it would be the same person without a middle name.
            own_words, twin_words = ({anyascii(word) for word in words} for words in (name.given, given))
            if not (own_words <= twin_words or twin_words <= own_words):
                return replace(name, given=given)


def _draw_first_name(fake: Faker, is_female: bool) -> str:
    return fake.first_name_female() if is_female else fake.first_name_male()


def _draw_given_names(fake: Faker, is_female: bool, second_name_probability: float) -> tuple[str, ...]:
    names = [
        _draw_first_name(fake, is_female) for _ in range(1 + (fake.random.random() < second_name_probability))
    ]
    return tuple(dict.fromkeys(" ".join(names).split()))[:2]


def _create_name_generator(second_name_probability: float) -> Callable[[Faker, bool], GeneratedName]:
    return lambda fake, is_female: GeneratedName(
        _draw_given_names(fake, is_female, second_name_probability), (fake.last_name(),)
    )


def _respell_text(text: str, random: Random, *substitutions: tuple[str, str]) -> str:
    """Apply each (pattern, replacement) substitution with a probability of 0.5."""
    for pattern, replacement in substitutions:
        if random.random() < 0.5:
            text = re.sub(pattern, replacement, text.lower())
    return text.title()


def _list_common_variants(name: GeneratedName) -> list[str]:
    given, family = " ".join(name.given), " ".join(name.family)
    passport = anyascii(f"{family}<<{given}").upper().replace(" ", "<")
    return [f"{given} {family}", f"{family}, {given}", f"{family} {given}", passport]


_NICKNAMES = NickNamer()


def _list_english_variants(name: GeneratedName, random: Random) -> list[str]:
    nickname = random.choice(sorted(_NICKNAMES.nicknames_of(name.given[0])) or name.given[:1])
    return [
        *_list_common_variants(name),
        f"{name.given[0]} {name.family[0]}",
        f"{nickname.title()} {name.family[0]}",
    ]


def _list_spanish_variants(name: GeneratedName, random: Random) -> list[str]:
    official = _list_common_variants(name)[0]
    short = official.replace("María ", "Ma. ").replace("Francisco", "Fco.")
    hyphenated = f"{name.given[0]} {'-'.join(name.family)}"
    return [*_list_common_variants(name), f"{name.given[0]} {name.family[0]}", anyascii(short), hyphenated]


def _list_arabic_variants(name: GeneratedName, random: Random) -> list[str]:
    substitutions = (
        ("ou", "u"), ("ee", "i"), ("oo", "u"), (r"\bmoh?am+[ae]d", "muhammad"), (r"ed\b", "ad"), ("ss", "s"),
        (r"a\b", "ah"), (r"i(?=[dfmnr]\b)", "ee"), (r"ine\b", "in"), ("dj", "j"),
        ("ch", "sh"), (r"\bel ", "al-"),
    )  # fmt: skip
    forms = _list_common_variants(name)
    others = [_respell_text(anyascii(forms[0]), random, *substitutions) for _ in range(2)]
    return [*forms, *others, f"{name.given[0]} {name.family[0]}"]


def _generate_syllabic_name(fake: Faker, is_female: bool) -> GeneratedName:
    return GeneratedName(tuple(_draw_first_name(fake, is_female)), (fake.last_name(),))


def _create_syllabic_variant_lister(
    *substitutions: tuple[str, str],
) -> Callable[[GeneratedName, Random], list[str]]:
    def list_variants(name: GeneratedName, random: Random) -> list[str]:
        given, family = [anyascii(syllable) for syllable in name.given], anyascii(name.family[0])
        *other_given, other_family = _respell_text(" ".join([*given, family]), random, *substitutions).split()
        return [
            f"{family} {''.join(given).title()}",
            f"{''.join(given).title()} {family}",
            f"{family} {' '.join(given)}",
            f"{' '.join(given)} {family}",
            f"{'-'.join(other_given)} {other_family}",
            f"{other_family} {' '.join(other_given)}",
            name.family[0] + "".join(name.given),
        ]

    return list_variants


_WADE_GILES_SUBSTITUTIONS = (
    (r"\bx", "hs"), (r"\b(?:zh|q|j)", "ch"), (r"\b[zc](?!h)", "ts"), (r"\bg", "k"), (r"\bd", "t"),
    (r"\bb", "p"), ("ong", "ung"), (r"ian\b", "ien"),
)  # fmt: skip
_KOREAN_SUBSTITUTIONS = (
    (r"\bi$", "lee"), ("bag$", "park"), ("choe$", "choi"), (r"\bg", "k"), (r"(?<!n)g\b", "k"),
    ("yeong", "young"), ("eo(?=n)", "u"), (r"\bu\b", "woo"), (r"(?<=[js])u\b", "oo"), ("hui", "hee"),
)  # fmt: skip


def _generate_vietnamese_name(fake: Faker, is_female: bool) -> GeneratedName:
    words = (fake.middle_name(), _draw_first_name(fake, is_female).split()[-1])
    given = tuple(word for word in dict.fromkeys(words) if word not in ("Văn", "Thị")) or words[1:]
    return GeneratedName(
        given, (fake.last_name(),), ("Thị" if is_female else "Văn") * (fake.random.random() < 0.5)
    )


def _list_vietnamese_variants(name: GeneratedName, random: Random) -> list[str]:
    family, middle, last = name.family[0], " ".join((name.patronymic, *name.given[:-1])), name.given[-1]
    official = f"{family} {middle} {last}"
    abroad = f"{last} {middle} {family}", f"{last} {family}", f"{family}, {last} {middle}"
    return [official, anyascii(official).upper(), *map(anyascii, abroad), f"{middle} {last} {family}"]


def _generate_russian_name(fake: Faker, is_female: bool) -> GeneratedName:
    if is_female:
        return GeneratedName(
            (fake.first_name_female(),), (fake.last_name_female(),), fake.middle_name_female()
        )
    return GeneratedName((fake.first_name_male(),), (fake.last_name_male(),), fake.middle_name_male())


def _list_russian_variants(name: GeneratedName, random: Random) -> list[str]:
    official, short = (
        f"{name.family[0]} {name.given[0]} {name.patronymic}",
        f"{name.given[0]} {name.family[0]}",
    )
    substitutions = (
        ("ks", "x"), (r"iy\b", "y"), (r"iya\b", "ia"), (r"\be", "ye"), ("kh", "h"), ("yu", "iu"),
        ("ya", "ia"), (r"ey\b", "ei"), (r"ov\b", "off"), ("'", ""),
    )  # fmt: skip
    western = anyascii(f"{name.given[0]} {name.patronymic} {name.family[0]}")
    respelled = [_respell_text(anyascii(variant), random, *substitutions) for variant in (short, official)]
    return [official, anyascii(official), anyascii(short), western, *respelled]


def _list_indian_variants(name: GeneratedName, random: Random) -> list[str]:
    forms = _list_common_variants(name)
    substitutions = (("ee", "i"), ("oo", "u"), ("aa", "a"), ("v", "w"), ("ksh", "x"), (r"t(?=[ai]\b)", "th"))
    return [*forms, _respell_text(forms[0], random, *substitutions), f"{name.given[0]} {name.family[0]}"]


def _list_mononym_variants(name: GeneratedName, random: Random) -> list[str]:
    (word,) = name.given
    return [word, f"FNU {word}", f"{word} LNU", f"{word} {word}", f"{word.upper()}<<", f"{word} ."]


TRADITIONS = {
    "English": NamingTradition("en_US", _create_name_generator(0.5), _list_english_variants),
    "Spanish": NamingTradition(
        "es_MX",
        lambda fake, is_female: GeneratedName(
            _draw_given_names(fake, is_female, 0.5), (fake.last_name(), fake.last_name())
        ),
        _list_spanish_variants,
    ),
    "Arabic": NamingTradition("fr_DZ", _create_name_generator(0.3), _list_arabic_variants),
    "Chinese": NamingTradition(
        "zh_CN", _generate_syllabic_name, _create_syllabic_variant_lister(*_WADE_GILES_SUBSTITUTIONS)
    ),
    "Korean": NamingTradition(
        "ko_KR", _generate_syllabic_name, _create_syllabic_variant_lister(*_KOREAN_SUBSTITUTIONS)
    ),
    "Vietnamese": NamingTradition("vi_VN", _generate_vietnamese_name, _list_vietnamese_variants),
    "Russian": NamingTradition("ru_RU", _generate_russian_name, _list_russian_variants),
    "Indian": NamingTradition("en_IN", _create_name_generator(0.2), _list_indian_variants),
    "Yoruba": NamingTradition(
        "yo_NG", _create_name_generator(0.5), lambda name, _: _list_common_variants(name)
    ),
    "Indonesian, one name": NamingTradition(
        "id_ID",
        lambda fake, is_female: GeneratedName(_draw_given_names(fake, is_female, 0)[:1], ()),
        _list_mononym_variants,
    ),
}
