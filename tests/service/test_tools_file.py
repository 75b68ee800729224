"""A tools file's state belongs to one run, and goes with that run into its forks."""

import gc
import re
import sys
import textwrap

import pytest

from playground import RunSpec
from playground.errors import UsageError
from playground.service import tools_file
from playground.service.registry import STRATEGIES, TOOLS
from storage import secrets
from storage.records import encode
from tests.support import Script, calls, in_turn, results, steps_of

HELPERS = {
    "ledger_of_tests.py": "ROWS = []",
    "shop_of_tests/__init__.py": "from . import stock",
    "shop_of_tests/stock.py": "from ledger_of_tests import ROWS",
}
COUNTERS = {
    "a global": "n = 0\ndef tick():\n    global n\n    n += 1\n    return n",
    "a default": "def tick(): return _add()\ndef _add(seen=[]): return seen.append(1) or len(seen)",
    "a class": "class C:\n    n = 0\ndef tick():\n    C.n += 1\n    return C.n",
    "a closure": """
        from playground import add_tool
        def _make():
            n = 0
            def tick():
                nonlocal n
                n += 1
                return n
            return tick
        tick = add_tool(_make())""",
    "a module beside it": "import ledger_of_tests as l\ndef tick(): return l.ROWS.append(1) or len(l.ROWS)",
    "a package imported late": """
        def tick():
            import shop_of_tests.stock
            from ledger_of_tests import ROWS
            shop_of_tests.stock.ROWS.append(1)
            return len(ROWS)""",
    "objects": """
        from __future__ import annotations
        import collections, dataclasses, datetime, decimal, enum, itertools, threading
        import pydantic

        class Kind(enum.Enum):
            NEW = 1
        class Line(pydantic.BaseModel):
            id: int
            kind: Kind = Kind.NEW
        Pair = collections.namedtuple("Pair", "a b")
        @dataclasses.dataclass(frozen=True, slots=True)
        class Order:
            line: Line
            more: object
        IDS, LOCK, client = itertools.count(1), threading.Lock(), None
        DB = {"orders": collections.defaultdict(list), "sold": collections.Counter(), "seen": set()}
        ORDERS = DB["orders"]

        def tick(kind: Kind = Kind.NEW):
            global client
            with LOCK:
                client = client or threading.Event()
                more = Pair(decimal.Decimal("1.10"), datetime.date(2024, 2, 29))
                ORDERS[kind, 1].append(Order(Line(id=next(IDS)), more))
                DB["sold"]["a"] += 1
                DB["seen"].add(str(DB["sold"]["a"]))
            made = DB["orders"][Kind.NEW, 1]
            assert made[0].line.kind is kind and made[0].more.a * 2 == decimal.Decimal("2.2")
            assert len(made) == DB["sold"]["a"] == len(DB["seen"])
            return made[-1].line.id""",
}
TICK = calls(("tick", {}))
SETTINGS = {"strategy": "function-calling", "tools": ["tick"]}


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))

    def load(source, name="mine.py"):
        for path, text in (HELPERS | {name: textwrap.dedent(source)}).items():
            (tmp_path / path).parent.mkdir(exist_ok=True)
            (tmp_path / path).write_text(text)
        return tools_file.add_tools_file(tmp_path / name)

    return load


def ticking(times):
    return Script(in_turn(*[TICK] * times, "Done."))


def counts(playground, run_id):
    ended = playground.wait(run_id, 60)
    assert ended.status == "finished", ended.error
    return [step.output.content for step in steps_of(playground.store.trace(run_id), "tool")]


@pytest.mark.parametrize("source", COUNTERS.values(), ids=COUNTERS)
def test_each_run_starts_afresh_and_a_fork_carries_on_from_its_cut(playground, load, source):
    load(source)
    started = [playground.start(RunSpec(task="Count.", **SETTINGS), model=ticking(3)) for _ in range(3)]
    assert [counts(playground, run_id) for run_id in started] == [["1", "2", "3"]] * 3
    load(source)  # As another process would.
    last_call = steps_of(playground.store.trace(started[0]), "tool")[-1]
    fork = playground.fork(started[0], last_call.number, model=ticking(4))
    assert counts(playground, fork) == ["1", "2", "3", "4"]


def test_a_resumption_has_the_state_and_repeats_no_call(playground, load, run, replay, tmp_path):
    log = tmp_path / "log"
    load(
        f"KEY, N = 'constant', []\ndef tick():\n    print(1, file=open({str(log)!r}, 'a'), flush=True)\n"
        "    return N.append(1) or len(N)"
    )
    stopped = run(ticking(3), limits={"model_calls": 2}, **SETTINGS)
    assert steps_of(stopped, "tool")[0].detail.changes == {"variable:mine.py:mine:N": '["list", [1]]'}
    resumed = playground.resume(stopped.run.id, model=ticking(3))
    assert counts(playground, resumed) == ["1", "2", "3"] and log.read_text().split() == ["1"] * 3
    assert replay(playground.store.trace(resumed)).run.status == "finished"


def test_parallel_calls_share_the_runs_copy_and_isolated_attempts_do_not(playground, load, run):
    load(
        COUNTERS["a module beside it"]
        + textwrap.dedent("""
        from playground import ToolCall, add_strategy

        @add_strategy
        async def _attempts(ctx, task):
            async def tick(ctx):
                return (await ctx.call(ctx.conversation("", task), [ToolCall("tick", "{}")]))[0]

            first = await tick(ctx)
            tried = await ctx.map(lambda ctx, _: ctx.span("try", tick, state=ctx.state), range(2))
            return " ".join([first, *tried, await tick(ctx)])
    """)
    )
    model = Script(in_turn(calls(*[("tick", {})] * 3), TICK, "Done."))
    run(model, **SETTINGS)
    assert results(model.requests[-1])[-1].startswith("4") and "-attempts" in STRATEGIES
    assert run(ticking(0), strategy="-attempts", tools=["tick"]).run.answer == "1 2 2 2"


@pytest.mark.parametrize(
    "source",
    [
        "import sqlite3\nS = sqlite3.connect(':memory:', check_same_thread=False)\n"
        "S.execute('create table t(a)')\ndef tick(): return S.execute('insert into t values (1)').lastrowid",
        "import numpy\nS = numpy.zeros(3)\ndef tick():\n    S[0] += 1\n    return int(S[0])",
        "S = []\ndef tick(): return S.append(object()) or len(S)",
        "S = []\ndef tick(): return S.append('x' * 10**6) or len(S)",
    ],
)
def test_state_that_cannot_be_carried_ends_a_fork_by_name(playground, load, run, source):
    load(source)
    parent = run(ticking(2), **SETTINGS)
    assert counts(playground, parent.run.id) == ["1", "2"]
    fork = playground.fork(parent.run.id, steps_of(parent, "tool")[-1].number, model=ticking(2))
    assert "changed S in mine.py" in playground.wait(fork, 60).error


def test_a_follow_up_has_the_state_and_its_parent_keeps_its_own(playground, load, run):
    load(COUNTERS["a global"])
    parent = run(ticking(2), **SETTINGS)
    for _ in range(2):
        model = Script(lambda request: TICK if request.messages[-1].role == "user" else "Done.")
        assert counts(playground, playground.follow_up(parent.run.id, "More.", model=model)) == [
            "1",
            "2",
            "3",
        ]


@pytest.mark.parametrize("same_process", [True, False])
def test_credentials_in_variables_are_neither_stored_nor_replaced_by_a_marker(
    playground, load, run, monkeypatch, same_process
):
    load("""
        TOKEN, CONFIG = None, {"password": "h7Rq2Lp9Xw4Tn6Bk", "calls": 0}
        def tick():
            global TOKEN
            TOKEN = TOKEN or "m3Vz8Kd1Qs5Jy7Gf"
            CONFIG["calls"] += 1
            return [CONFIG["calls"], TOKEN[:2], CONFIG["password"][:2]]""")
    parent = run(ticking(2), **SETTINGS)
    assert not re.search("h7Rq2|m3Vz8", encode(parent))
    if not same_process:
        monkeypatch.setattr(secrets._registry, "aliases", {})
    fork = playground.fork(parent.run.id, steps_of(parent, "tool")[-1].number, model=ticking(2))
    assert counts(playground, fork)[-1] == '[2, "m3", "h7"]'


def test_a_runs_copy_is_freed_and_leaves_the_registry_alone(load, run):
    load(COUNTERS["a closure"])
    registered, copies = TOOLS["tick"], set(sys.modules)
    run(ticking(1), **SETTINGS)
    made = {name for name in set(sys.modules) - copies if name.startswith("playground_tools_")}
    run(ticking(1), **SETTINGS)
    gc.collect()
    assert TOOLS["tick"] is registered and not made & set(sys.modules)


def test_a_file_that_exits_or_repeats_a_name_is_explained(load, run):
    with pytest.raises(UsageError, match="SystemExit"):
        load("raise SystemExit")
    load("import sys\ndef tick(): sys.exit(3)")
    assert "exit(3)" in steps_of(run(ticking(1), **SETTINGS), "tool")[0].error
    with pytest.raises(UsageError, match=r"Both .*mine\.py and .*other\.py define the tool tick"):
        load("def tick(): ...", "other.py")
