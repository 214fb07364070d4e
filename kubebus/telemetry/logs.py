"""One line for each record, so that users' text cannot forge another."""

import logging
import sys
import time

from kubebus.errors import one_line


class _OneLine(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        moment = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(record.created))
        return f"{moment}.{int(record.msecs):03}Z {record.levelname} {one_line(record.message)}"


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_OneLine())
    logging.basicConfig(level=level.upper(), handlers=[handler], force=True)
    # Their failures reach us as exceptions, which we report with a remedy.
    for noisy in ("nats", "kubernetes"):
        logging.getLogger(noisy).setLevel(logging.CRITICAL)
