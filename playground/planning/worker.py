"""The process in which jupyddl searches for a plan. It is apart so that it can be measured and killed."""

from collections.abc import Iterator
from typing import Any

from playground.jobs.worker_pipe import attach

SHORTENING_SECONDS = 3


def search(domain: str, problem: str) -> Iterator[dict[str, Any]]:
    """Yields a `plan` and then perhaps a shorter one, or else the `facts` and `actions` within reach."""
    from jupyddl import ground, parse, solve_task

    try:
        task = ground(parse(domain), parse(problem))
    except ValueError:  # The goal contradicts itself. Faults of the input are of another class.
        yield {"facts": None, "actions": []}
        return
    # jupyddl keeps "(not f)" as a fact beside f, and leaves both true if an action adds and deletes f.
    ids = {name: id for id, name in enumerate(task.facts)}
    negations = {id: ids[f"(not {name})"] for name, id in ids.items() if f"(not {name})" in ids}
    task.close = lambda state: state - {negations[id] for id in state if id in negations}

    def calls(result: Any) -> list[list[str]]:
        return [_call(operator) for operator in task.visible_plan(result.plan)]

    if not (quick := solve_task(task, "gbfs", "hff")).solved:
        yield _within_reach(task)
        return
    yield {"plan": calls(quick)}
    short = solve_task(task, "astar", "hff", time_limit=SHORTENING_SECONDS)
    if short.solved and short.cost < quick.cost:
        yield {"plan": calls(short)}


def _call(operator: Any) -> list[str]:
    name, _, objects = operator.base_name.removesuffix(")").partition("(")
    return [name, *filter(None, objects.split(","))]


def _within_reach(task: Any) -> dict[str, list[str]]:
    """Finds what could be made true and be done if no action undid anything. The rest is impossible."""
    reached, size, relaxed = set(task.init), -1, task.relaxed_operators()
    while len(reached) > size:
        size = len(reached)
        for needs, adds, _ in relaxed:
            if needs <= reached:
                reached |= adds
    actions = {_call(operator)[0] for operator in task.operators if operator.precond <= reached}
    return {"facts": [task.facts[id] for id in reached], "actions": list(actions)}


def main() -> None:
    send, requests = attach()
    try:
        for found in search(**requests.get()):
            send(**found)
    except Exception as error:
        send(error=str(error) or type(error).__name__)
    else:
        send(done=True)


if __name__ == "__main__":
    main()
