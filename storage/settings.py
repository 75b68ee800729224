"""Named JSON values: a person's saved settings, and what the page remembers."""

import json
from typing import Any

from storage import maintenance
from storage.database import Database
from storage.records import storable


class Settings:
    def __init__(self, db: Database, kind: str) -> None:
        self._db = db
        self._kind = kind

    def names(self) -> list[str]:
        rows = self._db.execute("SELECT name FROM settings WHERE kind = ? ORDER BY name", [self._kind])
        return [name for (name,) in rows]

    def get(self, name: str) -> Any:
        row = self._db.execute(
            "SELECT value FROM settings WHERE kind = ? AND name = ?", [self._kind, storable(name)]
        ).fetchone()
        return json.loads(row[0]) if row else None

    def put(self, name: str, value: object) -> None:
        row = {"kind": self._kind, "name": storable(name), "value": json.dumps(value)}
        self._db.insert("settings", row, "REPLACE")

    def delete(self, name: str) -> None:
        sql = "DELETE FROM settings WHERE kind = ? AND name = ?"
        maintenance.erase(
            self._db, lambda: self._db.execute(sql, [self._kind, storable(name)]), indexes=False
        )
