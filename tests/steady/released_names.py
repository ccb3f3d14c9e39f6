"""Lists the public Python names of a checkout, with their arguments. A release's list is kept in `names/`.

python -m tests.steady.released_names CHECKOUT > tests/steady/names/VERSION.txt
"""

import ast
import sys
from pathlib import Path


def _arguments(function):
    args = function.args
    named = [one.arg for one in args.args if one.arg not in ("self", "cls")]
    return f"({','.join(named + [f'*{one.arg}' for one in args.kwonlyargs])})"


def _names(body, *, in_class=False):
    for node in body:
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            wrapped = any("method" not in ast.unparse(one) for one in node.decorator_list)
            yield node.name + ("" if wrapped else _arguments(node))
        elif isinstance(node, ast.ClassDef) and not in_class and not node.name.startswith("_"):
            yield node.name
            members = _names(node.body, in_class=True)
            yield from (
                f"{node.name}.{one}" for one in members if one[0] != "_" or one.startswith("__init__")
            )
        elif isinstance(node, ast.Assign | ast.AnnAssign):
            targets = node.targets if isinstance(node, ast.Assign) else [node.target]
            for name in (target.id for target in targets if isinstance(target, ast.Name)):
                yield from ast.literal_eval(node.value) if name == "__all__" else [name]


def main():
    root = Path(sys.argv[1])
    for package in ("bot", "sessions", "feeds", "engine"):
        for path in sorted(set((root / package).rglob("*.py")) - {root / "bot/__main__.py"}):
            module = ".".join(path.relative_to(root).with_suffix("").parts).removesuffix(".__init__")
            names = _names(ast.parse(path.read_text(encoding="utf-8")).body)
            print(module, *(name for name in names if name[0] != "_" and name != "log"))


if __name__ == "__main__":
    main()
