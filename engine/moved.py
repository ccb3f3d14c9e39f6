"""Keeps the import paths and names of earlier releases working. `moved.txt` says what became of each."""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from pathlib import Path
from types import ModuleType

_LINES = Path(__file__).with_suffix(".txt").read_text(encoding="utf-8").splitlines()
MOVED = dict(line.split() for line in _LINES if line and not line.startswith("#"))
# By the module as it is called today: its old names, and where each is now.
_OLD_NAMES: dict[str, dict[str, str]] = {}
for _old, _new in MOVED.items():
    _module, _, _name = _old.partition(":")
    if _name:
        _OLD_NAMES.setdefault(MOVED.get(_module, _module), {})[_name] = _new


class _Alias(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        sys.modules[self.name] = import_module(MOVED[self.name])


class _WithOldNames(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        def old_name(name: str) -> object:
            if name not in _OLD_NAMES[self.name]:
                raise AttributeError(f"module {self.name!r} has no attribute {name!r}")
            home, _, today = _OLD_NAMES[self.name][name].partition(":")
            return getattr(import_module(home), today)

        vars(module)["__getattr__"] = old_name
        super().exec_module(module)


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: object = None) -> ModuleSpec | None:
        if name in MOVED:
            return ModuleSpec(name, _Alias(name, __file__))
        if name in _OLD_NAMES and (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _WithOldNames(name, spec.origin)
            return spec
        return None


sys.meta_path.insert(0, _Finder())
