"""Logging that a user can attach to a report of a fault. It is off until `--verbose` turns it on.

Log ids, names, counts and statuses. Never log a prompt, a reply, a tool's arguments or a header.
"""

import logging
import platform
import re
import sqlite3
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.metadata import distributions

from storage import secrets

FORMAT = "%(asctime)s %(levelname)s %(name)s: %(message)s"
PACKAGES = ("agent-run-playground", "anthropic", "gradio", "mcp", "xllamacpp", "openai", "pydantic", "torch")
"""The packages whose versions open the log, if they are installed."""
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def get_logger(name: str) -> logging.Logger:
    """Returns the standard logger of this name, which then hides secrets from every handler."""
    logger = logging.getLogger(name)
    logger.addFilter(_hide_secrets)
    if not logger.handlers:  # Otherwise Python prints warnings and errors that nobody asked for.
        logger.addHandler(logging.NullHandler())
    return logger


@contextmanager
def logging_to_stderr() -> Iterator[None]:
    """Writes this program's log to standard error, beginning with the versions and the platform.

    The loggers of other libraries stay as they are, because their debug lines hold headers and prompts.
    """
    logger, handler = get_logger("playground"), logging.StreamHandler(sys.stderr)
    handler.setFormatter(logging.Formatter(FORMAT))
    level, propagate = logger.level, logger.propagate
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    logger.propagate = False  # A user's tools file may have given the root logger a handler too.
    try:
        logger.info("%s", _versions())
        yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)
        logger.propagate = propagate


def printable(text: str) -> str:
    """Spells out control characters, so that text from a model or a tool cannot drive the terminal."""
    return _CONTROL.sub(lambda match: repr(match[0])[1:-1], text)


def safe_traceback(error: BaseException) -> str:
    """Returns the traceback of an error, with secrets hidden."""
    return _safe("".join(traceback.format_exception(error)).rstrip())


def _safe(text: str) -> str:
    secrets.register_environment()
    return printable(secrets.hide(text))


def _hide_secrets(record: logging.LogRecord) -> bool:
    record.msg, record.args = _safe(record.getMessage()), ()
    if record.exc_info and (error := record.exc_info[1]):
        record.exc_info, record.exc_text = None, safe_traceback(error)
    return True


def _versions() -> str:
    packages = {name: one.version for name in PACKAGES for one in distributions(name=name)}
    versions = packages | {"Python": platform.python_version(), "SQLite": sqlite3.sqlite_version}
    return f"{', '.join(map(' '.join, versions.items()))}, on {platform.platform()}"
