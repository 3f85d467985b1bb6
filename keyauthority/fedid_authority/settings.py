"""The authority's settings."""

from pathlib import Path

from fedid_core.settings import PartySettings


class AuthoritySettings(PartySettings):
    secret: Path
    """The root secret, which encrypts the secret keys and derives the signing key and the lookup keys."""
    policy: Path
    rules: Path
    """The bundle's rules.json. This file and the policy are reloaded whenever they change."""
