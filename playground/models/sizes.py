"""Writes a number of bytes as people read it."""

GB = 10**9


def size(count: float) -> str:
    if count >= GB:
        return f"{count / GB:.1f} GB"
    return f"{count / 10**6:.0f} MB" if count >= 10**6 else f"{count / 1000:.0f} kB"
