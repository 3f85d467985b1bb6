"""The connection settings and TLS credentials that both clients share."""

import copy
import json
from collections.abc import Iterable
from os import PathLike
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import grpc

from fedid.client.calls import Metadata, to_string_list
from fedid.enums import format_enum, parse_enum
from fedid.errors import FedidError, Reason
from fedid.v1.agency_pb2 import StaffRole

C = TypeVar("C", bound="BaseClient")

DEFAULT_TIMEOUT_SECONDS = 120.0
ACTOR_METADATA_KEY = "fedid-actor"
ROLES_METADATA_KEY = "fedid-roles"


class BaseClient:
    def __init__(
        self,
        target: str,
        *,
        server_name: str,
        ca: bytes,
        certificate: bytes,
        key: bytes,
        timeout: float = DEFAULT_TIMEOUT_SECONDS,
    ) -> None:
        """Connect to the node at `target`, which is host:port, on first use.

        Its certificate must name `server_name` and be signed by `ca`. `ca`, `certificate` and `key` are PEM.
        `timeout` is the maximum duration of a call in seconds, including its retries.
        """
        # Without `ca`, gRPC would trust the public certificate authorities.
        if not all(isinstance(pem, bytes) and b"-----BEGIN" in pem for pem in (ca, certificate, key)):
            raise FedidError(Reason.CONFIG_INVALID, "The CA, the certificate and the key must be PEM bytes.")
        if not all(isinstance(name, str) and name for name in (target, server_name)):
            raise FedidError(Reason.CONFIG_INVALID, "The client needs a target and a server name.")
        self._target, self._timeout, self._is_closed = target, timeout, False
        self._metadata: Metadata = ()
        # A view from `acting_for` uses the channel of the client that it was made from.
        self._channel_owner: Any = self
        self._credentials = grpc.ssl_channel_credentials(ca, key, certificate)
        self._channel_options: list[tuple[str, str | int]] = [
            ("grpc.ssl_target_name_override", server_name),
            ("grpc.max_receive_message_length", 64 << 20),
            # The node is on the agency's internal network, so the internet proxy must not be used.
            ("grpc.enable_http_proxy", 0),
            # Despite its name, this is the timeout of one connection attempt.
            ("grpc.min_reconnect_backoff_ms", 4000),
            ("grpc.initial_reconnect_backoff_ms", 200),
            # With the default of two minutes, calls would keep failing long after the node had restarted.
            ("grpc.max_reconnect_backoff_ms", 1000),
        ]

    @classmethod
    def from_folder(
        cls: type[C], folder: str | PathLike[str], *, timeout: float = DEFAULT_TIMEOUT_SECONDS
    ) -> C:
        """Read client.json and client/ from an agency's directory, as `fedid init` writes it."""
        root = Path(folder)
        try:
            settings = json.loads((root / "client.json").read_bytes())
            target, server_name = settings["target"], settings["server_name"]
            ca, certificate, key = (
                (root / "client" / name).read_bytes() for name in ("ca.crt", "tls.crt", "tls.key")
            )
        except OSError as error:
            message = (
                f"Can't read {error.filename}: {error.strerror}. Use an agency's directory, such as DIR/dmv."
            )
            raise FedidError(Reason.CONFIG_INVALID, message) from None
        except (ValueError, KeyError, TypeError):
            message = f"{root / 'client.json'} must be a JSON object with target and server_name."
            raise FedidError(Reason.CONFIG_INVALID, message) from None
        return cls(target, server_name=server_name, ca=ca, certificate=certificate, key=key, timeout=timeout)

    def acting_for(self: C, name: str, roles: Iterable[str]) -> C:
        """Return a view on the same connection, whose calls the node logs as `name`'s and limits to `roles`.

        It requires the agency's client certificate. Closing the view leaves the connection open.
        """
        if self._metadata:
            raise FedidError(
                Reason.ROLE_DENIED, "This client already acts for someone, and can't change who."
            )
        if not name.strip():
            raise FedidError(Reason.FIELD_MISSING, "The actor's name is empty.", "name")
        role_names = [
            format_enum(StaffRole, parse_enum(StaffRole, role, "role")) for role in to_string_list(roles)
        ]
        view = copy.copy(self)
        view._metadata = (
            (ACTOR_METADATA_KEY, quote(name, safe="")),
            (ROLES_METADATA_KEY, ",".join(role_names)),
        )
        return view

    def _require_open(self) -> None:
        if self._channel_owner._is_closed:
            raise FedidError(Reason.CONFIG_INVALID, "This client is closed. Make a new one.")
