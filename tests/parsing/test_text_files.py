import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from playground.cli.run import workspace
from playground.parsing.text_files import NotText, decode_text
from playground.service import teams
from playground.strategies.common.roles import presets
from playground.training import texts

RUSSIAN = "город,цена\nМосква,10\nКазань,20\n"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (RUSSIAN, "cp1251"),
        (RUSSIAN, "utf-16"),
        (RUSSIAN, "utf-16-le"),
        (RUSSIAN, "utf-8-sig"),
        ("城市,价格\n北京,10\n上海,20\n", "gb18030"),
        ("名前,値段\n東京,10\nりんご,3\n", "cp932"),
        ("miasto,cena\nŁódź,10\nKraków,3\n", "cp1250"),
        ("The fee is £30 a night for a yacht, and £5 for a dinghy.", "cp1252"),
        ("offer,count\n5 € off,2\n", "utf-8"),
        ("a,b\n" * 60_000 + "5 €,2\n", "utf-8"),
        ('<meta charset="iso-8859-1"><p>5 €', "utf-8"),
        ("\x1b[31mfailed\x1b[0m\n" * 9, "ascii"),
        ("", "ascii"),
    ],
    ids=lambda value: ascii(value[-12:]),
)
def test_text_is_the_same_in_any_encoding(text, encoding):
    assert decode_text(text.encode(encoding)) == text


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])))
def test_utf_8_is_never_taken_for_something_else(text):
    assert decode_text(text.encode()) == text


@pytest.mark.parametrize("data", [bytes(range(256)), b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", b"a\0\0\0\0bc"])
def test_binary_data_is_refused(data):
    with pytest.raises(NotText):
        decode_text(data)


def test_workspace_files_training_texts_and_teams_may_be_in_a_code_page(tmp_path):
    (path := tmp_path / "prices.csv").write_bytes(data := RUSSIAN.encode("cp1251"))
    assert workspace([path]) == {"prices.csv": RUSSIAN}
    assert texts.decoded(data) == RUSSIAN
    team = next(iter(presets().values())).model_dump(mode="json") | {"name": "Команда для проверки ответов"}
    saved = json.dumps(team, ensure_ascii=False).encode("cp1251")
    assert teams.read_file("team.json", saved).name == team["name"]
