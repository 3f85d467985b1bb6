"""Ed25519 verification. A signature covers the message type, so it is invalid for any other type."""

from typing import TypeVar

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey
from google.protobuf.message import Message

from fedid.errors import FedidError, Reason
from fedid.v1.common_pb2 import Signed

_MessageT = TypeVar("_MessageT", bound=Message)


def verify_bytes(public_key: bytes, domain: str, payload: bytes, signature: bytes) -> None:
    """Raise SIGNATURE_INVALID unless `signature` covers `domain`, a zero byte and `payload`."""
    try:
        Ed25519PublicKey.from_public_bytes(public_key).verify(signature, domain.encode() + b"\0" + payload)
    except (InvalidSignature, ValueError):
        raise FedidError(Reason.SIGNATURE_INVALID, f"The signature on a {domain} is not valid.") from None


def verify_message(public_key: bytes, signed: Signed, message_type: type[_MessageT]) -> _MessageT:
    """Verify the signature, and return the payload parsed as `message_type`."""
    verify_bytes(public_key, message_type.DESCRIPTOR.full_name, signed.payload, signed.signature)
    return message_type.FromString(signed.payload)
