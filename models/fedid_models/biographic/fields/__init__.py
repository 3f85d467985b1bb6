"""The `sface` bundle's encoder of names, birth dates and addresses. docs/biographic.md describes it."""

from fedid_models.biographic.fields.encoder import FieldEncoder

__all__ = ["FieldEncoder"]
