"""Finds out that the API server refuses a child, and says which field of the spec is at fault."""

import contextlib
from collections.abc import Iterator

import kubebus as kb
from kubebus_services.sedna.conditions import Problem


@contextlib.contextmanager
def blaming(field: str) -> Iterator[None]:
    """Turns the refusal of a child into a problem with the field that it was rendered from."""
    try:
        yield
    except kb.NotOwned as error:
        raise Problem(error.reason, f"{error.message}; delete it or use another name") from error
    except kb.ApiError as error:
        if not (error.rejects_content or error.exceeds_quota):
            raise
        reason = "FailedCreate" if error.code == 403 else "InvalidSpec"
        raise Problem(reason, f"{field} was refused: {error}") from error


async def try_out(ctx: kb.Context, kind: type[kb.Object], manifest: kb.Json, field: str) -> None:
    """Raises a problem if the child would be refused, and writes nothing."""
    with blaming(field):
        try:
            await ctx.create(kind, manifest, dry_run=True, strict=True)
        except kb.ApiError as error:
            # What it is to replace may have its name, and still uses up the quota.
            if not (error.exceeds_quota or isinstance(error, kb.AlreadyExists)):
                raise
