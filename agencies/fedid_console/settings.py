"""The console's settings, and the TOML file of office mode."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal

import tomli
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationInfo, field_validator
from yarl import URL

from fedid_core.settings import HostPort, build_config_error
from fedid_ingest.tables import TableOptions

LOOPBACK_HOSTS = ("127.0.0.1", "localhost")
DEFAULT_IDLE_TIMEOUT_MINUTES = 30
DEFAULT_SESSION_LIFETIME_MINUTES = 8 * 60

RoleName = Literal["clerk", "registrar", "investigator", "auditor"]


def _resolve_path(path: Path, info: ValidationInfo) -> Path:
    """Resolve a relative path against the validation context, which is the directory of the TOML file."""
    return Path(info.context or "", path)


_ConfigPath = Annotated[Path, AfterValidator(_resolve_path)]
_NonEmptyText = Annotated[str, Field(min_length=1)]


class OidcSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    issuer: str
    client_id: _NonEmptyText
    client_secret_file: _ConfigPath
    ca_file: _ConfigPath | None = None
    """The CA of the provider's certificate. By default the system's CAs are trusted."""
    scopes: tuple[str, ...] = ("profile",)
    """Requested in addition to `openid`."""
    name_claim: _NonEmptyText = "preferred_username"
    """Identifies the actor at the node, so it must be unique, and users must be unable to edit it."""
    roles_claim: _NonEmptyText = "groups"
    roles: Annotated[dict[RoleName, tuple[_NonEmptyText, ...]], Field(min_length=1)]
    """For each role, the values of `roles_claim` that grant it."""

    @field_validator("issuer")
    @classmethod
    def _require_secure_issuer(cls, issuer: str) -> str:
        url = URL(issuer)
        if not url.host or not (
            url.scheme == "https" or (url.scheme == "http" and url.host in LOOPBACK_HOSTS)
        ):
            raise ValueError("must be an https:// URL, unless the provider is on loopback")
        return issuer


class OfficeSettings(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)

    url: str
    """The origin that browsers use, such as https://console.dmv.example."""
    listen: HostPort
    tls: _ConfigPath
    """A directory that contains tls.crt and tls.key, for the host of `url`."""
    idle_timeout_minutes: Annotated[float, Field(gt=0, le=24 * 60)] = DEFAULT_IDLE_TIMEOUT_MINUTES
    session_lifetime_minutes: Annotated[float, Field(gt=0, le=24 * 60)] = DEFAULT_SESSION_LIFETIME_MINUTES
    oidc: OidcSettings

    @field_validator("url")
    @classmethod
    def _require_https_origin(cls, text: str) -> str:
        url = URL(text)
        if url.scheme != "https" or not url.host or url.raw_path_qs != "/":
            raise ValueError("must be an https:// URL without a path, such as https://console.dmv.example")
        return str(url.origin())


@dataclass(frozen=True)
class ConsoleSettings:
    agency_directory: Path
    export_paths: tuple[Path, ...] = ()
    table_options: TableOptions = field(default_factory=TableOptions)
    port: int = 0
    """The port on loopback, or 0 for any free one. Office mode uses `office.listen`."""
    office: OfficeSettings | None = None


def read_office_settings(path: Path) -> OfficeSettings:
    try:
        document = tomli.loads(path.read_text(encoding="utf-8-sig"))
        return OfficeSettings.model_validate(document, context=path.parent.absolute())
    except ValueError as error:
        raise build_config_error(error, path) from None
