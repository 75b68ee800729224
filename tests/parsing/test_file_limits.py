"""Every file that a flag names is refused past its limit, without being read whole."""

from pathlib import Path

import pytest

from playground.errors import UsageError
from playground.parsing.text_files import read_bytes

COMMANDS = [
    "run x --model script:FILE",
    "run x --file FILE",
    "run x --strategy team --team FILE",
    "list tools --tools-file FILE",
    "list tools --mcp-config FILE",
    "experiment FILE",
    "upload FILE",
    "import FILE",
    "learn toolformer --text FILE",
]


@pytest.mark.parametrize("kind", ["large", "endless"])
@pytest.mark.parametrize("command", COMMANDS)
def test_a_file_past_its_limit_is_refused(cli, tmp_path, command, kind):
    file = tmp_path / "input.json"
    if kind == "large":
        with file.open("wb") as sparse:
            sparse.truncate(201 * 10**6)
    elif Path("/dev/zero").exists():
        file.symlink_to("/dev/zero")
    else:
        pytest.skip("this system has no endless device")
    status, _, error = cli(*(word.replace("FILE", str(file)) for word in command.split()))
    assert status and "input.json" in error and " MB" in error


def test_a_model_folder_with_a_huge_configuration_is_refused(cli, tmp_path):
    (tmp_path / "model.safetensors").touch()
    with (tmp_path / "config.json").open("wb") as sparse:
        sparse.truncate(101 * 10**6)
    status, _, error = cli("run", "x", "--model", f"local:{tmp_path}")
    assert status == 2 and "config.json is not a plain file of at most 100 MB" in error


def test_a_file_at_the_limit_is_read_and_a_bad_name_is_explained(tmp_path):
    (tmp_path / "a").write_bytes(b"abc")
    assert read_bytes(tmp_path / "a", 3) == b"abc"
    for path in (tmp_path / "a", tmp_path, tmp_path / "missing", Path("a\0b"), Path("~nobody-at-all/a")):
        with pytest.raises(UsageError, match="Cannot read"):
            read_bytes(path, 2)
