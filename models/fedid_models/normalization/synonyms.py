"""Parses the synonym tables that other modules define as string literals."""


def parse_synonym_table(text: str) -> dict[str, str]:
    """Return a map from every spelling in `text` to its canonical form.

    Entries are separated by commas. Each is a canonical form followed by its other spellings, in which an
    underscore represents a space.
    """
    entries = [entry.split() for entry in text.split(",")]
    return {spelling.replace("_", " "): entry[0] for entry in entries for spelling in entry}
