"""Encrypts a Work to one member's key, with X25519, HKDF-SHA256 and ChaCha20-Poly1305.

This gives confidentiality and integrity. It does not authenticate the sender: NATS accounts do.
"""

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

import kubebus as kb
from kubebus_services.membership.protocol import Delivery, WorkRequest

# Each message is encrypted with a key of its own, so a fixed nonce is safe.
_NONCE = bytes(12)


def public_key_of(private_key: X25519PrivateKey) -> str:
    return private_key.public_key().public_bytes_raw().hex()


def encrypt(request: WorkRequest, public_key: str, run_id: str) -> Delivery:
    ephemeral = X25519PrivateKey.generate()
    ephemeral_key = ephemeral.public_key().public_bytes_raw()
    shared = ephemeral.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(public_key)))
    cipher = _cipher(shared, ephemeral_key, public_key)
    plain = msgspec.json.encode(request)
    return Delivery(run_id, ephemeral_key, cipher.encrypt(_NONCE, plain, run_id.encode()))


def decrypt(delivery: Delivery, private_key: X25519PrivateKey) -> WorkRequest:
    try:
        shared = private_key.exchange(X25519PublicKey.from_public_bytes(delivery.ephemeral_key))
        cipher = _cipher(shared, delivery.ephemeral_key, public_key_of(private_key))
        plain = cipher.decrypt(_NONCE, delivery.ciphertext, delivery.run_id.encode())
        return msgspec.json.decode(plain, type=WorkRequest)
    except (InvalidTag, ValueError, RecursionError, msgspec.DecodeError):
        raise kb.KubebusError(
            "a delivery is damaged, or is for another key or release; it was dropped"
        ) from None


def _cipher(shared: bytes, ephemeral_key: bytes, public_key: str) -> ChaCha20Poly1305:
    context = b"kubebus envelope 1" + ephemeral_key + bytes.fromhex(public_key)
    return ChaCha20Poly1305(HKDF(SHA256(), 32, salt=None, info=context).derive(shared))
