"""Loads settings (a TOML file, overridden by FEDID_* environment variables) and versioned JSON documents."""

import json
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, Field, ValidationError
from pydantic_settings import (
    BaseSettings,
    PydanticBaseSettingsSource,
    SettingsConfigDict,
    TomlConfigSettingsSource,
)

from fedid.errors import FedidError, Reason
from fedid.formats import check_format
from fedid_core.rules.built_in_rules import resolve_rules
from fedid_core.rules.schema import MatchRules

HostPort = Annotated[str, Field(pattern=r"^\S+:\d{1,5}$")]

_SettingsT = TypeVar("_SettingsT", bound="PartySettings")
_DocumentT = TypeVar("_DocumentT", bound=BaseModel)


def build_config_error(error: Exception, source: object) -> FedidError:
    """Return a CONFIG_INVALID error that lists each validation error in `source`."""
    details = str(error)
    if isinstance(error, ValidationError):
        details = "; ".join(f"{'.'.join(map(str, item['loc']))}: {item['msg']}" for item in error.errors())
    return FedidError(Reason.CONFIG_INVALID, f"{source} is not valid. {details}")


def read_document(path: Path, model_type: type[_DocumentT]) -> _DocumentT:
    return parse_document(path.read_bytes(), model_type, str(path))


def parse_document(document: bytes, model_type: type[_DocumentT], source: str) -> _DocumentT:
    """Parse JSON whose `format` field may not exceed the default of that field in `model_type`."""
    try:
        fields = json.loads(document)
        if isinstance(fields, dict) and isinstance(version := fields.get("format"), int):
            check_format(version, model_type.model_fields["format"].default, source)
        return model_type.model_validate(fields)
    except ValueError as error:
        raise build_config_error(error, source) from None


def read_rules(path: Path) -> MatchRules:
    """Read a rules file. An unedited copy of an earlier release's built-in rules yields this release's."""
    document = path.read_bytes()
    return resolve_rules(parse_document(document, MatchRules, str(path)), document)


class PartySettings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="FEDID_", extra="forbid")

    listen: HostPort
    """The address of the gRPC server, which uses mutual TLS."""
    health_listen: HostPort
    """The address of the plain HTTP server for /healthz, /readyz and /metrics."""
    tls: Path
    """A directory that contains ca.crt, tls.crt and tls.key."""
    data: Path
    log_level: Literal["debug", "info", "warning", "error"] = "info"

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    @classmethod
    def from_file(cls: type[_SettingsT], path: Path | None) -> _SettingsT:
        """Load the settings, and resolve relative paths against the directory that contains `path`."""
        if path and not path.is_file():
            raise FedidError(Reason.CONFIG_INVALID, f"There is no configuration file {path}.")
        try:
            settings = cls(**TomlConfigSettingsSource(cls, path).toml_data)
        except ValueError as error:
            raise build_config_error(error, path or "The environment") from None
        base_directory = (path.parent if path else Path()).absolute()
        return settings.model_copy(
            update={name: base_directory / value for name, value in settings if isinstance(value, Path)}
        )
