"""I8: what is left of the API server's refusal of a kind that has secret fields."""

import pytest

from kubebus.kube.errors import api_error
from kubebus.kube.redaction import redact_refusal

PATHS = [("spec", "users", "password"), ("spec", "byName", "*", "token")]


def redacted(resource, code, message, *fields):
    causes = [{"field": field, "message": message} for field in fields]
    error = api_error(code, {"message": message, "details": {"causes": causes}}, None)
    before = type(error), error.is_refusal, error.rejects_content
    redact_refusal(error, resource, PATHS if resource == "widgets" else ())
    assert (type(error), error.is_refusal, error.rejects_content) == before
    return f"{error} {vars(error)}"


@pytest.mark.parametrize(
    ("resource", "code", "message", "fields"),
    [
        ("secrets", 422, "Invalid value", ["metadata.name", "data[a.b]"]),
        ("secrets", 422, "Invalid value", ["metadata.annotations"]),
        ("secrets", 422, "Invalid value", ["patch"]),
        ("widgets", 422, "Invalid value", ["patch"]),
        ("secrets", 400, "cannot unmarshal", []),
        ("secrets", 500, "failed to create typed patch object", []),
        ("secrets", 409, 'admission webhook "a" denied the request', []),
        ("secrets", 422, 'admission webhook "a" denied the request', ["metadata.name"]),
        ("widgets", 422, "Invalid value", ["spec.users[3].password"]),
        ("widgets", 422, "Invalid value", ["spec.byName.a.b.token"]),
        ("widgets", 422, "Invalid value", ["spec"]),
        ("widgets", 422, "Invalid value", ["<nil>"]),
    ],
)
def test_text_that_may_quote_a_secret_is_removed(resource, code, message, fields):
    text = redacted(resource, code, f"{message}: hunter2", *fields)
    assert "hunter2" not in text
    assert all(field in text for field in fields)


@pytest.mark.parametrize(
    ("resource", "code", "message", "fields"),
    [
        ("configmaps", 422, "denied request", []),
        ("secrets", 403, "exceeded quota", []),
        ("secrets", 403, 'User "a" cannot create resource', []),
        ("secrets", 422, "Invalid value", ["metadata.name"]),
        ("widgets", 422, "Invalid value", ["spec.users[3].name"]),
    ],
)
def test_other_text_is_kept(resource, code, message, fields):
    assert message in redacted(resource, code, message, *fields)
