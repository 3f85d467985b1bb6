"""`join finish` installs only a certificate with which gRPC can connect, and keeps the old one until then."""

import errno
import ipaddress
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec, ed448, padding, rsa

from fedid_core.pki.certificates import build_common_name, encode_pem
from fedid_core.pki.joining.x509_files import compute_fingerprint, read_certificate_request
from fedid_core.transport.tls import TlsDirectory
from tests.support.cli_runner import run_fedid
from tests.support.join_workflow import JoinWorkflow, run_fedid_checked

HOSTS = ["192.0.2.7"]
RSA_KEY = rsa.generate_private_key(65537, 2048)
IP_CONSTRAINTS = x509.NameConstraints([x509.IPAddress(ipaddress.ip_network("192.0.2.0/24"))], None)
KEY_AGREEMENT = x509.KeyUsage(False, False, False, False, True, False, False, False, False)


def build_pss_options(salt_length):
    return {"key": RSA_KEY, "rsa_padding": padding.PSS(padding.MGF1(hashes.SHA256()), salt_length)}


UNSUPPORTED = {
    "RSA-PSS with the maximum salt": build_pss_options(padding.PSS.MAX_LENGTH),
    "Brainpool": {"key": ec.generate_private_key(ec.BrainpoolP256R1())},
    "Ed448": {"key": ed448.Ed448PrivateKey.generate()},
    "only keyAgreement": {"leaf_extensions": [KEY_AGREEMENT]},
    "IP name constraints": {"root_extensions": [IP_CONSTRAINTS]},
}
SUPPORTED = {"P-256": {}, "RSA": {"key": RSA_KEY}, "RSA-PSS": build_pss_options(padding.PSS.DIGEST_LENGTH)}


def issue_certificates(request, key=None, rsa_padding=None, root_extensions=(), leaf_extensions=()):
    key, now = key or ec.generate_private_key(ec.SECP256R1()), datetime.now(timezone.utc)
    issuer, algorithm = (
        build_common_name("Root"),
        None if isinstance(key, ed448.Ed448PrivateKey) else hashes.SHA256(),
    )

    def sign_certificate(subject, public_key, extensions):
        validity = now - timedelta(1), now + timedelta(1)
        builder = x509.CertificateBuilder(issuer, subject, public_key, x509.random_serial_number(), *validity)
        for extension in extensions:
            builder = builder.add_extension(extension, critical=False)
        return builder.sign(key, algorithm, rsa_padding=rsa_padding)

    requested = [extension.value for extension in request.extensions]
    return (
        sign_certificate(request.subject, request.public_key(), [*requested, *leaf_extensions]),
        sign_certificate(issuer, key.public_key(), [x509.BasicConstraints(True, None), *root_extensions]),
    )


def renew_with_external_ca(tmp_path, name, options):
    """Return the outcome of `join finish`, and whether the party's TLS files changed."""
    workflow, hosts = JoinWorkflow(tmp_path), HOSTS if name == "matcher" else ()
    directory = workflow.join_federation(name, "--authority=localhost", hosts=hosts)
    tls = TlsDirectory(directory / ("tls" if hosts else "client"))
    credentials_before, response_path = tls.read_credentials(), tmp_path / "answer.pem"
    leaf, root = issue_certificates(read_certificate_request(workflow.create_request(name)[0]), **options)
    response_path.write_bytes(encode_pem(leaf, root))
    return run_fedid(
        "join", "finish", directory, response_path, "--ca-fingerprint", compute_fingerprint(root)
    ), tls.read_credentials() != credentials_before


@pytest.mark.parametrize(
    ("name", "case"), [*(("matcher", case) for case in UNSUPPORTED), ("operator", "Brainpool")]
)
def test_a_certificate_that_grpc_refuses_replaces_nothing(tmp_path, name, case):
    result, is_changed = renew_with_external_ca(tmp_path, name, UNSUPPORTED[case])
    assert (result.exit_code, is_changed) == (2, False) and "gRPC" in result.stderr


@pytest.mark.parametrize("name", ["matcher", "operator"])
@pytest.mark.parametrize("case", SUPPORTED)
def test_a_certificate_that_grpc_accepts_is_installed(tmp_path, name, case):
    result, is_changed = renew_with_external_ca(tmp_path, name, SUPPORTED[case])
    assert (result.exit_code, is_changed) == (0, True), result.stderr


def test_a_renewal_on_a_full_disk_keeps_the_working_key(tmp_path, monkeypatch):
    workflow = JoinWorkflow(tmp_path)
    directory = workflow.join_federation("matcher", "--authority=localhost")
    tls, response_path, write_bytes = (
        TlsDirectory(directory / "tls"),
        workflow.obtain_certificate("matcher"),
        Path.write_bytes,
    )
    credentials_before = tls.read_credentials()

    def write_until_full(path, data):
        if path.name.startswith("tls.crt"):
            raise OSError(errno.ENOSPC, "No space left on device")
        return write_bytes(path, data)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "write_bytes", write_until_full)
        assert run_fedid("join", "finish", directory, response_path).exit_code == 2
    assert tls.read_credentials() == credentials_before
    run_fedid_checked("join", "finish", directory, response_path)
    assert tls.read_credentials().private_key != credentials_before.private_key
