"""Decides each Secret's content. A value that exists is kept unless the spec gives another."""

import hmac
import secrets
import string
from dataclasses import dataclass, field

import kubebus as kb
from kubebus_schemas.kinds import Secret
from kubebus_services.submarine.children import Child, Existing, Notice
from kubebus_services.submarine.model import Installation
from kubebus_services.submarine.vocabulary import (
    ACCESS_KEY,
    DATABASE,
    DATABASE_SECRET,
    MINIO,
    MINIO_SECRET,
    MINIO_URL,
    MLFLOW,
    ROOT_PASSWORD,
    SECRET_KEY,
    SERVE_SECRET,
    SERVER,
    SERVER_SECRET,
    SIGNING_KEY,
)

_FIELD = "spec.database.mysqlRootPasswordSecret"
_SALT = "FINGERPRINT_SALT"
_RCLONE = "RCLONE_CONFIG_S3_"


@dataclass
class Credentials:
    password_secret: str
    """The Secret from which the database takes its root password."""
    secrets: list[Child] = field(default_factory=list)
    fingerprints: dict[str, str] = field(default_factory=dict)
    """By component: a text that changes with the keys it uses, so that its pods are replaced."""
    notices: list[Notice] = field(default_factory=list)

    def keep(self, name: str, data: dict[str, bytes]) -> None:
        self.secrets.append(Child(Secret, name, {"data": data}))


def plan_credentials(
    installation: Installation, existing: Existing, named: Secret | None
) -> Credentials:
    """`named` is the Secret that the spec names for the root password, if that exists."""
    credentials = _root_password(installation, existing, named)
    signing_key = _stored(existing, SERVER_SECRET, SIGNING_KEY) or _generated(64)
    salt = _stored(existing, SERVER_SECRET, _SALT) or _generated(32)
    credentials.keep(SERVER_SECRET, {SIGNING_KEY: signing_key, _SALT: salt})
    keys = _keep_minio_keys(credentials, installation, existing) if installation.final else ()
    for component, used in {SERVER: (signing_key, *keys), MINIO: keys, MLFLOW: keys}.items():
        # Salted, since whoever can read a Deployment could otherwise guess a short key from it.
        credentials.fingerprints[component] = hmac.digest(salt, b"\0".join(used), "sha256").hex()
    return credentials


def _root_password(
    installation: Installation, existing: Existing, named: Secret | None
) -> Credentials:
    name = installation.password_secret
    generated = _stored(existing, DATABASE_SECRET, ROOT_PASSWORD)
    if name and (installation.final or not generated):
        if named and named.data.get(ROOT_PASSWORD):
            return Credentials(name)
        # A database that exists has taken its password, and a generated one would be false.
        started = existing.get(installation.components[DATABASE].kind, DATABASE)
        if installation.final or named or started:
            fault = f"has no {ROOT_PASSWORD}" if named else "does not exist"
            raise kb.Stalled(
                "PasswordSecretMissing",
                f"{_FIELD} names the Secret {name}, which {fault}; "
                f"put the root password in it, under the key {ROOT_PASSWORD}",
            )
    credentials = Credentials(DATABASE_SECRET)
    credentials.keep(DATABASE_SECRET, {ROOT_PASSWORD: generated or _generated(32)})
    if name and name != DATABASE_SECRET:
        message = (
            f"{_FIELD} names the Secret {name}, which was missing when the database was created, "
            f"so the root password is the generated one in {DATABASE_SECRET}; remove the field"
        )
        credentials.notices.append(Notice("PasswordSecretMissing", message))
    return credentials


def _keep_minio_keys(
    credentials: Credentials, installation: Installation, existing: Existing
) -> tuple[bytes, ...]:
    """The pair is in two Secrets, so either can restore the other."""
    access_key = (
        installation.minio.access_key.encode()
        or _stored(existing, MINIO_SECRET, ACCESS_KEY)
        or _stored(existing, SERVE_SECRET, f"{_RCLONE}ACCESS_KEY_ID")
        or _generated(20)
    )
    secret_key = (
        installation.minio.secret_key.encode()
        or _stored(existing, MINIO_SECRET, SECRET_KEY)
        or _stored(existing, SERVE_SECRET, f"{_RCLONE}SECRET_ACCESS_KEY")
        or _generated(40)
    )
    rclone = {
        "TYPE": b"s3",
        "PROVIDER": b"minio",
        "ENV_AUTH": b"false",
        "ENDPOINT": MINIO_URL.encode(),
        "ACCESS_KEY_ID": access_key,
        "SECRET_ACCESS_KEY": secret_key,
    }
    credentials.keep(MINIO_SECRET, {ACCESS_KEY: access_key, SECRET_KEY: secret_key})
    credentials.keep(SERVE_SECRET, {_RCLONE + key: value for key, value in rclone.items()})
    return access_key, secret_key


def _stored(existing: Existing, name: str, key: str) -> bytes | None:
    secret = existing.get(Secret, name)
    return secret.data.get(key) if secret else None


def _generated(length: int) -> bytes:
    """Letters and digits only, because the database's image uses its password unquoted."""
    alphabet = (string.ascii_letters + string.digits).encode()
    return bytes(secrets.choice(alphabet) for _ in range(length))
