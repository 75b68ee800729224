import asyncio
import json
import re
import threading
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from playground.config import ASSETS
from playground.errors import ToolError
from playground.runtime.tool import Tool
from playground.service.registry import TOOLS
from playground.tools import python, sql, task_search
from playground.tools.calculator import calculator


def use(tool, *values):
    tool = TOOLS[tool] if isinstance(tool, str) else tool
    return asyncio.run(tool.run(None, json.dumps(dict(zip(tool.parameters, values, strict=False)))))


@pytest.mark.parametrize(
    ("expression", "result"),
    [
        ("12*7+3", "87"),
        ("8,982,000 - 2,161,000", "6821000"),
        ("0.1 + 0.2", "0.3"),
        ("2^10", "1024"),
        ("8/2", "4"),
        ("3 × 4 ÷ 2 − 1 =", "5"),
        ("6 x 7", "42"),
        ("15% of 200", "30"),
        ("7 % 4", "3"),
        ("max(1,234)", "234"),
        ("round(1,234.56, 1)", "1234.6"),
        ("round(100,000/3)", "33333"),
        ("round(2.567,2)", "2.57"),
        ("sqrt(16) + $2", "6"),
        ("2**100", str(2**100)),
        (5, "5"),
        ("200 - 10%", "180"),
        ("$1,200 + 7.5 %", "1290"),
        ("200 - 10% - 10% + 3", "165"),
        ("(40 + 40) + (20 percent + 5%)", "100"),
        ("200 - 10% of 50", "195"),
        ("200 / 10% of 50", "40"),
        ("200 - 200 * 10%", "180"),
        ("100% - 10%", "0.9"),
        ("1000 * (1 + 5%)^2", "1102.5"),
        ("15% x 200", "30"),
        ("7 % -4", "-1"),
        ("max(1,000, 950)", "1000"),
        ("max(1,200, 5,000)", "5000"),
        ("max(100,200,300)", "300"),
        ("min(3,1,2,9,8,7,6,5,4,10,11)", "1"),
        ("pow(1,200, 2)", "1440000"),
        ("log(1,024, 2)", "10"),
        ("1,25,000 / 5", "25000"),
        ("0.1 + 0.2 - 0.3", "0"),
        ("1000000.1 - 1000000", "0.1"),
        ("floor(4.35 * 100) + floor(log(1000, 10))", "438"),
        ("0.3 // 0.1", "3"),
        ("round(2.675, 2)", "2.68"),
        ("round(-2.5)", "-3"),
        ("round(1250, -2)", "1300"),
        ("123456789012345678 / 2", "61728394506172839"),
        ("6.02e23 * 2", "1.204e+24"),
        ("round(1.0001 ** 10000, 4)", "2.7181"),
        ("2 ** -2", "0.25"),
    ],
)
def test_the_calculator_reads_arithmetic_as_it_is_written(expression, result):
    assert use("calculator", expression) == result


@pytest.mark.parametrize(
    ("expression", "cause"),
    [
        ("9**9**9", "too large"),
        ("max(8,982,000,2,161,000)", "ambiguous"),
        ("1e308*10", "too large"),
        ("factorial(10**9)", "too large"),
        ("1/0", "zero"),
        ("__import__('os')", "not a number"),
        ("'a'*9", "not a number"),
        ("(-8)**0.5", "real"),
        ("2 +", "not an arith"),
        ("1+" * 2000, "longer than"),
        ("sqrt(-1)", "Cannot"),
        ("3,5 + 1", "not a number"),
        ("max(1,200, 950)", "commas are ambiguous"),
        ("min(1,200,950)", "commas are ambiguous"),
        ("max(1,25,000, 5)", "commas are ambiguous"),
        ("log(2,500)", "commas are ambiguous"),
        ("0,500 * 2", "commas are ambiguous"),
        ("max(" + "100," * 400 + "1)", "commas are ambiguous"),
        ("15% 200", "% is ambiguous"),
        ("0.5 ** 100000", "too small"),
        ("1e999999999", "too large"),
    ],
)
def test_the_calculator_refuses_by_cause(expression, cause):
    with pytest.raises(ToolError, match=cause):
        use("calculator", expression)


@given(
    st.lists(st.sampled_from([*"0129.,+-*/%^() e", "**", "round(", "pow(", "sqrt(", "999"]), max_size=14).map(
        "".join
    )
)
def test_any_expression_gives_a_number_or_a_readable_error(expression):
    try:
        assert re.fullmatch(r"-?[\d.]+(e[-+]\d+)?", calculator(expression))
    except ToolError as error:
        assert str(error)


@given(st.integers(1, 10**9), st.integers(0, 10**4))
def test_a_percentage_is_taken_of_what_it_is_added_to(cents, basis_points):
    amount, rate = Decimal(cents) / 100, Decimal(basis_points) / 100
    assert Decimal(calculator(f"{amount:,} - {rate}%")) == amount - amount * rate / 100


def test_search_ranks_each_passage_first_for_its_own_words():
    for file in sorted((ASSETS / "documents").glob("*.md"))[:8]:
        passage = " ".join(file.read_text(encoding="utf-8").strip().split("\n\n")[1].split())
        assert passage in use("search", passage, 1)


@given(st.text())
def test_search_takes_any_text_as_words(query):
    assert use("search", f'{query} AND "NEAR( *')


def test_search_says_when_it_finds_nothing():
    assert "Nothing" in use("search", "xylophonic")


@pytest.mark.parametrize(
    ("query", "title"), [("東京の天気", "A"), ("雨", "B"), ("The Who", "C"), ("서울", "D")]
)
def test_search_finds_words_without_spaces_and_names_made_of_common_words(query, title):
    texts = ("明日の東京の天気は晴れ。", "大阪の天気は雨。", "The Who played.", "서울은 크다.")
    assert task_search.search(query, tuple(zip("ABCD", texts, strict=True)), 1).startswith(f"[{title}]")


def test_python_returns_what_is_printed_and_the_last_value():
    assert use("python", "print(sum(range(5)))\n2 ** 5") == "10\n32"
    assert use("python", "```python\nprint('fenced')\n```") == "fenced"
    assert use("python", r"x = 1\nprint(x)") == "1"
    assert use("python", r"print('a\nb')") == "a\nb"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("while True: pass", "Timeout"),
        ("import time\ntime.sleep(60)\nprint('done')", "time limit of 0.5 seconds"),
        ("import time\nwhile True: time.sleep(0.1)", "time limit"),
        ("import time\ntime.sleep(0.45)\nwhile True: pass", "time limit"),
        ("import asyncio\nawait asyncio.sleep(60)", "time limit"),
        ("x = 'a' * 10**10", "Memory"),
        ("def f(:", "SyntaxError"),
        ("import socket", "socket"),
        ("print('before')\n1/0", "(?s)ZeroDivision.*before"),
        ("while True: print('a' * 9999)", "Memory"),
    ],
)
def test_python_turns_trouble_into_an_error(monkeypatch, code, cause):
    monkeypatch.setattr(python, "SECONDS", 0.5)
    with pytest.raises(ToolError, match=cause):
        use("python", code)


def test_python_cannot_read_a_file(tmp_path):
    (tmp_path / "private").write_text("hidden")
    with pytest.raises(ToolError) as error:
        use("python", f"print(open({str(tmp_path / 'private')!r}).read())")
    assert "hidden" not in str(error.value)


def test_sql_answers_a_query():
    assert (
        use("sql", "SELECT name, price FROM products ORDER BY price DESC LIMIT 1;")
        == "name | price\nsextant | 615"
    )


@pytest.mark.parametrize(
    "query",
    [
        "DELETE FROM orders",
        "DROP TABLE orders",
        "ATTACH ':memory:' AS other",
        "PRAGMA query_only = 0",
        "VACUUM",
    ],
)
def test_sql_is_read_only(query):
    with pytest.raises(ToolError, match="read-only"):
        use("sql", query)


@pytest.mark.parametrize(
    ("query", "row"),
    [
        ("SELECT lower('МОСКВА'), upper('é'), upper(NULL)", "москва | É | NULL"),
        (
            "SELECT 'Ärger' LIKE 'ä%', 'a' LIKE '!%' ESCAPE '!', NULL LIKE 'a', 12 LIKE '1_'",
            "1 | 0 | NULL | 1",
        ),
        ("SELECT 'a | b', 'c' || char(10) || 'd' AS x", '"a | b" | "c\\nd"'),
        (
            """SELECT "price", '"it"' FROM "products" WHERE name = "sextant" OR name IN ("a", "b")""",
            '615 | "it"',
        ),
    ],
)
def test_sql_takes_any_letters_and_keeps_cells_apart(query, row):
    assert use("sql", query).splitlines()[1:] == [row]


def test_sql_does_not_take_a_misspelt_column_for_text():
    with pytest.raises(ToolError, match="no such column: cost"):
        use("sql", 'SELECT sum("cost") FROM products')


def test_sql_is_limited_in_time_rows_and_size(monkeypatch):
    endless = "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT {} FROM n"
    assert use("sql", endless.format("i")).endswith("50\n[only the first 50 rows are shown]")
    with pytest.raises(ToolError, match="too big"):
        use("sql", "SELECT zeroblob(1000000000)")
    monkeypatch.setattr(sql, "SECONDS", 0.05)
    with pytest.raises(ToolError, match="took longer"):
        use("sql", endless.format("count(*)"))


def test_a_tools_schema_and_validation_come_from_its_signature():
    def book(json: str, seats: int = 1) -> dict:
        """Books seats.

        At most four."""
        return {"for": json, "seats": seats}

    tool = Tool(book)
    assert (tool.summary, tool.schema.parameters["required"]) == ("Books seats.", ["json"])
    assert tool.schema.parameters["properties"]["seats"] == {"type": "integer", "default": 1}
    assert use(tool, "me", "2") == '{"for": "me", "seats": 2}'
    with pytest.raises(ToolError, match="'seats' should be a valid integer"):
        use(tool, "me", "many")


def test_a_tools_generator_or_coroutine_is_run_to_its_result():
    assert use(Tool(lambda: (n for n in range(3)))) == "[0, 1, 2]"
    assert use(Tool(lambda: asyncio.sleep(0, "late"))) == "late"


def test_any_tool_is_limited_in_time_and_output_and_its_crash_is_an_error():
    release = threading.Event()
    with pytest.raises(ToolError, match=r"longer than 0\.05 seconds"):
        use(Tool(lambda: release.wait(), seconds=0.05))
    release.set()
    assert use(Tool(lambda: "x" * 1010, characters=10)) == "xxxxxxxxxx\n[cut: 1,000 more characters]"
    with pytest.raises(ToolError, match="IndexError"):
        use(Tool(lambda: [][0]))
