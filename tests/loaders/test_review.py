"""Tables whose plain reading would give a wrong figure: stray words, totals, odd headers and ambiguity."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.errors import UsageError
from playground.loaders.review import Review, parse_answers
from playground.loaders.tables import read_tables
from tests.loaders.support import query, schema, workbook

SALES = "item,amount\nrope,10\nsail,20\noar,5\n"


def read(text, *answers):
    review = Review(parse_answers(answers))
    return read_tables("sales.csv", text.encode(), review), " ".join(review.notes)


def values(label, *cells, answers=()):
    text = f"n;{label}\n" + "".join(f"r{n};{cell}\n" for n, cell in enumerate(cells))
    return [row[1] for row in query(read(text, *answers)[0])]


@pytest.mark.parametrize("word", ["TBD", "?", "n/a", "ask us", "<5", "10-20", "12kg", "1O0", "sold out"])
def test_a_word_among_numbers_leaves_the_column_numeric_and_is_reported(word):
    database, notes = read(f"item,price\na,9\nb,100\nc,{word}\nd,25\n")
    assert query(database, "SELECT price FROM sales WHERE price > 20") == [(100,), (25,)]
    assert f'"{word}" in line 4' in notes


def test_words_among_numbers_or_dates_are_kept_beside_them():
    database, notes = read("fee,due\n9,15 Jan 2024\nfree,on delivery\n25,3 Feb 2024\n")
    assert schema(database) == "sales(fee INTEGER, fee_text TEXT, due TEXT, due_text TEXT)"
    assert query(database)[:2] == [(9, None, "2024-01-15", None), (None, "free", None, "on delivery")]
    assert "Not a date" in notes and "fee_text" in notes


@pytest.mark.parametrize(
    ("label", "cells", "expected"),
    [
        ("version", ["3.9", "3.10"], None),
        ("appVersion", ["1.1", "1.10", "2"], None),
        ("Section", ["1.1", "1.2"], None),
        ("agent", ["007", "12", "99"], None),
        ("seat", ["101", "102", "12A", "103"], None),
        ("phone", ["555 123 456", "555 987 654"], None),
        ("order_id", ["1e5", "2"], None),
        ("title", ["1984", "2001", "Dune"], None),
        ("remark", ["fine", "late", "5"], None),
        ("town", ["New\xa0York"], ["New York"]),
        ("stay", ["1 day", "20 days"], [1, 20]),
        ("id", ["1", "2", "3"], [1, 2, 3]),
        ("order id", ["1001.0", "1002.0"], [1001, 1002]),
        ("version no", ["1.0", "2.0"], None),
        ("amount due", ["45306", "45307"], [45306, 45307]),
        ("hour", ["08", "09", "10"], [8, 9, 10]),
        ("price", ["3.9", "3.10"], [3.9, 3.1]),
        ("mass", ["9 kg", "100 kg", "TBD"], [9, 100, None]),
        ("cost", ["USD 9", "USD 100.50"], [9.0, 100.5]),
        ("cost", ["$1,250", "$900"], [1250, 900]),
        ("sales", ["1.2M", "500k"], [1_200_000, 500_000]),
        ("born", ["1/15/55", "3/20/01", "4/30/30"], ["1955-01-15", "2001-03-20", "1930-04-30"]),
        ("day", ["1/15/65", "3/20/99"], ["1965-01-15", "1999-03-20"]),
        ("expires", ["1/15/55"], ["2055-01-15"]),
        ("Order date", ["45306", "45307"], ["2024-01-15", "2024-01-16"]),
    ],
)
def test_a_column_keeps_its_meaning(label, cells, expected):
    assert repr(values(label, *cells)) == repr(expected or cells)


def test_numbers_that_may_be_excel_s_dates_are_a_question():
    with pytest.raises(UsageError, match=r"--assume shipped\.serials=dates"):
        values("shipped", "45306", "45307")
    assert values("shipped", "45306", answers=["serials=dates"]) == ["2024-01-15"]
    assert values("shipped", "45306", answers=["serials=numbers"]) == [45306]


def test_a_truth_value_matches_in_any_case():
    database, _ = read("item,paid\na,TRUE\nb,True\nc,false\n")
    assert query(database, "SELECT paid FROM sales WHERE paid = 'true'") == [("TRUE",), ("True",)]


def test_a_column_in_two_units_is_reported():
    database, notes = read("item,mass\na,900 g\nb,2 kg\n")
    assert schema(database) == "sales(item TEXT, mass TEXT)" and "units differ" in notes


@pytest.mark.parametrize(
    ("cells", "answer", "expected"),
    [
        (["01/01/2024", "01/02/2024"], "dates=day-first", ["2024-01-01", "2024-02-01"]),
        (["01/01/2024", "02/01/2024"], "dates=month-first", ["2024-01-01", "2024-02-01"]),
        (["1/2/10", "1/3/11"], "dates=text", ["1/2/10", "1/3/11"]),
        (["1.250", "2.500"], "decimal=point", [1.25, 2.5]),
        (["1.250", "2.500"], "decimal=comma", [1250, 2500]),
        (["3.9", "3.10"], "python.versions=text", ["3.9", "3.10"]),
    ],
)
def test_an_ambiguous_column_is_a_question_that_can_be_answered(cells, answer, expected):
    with pytest.raises(UsageError, match=f"line .*--assume {answer} "):
        values("python", *cells)
    assert values("python", *cells, answers=[answer]) == expected


@pytest.mark.parametrize(
    "text",
    [
        SALES + "Total sales,35\n",
        SALES + "Total,35\nSource: the harbour office\n",
        SALES + "TOTAL:,35\n\nSource: census, 2024\nFigures are provisional\n",
        SALES + "* Prices include tax\n",
        SALES + "Grand total,35\nAverage,11.67\nMax,20\n",
        SALES + "Mean,11.7\n",
        SALES + ",35\n",
        SALES + "Итого,35\n",
        SALES + "All items,35\n",
        SALES + "Total (rounded),36\n",
        SALES.replace("rope", "Total,35\nrope"),
        SALES.replace("oar,5", "Subtotal,30\noar,5\nSubtotal,5\nTotal,35"),
        SALES.replace("oar", "item,amount\noar"),
        f"Here is the table:\n```csv\n{SALES}```\nAsk if you need more.",
        f"~~~\r\n{SALES}~~~",
        f"```csv\n{SALES}",
        "| item | amount |\n|---|--:|\n| rope | 10 |\n| sail | 20 |\n| oar | 5 |\n",
    ],
)
def test_rows_that_are_no_data_are_left_out(text):
    assert query(read(text)[0]) == [("rope", 10), ("sail", 20), ("oar", 5)]


def test_a_name_with_a_sum_by_chance_is_not_dropped_unasked():
    with pytest.raises(UsageError, match="All Saints"):
        read("school,classes\nAll Saints,30\nBrill,10\nYork,20\n")


def test_a_total_is_found_beside_other_figures_and_is_reported():
    database, notes = read('year,sales,margin\n2021,"1,040.4",5%\n2022,190.3,7%\nTotal,"1,200",6%\n')
    assert query(database) == [(2021, 1040.4, 5), (2022, 190.3, 7)]
    assert "Left out as totals: line 4" in notes


@pytest.mark.parametrize(
    "text", [SALES + "Total,50\n", SALES + "Yhteensä,35\n", SALES + ",36\n", "amount\n10\n20\n5\n35\n"]
)
def test_a_row_that_may_be_a_total_is_a_question(text):
    with pytest.raises(UsageError, match=r"line 5.*--assume totals=skip"):
        read(text)
    assert [len(query(read(text, f"totals={answer}")[0])) for answer in ("skip", "keep")] == [3, 4]


@pytest.mark.parametrize(
    "text",
    [
        "id,name\n1,Al\n2,Bo\n3,Cy\n",
        "item,amount\na,10\nb,20\nc,30\n",
        "firm,stations\nEsso,900\nShell,1900\nTotal,1100\n",
        "film,year,gross\nAlien,1979,104\nTotal Recall,1990,261\nHeat,1995,187\n",
        "name,age\nAl,30\nBo,40\nMax,40\n",
        "entry,level\nNote: disk full,2\nNote: disk empty,1\nNote: done\n",
        'name,code\na,"```py\nx = 1\n```"\nb,"y\n```\nz\n```\n"\nc,w\n',
    ],
)
def test_rows_that_only_look_like_totals_or_footnotes_are_kept(text):
    database, notes = read(text)
    assert len(query(database)) == 3 and not notes


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.lists(st.integers(1, 10**6), min_size=2, max_size=4), min_size=1, max_size=4))
def test_subtotals_and_totals_never_change_a_sum(groups):
    lines = [line for group in groups for line in [*(f"part,{n}" for n in group), f"Subtotal,{sum(group)}"]]
    total = sum(map(sum, groups))
    database, _ = read("\n".join(["item,amount", *lines, f"Total,{total}"]))
    assert query(database, "SELECT sum(amount) FROM sales") == [(total,)]


@pytest.mark.parametrize(
    ("text", "names", "rows"),
    [
        ("size,100,200\nsmall,150,250\nlarge,170,300\n", "size _100 _200", 2),
        ("Widget,100,200\nbolt,1.5,2.5\nnut,3.5,4\n", "widget _100 _200", 2),
        (",1,2\na,5,6\nb,7,8\n", "column_1 _1 _2", 2),
        ("Peru,2001\nChile,1999\n", "column_1 column_2", 2),
        ("Peru,5,6\nChile,TBD,8\nCuba,9,7\n", "column_1 column_2 column_3", 3),
    ],
)
def test_a_first_row_of_values_is_a_header_only_if_it_looks_like_one(text, names, rows):
    database, notes = read(text)
    assert query(database, "SELECT group_concat(name, ' ') FROM pragma_table_info('sales')") == [(names,)]
    assert len(query(database)) == rows and "line 1" in notes


@pytest.mark.parametrize(
    "text",
    [
        "Bolt,100,200\nNut,153,251\nPin,170,305\n",
        "threads,1,2,4\nsort,5,3,2\nscan,2,2,1\n",
        "100,200,300\n1,2,7\n4,5,6\n",
        "Al,Leeds\nBo,York\nCy,Leeds\n",
    ],
)
def test_a_first_row_that_may_be_either_is_a_question(text):
    with pytest.raises(UsageError, match="--assume header=yes"):
        read(text)
    assert [len(query(read(text, f"header={answer}")[0])) for answer in ("yes", "no")] == [2, 3]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (f"```csv\n{SALES}```\n```csv\n{SALES}```\n", "line 7 has a Markdown code fence"),
        ('```json\n[{"a": 1, "b": 2}]\n```', "it holds JSON"),
    ],
)
def test_a_fence_that_holds_no_single_table_is_refused_by_name(text, cause):
    with pytest.raises(UsageError, match=cause):
        read(text)


def test_a_merged_label_fills_its_rows_and_a_merged_amount_counts_once():
    def merge(book):
        book["Sales"].merge_cells("A2:A3")
        book["Sales"].merge_cells("C2:C3")

    rows = [["region", "sold", "rent"], ["North", 1, 50], [None, 2], ["South", 4, 70]]
    database = read_tables("b.xlsx", workbook(merge, Sales=rows))
    assert query(database) == [("North", 1, 50), ("North", 2, None), ("South", 4, 70)]


def test_each_sheet_has_its_own_questions():
    data = workbook(A=[["day"], ["01/02/2024"]], B=[["day"], ["01/02/2024"]])
    review = Review({"a.dates": "day-first", "b.dates": "month-first"})
    assert query(read_tables("b.xlsx", data, review), "SELECT * FROM a, b") == [("2024-02-01", "2024-01-02")]


@pytest.mark.parametrize(("pair", "cause"), [("day=first", "no question named"), ("dates=dmy", "day-first")])
def test_an_unknown_answer_is_refused(pair, cause):
    with pytest.raises(UsageError, match=cause):
        parse_answers([pair])
