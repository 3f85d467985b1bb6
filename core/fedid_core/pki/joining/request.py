"""Step 1 of joining, at the party: generates a key and a certificate request."""

from collections.abc import Sequence
from pathlib import Path

from cryptography import x509

from fedid.errors import FedidError, Reason
from fedid_core.pki import party_files
from fedid_core.pki.certificates import (
    CERTIFICATE_FILE,
    build_signing_request,
    encode_pem,
    load_or_create_key,
)
from fedid_core.pki.joining.x509_files import read_certificate_request, read_certificates
from fedid_core.pki.subject_names import CertificateSubject, list_hosts
from fedid_core.storage import files
from fedid_core.transport.identity import PartyIdentity, PeerCertificate

# These are separate from the active key and certificate, so that a party keeps serving during a renewal.
PENDING_KEY_FILE, PENDING_REQUEST_FILE = "pending.key", "pending.csr"


def create_certificate_request(
    directory: Path, identity: PartyIdentity, hosts: Sequence[str]
) -> x509.CertificateSigningRequest:
    """Create a request under a new key, so that a leak of the old key doesn't affect the renewal.

    A renewal keeps the current certificate's hosts if `hosts` is empty.
    """
    tls_directory = party_files.get_tls_directory(directory, identity)
    if (tls_directory / CERTIFICATE_FILE).exists():
        current_certificate = read_certificates(tls_directory / CERTIFICATE_FILE)[0]
        if (owner := PeerCertificate.from_pem(encode_pem(current_certificate)).identity) != identity:
            message = f"{directory} belongs to {owner}. Choose a new directory for {identity}."
            raise FedidError(Reason.CONFIG_INVALID, message)
        hosts = hosts or list_hosts(current_certificate)
    subject = CertificateSubject.from_identity(identity, hosts)
    request = build_signing_request(subject, load_or_create_key(tls_directory / PENDING_KEY_FILE))
    if not party_files.get_settings_path(directory, identity).exists():
        party_files.create_secret(directory, identity)

    # ECDSA signatures are randomized. Reuse an equal pending request, whose fingerprint may have been sent.
    if (tls_directory / PENDING_REQUEST_FILE).exists():
        pending_request = read_certificate_request(tls_directory / PENDING_REQUEST_FILE)
        if pending_request.tbs_certrequest_bytes == request.tbs_certrequest_bytes:
            return pending_request
    files.write_file(tls_directory / PENDING_REQUEST_FILE, encode_pem(request))
    return request
