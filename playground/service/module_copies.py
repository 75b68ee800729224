"""Imports a user's Python file, and the modules beside it, any number of times in one process.

Each copy lives in a package of its own whose path is the file's folder, so copies share no state. Installed
libraries are imported as usual, and are shared.
"""

import builtins
import importlib
import itertools
import sys
import weakref
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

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
        """Those imported so far, by their ordinary names."""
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
