"""Installs each example's own packages, and gives the command that starts it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECK = Path(__file__).resolve().parent
EXAMPLES = CHECK.parent


def install(name: str) -> None:
    """Does nothing if the example's requirements are those that it was last installed with."""
    folder = EXAMPLES / name
    in_node = (folder / "package.json").exists()
    requirements = folder / ("package.json" if in_node else "requirements.txt")
    target = folder / ("node_modules" if in_node else ".venv")
    installed, python = target / f".{requirements.name}", target / "bin" / "python"
    if installed.exists() and installed.read_bytes() == requirements.read_bytes():
        return
    print(f"{name}: installing its requirements", flush=True)
    commands: list[list[str | Path]]
    if in_node:
        if not shutil.which("npm"):
            sys.exit(f"The example {name} needs Node.js and npm.")
        commands = [["npm", "install", "--silent", "--no-package-lock", "--no-audit", "--ignore-scripts"]]
    elif uv := shutil.which("uv", path=f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"):
        commands = [
            [uv, "venv", "--quiet", "--clear", "--python", sys.executable, target],
            [uv, "pip", "install", "--quiet", "--python", python, "-r", requirements],
        ]
    else:
        commands = [
            [sys.executable, "-m", "venv", "--clear", target],
            [python, "-m", "pip", "install", "--quiet", "--no-compile", "-r", requirements],
        ]
    for command in commands:
        subprocess.run(command, cwd=folder, check=True)
    shutil.copy(requirements, installed)


def guarded_command(name: str, script: str = "agent") -> list[str]:
    """Returns the command for one of an example's scripts, which ends it if it reaches for another host."""
    folder = EXAMPLES / name
    if (folder / "package.json").exists():
        return ["node", "--import", (CHECK / "loopback_only.mjs").as_uri(), str(folder / f"{script}.mjs")]
    python = folder / ".venv" / "bin" / "python"
    return [str(python), str(CHECK / "loopback_only.py"), str(folder / f"{script}.py")]
