"""Keeps the secret fields of a status off the bus while its report crosses it.

Such a report has its fields twice: redacted, and encrypted. The key is in an annotation of the
object, which the bridge never mirrors. So only those who may read the stored status can decrypt it.
"""

import re

from msgspec.structs import replace

from kubebus_schemas.core.documents import annotations_of
from kubebus_schemas.core.objects import Json
from kubebus_schemas.wire.encryption import decrypt_value, encrypt_value
from kubebus_schemas.wire.redaction import STATUS_KEY_ANNOTATION, without_content
from kubebus_schemas.wire.reports import Report
from kubebus_schemas.wire.views import View


def key_of(document: Json | None) -> str:
    """It is empty if the object has no valid key."""
    key = annotations_of(document).get(STATUS_KEY_ANNOTATION, "") if document else ""
    return key if re.fullmatch("[0-9a-f]{64}", key) else ""


def has_secret_fields(report: Report, view: View) -> bool:
    return _redacted(report, view) != report.fields


def encrypted(report: Report, view: View, key: str) -> Report:
    ciphertext = encrypt_value(report.fields, key, report.uid)
    return replace(report, fields=_redacted(report, view), encrypted_fields=ciphertext)


def decrypted(report: Report, key: str) -> Report:
    """With the wrong key the report is returned as it is, and so lacks its secret fields."""
    fields = decrypt_value(report.encrypted_fields, key, report.uid, Json)
    return report if fields is None else replace(report, fields=fields, encrypted_fields=b"")


def _redacted(report: Report, view: View) -> Json:
    fields: Json = without_content({"status": report.fields}, view).get("status", {})
    return fields
