"""The commands that add an optional package to the environment that is running.

They name the interpreter, because the `pip` on the PATH may be another environment's. They name the packages
and not the extra, because an install from a wheel or a git URL has no source from which pip could read that.
"""

import os
import shlex
import sys
from importlib.util import find_spec

EXTRAS = {
    "browser": ["playwright>=1.49"],
    "cluster": ["distributed>=2025.1"],
    "pddl": ["jupyddl>=2.4,<2.5"],
    "learn": ["peft>=0.22,<1", "safetensors>=0.8", "torch==2.13.0", "transformers>=5.27,<6"],
}
"""As in pyproject.toml, which a wheel lacks. A test compares the two."""
ENGINE = "xllamacpp==2026.10.11549"


def python() -> str:
    """Returns this interpreter's path, quoted for a shell."""
    if os.name == "nt":
        return f'"{sys.executable}"' if " " in sys.executable else sys.executable
    return shlex.quote(sys.executable)


def install_command(requirements: list[str]) -> str:
    # An environment that uv made has no pip.
    installer = f"{python()} -m pip install" if find_spec("pip") else f"uv pip install --python {python()}"
    return " ".join([installer, *(f'"{requirement}"' for requirement in requirements)])


def extra_command(name: str) -> str:
    return install_command(EXTRAS[name])
