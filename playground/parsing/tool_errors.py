"""Recognises a tool's result that reports an error in its text."""

import json
import re

MAX_ERROR_LENGTH = 2000
"""A longer text that starts like an error is more often a log that was asked for."""
_ERROR = re.compile(
    r"\W{0,3}(?:(?:tool[ _]?(?:use|call|execution)?[ _]?)?(?:error|exception|failed|failure|fatal)"
    r"(?: code)?(?::? \d{3})?(?:[:!>\]]| - |\Z)|(?-i:[\w.]{0,60}[a-z](?:Error|Exception))[:(]"
    r"|error (?:while|when|during|(?:call|execut|fetch|invok|process|read|runn)ing)\b"
    r"|an? (?:\w+ )?(?:error|exception) (?:has )?occurred|(?:failed|unable) to \w"
    r"|traceback \(most recent call last\))",
    re.I,
)


def reported_error(result: str) -> str:
    """Returns the error that a tool's result reports in its text, or ""."""
    if len(result) > MAX_ERROR_LENGTH:
        return ""
    if not result.startswith("{"):
        return result if _ERROR.match(result) else ""
    try:
        fields = {name.lower(): value for name, value in json.loads(result).items()}
    except (ValueError, RecursionError):
        return result if re.match(r"\{'(?:error': ['\"{]\S|status': 'error')", result) else ""
    error = fields.get("error")
    signs = (
        bool(error) and not isinstance(error, float),
        any(name.endswith("status") and str(value).lower() == "error" for name, value in fields.items()),
        fields.get("success") is False or fields.get("ok") is False,
        fields.get("iserror") is True or fields.get("is_error") is True,
    )
    texts = (error.get("message") if isinstance(error, dict) else error, fields.get("message"), result)
    return next(text for text in texts if text and isinstance(text, str)) if any(signs) else ""
