"""Encrypts a value that is sent again and again, such as a report, with AES-SIV.

Equal values give equal ciphertexts, so a sender can still tell that nothing has changed.
"""

import secrets
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESSIV

T = TypeVar("T")


def new_key() -> str:
    return secrets.token_hex(32)


def encrypt_value(value: object, key: str, uid: str) -> bytes:
    """`uid` is that of the object which the value is about. It is needed to decrypt it."""
    plain = msgspec.json.encode(msgspec.to_builtins(value, str_keys=True), order="sorted")
    return AESSIV(bytes.fromhex(key)).encrypt(plain, [uid.encode()])


def decrypt_value(ciphertext: bytes, key: str, uid: str, type: type[T]) -> T | None:
    """Returns `None` if the key is wrong or missing, or the value is damaged."""
    try:
        plain = AESSIV(bytes.fromhex(key)).decrypt(ciphertext, [uid.encode()])
        return msgspec.json.decode(plain, type=type)
    except (InvalidTag, ValueError, RecursionError, msgspec.DecodeError):
        return None
