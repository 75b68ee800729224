"""Imports a user's tools file once for each run, and saves and restores its variables as JSON.

Each copy lives in a package of its own whose path is the file's folder, so copies share no state. Installed
libraries are imported as usual, and are shared.

A fork or a resumption does not repeat earlier calls, which may have had effects, so this is how its tools
learn what those calls left. Pickle is not used, because a run can come from someone else's export.
"""

import builtins
import importlib
import itertools
import json
import random
import sqlite3
import sys
import weakref
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence, Set, Sized
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from fractions import Fraction
from functools import cache, reduce
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType, SimpleNamespace
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from playground.runtime.replay import equal_but_for_secrets
from storage import secrets
from storage.records import digest

MAX_VALUES = 100_000
"""In one variable. A larger one is saved only as its length."""
MAX_CHARACTERS = 1_000_000
"""Of one variable's JSON. A longer one is saved only as its hash."""

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset, deque)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, Counter, OrderedDict, defaultdict)}
_FACTORIES = _COLLECTIONS | _MAPPINGS | {kind.__name__: kind for kind in (int, float, str)}
_PREFIX = "playground_tools_"
_numbers = itertools.count()
_copies: "weakref.WeakValueDictionary[str, ModuleCopy]" = weakref.WeakValueDictionary()


class ModuleCopy:
    """Runs a file's compiled code in a new module, and forgets its modules when it is itself forgotten."""

    def __init__(self, file: Path, code: CodeType) -> None:
        self.package = f"{_PREFIX}{next(_numbers)}"
        self.on_import: Callable[[str, ModuleType], None] = lambda name, module: None
        """Called with each further module of this copy, once it has been imported."""
        _copies[self.package] = self
        spec = ModuleSpec(self.package, None, is_package=True)
        spec.submodule_search_locations = [str(file.parent)]
        sys.modules[self.package] = package = module_from_spec(spec)
        weakref.finalize(self, _forget, self.package)
        name = f"{self.package}.{file.stem.replace('.', '_')}"
        loader = _Loader(name, str(file))
        self.main = sys.modules[name] = module_from_spec(ModuleSpec(name, loader, origin=str(file)))
        self.main.__file__ = str(file)
        setattr(package, name.partition(".")[2], self.main)
        if _Finder not in sys.meta_path:
            sys.meta_path.insert(0, _Finder)
        vars(self.main)["__builtins__"] = _builtins(self.package)
        exec(code, vars(self.main))  # noqa: S102 - Running this file is what the user asked for.

    @property
    def modules(self) -> dict[str, ModuleType]:
        """The user's modules that this copy has imported, by their ordinary names."""
        start = f"{self.package}."
        return {
            name.removeprefix(start): one
            for name, one in sys.modules.copy().items()
            if name.startswith(start)
        }


def _forget(package: str) -> None:
    for name in sys.modules.copy():
        if name.partition(".")[0] == package:
            sys.modules.pop(name, None)


def _builtins(package: str) -> dict[str, Any]:
    """Python's own, with an import statement that takes the modules beside the file from `package`."""
    folder = Path(sys.modules[package].__path__[0])

    def import_(
        name: str,
        globals: Mapping[str, object] | None = None,
        locals: Mapping[str, object] | None = None,
        fromlist: Sequence[str] | None = (),
        level: int = 0,
    ) -> ModuleType:
        top = name.partition(".")[0]
        if level or not _is_beside(folder, top):
            return builtins.__import__(name, globals, locals, fromlist, level)
        module = builtins.__import__(f"{package}.{name}", globals, locals, fromlist)
        return module if fromlist else importlib.import_module(f"{package}.{top}")

    return vars(builtins) | {"__import__": import_}


@cache
def _is_beside(folder: Path, name: str) -> bool:
    """A module that this program has loaded for itself is not, even if it is in the same folder."""
    if name in sys.modules or not (spec := find_spec(name)):
        return False
    places = spec.submodule_search_locations or [spec.origin or ""]
    return any(Path(place).parent == folder and not place.endswith((".so", ".pyd")) for place in places)


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        package, _, name = self.name.partition(".")
        vars(module)["__builtins__"] = _builtins(package)
        super().exec_module(module)
        _copies[package].on_import(name, module)


class _Finder:
    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name.startswith(_PREFIX) else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec


def _generator(text: str) -> random.Random:
    state = json.loads(text)
    (generator := random.Random()).setstate((state[0], tuple(state[1]), state[2]))
    return generator


_TYPES: list[tuple[type, Callable[[Any], Any], Callable[[Any], Any]]] = [
    *((kind, str, kind) for kind in (Decimal, Fraction, UUID, type(Path()))),
    *((kind, kind.isoformat, kind.fromisoformat) for kind in (date, datetime, time)),
    (timedelta, timedelta.total_seconds, lambda seconds: timedelta(seconds=seconds)),
    (bytes, lambda data: data.decode("latin-1"), lambda text: text.encode("latin-1")),
    (
        itertools.count,
        lambda count: repr(count)[6:-1],
        lambda text: itertools.count(*json.loads(f"[{text}]")),
    ),
    (random.Random, lambda generator: json.dumps(generator.getstate()), _generator),
]
"""Each type, how it is written as JSON, and how it is read back."""
_SIMPLE = {row[0].__name__: row for row in _TYPES}


class NotRestorable(Exception):
    """A variable was changed in a way that JSON could not hold. The argument is its name."""


class ModuleState:
    """The variables of one copy of a file, under names of the form `module:variable`."""

    def __init__(self, copy: ModuleCopy) -> None:
        self._copy = copy
        self._initial = self._all()
        copy.on_import = lambda name, module: self._initial.update(self._variables(name, module))

    def changes(self) -> dict[str, str]:
        """Returns the JSON of each variable that is not as the import left it, without secrets."""
        now = self._all().items()
        return {key: _storable(key, text) for key, text in now if text != self._initial.get(key, "null")}

    def restore(self, changes: Mapping[str, str]) -> None:
        """Makes the changes that another copy reported, or raises `NotRestorable`."""
        changes = {key: secrets.reveal(text) for key, text in changes.items()}
        # A variable that held a credential which is no longer known stays unset, so the tool gets a new one.
        changes = {
            key: text for key, text in changes.items() if not (text[0] == '"' and secrets.MARKER.search(text))
        }
        for key, text in changes.items():
            module, _, name = key.partition(":")
            try:
                variables = vars(importlib.import_module(f"{self._copy.package}.{module}"))
                variables[name] = _Codec(self._copy.package).read(json.loads(text), variables.get(name), True)
            except Exception as error:
                raise NotRestorable(name) from error
        now = self._all() if changes else self._initial
        for key, text in (self._initial | changes).items():
            if not equal_but_for_secrets(now.get(key), text):
                raise NotRestorable(key.partition(":")[2])

    def _all(self) -> dict[str, str]:
        modules = self._copy.modules.items()
        return {key: text for name, module in modules for key, text in self._variables(name, module).items()}

    def _variables(self, module_name: str, module: ModuleType) -> dict[str, str]:
        codec = _Codec(self._copy.package)
        return {
            f"{module_name}:{name}": json.dumps(codec.write(value, True), ensure_ascii=False)
            for name, value in vars(module).copy().items()
            if not name.startswith("__")
        }


def _storable(key: str, text: str) -> str:
    if len(text) > MAX_CHARACTERS:
        return json.dumps(["opaque", digest(text)])
    name = key.partition(":")[2]
    return json.dumps(secrets.hide_reversibly({name: json.loads(text)})[name], ensure_ascii=False)


class _Codec:
    """Writes the values of one copy of a file as JSON values, and reads them back."""

    def __init__(self, package: str) -> None:
        self._package = package
        self._values_left = 0
        self._enclosing: set[int] = set()

    def write(self, value: Any, named: bool) -> Any:
        self._values_left = MAX_VALUES
        try:
            return self._write(value, named)
        except (OverflowError, RecursionError, ValueError):
            return ["opaque", len(value) if isinstance(value, Sized) else 0]

    def _write(self, value: Any, named: bool = False) -> Any:
        """Anything but a scalar becomes a list of its kind and its contents.

        A client or a lock counts as None if it is a `named` variable or attribute: a copy makes its own.
        """
        self._values_left -= 1
        if self._values_left < 0:
            raise OverflowError
        if value is None or type(value) in (bool, int, float, str):
            return value
        if id(value) in self._enclosing:
            return ["opaque", "cycle"]
        self._enclosing.add(id(value))
        try:
            written = self._write_compound(value)
        finally:
            self._enclosing.discard(id(value))
        return None if named and written == ["opaque", None] else written

    def _write_compound(self, value: Any) -> list[Any]:
        kind = type(value)
        if kind.__name__ in _SIMPLE and _SIMPLE[kind.__name__][0] is kind:
            return [kind.__name__, _SIMPLE[kind.__name__][1](value)]
        if kind in _COLLECTIONS.values():
            items = [self._write(item) for item in list(value)]
            return [kind.__name__, sorted(items, key=str) if isinstance(value, Set) else items]
        if kind in _MAPPINGS.values():
            pairs = [[self._write(key), self._write(item)] for key, item in list(value.items())]
            factory = getattr(getattr(value, "default_factory", None), "__name__", None)
            # As a JSON object where it can be, since a secret is also known by the name of its field.
            by_name = all(isinstance(key, str) for key, _ in pairs)
            return [kind.__name__, dict(pairs) if by_name else pairs, factory]
        name = f"{kind.__module__.removeprefix(f'{self._package}.')}:{kind.__qualname__}"
        if isinstance(value, Enum):
            return ["member", name, value.name]
        if (fields := self._fields(value)) is None:
            return ["opaque", _fingerprint(value)]
        base = next((one for one in (dict, list, set, tuple) if isinstance(value, one)), None)
        attributes = {field: self._write(item, True) for field, item in fields.items()}
        return ["object", name, attributes, self._write(base(value)) if base else None]

    def _fields(self, value: Any) -> dict[str, Any] | None:
        """The attributes that can hold state, or None for an object of a library."""
        if isinstance(value, CellType):
            return {"cell_contents": value.cell_contents}
        if isinstance(value, FunctionType) and self._is_own(value):
            return {"__defaults__": value.__defaults__, "__closure__": value.__closure__, **vars(value)}
        if isinstance(value, type) and self._is_own(value) and not issubclass(value, Enum | BaseModel):
            found = vars(value).copy().items()
            return {name: item for name, item in found if name[:2] != "__" and not hasattr(item, "__get__")}
        if isinstance(value, SimpleNamespace) or self._is_own(type(value)):
            slots = (name for kind in type(value).__mro__ for name in getattr(kind, "__slots__", ()))
            names = [*getattr(value, "__dict__", ()), *(name for name in slots if name[:2] != "__")]
            return {name: getattr(value, name) for name in names if hasattr(value, name)}
        return None

    def _is_own(self, definition: Any) -> bool:
        return str(definition.__module__).startswith(f"{self._package}.")

    def read(self, saved: Any, current: Any = None, named: bool = False) -> Any:
        """The saved value. `current` is changed in place if it can be, so that its other names stay right."""
        if str(self.write(current, named)) == str(saved):
            return current
        if not isinstance(saved, list):
            return current if isinstance(saved, str) and secrets.MARKER.search(saved) else saved
        kind, contents, *more = saved
        if kind in _SIMPLE:
            return _SIMPLE[kind][2](contents)
        if kind in _COLLECTIONS:
            # The items of a list may have moved, so only those of a tuple are changed in place.
            old = list(current) if isinstance(current, list | tuple | deque) else []
            items = [
                self.read(item, before if kind == "tuple" or self.write(before, False) == item else None)
                for item, before in zip(contents, itertools.chain(old, itertools.repeat(None)), strict=False)
            ]
            if type(current) is tuple and list(map(id, items)) == list(map(id, old)):
                return current
            return _refilled(current, _COLLECTIONS[kind](items))
        if kind in _MAPPINGS:
            found = current if isinstance(current, dict) else {}
            mapping: Any = (
                defaultdict(_FACTORIES.get(more[0])) if kind == "defaultdict" else _MAPPINGS[kind]()
            )
            for written, item in contents.items() if isinstance(contents, dict) else contents:
                key = self.read(written)
                mapping[key] = self.read(item, found.get(key))
            return _refilled(current, mapping)
        if kind == "member":
            return self._own_class(contents)[more[0]]
        return self._read_object(contents, more[0], more[1], current) if kind == "object" else current

    def _read_object(self, name: str, attributes: dict[str, Any], items: Any, current: Any) -> Any:
        if not (name.endswith(f":{type(current).__qualname__}") and self._fields(current) is not None):
            current = None
        if current is None or isinstance(current, tuple):
            kind: Any = SimpleNamespace if name == "types:SimpleNamespace" else self._own_class(name)
            if issubclass(kind, tuple):
                return tuple.__new__(kind, self.read(items))
            current = kind.model_construct() if issubclass(kind, BaseModel) else kind.__new__(kind)
        if items:
            _refilled(current, self.read(items))
        fields = self._fields(current) or {}
        for field, saved in attributes.items():
            if field.startswith("__") and field not in fields:
                raise ValueError(f"{field} is not state")
            if (value := self.read(saved, fields.get(field), True)) is not fields.get(field, fields):
                (setattr if isinstance(current, type) else object.__setattr__)(current, field, value)
        if isinstance(current, BaseModel):
            values = {field: vars(current).pop(field) for field in attributes}
            vars(current).update(values)  # In their saved order.
        return current

    def _own_class(self, name: str) -> Any:
        module, _, path = name.partition(":")
        kind: Any = reduce(getattr, path.split("."), importlib.import_module(f"{self._package}.{module}"))
        if not (isinstance(kind, type) and self._is_own(kind)):
            raise ValueError(f"{name} is not a class of this file")
        return kind


def _refilled(current: Any, new: Any) -> Any:
    """`current` with the contents of `new`, if it is a container of that kind that can change."""
    if not isinstance(current, type(new)) or isinstance(new, tuple | frozenset):
        return new
    current.clear()
    (current.update if isinstance(new, dict | set) else current.extend)(new)
    return current


def _fingerprint(value: Any) -> Any:
    """Returns a value that changes when unsavable data does, or None for a client, a lock and the like."""
    if isinstance(value, sqlite3.Connection):
        with suppress(sqlite3.Error):  # A database on disk keeps its own state.
            return None if value.execute("PRAGMA database_list").fetchone()[2] else value.total_changes
    if type(value).__module__.partition(".")[0] in ("numpy", "pandas") and hasattr(value, "shape"):
        return digest(repr(value.shape), repr(value.size <= MAX_VALUES and value.__array__().tolist()))
    return None
