import io
import zipfile

import docx
import pptx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from hypothesis import given, settings
from hypothesis import strategies as st
from pptx.chart.data import CategoryChartData
from pptx.enum.chart import XL_CHART_TYPE
from pypdf import PdfWriter
from pypdf.generic import DictionaryObject, NameObject, StreamObject

from playground.errors import UsageError
from playground.loaders import passages
from playground.loaders.documents import MAX_BYTES, SUFFIXES, read_document
from playground.loaders.passages import Passage
from playground.loaders.review import Review
from playground.service import uploads

COMPOUND_FILE = bytes.fromhex("d0cf11e0a1b11ae1")


def saved(save):
    save(out := io.BytesIO())
    return out.getvalue()


def pdf(*pages, password=None, scanned=()):
    """The pages at the positions in `scanned` are covered by a picture."""

    def dictionary(**entries):
        return DictionaryObject({NameObject(f"/{key}"): value for key, value in entries.items()})

    writer = PdfWriter()
    font = dictionary(Subtype=NameObject("/Type1"), BaseFont=NameObject("/Helvetica"))
    for at, text in enumerate(pages):
        page = writer.add_blank_page(600, 800)
        page[NameObject("/Resources")] = dictionary(Font=dictionary(F=font))
        content = StreamObject()
        picture = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID x EI Q " * (at in scanned)
        content.set_data(f"{picture}BT /F 12 Tf 50 700 Td ({text}) Tj ET".encode())
        page.replace_contents(content)
    if password is not None:
        writer.encrypt(password, "owner", algorithm="AES-128")
    return saved(writer.write)


def test_markdown_is_placed_by_heading_and_keeps_code():
    text = "Intro\n\n# Guide\n## Fees\nUse **List<Fee>**.\n\n```\n# no heading\n```\n"
    assert read_document("A.MD", text.encode()) == [
        Passage("", "Intro"),
        Passage("Fees", "Guide\nFees\nUse List<Fee>.\n# no heading"),
    ]


def test_html_gives_its_visible_text_and_whole_rows():
    page = (
        "<style>p{}</style><nav><p>Home</nav><h2>Fees <i>&amp;</i> dues</h2><p>Pay<br>he<b>re</b>"
        "<script>x()</script><table><tr><td><p>Yacht</p><td>30<tr><td>Dinghy<td>5</table>End"
    )
    assert read_document("a.html", page.encode()) == [
        Passage("Fees & dues", "Fees & dues\nPay here\nYacht | 30\nDinghy | 5\nEnd")
    ]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_text_is_read_in_its_own_encoding(encoding):
    text = "Die Gebühr für größere Boote ist höher. Gäste zahlen im Büro."
    assert read_document("a.txt", f"{text}\r\n".encode(encoding)) == [Passage("", text)]


def test_long_text_is_split_at_sentence_ends():
    found = read_document("a.txt", b"The tide turns, and then it is slack. " * 60)
    assert len(found) == 3 and all(passage.text.endswith("slack.") for passage in found)


@pytest.mark.parametrize("password", [None, ""])
def test_a_passage_never_spans_pdf_pages(password):
    found = read_document("a.pdf", pdf("One.", "", "Three.", password=password))
    assert found == [Passage("page 1", "One."), Passage("page 3", "Three.")]


def test_word_gives_tables_tracked_insertions_and_footers_in_order():
    document = docx.Document()
    document.add_heading("Fees")
    paragraph = document.add_paragraph("Pay\t")._p
    paragraph.append(parse_xml(f"<w:del {nsdecls('w')}><w:r><w:delText>never</w:delText></w:r></w:del>"))
    paragraph.append(parse_xml(f"<w:ins {nsdecls('w')}><w:r><w:t>now</w:t></w:r></w:ins>"))
    for cell, text in zip(document.add_table(2, 2).rows[0].cells, ["Yacht", "30"], strict=True):
        cell.text = text
    document.add_paragraph("Thanks")
    document.sections[0].footer.paragraphs[0].text = "Draft"
    assert read_document("a.docx", saved(document.save)) == [
        Passage("Fees", "Fees\nPay now\nYacht | 30\nThanks"),
        Passage("footer", "Draft"),
    ]


def test_slides_give_groups_tables_and_notes():
    deck = pptx.Presentation()
    first, second = (deck.slides.add_slide(deck.slide_layouts[5]) for _ in range(2))
    first.shapes.title.text = "Fees"
    first.shapes.add_group_shape().shapes.add_textbox(0, 0, 9, 9).text = "Grouped"
    table = second.shapes.add_table(1, 2, 0, 0, 9, 9).table
    table.cell(0, 0).text, table.cell(0, 1).text = "Yacht", "30"
    second.notes_slide.notes_text_frame.text = "Smile"
    assert read_document("a.pptx", saved(deck.save)) == [
        Passage("slide 1", "Fees\nGrouped"),
        Passage("slide 2", "Yacht | 30\nSmile"),
    ]


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("a.pdf", lambda: pdf(""), "no text layer.*OCR"),
        ("a.pdf", lambda: pdf("Secret", password="key"), "encrypted.*password"),
        ("a.pdf", lambda: pdf("Cut short")[:200], "damaged"),
        ("a.docx", lambda: COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le"), "is encrypted. Save"),
        ("a.pptx", lambda: COMPOUND_FILE, "old Office format"),
        ("a.docx", lambda: b"Just text", "not really a .docx"),
        ("a.doc", lambda: b"x", "Save it as .docx"),
        ("a.png", lambda: b"x", "not supported.*.pdf"),
        ("a.txt", lambda: b"", "empty"),
        ("a.txt", lambda: b" \n", "empty"),
        ("a.txt", lambda: bytes(range(256)), "not text"),
        ("a.md", lambda: bytes(2_000_001), "over 2 MB"),
        ("a.txt", lambda: bytes(MAX_BYTES + 1), "larger than 20 MB"),
    ],
)
def test_a_refusal_names_the_file_and_the_cause(name, make, message):
    with pytest.raises(UsageError, match=f"Cannot read {name}: .*{message}"):
        read_document(name, make())


def test_limits_are_enforced(monkeypatch):
    monkeypatch.setattr(passages, "MAX_PAGES", 2)
    monkeypatch.setattr(passages, "MAX_PASSAGES", 2)
    monkeypatch.setattr("playground.loaders.review.MAX_UNPACKED_BYTES", 1_000_000)
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("word/document.xml", bytes(1_000_001))
    for name, data, message in [
        ("a.pdf", pdf("a", "b", "c"), "3 pages"),
        ("a.txt", b"word " * 500, "more than 2 passages"),
        ("a.docx", packed.getvalue(), "unpacks to more than 1 MB"),
    ]:
        with pytest.raises(UsageError, match=message):
            read_document(name, data)


@settings(max_examples=50)
@given(
    st.lists(st.tuples(st.sampled_from(["x", "ab ", "Go on. ", "はい。"]), st.integers(1, 900)), min_size=1)
)
def test_passages_keep_every_character_and_a_useful_size(runs):
    paragraphs = [piece * count for piece, count in runs]
    texts = [passage.text for passage in passages.make_passages(map(passages.Block, paragraphs))]
    assert "".join("".join(texts).split()) == "".join("".join(paragraphs).split())
    assert all(len(text) <= passages.MAX_LENGTH for text in texts)
    assert len(texts) == 1 or all(len(text) >= passages.MIN_LENGTH - 2 for text in texts)


@settings(max_examples=60)
@given(st.sampled_from(SUFFIXES), st.binary(max_size=40) | st.text("<>/!&#ph1 a\n|-").map(str.encode))
def test_any_bytes_give_passages_or_a_refusal(suffix, data):
    try:
        found = read_document(f"a{suffix}", data)
    except UsageError as error:
        assert f"a{suffix}" in str(error)
    else:
        assert found and all(passage.text.strip() for passage in found)


@pytest.mark.parametrize("password", [None, ""])
def test_the_pages_of_a_pdf_that_hold_no_text_are_named(playground, password):
    for name, pages in (("part.PDF", ["One.", "", "Three.", ""]), ("whole.pdf", ["One."])):
        list(uploads.upload(playground.store, "set", name, pdf(*pages, password=password)))
    part, whole = playground.store.uploads.all()
    assert part.about.startswith("No text on page 2, 4:") and not whole.about


@pytest.mark.parametrize(
    ("pages", "scanned"),
    [
        (["Scanned with CamScanner"], []),
        (["Scanned by the front desk", "Page 2 of 2"], [0, 1]),
        (["FAX 0123 456 P.001", "FAX 0123 456 P.002"], [0, 1]),
    ],
)
def test_a_scan_whose_only_text_is_a_stamp_is_refused(pages, scanned):
    with pytest.raises(UsageError, match=r"no text layer on page 1.*stamp.*OCR"):
        read_document("a.pdf", pdf(*pages, scanned=scanned))


def test_the_scanned_pages_of_a_pdf_are_named_whatever_is_stamped_on_them():
    recognised = "The harbour opens at dawn, and closes when the last boat is in. " * 3
    pages = ["Short.", "ACME-0002", "ACME-0003", "Received 3 May", recognised]
    found = read_document("a.pdf", pdf(*pages, scanned=[1, 2, 3, 4]), review := Review())
    assert [passage.place for passage in found] == ["page 1", "page 4", "page 5"]
    assert [note.partition(":")[0] for note in review.notes] == [
        "No text on page 2, 3",
        "A large picture and almost no text on page 4",
    ]


ROWS = [["Boat", "Fee", "Berth"], *([f"Boat number {n}", str(n * 7), f"Quay {n}"] for n in range(40))]


def filled(table, rows=ROWS):
    for row, texts in zip(table.rows, rows, strict=True):
        for cell, text in zip(row.cells, texts, strict=True):
            cell.text = text
    return table


def word_table():
    document = docx.Document()
    document.add_paragraph("The fees are as follows. " * 7)
    filled(document.add_table(len(ROWS), 3))
    document.add_paragraph("Pay at the office. " * 60)
    return saved(document.save)


def slide_table():
    deck = pptx.Presentation()
    filled(deck.slides.add_slide(deck.slide_layouts[6]).shapes.add_table(len(ROWS), 3, 0, 0, 99, 99).table)
    return saved(deck.save)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("a.docx", word_table),
        ("a.pptx", slide_table),
        ("a.html", lambda: ("<table>" + "".join("<tr><td>" + "<td>".join(row) for row in ROWS)).encode()),
        ("a.md", lambda: "\n".join(map("|".join, [ROWS[0], ["-", "-", "-"], *ROWS[1:]])).encode()),
    ],
)
def test_each_passage_of_a_table_has_its_header_once(name, make):
    texts = [passage.text for passage in read_document(name, make())]
    assert sum("Quay" in text for text in texts) > 2
    assert all(text.count("Boat | Fee | Berth") == 1 for text in texts if "Quay" in text)
    assert sum(text.count("Quay") for text in texts) == 40 and "Berth" not in texts[-1] * (name == "a.docx")


def test_merged_cells_of_a_word_table_stay_under_their_labels():
    document = docx.Document()
    table = filled(
        document.add_table(3, 3), [["Zone", "Boat", "Fee"], ["North", "Yacht", "30"], ["", "", "5"]]
    )
    table.cell(1, 0).merge(table.cell(2, 0))
    (passage,) = read_document("a.docx", saved(document.save))
    assert passage.text.splitlines()[1:] == ["North | Yacht | 30", "North | | 5"]


def test_a_chart_gives_its_figures_and_a_slide_without_text_is_named():
    deck, figures = pptx.Presentation(), CategoryChartData()
    figures.categories = ["May", "June"]
    figures.add_series("Boats", [3, 4.5])
    first, _ = (deck.slides.add_slide(deck.slide_layouts[6]) for _ in range(2))
    first.shapes.add_chart(XL_CHART_TYPE.LINE, 0, 0, 99, 99, figures)
    found = read_document("a.pptx", saved(deck.save), review := Review())
    assert found == [Passage("slide 1", "Chart | Boats\nMay | 3\nJune | 4.5")]
    assert review.notes[0].startswith("No text on slide 2:")
