"""What a program asks of the machine that it runs on: the environment, files and installed packages."""

from collections.abc import Iterable

from tile_compiler.evaluate.context import Context
from tile_compiler.evaluate.host.functions import Builtin, constant, module
from tile_compiler.evaluate.imports import find_module
from tile_compiler.evaluate.machine import Machine
from tile_compiler.evaluate.values import NativeModule, NativeObject, Outside

_TEXT = "// The text of a file, which tile-lint does not read.\n"
"""Kernels read files for their C++ helpers. A call of one is then refused when code is generated, and only then."""


class _Environment(NativeModule):
    def subscript(self, context: Context, key: object) -> object:
        return Outside("the environment is not known")

    def store(self, context: Context, key: object, value: object) -> None:
        pass

    def items(self, context: Context) -> Iterable[object]:
        return [Outside("the environment is not known")]


class _File(NativeObject):
    """A path or an open file."""

    def describe(self) -> str:
        return "a file"

    def attribute(self, context: Context, name: str) -> object:
        if name in ("read", "read_text"):
            return constant(name, _TEXT)
        if name in ("parent", "parents"):
            return self
        if name in ("resolve", "absolute", "with_name", "with_suffix", "joinpath", "open"):
            return constant(name, self)
        return Outside(f"`.{name}` of a file is not known")

    def subscript(self, context: Context, key: object) -> object:
        return self

    def operate(self, context: Context, operator: str, other: object, reflected: bool) -> object:
        return self


FILE = _File()
OPEN = constant("open", FILE)


def _variable(m: Machine, name: object, default: object = None) -> object:
    return m.guess(f"os.environ[{name!r}]", default)


def imported(m: Machine, name: object, **options: object) -> object:
    return find_module(m, str(name), 0, m.frame.scope.module)


def _find(m: Machine, name: object) -> object:
    return imported(m, name) if name in ("tilelang", "torch") else Outside("what else is installed is not known")


_IMPORT_UTILITIES = module("importlib.util", Builtin("find_spec", _find))
SYSTEM_MODULES = (
    module("os", Builtin("getenv", _variable), environ=_Environment("os.environ", {"get": Builtin("get", _variable)})),
    module("pathlib", constant("Path", FILE)),
    module("importlib", Builtin("import_module", imported), util=_IMPORT_UTILITIES),
    _IMPORT_UTILITIES,
    *map(module, ("time", "logging", "warnings", "random", "re", "platform", "json", "struct")),
)
