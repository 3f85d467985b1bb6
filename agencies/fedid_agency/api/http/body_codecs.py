"""Codecs for request and response bodies: protobuf's JSON mapping, and its binary format.

protobuf's JSON errors quote the caller's text, and its parser accepts some invalid input: `[]` as a message,
`true` as an enum, any text as base64. Each field is therefore validated before it is passed to that parser,
and the errors here contain only names from the protos.
"""

import json
import string
from collections.abc import Callable
from typing import Any, NamedTuple

from google.protobuf import json_format
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError, Message

from fedid.errors import FedidError, Reason
from fedid_core import limits

JSON_CONTENT_TYPE = "application/json"

_BASE64_ALPHABET = f"{string.ascii_letters}{string.digits}+/-_".encode()
_TYPE_DESCRIPTIONS = {
    FieldDescriptor.TYPE_STRING: "a string",
    FieldDescriptor.TYPE_BOOL: "true or false",
    FieldDescriptor.TYPE_BYTES: "a string of base64, with no prefix such as data:",
    FieldDescriptor.TYPE_MESSAGE: "an object",
}


def is_map_field(field: FieldDescriptor) -> bool:
    return field.message_type is not None and field.message_type.GetOptions().map_entry


def _parse_json(body: bytes, message: Message) -> None:
    max_value_count = limits.MAX_JSON_VALUES
    if len(body) > max_value_count and sum(map(body.count, b",{[")) > max_value_count:
        raise FedidError(Reason.LIMIT_EXCEEDED, f"The body holds more than {max_value_count:,} values.")
    try:
        document = json.loads(body, object_pairs_hook=_reject_duplicate_keys)
    except json.JSONDecodeError as error:
        raise _build_invalid_field_error(
            f"The body is not JSON: see line {error.lineno}, column {error.colno}."
        ) from None
    except (ValueError, RecursionError):
        raise _build_invalid_field_error("The body is not JSON in UTF-8, or is nested too deeply.") from None
    if not isinstance(document, dict):
        raise _build_invalid_field_error("The body must be a JSON object.")
    _populate_message(message, document, "")


def _reject_duplicate_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise _build_invalid_field_error("An object in the body has one key twice. Keep one.")
    return members


def _populate_message(
    message: Message, members: dict[str, Any], path: str, parent_field_name: str = ""
) -> None:
    """`path` is the object's prefix in error messages, such as "record.person."."""
    fields = message.DESCRIPTOR.fields
    fields_by_name: dict[str, Any] = {
        name: field for field in fields for name in (field.name, field.json_name)
    }
    if members.keys() - fields_by_name.keys():
        names = ", ".join(field.json_name for field in fields) or "none"
        raise _build_invalid_field_error(
            f"{path[:-1] or 'The body'} has an unknown field. It takes: {names}.", parent_field_name
        )
    for key, value in members.items():
        field = fields_by_name[key]
        field_path = path + field.json_name
        if key != field.json_name and field.json_name in members:
            raise _build_invalid_field_error(
                f"{field_path} is also given as {field.name}. Keep one.", field.name
            )
        if value is None:
            continue
        if field.containing_oneof and (other_field_name := message.WhichOneof(field.containing_oneof.name)):
            raise _build_invalid_field_error(
                f"Give {field_path} or {path}{fields_by_name[other_field_name].json_name}, not both.",
                field.name,
            )
        try:
            _set_field(message, field, value, field_path)
        except (json_format.ParseError, ValueError, OverflowError):
            raise _build_invalid_field_error(
                f"{field_path} must be {_describe_expected_type(field)}.", field.name
            ) from None


def _set_field(message: Message, field: FieldDescriptor, value: Any, field_path: str) -> None:
    is_list = field.is_repeated and not is_map_field(field)
    if is_list != isinstance(value, list):
        raise ValueError
    items = value if is_list else [value]
    if field.message_type is None or is_map_field(field):
        validated_items = [_validate_scalar(field, item) for item in items]
        json_format.ParseDict({field.name: validated_items if is_list else validated_items[0]}, message)
        return
    for item in items:
        if not isinstance(item, dict):
            raise ValueError
        submessage = getattr(message, field.name).add() if is_list else getattr(message, field.name)
        submessage.SetInParent()
        _populate_message(submessage, item, f"{field_path}.", field.name)


def _validate_scalar(field: FieldDescriptor, value: Any) -> Any:
    if enum := field.enum_type:
        if type(value) not in (str, int) or value not in (*enum.values_by_name, *enum.values_by_number):
            raise ValueError
    elif field.type == FieldDescriptor.TYPE_BYTES:
        if not isinstance(value, str):
            raise ValueError
        # The `base64` command and many libraries break their output into lines.
        digits = value.encode().translate(None, b"\r\n").rstrip(b"=")
        if digits.translate(None, _BASE64_ALPHABET):
            raise ValueError
        return digits.decode()
    return value


def _describe_expected_type(field: FieldDescriptor) -> str:
    description = _TYPE_DESCRIPTIONS.get(field.type, "a number in its type's range")
    if field.enum_type:
        description = f"one of {', '.join(field.enum_type.values_by_name)}"
    return (
        f"a list, each item {description}" if field.is_repeated and not is_map_field(field) else description
    )


def _build_invalid_field_error(message: str, field_name: str = "") -> FedidError:
    return FedidError(Reason.FIELD_INVALID, message, field_name)


def _serialize_json(message: Message) -> bytes:
    # By default protobuf leaves out whatever is false, empty or zero, and a no-match would have no `match`.
    members = json_format.MessageToDict(message, always_print_fields_with_no_presence=True)
    return json.dumps(members).encode()


def _parse_binary(body: bytes, message: Message) -> None:
    try:
        message.ParseFromString(body)
    except DecodeError:
        raise _build_invalid_field_error(f"The body is not a {message.DESCRIPTOR.full_name}.") from None


class BodyCodec(NamedTuple):
    parse_body: Callable[[bytes, Message], None]
    serialize_message: Callable[[Message], bytes]


CODECS_BY_CONTENT_TYPE = {
    JSON_CONTENT_TYPE: BodyCodec(_parse_json, _serialize_json),
    # Most of Connect's generated clients send this unless told otherwise.
    "application/proto": BodyCodec(_parse_binary, lambda message: message.SerializeToString()),
}
