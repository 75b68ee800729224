"""Makes workbooks, and reads the databases that tables are loaded into."""

import io
import sqlite3
import zipfile
from contextlib import closing

from openpyxl import Workbook

from playground.loaders.databases import describe_database


def query(database, sql="SELECT * FROM sales"):
    with closing(sqlite3.connect(":memory:")) as db:
        db.deserialize(database)
        return db.execute(sql).fetchall()


def schema(database):
    return describe_database(database).splitlines()[0]


def workbook(edit=lambda book: None, xml=(b"", b""), **sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    edit(book)
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(out := io.BytesIO(), "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(*xml))
    return out.getvalue()
