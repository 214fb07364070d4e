"""How a reconciler says that it did not finish. The type decides what happens next."""

from kubebus.runtime.errors import KubebusError

_LONGEST_RETRY_AFTER_SECONDS = 365 * 86400


class Unfinished(KubebusError):
    """Sets a condition to False: the controller's first, unless `condition` names another.

    With `condition=""` it sets none but `Ready`. With `retry_after`, the object is requeued after
    that many seconds, instead of with backoff or only by a change.
    """

    def __init__(
        self,
        reason: str,
        message: str,
        *,
        condition: str | None = None,
        retry_after: float | None = None,
    ) -> None:
        if retry_after is not None and not 0 < retry_after <= _LONGEST_RETRY_AFTER_SECONDS:
            raise KubebusError(
                f"retry_after cannot be {retry_after}; give more than 0 s, and at most a year"
            )
        super().__init__(message)
        self.retry_after = retry_after
        self.reason = reason
        self.message = message
        self.condition = condition
        self.occurrence = ""
        """As in `ctx.event`: set it to record the Warning again while the problem lasts."""


class Stalled(Unfinished):
    """A person must act. It records a Warning event, and is requeued only by a change."""


class Waiting(Unfinished):
    """Nothing is wrong, but something else has to happen first. That change requeues it."""


class Failed(Unfinished):
    """A retry may help. It records a Warning event, and is requeued with backoff.

    Any other exception is treated as this, with the reason `ReconcileFailed`.
    """


class NotOwned(Failed):
    """A child's name is taken by an object that is not this one's. That object is left alone."""

    def __init__(self, name: str, parent_kind: str) -> None:
        message = f'Resource "{name}" already exists and is not managed by {parent_kind}'
        super().__init__("ErrResourceExists", message)


class Outdated(Exception):
    """The reconcile read something that has since changed. It starts again, and reports nothing.

    Its argument, if any, says what changed. A log line and `kubebus describe` show that if the
    reconcile keeps starting over.

    Let it pass: do not catch it with a bare `except Exception`.
    """
