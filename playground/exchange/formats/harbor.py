"""A trial or a job of Harbor's: each trajectory is in ATIF, and its reward is in the trial's result."""

import io
import json
import zipfile
from collections.abc import Iterator, Mapping
from pathlib import Path, PurePosixPath

from playground.exchange import limits
from playground.exchange.loose import Record, first, record, records, word
from playground.runtime.errors import UsageError

RESULTS = ("result.json", "results.json")
TRAJECTORY = "trajectory.json"
RESULT_KEY = "harbor_trial_result"
"""Under this key a trajectory carries its trial's result from the archive to the ATIF reader."""
ALONE = (
    "This is a Harbor trial's result, without its trajectory. Import the trial's folder, or a zip of it, "
    "so that the two are read together."
)
MAX_RESULT_BYTES = 20 * 10**6
_PLACES = ("", "agent/", "steps/*/agent/")


def is_result(item: object) -> bool:
    keys = record(item).keys()
    return "steps" not in keys and ("verifier_result" in keys or {"trial_name", "task_name"} <= keys)


def trials(members: Mapping[str, bytes]) -> dict[PurePosixPath, Record]:
    """The result of each trial in an archive, by its folder."""
    paths = ((PurePosixPath(name), data) for name, data in members.items())
    found = {path.parent: _result(data) for path, data in paths if path.name in RESULTS}
    return {folder: result for folder, result in found.items() if result}


def wanted_members(
    members: Mapping[str, bytes], results: Mapping[PurePosixPath, Record]
) -> Iterator[tuple[str, bytes, Record]]:
    """Yields the members to read, each with the result that judges it, and no logs or settings.

    A trial that has no trajectory gets an empty one, so that it still counts among the others.
    """
    jobs = {PurePosixPath(name).parent for name in members if PurePosixPath(name).name in RESULTS}
    jobs &= {folder.parent for folder in results}
    unread = dict(results)
    for name, data in members.items():
        path = PurePosixPath(name)
        if (folder := next((up for up in path.parents if up in results), None)) is None:
            if path.parent not in jobs:
                yield name, data, {}
            continue
        inner = path.relative_to(folder)
        if any(_is_at(inner, f"{place}trajectory*.json") for place in _PLACES):
            unread.pop(folder, None)
            yield name, data, _judging(results[folder], inner) if path.name == TRAJECTORY else {}
    for folder, result in unread.items():
        agent = {"name": word(result, "agent_info.name")}
        empty = {"schema_version": "ATIF", "session_id": word(result, "id", "trial_name"), "agent": agent}
        yield str(folder), json.dumps(empty | {"steps": []}).encode(), result


def packed(path: Path) -> bytes | None:
    """Returns a zip of the trials at this path, or None if it is no trial's or job's.

    The path is the folder of a job or a trial, or a trial's result or trajectory.
    """
    if path.is_dir():
        folders = [path] if _result_file(path) else sorted(one for one in path.iterdir() if one.is_dir())
        pattern = "trajectory*.json"
    elif path.name in (*RESULTS, TRAJECTORY):
        folder, pattern = path.absolute().parent, TRAJECTORY
        folders = [folder.parent if folder.name == "agent" else folder]
        if folder.name == "agent" and folder.parent.parent.name == "steps" and not _result_file(folders[0]):
            folders = [folder.parents[2]]
    else:
        return None
    files: dict[str, Path] = {}
    for place, folder in enumerate(folders):
        if result := _result_file(folder):
            found = [file for where in _PLACES for file in sorted(folder.glob(where + pattern))]
            if path.name == TRAJECTORY and path.is_file():
                found = [path.absolute()]
            elif not found and not path.is_dir():
                raise UsageError(f"{path}: {ALONE}")
            name = folder.name or str(place)
            files |= {f"{name}/{file.relative_to(folder).as_posix()}": file for file in (result, *found)}
    if not files:
        return None
    limits.check_size(str(path), sum(file.stat().st_size for file in files.values()))
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, file in files.items():
            archive.writestr(name, file.read_bytes())
    return buffer.getvalue()


def _is_at(path: PurePosixPath, pattern: str) -> bool:
    return len(path.parts) == pattern.count("/") + 1 and path.match(pattern)


def _judging(result: Record, trajectory: PurePosixPath) -> Record:
    """In a trial of several steps, each has its own trajectory and its own reward."""
    if trajectory.parts[0] != "steps":
        return result
    name = trajectory.parts[1]
    steps = (step for step in records(first(result, "step_results")) if step.get("step_name") == name)
    return {"trial_name": f"{word(result, 'trial_name')}, {name}", **next(steps, {})}


def _result(data: bytes) -> Record:
    try:
        result = json.loads(data) if len(data) <= MAX_RESULT_BYTES else None
    except (ValueError, RecursionError):
        return {}
    return result if result and is_result(result) else {}


def _result_file(folder: Path) -> Path | None:
    files = (folder / name for name in RESULTS)
    small = (file for file in files if file.is_file() and file.stat().st_size <= MAX_RESULT_BYTES)
    return next((file for file in small if _result(file.read_bytes())), None)
