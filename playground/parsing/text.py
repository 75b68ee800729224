"""The text of a user's file."""

from playground.runtime.errors import UsageError


class NotText(UsageError):
    """The bytes are binary or damaged. The message is worded to follow "Cannot read FILE: "."""

    def __str__(self) -> str:
        return "it is not text in a known encoding. Save it as UTF-8 text."


def decode_text(data: bytes) -> str:
    """Returns the text in the encoding that chardet detects, or raises `NotText`."""
    import chardet

    era = chardet.EncodingEra.MODERN_WEB
    found = chardet.detect(data, encoding_era=era, max_bytes=len(data) + 1, prefer_superset=True)
    try:
        # chardet names no encoding for a log that is full of terminal colours.
        text = data.decode(found["encoding"] or "utf-8")
    except UnicodeDecodeError:
        raise NotText from None
    if "\0" in text:
        raise NotText
    return text
