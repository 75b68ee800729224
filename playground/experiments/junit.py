"""Writes verdicts as JUnit XML, which CI systems show as test results."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from playground.errors import UsageError
from playground.formatting import check_lines, one_line
from playground.results import Study
from storage import Store
from storage.files import write_file
from storage.records import Run

_NOT_XML = re.compile("[^\t\n\r\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")
_TAGS = {"right": "", "wrong": "failure", "unscored": "skipped"}
"""Any other outcome is an error, so that no unclear or missing run passes for a right one."""


@dataclass(frozen=True)
class JUnitCase:
    suite: str
    name: str
    outcome: str
    run: Run | None = None


def trial_cases(store: Store, id: str, study: Study) -> list[JUnitCase]:
    """Returns a case for each of an experiment's trials, also for those that were never made."""
    design, made = store.experiments.design(id), {tuple(trial.cell): trial for trial in study.trials}
    cases = []
    for s, setting in enumerate(design.settings):
        for t, task in enumerate(design.tasks.tasks):
            for repeat in range(design.repeats):
                name = f"{task.id}: {one_line(task.text, 80)}" + f" (trial {repeat + 1})" * (
                    design.repeats > 1
                )
                trial = made.get((s, t, repeat))
                outcome, run = (
                    (trial.measures.outcome, store.runs.read(trial.run_id)) if trial else ("not_run", None)
                )
                cases.append(JUnitCase(f"{design.tasks.name}.{setting.label}", name, outcome, run))
    return cases


def check_path(path: Path | None, *inputs: str | Path | None) -> None:
    """Raises `UsageError` if the report could not be written, or would replace one of the inputs."""
    if path and not path.parent.is_dir():
        raise UsageError(f"--junit needs a file in a folder that exists, and {path.parent} does not.")
    if path and any(one and path.resolve() == Path(one).expanduser().resolve() for one in inputs):
        raise UsageError(f"--junit would overwrite {path}. Name another file.")


def write_junit(path: Path, cases: Iterable[JUnitCase]) -> None:
    root, suites = Element("testsuites"), dict[str, Element]()
    for case in cases:
        if case.suite not in suites:
            suites[case.suite] = SubElement(root, "testsuite", name=_clean(case.suite))
        run, seconds = case.run, case.run.seconds if case.run else 0
        test = SubElement(
            suites[case.suite], "testcase", classname=_clean(case.suite), name=_clean(case.name)
        )
        test.set("time", f"{seconds:.3f}")
        if tag := _TAGS.get(case.outcome, "error"):
            child = SubElement(test, tag, message=_clean(_message(case)), type=case.outcome)
            child.text = _clean("\n".join([_message(case), *(check_lines(run.checks) if run else ())]))
        if run:
            SubElement(test, "system-out").text = f"agent-playground show {run.id}"
    for holder in (root, *suites.values()):
        tags = Counter(element.tag for element in holder.iter())
        for name, tag in (
            ("tests", "testcase"),
            ("failures", "failure"),
            ("errors", "error"),
            ("skipped", "skipped"),
        ):
            holder.set(name, str(tags[tag]))
        holder.set("time", f"{sum(float(test.attrib['time']) for test in holder.iter('testcase')):.3f}")
    indent(root)
    try:
        write_file(path, tostring(root, "utf-8", xml_declaration=True))
    except OSError as error:
        raise UsageError(f"Cannot write {path}: {error.strerror}. The verdicts are saved.") from None


def _message(case: JUnitCase) -> str:
    if not (run := case.run):
        return "It was not run."
    if case.outcome == "unscored":
        return "There is nothing to check it by."
    if run.failed_check or case.outcome == "unclear":
        return f"{'Unclear: ' * (case.outcome == 'unclear')}{run.score_note}"
    if run.error or not run.spec.get("expected"):
        return run.error or run.score_note or "It is wrong."
    answer, expected = one_line(run.answer or "", 200), one_line(run.spec["expected"], 200)
    return f"It answered {answer!r}. The task expects {expected!r}."


def _clean(text: str) -> str:
    """Replaces the characters that XML cannot hold, such as a terminal's escape codes."""
    return _NOT_XML.sub("\ufffd", text)
