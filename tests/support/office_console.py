"""What office mode needs: an HTTPS certificate, and npm's oidc-provider on loopback."""

import datetime
import json
import os
import subprocess
from contextlib import contextmanager
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

PROVIDER_DIRECTORY = Path(__file__).with_name("oidc_provider")
CLIENT_ID, CLIENT_SECRET = "fedid-console", "test-client-secret"


def write_https_certificate(directory, host):
    """Write a self-signed tls.crt and its tls.key, and return the certificate."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.timezone.utc)
    name, day = x509.Name.from_rfc4514_string(f"CN={host}"), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    directory.mkdir(parents=True, exist_ok=True)
    (directory / "tls.crt").write_bytes(certificate.public_bytes(pem))
    (directory / "tls.key").write_bytes(
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    return certificate


@contextmanager
def run_oidc_provider(console_url, console_certificate_path, accounts, claims_in_id_token):
    """Yield the issuer URL. `accounts` maps each subject to its claims."""
    assert (PROVIDER_DIRECTORY / "node_modules").exists(), f"Run: npm ci --prefix {PROVIDER_DIRECTORY}"
    client = {
        "client_id": CLIENT_ID,
        "client_secret": CLIENT_SECRET,
        "redirect_uris": [f"{console_url}/sign-in/callback"],
        "backchannel_logout_uri": f"{console_url}/back-channel-logout",
        "backchannel_logout_session_required": True,
    }
    configuration = {"client": client, "accounts": accounts, "claimsInIdToken": claims_in_id_token}
    with subprocess.Popen(
        ["node", PROVIDER_DIRECTORY / "server.js", json.dumps(configuration)],
        env=os.environ | {"NODE_EXTRA_CA_CERTS": str(console_certificate_path)},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as process:
        issuer = process.stdout.readline().strip()
        assert issuer.startswith("http://127.0.0.1:"), "The provider did not start."
        yield issuer
