"""Decides which self-signed certificates a service's webhooks have. It does no I/O.

All replicas share the list. A successor is added well before the newest expires, and is served
only once the API server has had time to trust it. Each is trusted until it expires.
"""

import re
from datetime import datetime, timedelta
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

LIFETIME = timedelta(days=90)
_RENEWED_AFTER = timedelta(days=60)
_SERVED_AFTER = timedelta(hours=1)
_CLOCK_SKEW = timedelta(hours=1)
_PAIR = re.compile(
    rb"(-+BEGIN CERTIFICATE-+.*?-+END CERTIFICATE-+\n)(-+BEGIN PRIVATE.*?END PRIVATE KEY-+\n)", re.S
)


class KeyPair(NamedTuple):
    """Both are PEM-encoded."""

    certificate: bytes
    key: bytes

    @property
    def issued_at(self) -> datetime:
        return x509.load_pem_x509_certificate(self.certificate).not_valid_after_utc - LIFETIME

    def is_valid_for(self, host: str, now: datetime) -> bool:
        try:
            parsed = x509.load_pem_x509_certificate(self.certificate)
            names = parsed.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
            key = serialization.load_pem_private_key(self.key, None)
        except (ValueError, x509.ExtensionNotFound):
            return False
        fits = x509.DNSName(host) in names and key.public_key() == parsed.public_key()
        return fits and now < parsed.not_valid_after_utc


def parse(text: bytes) -> list[KeyPair]:
    return [KeyPair(*each) for each in _PAIR.findall(text)]


def as_text(pairs: list[KeyPair]) -> bytes:
    return b"".join(each.certificate + each.key for each in pairs)


def rotated(pairs: list[KeyPair], host: str, now: datetime) -> list[KeyPair]:
    """Returns the pairs to keep, oldest first, with a new one if it is due."""
    kept = [each for each in pairs if each.is_valid_for(host, now)]
    if not kept or now - kept[-1].issued_at > _RENEWED_AFTER:
        kept.append(issue(host, now))
    return kept


def to_serve(pairs: list[KeyPair], now: datetime) -> KeyPair:
    trusted = [each for each in pairs if now - each.issued_at > _SERVED_AFTER]
    return trusted[-1] if trusted else pairs[0]


def issue(host: str, now: datetime) -> KeyPair:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, f"kubebus webhook {now:%Y-%m-%d}")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + LIFETIME)
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host)]), critical=False)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    return KeyPair(
        certificate.public_bytes(pem),
        key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()),
    )
