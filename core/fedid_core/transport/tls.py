"""A party's certificate files. They are reloaded when they change, so renewal needs no restart."""

import ssl
from pathlib import Path
from typing import Any, NamedTuple

import grpc

from fedid.errors import FedidError, Reason
from fedid_core.monitoring.logs import log
from fedid_core.transport.identity import PartyIdentity, PartyRole, PeerCertificate


class TlsCredentials(NamedTuple):
    ca_certificates: bytes
    private_key: bytes
    certificate: bytes


class TlsDirectory:
    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._extra_client_cas = b""

    def add_client_ca(self, certificate_pem: bytes) -> None:
        """Make servers that are created later accept this CA's clients. Outgoing calls never trust it."""
        self._extra_client_cas += b"\n" + certificate_pem

    def read_credentials(self) -> TlsCredentials:
        return TlsCredentials(
            *((self._directory / name).read_bytes() for name in ("ca.crt", "tls.key", "tls.crt"))
        )

    def read_certificate(self) -> PeerCertificate:
        return PeerCertificate.from_pem(self.read_credentials().certificate)

    def read_identity(self, expected_role: PartyRole) -> PartyIdentity:
        identity = self.read_certificate().identity
        if identity.role is not expected_role:
            message = (
                f"The certificate in {self._directory} is for {identity}, and this is the "
                f"{expected_role.value}."
            )
            raise FedidError(Reason.CONFIG_INVALID, message)
        return identity

    def create_server_credentials(self) -> grpc.ServerCredentials:
        active_credentials = self.read_credentials()

        def build_configuration() -> grpc.ServerCertificateConfiguration:
            return grpc.ssl_server_certificate_configuration(
                [(active_credentials.private_key, active_credentials.certificate)],
                active_credentials.ca_certificates + self._extra_client_cas,
            )

        def reload_configuration() -> grpc.ServerCertificateConfiguration | None:
            nonlocal active_credentials
            previous_credentials, active_credentials = active_credentials, self.read_credentials()
            return None if active_credentials == previous_credentials else build_configuration()

        # The type stubs don't allow None, which gRPC treats as "unchanged".
        return grpc.dynamic_ssl_server_credentials(build_configuration(), reload_configuration, True)  # type: ignore[arg-type]

    def create_server_context(self) -> ssl.SSLContext:
        """Return the equivalent of `create_server_credentials` for an asyncio server."""
        active_credentials, context = self.read_credentials(), self._load_context()

        def get_current_context() -> ssl.SSLContext:
            nonlocal active_credentials, context
            try:
                if (new_credentials := self.read_credentials()) != active_credentials:
                    active_credentials, context = new_credentials, self._load_context()
            except OSError:
                # The new key and certificate are written separately. Keep the old pair until both are there.
                log.warning("certificate_not_reloaded")
            return context

        class ReloadingSslContext(ssl.SSLContext):
            """Delegates each new connection to the current context, since asyncio never replaces its own."""

            def wrap_bio(self, *arguments: Any, **options: Any) -> ssl.SSLObject:
                return get_current_context().wrap_bio(*arguments, **options)

        return ReloadingSslContext(ssl.PROTOCOL_TLS_SERVER)

    def _load_context(self) -> ssl.SSLContext:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.minimum_version, context.verify_mode = ssl.TLSVersion.TLSv1_2, ssl.CERT_REQUIRED
        context.load_verify_locations(
            self._directory / "ca.crt", cadata=self._extra_client_cas.decode() or None
        )
        context.load_cert_chain(self._directory / "tls.crt", self._directory / "tls.key")
        return context
