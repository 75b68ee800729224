"""Tools that are named at launch. Code and servers never come through the page."""

from pathlib import Path

from playground.runtime.errors import UsageError
from playground.service.registry import STRATEGIES, TOOLS
from playground.service.tools_file import FileTool, ToolsFile
from playground.tools import mcp_servers


def add_tools_file(file: Path) -> list[str]:
    """Each public function that the file defines becomes a tool. Returns their names."""
    loaded = ToolsFile(file)
    for tool in loaded.tools:
        if isinstance(other := TOOLS.get(tool.name), FileTool) and other.file.path != loaded.path:
            raise UsageError(f"Both {other.file.path} and {file} define the tool {tool.name}. Rename one.")
        TOOLS.add(tool)
    for strategy in loaded.strategies:
        STRATEGIES.add(strategy)
    return [tool.name for tool in loaded.tools]


def add_mcp_servers(file: Path) -> list[str]:
    tools = mcp_servers.tools_of(file, TOOLS)
    for tool in tools:
        TOOLS.add(tool)
    return [tool.name for tool in tools]
