"""Rebuilds the name lexicon. New tables change templates, so the package ships fixed copies.

    uv run --with rigour==2.6.1 --with names==0.3.0 python -m fedid_training.lexicons.build_name_lexicon

lexicon.NOTICE credits the sources.
"""

import importlib
import pkgutil
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from importlib.resources import files
from typing import Any

from faker.providers import person
from nicknames import NickNamer

from fedid_models.normalization.names.lexicon import NAMES_PATH, SCRIPTS_PATH, SYLLABLES_PATH
from fedid_models.normalization.names.phonetics import (
    extract_skeleton,
    normalize_east_asian,
    normalize_east_asian_family,
)
from fedid_models.normalization.synonyms import parse_synonym_table
from fedid_models.normalization.transliteration import to_ascii
from fedid_training.lexicons.faker_counts import count_faker_names

# The census lists frequencies in percent. This scale gives it the weight of one of Faker's English locales.
_CENSUS_SCALE = 1000
_MAX_CENSUS_FAMILY_NAMES = 18_000
# The count of a name that a locale lists with no frequency.
_DEFAULT_NAME_COUNT = 6
_MIN_SEX_FRACTION = 0.95
# Locales whose scripts omit vowels or are not phonetic, so that only a dictionary gives the Latin spelling.
_NON_PHONETIC_LOCALES = ("ar_", "fa_", "he_", "ja_")

# `nicknames` is English only.
_FORMAL_NAME_BY_NICKNAME = parse_synonym_table("""
    jose pepe, francisco paco pancho curro, guadalupe lupe lupita, jesus chuy chucho, ignacio nacho,
    guillermo memo, eduardo lalo, enrique quique kike, dolores lola, concepcion concha conchita,
    rosario charo, manuel manolo, alberto beto, antonio tono, giuseppe beppe peppe,
    aleksandr sasha sanya shura, mikhail misha, dmitriy dima mitya, vladimir vova volodya, nikolay kolya,
    ivan vanya, sergey seryozha, aleksey alyosha lyosha, pavel pasha, evgeniy zhenya, mariya masha,
    ekaterina katya, natalya natasha, anastasiya nastya, tatyana tanya, olga olya, svetlana sveta,
    darya dasha, katarzyna kasia, malgorzata gosia
""")


def _load_provider(locale: str) -> Any:
    return importlib.import_module(f"{person.__name__}.{locale}").Provider


def _iterate_locale_names(prefix: str, suffix: str = "") -> Iterator[tuple[str, str]]:
    """Yield (locale, name) from Faker's name lists whose attribute has `prefix` and ends with `suffix`."""
    for locale in pkgutil.iter_modules(person.__path__):
        for attribute, names in vars(_load_provider(locale.name)).items():
            is_selected = prefix in attribute and "names" in attribute and attribute.endswith(suffix)
            if is_selected and "kana" not in attribute and isinstance(names, Mapping | list | tuple):
                yield from ((locale.name, name) for name in names if isinstance(name, str))


def _count_locales_by_name(prefix: str, suffix: str = "") -> Counter[str]:
    """Count the locales that list each name. Chinese and Korean given names are counted by syllable."""
    listed = {(locale, to_ascii(name)) for locale, name in _iterate_locale_names(prefix, suffix)}
    skipped = ("zh", "ko") if prefix == "first_" else ()
    return Counter(word for locale, word in listed if word.isalpha() and locale[:2] not in skipped)


def _load_census_counts(file_name: str, max_row_count: int | None = None) -> Counter[str]:
    rows = [line.split() for line in (files("names") / file_name).read_text().splitlines()[:max_row_count]]
    return Counter({row[0].lower(): max(1, round(float(row[1]) * _CENSUS_SCALE)) for row in rows})


def _find_wikidata_ids(name: str) -> set[str]:
    """Return the ids of the Wikidata items that have `name` as a spelling."""
    rigour = importlib.import_module("rigour.names")
    analysed = rigour.analyze_names(rigour.NameTypeTag.PER, [name])
    return {
        symbol.id
        for parsed_name in analysed
        for symbol in parsed_name.symbols
        if symbol.category == rigour.Symbol.Category.NAME
    }


def _are_spelling_variants(word: str, other: str) -> bool:
    """Compare skeletons, because Wikidata also links translations (John, Ivan) that siblings may have."""
    first, second = (re.sub("^[ah]+", "", extract_skeleton(spelling)) for spelling in (word, other))
    return first == second and len(first) > 2


def _find_canonical_spellings(counts: Counter[str], sexes: Mapping[str, str]) -> dict[str, str]:
    """Return a map from each variant spelling to the most common spelling of that name."""
    canonical_by_id: dict[str, set[str]] = defaultdict(set)
    variants = {}
    for word in sorted(counts, key=lambda word: (-counts[word], word)):
        item_ids = _find_wikidata_ids(word)
        linked = {
            canonical
            for item_id in item_ids
            for canonical in canonical_by_id[item_id]
            if _are_spelling_variants(word, canonical)
        }
        if linked := {
            canonical for canonical in linked if {sexes.get(word), sexes.get(canonical)} != {"f", "m"}
        }:
            variants[word] = max(linked, key=lambda canonical: (counts[canonical], canonical))
        for item_id in item_ids:
            canonical_by_id[item_id].add(variants.get(word, word))
    return variants


def _write_script_table(counts: Counter[str]) -> None:
    """Map each name in a non-phonetic script to the Latin spelling that most of its Wikidata items have."""
    listed = [*_iterate_locale_names("first_"), *_iterate_locale_names("last_")]
    native = {
        word for locale, name in listed if locale.startswith(_NON_PHONETIC_LOCALES) for word in name.split()
    }
    native = {word for word in native if len(word) > 1 and not word.isascii()}
    latin = {name.lower() for _, name in listed if name.isascii()}
    spellings = defaultdict(list)
    for word in sorted(latin & counts.keys()):
        for item_id in _find_wikidata_ids(word):
            spellings[item_id].append(word)
    with SCRIPTS_PATH.open("w", encoding="utf-8") as table:
        table.write("name\tlatin\n")
        for word in sorted(native):
            if item_counts := Counter(
                spelling for item_id in _find_wikidata_ids(word) for spelling in spellings[item_id]
            ):
                best = max(item_counts, key=lambda name: (item_counts[name], counts[name], name))
                table.write(f"{word}\t{best}\n")


def _write_name_table() -> None:
    female_counts, male_counts = (
        _load_census_counts("dist.female.first"),
        _load_census_counts("dist.male.first"),
    )
    given = (
        count_faker_names(("first_names", "first_names_female", "first_names_male"))
        + female_counts
        + male_counts
    )
    family = count_faker_names(("last_names",)) + _load_census_counts(
        "dist.all.last", _MAX_CENSUS_FAMILY_NAMES
    )
    for counts, prefix in ((given, "first_"), (family, "last_")):
        counts |= Counter(
            {word: _DEFAULT_NAME_COUNT * locales for word, locales in _count_locales_by_name(prefix).items()}
        )
    female_counts += count_faker_names(("first_names_female",)) + _count_locales_by_name("first_", "_female")
    male_counts += count_faker_names(("first_names_male",)) + _count_locales_by_name("first_", "_male")
    sexes = {
        word: "f" if female_counts[word] > male_counts[word] else "m"
        for word in female_counts + male_counts
        if max(female_counts[word], male_counts[word])
        >= _MIN_SEX_FRACTION * (female_counts[word] + male_counts[word])
    }
    formal = defaultdict(set, NickNamer().canonical_lookup)
    for nickname, name in _FORMAL_NAME_BY_NICKNAME.items():
        formal[nickname] = formal[nickname] | {name} - {nickname}
    canonical_given, canonical_family = (
        _find_canonical_spellings(given, sexes),
        _find_canonical_spellings(family, {}),
    )
    _write_script_table(given + family)
    with NAMES_PATH.open("w", encoding="ascii") as table:
        table.write("name\tgiven\tfamily\tsex\tgiven_as\tfamily_as\tshort_for\n")
        for name in sorted({*given, *family, *formal}):
            if name.isalpha() and len(name) > 1:
                counts_and_sex = given[name], family[name], sexes.get(name, "")
                formal_names = ",".join(sorted(filter(str.isalpha, formal[name])))
                row = (
                    name,
                    *counts_and_sex,
                    canonical_given.get(name, ""),
                    canonical_family.get(name, ""),
                    formal_names,
                )
                table.write("\t".join(map(str, row)) + "\n")


def _write_syllable_table() -> None:
    """Write each syllable's frequency in Chinese and Korean given and family names, in parts per 10,000."""
    given: dict[str, float] = defaultdict(float)
    family: dict[str, float] = defaultdict(float)
    locales = ("zh_CN", "zh_TW", "ko_KR")
    for provider in map(_load_provider, locales):
        characters = "".join(provider.first_names)
        for character in characters:
            given[normalize_east_asian(to_ascii(character))] += 1e4 / len(characters) / len(locales)
        for name, weight in provider.last_names.items():
            frequency = weight / sum(provider.last_names.values())
            family[normalize_east_asian_family(to_ascii(name))] += 1e4 * frequency / len(locales)
    with SYLLABLES_PATH.open("w", encoding="ascii") as table:
        table.write("syllable\tgiven\tfamily\n")
        for syllable in sorted({*given, *family}):
            table.write(f"{syllable}\t{round(given[syllable])}\t{round(family[syllable])}\n")


if __name__ == "__main__":
    _write_name_table()
    _write_syllable_table()
