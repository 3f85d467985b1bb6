"""Tests a certificate before it is installed, with both TLS libraries that will use it.

gRPC's BoringSSL rejects many certificates that OpenSSL accepts. OpenSSL serves a node's HTTP port, and it
reports the cause of a failure.
"""

import ssl
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import grpc

from fedid.errors import FedidError, Reason
from fedid_core.pki.certificates import CertificateAuthority
from fedid_core.pki.subject_names import is_server_identity
from fedid_core.transport.identity import PartyIdentity, PartyRole
from fedid_core.transport.tls import TlsCredentials, TlsDirectory

_HANDSHAKE_ROUNDS = 3
_HANDSHAKE_TIMEOUT_SECONDS = 30


def verify_tls_handshakes(credentials: TlsCredentials, key_path: Path, identity: PartyIdentity) -> None:
    """`key_path` must hold `credentials.private_key`, since OpenSSL reads a key only from a file."""
    try:
        _connect_with_openssl(credentials, key_path, is_server_identity(identity))
    except ssl.SSLError as error:
        cause = getattr(error, "verify_message", None) or error.reason
        usages = "a TLS server and client" if is_server_identity(identity) else "a TLS client"
        message = f"TLS would refuse this certificate: {cause}. Ask for one that is valid now, as {usages}."
        raise FedidError(Reason.CONFIG_INVALID, message) from None

    server = identity if is_server_identity(identity) else PartyIdentity(PartyRole.AUTHORITY)
    server_credentials = credentials if is_server_identity(identity) else _issue_temporary_credentials(server)
    if not _connect_with_grpc(credentials, server_credentials, server.server_name):
        message = (
            "gRPC can't connect with this certificate, so nothing was installed. Ask for one whose key usage "
            "allows digitalSignature, from CAs that have no IP name constraints and sign with P-256, P-384 "
            "or RSA. RSA-PSS needs a salt as long as its hash."
        )
        raise FedidError(Reason.CONFIG_INVALID, message)


def _connect_with_openssl(credentials: TlsCredentials, key_path: Path, is_server: bool) -> None:
    """Run an in-memory handshake of the party with itself, which validates dates, usages and constraints."""
    server, client = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    client.check_hostname = False
    client.verify_mode = ssl.CERT_REQUIRED if is_server else ssl.CERT_NONE
    server.verify_mode = ssl.CERT_REQUIRED
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(credentials.certificate)
        for context in (server, client):
            context.load_cert_chain(file.name, key_path)
            context.load_verify_locations(cadata=credentials.ca_certificates.decode())
    to_server, to_client = ssl.MemoryBIO(), ssl.MemoryBIO()
    endpoints = client.wrap_bio(to_client, to_server), server.wrap_bio(to_server, to_client, server_side=True)
    for endpoint in endpoints * _HANDSHAKE_ROUNDS:
        with suppress(ssl.SSLWantReadError):
            endpoint.do_handshake()


def _issue_temporary_credentials(server_identity: PartyIdentity) -> TlsCredentials:
    """Issue a server certificate from a temporary CA, for testing a client-only certificate."""
    with tempfile.TemporaryDirectory() as directory:
        CertificateAuthority(Path(directory, "ca")).issue_certificate(server_identity, Path(directory))
        return TlsDirectory(Path(directory)).read_credentials()


def _connect_with_grpc(
    client_credentials: TlsCredentials, server_credentials: TlsCredentials, server_name: str
) -> bool:
    """Call a loopback server with no services. Only a completed mutual handshake gives UNIMPLEMENTED."""
    grpc_server = grpc.server(ThreadPoolExecutor(1), options=[("grpc.so_reuseport", 0)])
    grpc_server_credentials = grpc.ssl_server_credentials(
        [(server_credentials.private_key, server_credentials.certificate)],
        client_credentials.ca_certificates,
        True,
    )
    try:
        port = grpc_server.add_secure_port("127.0.0.1:0", grpc_server_credentials)
    except RuntimeError:  # BoringSSL can't load the certificate.
        return False
    grpc_server.start()
    channel_credentials = grpc.ssl_channel_credentials(
        server_credentials.ca_certificates, client_credentials.private_key, client_credentials.certificate
    )
    options = [("grpc.ssl_target_name_override", server_name), ("grpc.enable_http_proxy", 0)]
    try:
        with grpc.secure_channel(f"127.0.0.1:{port}", channel_credentials, options) as channel:
            method: grpc.UnaryUnaryMultiCallable[bytes, bytes] = channel.unary_unary("/fedid/Handshake")
            return (
                method.future(b"", timeout=_HANDSHAKE_TIMEOUT_SECONDS).code() == grpc.StatusCode.UNIMPLEMENTED
            )
    finally:
        grpc_server.stop(None).wait()
