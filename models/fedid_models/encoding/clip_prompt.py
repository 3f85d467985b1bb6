"""The text that CLIP encodes for a person. It is separate from `clip.py`, which imports PyTorch."""

from fedid.dates import parse_full_date
from fedid.person_input import PersonInput
from fedid_models.biographic.ngram.names import normalize_name
from fedid_models.normalization.text_repair import repair_person


def build_clip_prompt(person: PersonInput) -> str:
    """Return the paper's prompt. The address is last because CLIP reads only 77 tokens."""
    person = repair_person(person)
    name = " ".join((person.name.strip() or f"{person.given_name} {person.family_name}").split())
    normalize_name(name)  # This raises for the names that the n-gram encoder rejects.
    fields = {"name": name, "born": parse_full_date(person.date_of_birth), "address": person.address.strip()}
    return "".join(f"[ATT]{attribute}[VAL]{value}" for attribute, value in fields.items() if value)
