"""A person's plaintext details and photo, which are the input of an encoder and of a commitment."""

from dataclasses import dataclass

PARSER_VERSION = 2
"""Increment when the same name, address, date or document text is parsed into a different template.

It is part of a node's record fingerprint and not of the encoder digest, so the next sync encodes the details
again and no migration is needed.
"""


@dataclass(frozen=True, repr=False)  # No repr, so that logs and tracebacks contain no personal data.
class PersonInput:
    name: str = ""
    given_name: str = ""
    family_name: str = ""
    address: str = ""
    date_of_birth: str = ""
    photo: bytes = b""
    truncated_words: tuple[str, ...] = ()
    """The words of the name that a document may have truncated, in order. The last is the most likely."""
