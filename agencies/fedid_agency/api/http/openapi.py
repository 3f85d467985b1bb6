"""Writes the OpenAPI document from the protos and their comments. `make stubs` runs it."""

import json
import sys
from collections.abc import Iterable, Iterator
from http import HTTPStatus
from importlib.metadata import version
from pathlib import Path
from typing import Any

from google.protobuf import descriptor_pb2
from google.protobuf.descriptor import Descriptor, EnumDescriptor, FieldDescriptor, MethodDescriptor
from google.protobuf.message import Message

from fedid.errors import Reason
from fedid_agency.api.http.body_codecs import JSON_CONTENT_TYPE, is_map_field
from fedid_agency.api.http.connect_protocol import HTTP_STATUS_BY_GRPC_CODE, ROUTES, SERVICE_DESCRIPTOR
from fedid_agency.staff.actors import ACTOR_HEADER, ROLES_HEADER

JsonObject = dict[str, Any]

_SCALAR_SCHEMAS: dict[int, JsonObject] = {
    FieldDescriptor.CPPTYPE_STRING: {"type": "string"},
    FieldDescriptor.CPPTYPE_BOOL: {"type": "boolean"},
    FieldDescriptor.CPPTYPE_INT32: {"type": "integer", "format": "int32"},
    FieldDescriptor.CPPTYPE_UINT32: {"type": "integer", "format": "int64", "minimum": 0},
    # JavaScript's numbers can't hold 64 bits, so protobuf's JSON writes these as strings.
    FieldDescriptor.CPPTYPE_INT64: {"type": "string", "format": "int64", "pattern": "^-?[0-9]+$"},
    FieldDescriptor.CPPTYPE_UINT64: {"type": "string", "format": "uint64", "pattern": "^[0-9]+$"},
    FieldDescriptor.CPPTYPE_FLOAT: {"type": "number", "format": "float"},
    FieldDescriptor.CPPTYPE_DOUBLE: {"type": "number", "format": "double"},
}
_BYTES_SCHEMA = {"type": "string", "format": "byte", "contentEncoding": "base64"}
_PROTOCOL_DESCRIPTION = (
    "These are the node's unary RPCs, in the Connect protocol with protobuf's JSON mapping. A listing "
    "returns one page. A request may also use a field's name in the protos, such as date_of_birth."
)
_ACTOR_HEADER_DESCRIPTIONS = {
    ACTOR_HEADER: "The percent-encoded name of the person for whom the agency's client certificate acts.",
    ROLES_HEADER: "That person's roles, separated by commas: clerk, registrar, investigator or auditor.",
}
_ERROR_SCHEMA = {
    "type": "object",
    "description": "A refusal or a failure. It is never a no-match.",
    "properties": {
        "code": {"type": "string", "description": "The gRPC status in lowercase, as Connect writes it."},
        "message": {"type": "string", "description": "What to do. It is for people, and may change."},
        "reason": {
            "type": "string",
            "description": "The stable cause, to branch on. docs/errors.md lists them.",
            "examples": [Reason.NO_FACE.name],
        },
        "field": {
            "type": "string",
            "description": "The field at fault, by its name in the protos, or empty.",
        },
        "retryable": {"type": "boolean", "description": "Whether the same request may succeed later."},
        "details": {
            "type": "array",
            "description": "The same information as serialized google.rpc messages, for Connect's clients.",
            "items": {
                "type": "object",
                "properties": {"type": {"type": "string"}, "value": {"type": "string"}},
                "required": ["type", "value"],
            },
        },
    },
    "required": ["code", "message", "reason", "field", "retryable", "details"],
}
_ERROR_STATUSES = sorted(
    {*HTTP_STATUS_BY_GRPC_CODE.values(), HTTPStatus.METHOD_NOT_ALLOWED, HTTPStatus.UNSUPPORTED_MEDIA_TYPE}
)


def _extract_comments(descriptor_set: descriptor_pb2.FileDescriptorSet) -> Iterator[tuple[str, str]]:
    """Yield each element's full name and leading comment. Generated stubs do not include comments."""
    for file in descriptor_set.file:
        for location in file.source_code_info.location:
            if not location.leading_comments or len(location.path) % 2:
                continue
            # A path is a sequence of pairs: the number of a repeated field, and an index into that field.
            names, element = [file.package], file
            for field_number, index in zip(location.path[::2], location.path[1::2], strict=True):
                element = _get_repeated_item(element, field_number, index)
                names.append(element.name)
            lines = location.leading_comments.splitlines()
            yield ".".join(names), "\n".join(line.strip() for line in lines)


def _get_repeated_item(message: Message, field_number: int, index: int) -> Any:
    return getattr(message, message.DESCRIPTOR.fields_by_number[field_number].name)[index]


def _find_reachable_messages(roots: Iterable[Descriptor]) -> list[Descriptor]:
    messages = list(dict.fromkeys(roots))
    for message in messages:
        for field in message.fields:
            if field.message_type and field.message_type not in messages:
                messages.append(field.message_type)
    return messages


def _get_schema_name(descriptor: Descriptor | EnumDescriptor) -> str:
    return descriptor.full_name.removeprefix(f"{descriptor.file.package}.")


def _build_schema_reference(name: str) -> JsonObject:
    return {"$ref": f"#/components/schemas/{name}"}


def _build_json_content(name: str) -> JsonObject:
    return {"content": {JSON_CONTENT_TYPE: {"schema": _build_schema_reference(name)}}}


def _build_value_schema(field: FieldDescriptor) -> JsonObject:
    if kind := field.message_type or field.enum_type:
        return _build_schema_reference(_get_schema_name(kind))
    return _BYTES_SCHEMA if field.type == FieldDescriptor.TYPE_BYTES else _SCALAR_SCHEMAS[field.cpp_type]


def _build_request_value_schemas(field: FieldDescriptor) -> list[JsonObject]:
    """Return the schema that responses use, followed by any others that a request may use."""
    response_schema = _build_value_schema(field)
    if field.enum_type:
        return [response_schema, {"type": "integer", "enum": list(field.enum_type.values_by_number)}]
    if response_schema.get("type") in ("integer", "number"):
        return [response_schema, {"type": "string", "pattern": "^-?[0-9]"}]
    return [response_schema, {"type": "integer"}] if "pattern" in response_schema else [response_schema]


def _build_field_schema(field: FieldDescriptor, is_request: bool) -> JsonObject:
    value_field = (
        field.message_type.fields_by_name["value"] if field.message_type and is_map_field(field) else field
    )
    schemas = _build_request_value_schemas(value_field) if is_request else [_build_value_schema(value_field)]
    if is_map_field(field):
        schemas = [{"type": "object", "additionalProperties": _build_union_schema(schemas)}]
    elif field.is_repeated:
        schemas = [{"type": "array", "items": _build_union_schema(schemas)}]
    return _build_union_schema([*schemas, {"type": "null"}] if is_request else schemas)


def _build_union_schema(schemas: list[JsonObject]) -> JsonObject:
    return {"anyOf": schemas} if len(schemas) > 1 else schemas[0]


class _OpenApiBuilder:
    def __init__(self, descriptor_set: descriptor_pb2.FileDescriptorSet) -> None:
        self._comments = dict(_extract_comments(descriptor_set))
        self._request_messages = _find_reachable_messages(method.input_type for method in ROUTES.values())
        self._messages = _find_reachable_messages(
            [*self._request_messages, *(method.output_type for method in ROUTES.values())]
        )

    def _build_description(self, full_name: str) -> JsonObject:
        return {"description": self._comments[full_name]} if full_name in self._comments else {}

    def _build_message_schema(self, message: Descriptor) -> JsonObject:
        is_request = message in self._request_messages
        properties = {
            field.json_name: _build_field_schema(field, is_request) | self._build_description(field.full_name)
            for field in message.fields
        }
        schema = {"type": "object", **self._build_description(message.full_name), "properties": properties}
        if is_request:
            return schema | {"additionalProperties": False}
        # A later release may add fields to a response. Fields without presence are always written.
        return schema | {"required": [field.json_name for field in message.fields if not field.has_presence]}

    def _build_enum_schema(self, enum: EnumDescriptor) -> JsonObject:
        value_descriptions = [
            f"- {value.name}: {self._comments[name]}"
            for value in enum.values
            if (name := f"{enum.full_name}.{value.name}") in self._comments
        ]
        description = "\n".join([self._comments.get(enum.full_name, ""), "", *value_descriptions]).strip()
        return {"type": "string", "description": description, "enum": [value.name for value in enum.values]}

    def _build_operation(self, method: MethodDescriptor) -> JsonObject:
        return {
            "operationId": method.name,
            **self._build_description(method.full_name),
            "parameters": [
                {"$ref": f"#/components/parameters/{name}"} for name in _ACTOR_HEADER_DESCRIPTIONS
            ],
            "requestBody": {"required": True, **_build_json_content(_get_schema_name(method.input_type))},
            "responses": {
                "200": {
                    "description": "The answer.",
                    **_build_json_content(_get_schema_name(method.output_type)),
                },
                **{str(status.value): {"$ref": "#/components/responses/Error"} for status in _ERROR_STATUSES},
            },
        }

    def build_document(self) -> JsonObject:
        schemas = {
            _get_schema_name(message): self._build_message_schema(message)
            for message in self._messages
            if not message.GetOptions().map_entry
        }
        enums = [field.enum_type for message in self._messages for field in message.fields]
        schemas |= {_get_schema_name(enum): self._build_enum_schema(enum) for enum in enums if enum}
        description = f"{self._comments[SERVICE_DESCRIPTOR.full_name]}\n\n{_PROTOCOL_DESCRIPTION}"
        certificate = {
            "type": "mutualTLS",
            "description": "client/tls.crt in the agency's or a staff member's directory.",
        }
        return {
            "openapi": "3.1.0",
            "info": {
                "title": SERVICE_DESCRIPTOR.full_name,
                "version": version("fedid"),
                "description": description,
            },
            "security": [{"clientCertificate": []}],
            "paths": {path: {"post": self._build_operation(method)} for path, method in ROUTES.items()},
            "components": {
                "securitySchemes": {"clientCertificate": certificate},
                "parameters": {
                    name: {"name": name, "in": "header", "description": text, "schema": {"type": "string"}}
                    for name, text in _ACTOR_HEADER_DESCRIPTIONS.items()
                },
                "responses": {
                    "Error": {"description": _ERROR_SCHEMA["description"], **_build_json_content("Error")}
                },
                "schemas": dict(sorted({**schemas, "Error": _ERROR_SCHEMA}.items())),
            },
        }


if __name__ == "__main__":
    descriptors, output_path = map(Path, sys.argv[1:])
    document = _OpenApiBuilder(
        descriptor_pb2.FileDescriptorSet.FromString(descriptors.read_bytes())
    ).build_document()
    output_path.write_text(json.dumps(document, indent=2) + "\n")
