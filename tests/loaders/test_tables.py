import csv
import io
import sqlite3
from contextlib import closing
from datetime import date, datetime

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.errors import UsageError
from playground.loaders import databases, grids
from playground.loaders.databases import describe_database, unique_identifier
from playground.loaders.tables import MAX_BYTES, read_tables
from tests.loaders.support import query, schema, workbook

CLEAN = "Region,Code,Amount,Day\nNorth,007,1234.5,2024-01-15\nSouth,120,-8.25,2024-02-03\n"
GERMAN = "Region;Code;Amount;Day\nNorth;007;1.234,50;15.01.2024\nSouth;120;-8,25;03.02.2024\n"
quick = settings(max_examples=40)


def read(text):
    return read_tables("sales.csv", text.encode())


def as_csv(rows, delimiter=","):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows(rows)
    return out.getvalue()


def column(*cells):
    return [row[1] for row in query(read(as_csv([["name", "value"], *(["x", cell] for cell in cells)])))]


def sqlite_file(script):
    with closing(sqlite3.connect(":memory:")) as db:
        db.executescript(script)
        return db.serialize()


def test_amounts_compare_as_numbers_even_where_words_outnumber_them():
    database = read("item,fee\na,8\nb,on request\nc,300\nd,call us\ne,ask Ida\n")
    assert query(database, "SELECT item FROM sales WHERE fee > 40") == [("c",)]
    assert query(database, "SELECT fee_text FROM sales WHERE item = 'd'") == [("call us",)]
    assert schema(read("n,film\n1,1917\n2,300\n3,Alien\n4,Heat\n5,Up\n")).endswith("film TEXT)")


def test_the_description_gives_types_and_examples():
    assert describe_database(read(CLEAN)) == (
        "sales(region TEXT, code TEXT, amount REAL, day TEXT)\n"
        "  2 rows, such as ('North', '007', 1234.5, '2024-01-15'), ('South', '120', -8.25, '2024-02-03')"
    )


@pytest.mark.parametrize(
    "text",
    [
        GERMAN,
        "sep=;\r\n" + GERMAN,
        "Sales, all regions\nDraft, not final\n\n" + GERMAN,
        "Sales,,,\nExported:,2024-05-01,,\n,,,\n" + CLEAN,
        CLEAN.replace(",", "\t"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",\r\n\r\n"),
        "".join(f",{line}\n" for line in CLEAN.splitlines()),
        CLEAN.replace("1234.5", '"1,234.50"').replace("-8.25", "(8.25)").replace("007", '="007"'),
        CLEAN.replace("2024-01-15", "1/15/24").replace("2024-02-03", "2/3/24"),
        CLEAN.replace("2024-01-15", "15/01/2024").replace("2024-02-03", "03/02/2024"),
        CLEAN.replace("2024-01-15", '"Jan 15, 2024"').replace("2024-02-03", "3-Feb-24"),
        CLEAN + "Total,,1226.25,\n",
    ],
)
def test_a_table_saved_another_way_gives_the_same_database(text):
    assert read(text) == read(CLEAN)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_the_encoding_and_the_case_of_the_suffix_do_not_matter(encoding):
    text = GERMAN.replace("North", "Müller und Söhne in Köln").replace("South", "Bäckerei Weiß")
    assert read_tables("Sales.CSV", text.encode(encoding)) == read(text)


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1.234", "0.5"], [1.234, 0.5]),
        (["1.234", "1.234.567"], [1234, 1234567]),
        (["1 234,5", "n/a", ""], [1234.5, None, None]),
        (["007", "12"], ["007", "12"]),
        (["12", "about 5", "n/a", "7"], [12, None, None, 7]),
        (["9" * 19, "1"], ["9" * 19, "1"]),
        (["+4915112345678", "12E3"], ["+4915112345678", "12E3"]),
        (["$5", "5%"], ["$5", "5%"]),
        (["50%", "0.5"], ["50%", "0.5"]),
        (["1.2.10", "1.3.11"], ["1.2.10", "1.3.11"]),
        (["1/13/2024 2:05 PM", "1/2/2024"], ["2024-01-13 14:05:00", "2024-01-02 00:00:00"]),
        (["2024-01-02T03:04:05Z"], ["2024-01-02 03:04:05+00:00"]),
        (["2024-02-30"], ["2024-02-30"]),
    ],
)
def test_a_column_is_read_as_a_whole(cells, values):
    assert repr(column(*cells)) == repr(values)


def test_full_width_digits_and_a_typeset_minus_are_numbers():
    assert query(read("\ufeffa,b\n１２．５,−3\n")) == [(12.5, -3)]


def test_another_column_can_settle_the_decimal_mark():
    assert query(read("a;b\n1.234;0,5\n")) == [(1234, 0.5)]


def test_a_lone_column_keeps_its_decimal_commas():
    assert query(read("amount\n1,5\n2,25\n")) == [(1.5,), (2.25,)]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Order,order,,2024,Größe (cm)\na,b,c,d,e\n", "order_ order_2 column_3 _2024 größe_cm"),
        ("Price,Share %\n$5,10%\n", "price_dollars share_percent"),
        ("Item,Mass\n,kg\na,1\nb,2\n", "item mass_kg"),
        ("Item,Old,,New,\n,Q1,Q2,Q1,Q2\na,1,2,3,4\nb,5,6,7,8\n", "item old_q1 old_q2 new_q1 new_q2"),
        (",mass\n0,5\n1,6\n", "column_1 mass"),
        ("Land,2023,2024\nPeru,5,6\n", "land _2023 _2024"),
        ("Peru,5\nChile,6\n", "column_1 column_2"),
    ],
)
def test_columns_get_plain_names(text, expected):
    assert query(read(text), "SELECT group_concat(name, ' ') FROM pragma_table_info('sales')") == [
        (expected,)
    ]


def test_rows_that_only_look_like_headers_or_totals_are_kept():
    rows = query(read("firm,size\nEsso,unknown\nShell\nBP,2\nAral,3\nTotal,1\n"))
    assert rows == [("Esso", None), ("Shell", None), ("BP", 2), ("Aral", 3), ("Total", 1)]


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("t.csv", b"a;b\n\nx;1.234\n", r'"1.234" in line 3 could mean 1.234 or 1234. Choose'),
        ("t.csv", b"a,b\nx,01/02/2024\n", r'"01/02/2024" in line 2 could mean 2024-02-01 or 2024-01-02'),
        ("t.csv", b"a;b\nx;1,5\ny;2.5\n", r'"1,5" in line 2 and "2.5" in line 3'),
        ("t.csv", b"a,b\nx,1\nSmith, Jo,2\ny,3\n", "line 3 has more values"),
        ("t.csv", b'a,b\nx,"open\ny,2\n', "line 2 has a stray quote"),
        ("t.csv", b"a,b\n", "empty of data"),
        ("t.csv", b"", "empty"),
        ("t.csv", b"a," * 600, "more than 500 columns"),
        ("t.xls", b"x", "old Office format. Save it as .xlsx"),
        ("t.xlsx", b"a,b\n1,2\n", "not really a .xlsx"),
        ("t.db", b"a,b\n1,2\n", "not a SQLite database"),
        ("t.json", b"{}", "not supported"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_file_and_the_cause(name, data, message):
    with pytest.raises(UsageError, match=f"Cannot read {name}: .*{message}"):
        read_tables(name, data)


def test_limits_are_enforced(monkeypatch):
    with pytest.raises(UsageError, match="larger than 20 MB"):
        read_tables("t.csv", bytes(MAX_BYTES + 1))
    monkeypatch.setattr(grids, "MAX_CELLS", 11)
    with pytest.raises(UsageError, match="more than 11 cells"):
        read(CLEAN)


def test_a_workbook_gives_the_same_database_as_its_csv():
    def pad(book):
        book["Sales"]["B4"].number_format = "000"

    rows = [["Report"], [], ["Region", "Code", "Amount", "Day"]]
    rows += [["North", 7, 1234.5, date(2024, 1, 15)], ["South", "120", "-8,25", datetime(2024, 2, 3)]]
    assert read_tables("book.xlsx", workbook(pad, Sales=rows)) == read(CLEAN)


def test_each_filled_sheet_is_a_table_and_its_numbers_are_never_ambiguous():
    database = read_tables("b.xlsx", workbook(**{"A b": [["x"], [1.234]], "A-b": [["y"], [True]]}))
    assert query(database, "SELECT * FROM a_b, a_b_2") == [(1.234, "TRUE")]
    assert len(query(database, "SELECT * FROM sqlite_master")) == 2


def test_a_formula_gives_its_saved_value_or_is_refused():
    rows = [["a", "b"], [2, "=A2*3"]]
    assert query(read_tables("b.xlsx", workbook(xml=(b"<v></v>", b"<v>6</v>"), Sales=rows))) == [(2, 6)]
    with pytest.raises(UsageError, match='row 2 of sheet "Sales" has no saved value'):
        read_tables("b.xlsx", workbook(Sales=rows))


def test_a_wal_database_loads_with_plain_names_and_working_views(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.db")) as db:
        db.executescript("""
            PRAGMA journal_mode = WAL;
            CREATE TABLE "Order Lines"("Unit Price" REAL, "group" TEXT, unit_price BLOB);
            INSERT INTO "Order Lines" VALUES (2.5, 'a', x'00');
            CREATE VIEW dear AS SELECT "Unit Price" AS price FROM "Order Lines";
            CREATE VIEW stale AS SELECT * FROM gone;
            CREATE VIRTUAL TABLE notes USING fts5(body);
        """)
    database = read_tables("shop.db", (tmp_path / "shop.db").read_bytes())
    assert query(database, "SELECT * FROM dear") == [(2.5,)]
    assert describe_database(database).splitlines() == [
        "order_lines(unit_price_2 REAL, group_ TEXT, unit_price BLOB)",
        "  1 row, such as (2.5, 'a', <blob>)",
        "dear(price REAL)",
        "notes(body)",
    ]


def test_a_damaged_database_is_refused():
    data = sqlite_file("CREATE TABLE t(a); INSERT INTO t VALUES (zeroblob(20000))")
    for broken in (data[:9000], data[:4096] + bytes(4096) + data[8192:]):
        with pytest.raises(UsageError, match="damaged"):
            read_tables("t.db", broken)


def test_a_description_is_bounded():
    text = describe_database(
        sqlite_file("".join(f"CREATE TABLE table_{n}(first, second);" for n in range(100)))
    )
    assert len(text) <= databases.MAX_DESCRIPTION_CHARACTERS
    assert text.startswith("table_0(first, second)\n") and text.endswith("sqlite_master]")


@quick
@given(st.lists(st.text(max_size=8) | st.sampled_from(["select", "current_date", "Null", "sqlite x", "if"])))
def test_any_labels_become_distinct_names_that_need_no_quotes(labels):
    taken = set()
    for name in [unique_identifier(label, "data", taken) for label in labels]:
        database = sqlite_file(f"CREATE TABLE {name}({name}); INSERT INTO {name} VALUES (7)")
        assert query(database, f"SELECT {name} FROM {name}") == [(7,)]
    assert len(taken) == len(labels)


@quick
@given(
    st.lists(
        st.tuples(st.text('ab ,;"\n', max_size=6), st.integers(-(10**9), 10**9), st.dates(date(1900, 1, 1))),
        min_size=1,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from([",.", ".,", " ,", "'."]),
)
def test_values_survive_any_separator_and_number_style(records, delimiter, marks):
    rows = [(f"x{text}x", cents / 100, day) for text, cents, day in records]
    style = str.maketrans(",.", marks)
    spelled = [(text, f"{amount:,.2f}".translate(style), f"{day:%d.%m.%Y}") for text, amount, day in rows]
    database = read(as_csv([("name", "amount", "day"), *spelled], delimiter))
    assert query(database) == [(text, amount, str(day)) for text, amount, day in rows]


@settings(max_examples=100)
@given(st.text('a10,;."\n\t-/%e', max_size=30))
def test_any_text_gives_a_table_or_a_refusal_with_a_known_cause(text):
    try:
        assert schema(read(text)).startswith("sales(")
    except UsageError as error:
        assert error.__cause__ is None


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_a_file_whose_only_sign_is_a_euro_keeps_it(encoding):
    assert "5 € off" in describe_database(read_tables("a.csv", "offer,count\n5 € off,2\n".encode(encoding)))
