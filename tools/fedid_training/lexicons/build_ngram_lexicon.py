"""Rebuilds the n-gram encoder's lexicon.tsv. A new table changes templates.

    python -m fedid_training.lexicons.build_ngram_lexicon

The package ships a fixed copy, so that upgrading its sources, Faker (MIT) and Carlton Northern's `nicknames`
(Apache-2.0), changes no template.
"""

from nicknames import NickNamer

from fedid_models.biographic.ngram.lexicon import LEXICON_PATH
from fedid_training.lexicons.faker_counts import count_faker_names


def main() -> None:
    given = count_faker_names(
        ("first_names", "first_names_female", "first_names_male", "first_romanized_names")
    )
    family = count_faker_names(("last_names", "last_romanized_names"))
    formal = {
        nickname: sorted(filter(str.isalpha, names))
        for nickname, names in NickNamer().canonical_lookup.items()
        if nickname.isalpha() and len(nickname) > 1
    }
    with LEXICON_PATH.open("w", encoding="ascii") as table:
        table.write("name\tgiven\tfamily\tshort_for\n")
        for name in sorted({*given, *family, *formal}):
            table.write(f"{name}\t{given[name]}\t{family[name]}\t{','.join(formal.get(name, ()))}\n")


if __name__ == "__main__":
    main()
