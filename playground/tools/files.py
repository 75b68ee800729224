"""The run's workspace. Its files live in the run's record and never on disk, so no path can leave it."""

import posixpath
from pathlib import PureWindowsPath

from playground.errors import ToolError
from playground.runtime.context import Context
from playground.runtime.state import FILE, files

MAX_FILES = 100
MAX_CHARACTERS = 200_000
PART_CHARACTERS = 4000


async def list_files(ctx: Context) -> str:
    """Lists the files in your workspace."""
    listed = (f"{name} ({len(text):,} characters)" for name, text in files(ctx.state).items())
    return "\n".join(listed) or "The workspace is empty."


async def read_file(path: str, ctx: Context, part: int = 1) -> str:
    """Reads a file in your workspace."""
    text = ctx.state[_existing(ctx, path)]
    parts = max(-(-len(text) // PART_CHARACTERS), 1)
    if not 1 <= part <= parts:
        raise ToolError(f"The parts of {path} are 1 to {parts}.")
    piece = text[(part - 1) * PART_CHARACTERS : part * PART_CHARACTERS] or "The file is empty."
    return piece if parts == 1 else f"{piece}\n[part {part} of {parts}]"


async def write_file(path: str, text: str, ctx: Context) -> str:
    """Writes a text file in your workspace."""
    name = inside(path)
    check_size(files(ctx.state) | {name: text})
    ctx.change(FILE + name, text)
    return f"Wrote {len(text):,} characters to {name}."


async def delete_file(path: str, ctx: Context) -> str:
    """Deletes a file from your workspace."""
    ctx.change(_existing(ctx, path), None)
    return f"Deleted {inside(path)}."


def inside(path: str) -> str:
    name = posixpath.normpath(path.strip().replace("\\", "/"))
    if PureWindowsPath(name).anchor or name.split("/")[0] in ("..", "~"):
        raise ToolError(f"{path} is outside the workspace. Use a plain name, such as notes.txt.")
    if name == "." or len(name) > 200 or not name.isprintable():
        raise ToolError("A file needs a name of up to 200 characters on one line, such as notes.txt.")
    return name


def check_size(workspace: dict[str, str]) -> None:
    if len(workspace) > MAX_FILES or max(map(len, workspace.values()), default=0) > MAX_CHARACTERS:
        raise ToolError(f"The workspace holds {MAX_FILES} files of up to {MAX_CHARACTERS:,} characters each.")


def _existing(ctx: Context, path: str) -> str:
    if (key := FILE + inside(path)) not in ctx.state:
        raise ToolError(f"There is no file {path}. The files are: {', '.join(files(ctx.state)) or 'none'}.")
    return key
