"""Gives the several spellings of a trace id one form, in which it is stored and looked up."""

import re

from storage.records import storable


def plain_trace_id(text: str) -> str:
    """MLflow writes "tr-" before the digits, and some tools write them as a UUID. Other ids stay the same."""
    digits = re.sub(r"^(0x|tr-)|-", "", text.lower())
    return digits if re.fullmatch(r"[0-9a-f]{32}", digits) else storable(text)
