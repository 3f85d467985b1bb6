"""The lower-case names of protobuf enum values, such as "lost_or_stolen" for RECORD_STATUS_LOST_OR_STOLEN."""

import re
from typing import Any

from google.protobuf.internal.enum_type_wrapper import EnumTypeWrapper

from fedid.errors import FedidError, Reason

# The generated stubs declare each enum as a class whose metaclass is the wrapper, so this is `Any` to mypy.
EnumType = EnumTypeWrapper | Any


def format_enum(enum_type: EnumType, value: int) -> str:
    """Return the name of `value` in lower case, without the prefix that all of the enum's names share."""
    prefix = enum_type.Name(0).removesuffix("UNSPECIFIED")
    return enum_type.Name(value).removeprefix(prefix).lower()


def list_enum_names(enum_type: EnumType) -> list[str]:
    """Return the name of every value but the unspecified one."""
    return [format_enum(enum_type, value) for value in enum_type.values() if value]


def parse_enum(enum_type: EnumType, name: str | int, field_name: str) -> Any:
    """Return the value with this name or number, or raise FIELD_INVALID for `field_name`."""
    values = {format_enum(enum_type, value): value for value in enum_type.values() if value}
    value = values.get(re.sub(r"[\s-]+", "_", name.strip().lower())) if isinstance(name, str) else name
    if value not in values.values():
        message = f"The {field_name} must be one of: {', '.join(values)}."
        raise FedidError(Reason.FIELD_INVALID, message, field_name)
    return value
