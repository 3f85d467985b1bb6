"""Signs messages. A signature covers the message type, and `fedid.signatures` verifies it."""

import hashlib

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from google.protobuf.message import Message

from fedid.v1.common_pb2 import Signed


def compute_digest(data: bytes | memoryview) -> bytes:
    return hashlib.sha256(data).digest()


def get_public_key_bytes(key: Ed25519PrivateKey) -> bytes:
    return key.public_key().public_bytes_raw()


def sign_bytes(key: Ed25519PrivateKey, domain: str, payload: bytes) -> bytes:
    return key.sign(domain.encode() + b"\0" + payload)


def sign_message(key: Ed25519PrivateKey, message: Message) -> Signed:
    payload = message.SerializeToString(deterministic=True)
    return Signed(payload=payload, signature=sign_bytes(key, message.DESCRIPTOR.full_name, payload))
