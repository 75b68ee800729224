"""Where coding agents keep their logs."""

import os
from pathlib import Path

_FOLDERS = {
    "Claude Code": ("CLAUDE_CONFIG_DIR", "~/.claude", "projects"),
    "Codex CLI": ("CODEX_HOME", "~/.codex", "sessions"),
    "Gemini CLI": ("GEMINI_CLI_HOME", "~", ".gemini/tmp"),
    "OpenHands": ("OPENHANDS_PERSISTENCE_DIR", "~/.openhands", ""),
}
"""By a format's label: the variable that moves the agent's home, its default, and the folder inside it."""


def usual_folders() -> dict[str, Path]:
    """Returns each agent's folder by the label of its format, whether it exists or not."""
    # Path.expanduser would raise for a user who has no home, as in some containers.
    return {
        label: Path(os.path.expanduser(os.environ.get(variable) or home), inner)  # noqa: PTH111
        for label, (variable, home, inner) in _FOLDERS.items()
    }


def from_home(path: Path) -> str:
    """Writes a path as people know it, with ~ for their home."""
    home = os.path.expanduser("~")  # noqa: PTH111
    return str("~" / path.relative_to(home) if path.is_relative_to(home) else path)
