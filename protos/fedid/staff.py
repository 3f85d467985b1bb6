"""Creation of a staff member's directory, which `Client.from_folder` and `--as` accept."""

import shutil
from collections.abc import Iterable
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from fedid.client.clients import Client
from fedid.errors import FedidError, Reason
from fedid.v1.agency_pb2 import StaffMember


def create_staff_directory(
    client: Client, agency_directory: Path, name: str, roles: Iterable[str], output_directory: Path
) -> StaffMember:
    """Add a staff member at the agency's node, and write their key and certificate to `output_directory`.

    `client` is connected as `agency_directory`. The private key is generated here, and never sent.
    """
    if output_directory.exists() and (not output_directory.is_dir() or any(output_directory.iterdir())):
        message = f"{output_directory} already exists. Give a new or empty directory."
        raise FedidError(Reason.FIELD_INVALID, message, "out")
    key = ec.generate_private_key(ec.SECP256R1())
    request = x509.CertificateSigningRequestBuilder().subject_name(x509.Name([])).sign(key, hashes.SHA256())
    settings_path, tls_directory = output_directory / "client.json", output_directory / "client"
    # Written before the call, so that an unwritable directory can't leave a member without a key.
    tls_directory.mkdir(mode=0o700, parents=True)
    try:
        (key_path := tls_directory / "tls.key").touch(mode=0o600)
        key_path.write_bytes(key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()))
        shutil.copyfile(agency_directory / "client" / "ca.crt", tls_directory / "ca.crt")
        shutil.copyfile(agency_directory / "client.json", settings_path)
        response = client.add_staff(name, roles=roles, certificate_request=request.public_bytes(Encoding.PEM))
    except BaseException:
        shutil.rmtree(tls_directory)
        settings_path.unlink(missing_ok=True)
        raise
    (tls_directory / "tls.crt").write_bytes(response.certificate)
    return response.member
