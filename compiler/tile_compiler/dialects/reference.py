"""What an editor shows of a module's names: their kinds, signatures and help."""

from functools import lru_cache
from typing import Literal, NamedTuple

from tile_compiler.dialects.definition import Function
from tile_compiler.dialects.library import LIBRARY
from tile_compiler.dialects.namespaces import find_entry
from tile_compiler.dialects.signatures import Verbatim
from tile_compiler.evaluate.signature import Signature
from tile_compiler.evaluate.values import DTypeName, Marker, Native, NativeModule
from tile_compiler.ir.dtypes import DType
from tile_compiler.ir.expr import Expr
from tile_compiler.ir.printer import show
from tile_compiler.targets import Family


class Help(NamedTuple):
    kind: Literal["function", "dtype", "namespace", "class", "constant"]
    parameters: tuple[str, ...] | None
    """As in a `def`: `src`, `dim=-1`, `*extents` or a lone `*`. None if the name is not called."""
    text: str


@lru_cache(maxsize=32)
def names(module: str, family: Family = "cuda") -> dict[str, Help]:
    """The members of a dotted name such as `tilelang.language` or `tilelang.language.GemmWarpPolicy`."""
    namespace = _namespace(module, family)
    return {name: _help(name, value) for name, value in namespace.members.items()} if namespace else {}


def _namespace(name: str, family: Family) -> NativeModule | None:
    parent, _, last = name.rpartition(".")
    outer = _namespace(parent, family) if parent else None
    inner = outer.members.get(last) if outer else None
    return inner if isinstance(inner, NativeModule) else LIBRARY.module(name, family)


def _help(name: str, value: object) -> Help:
    entry = find_entry(name)
    text = entry.help if entry else ""
    if isinstance(value, Native):
        function = value.definition.implementation if isinstance(value, Function) else value.function
        text = (function.__doc__ or text).partition("\n")[0]
        return Help("class" if name[0].isupper() else "function", parameters(value.signature), text)
    if isinstance(value, DTypeName):
        return Help("dtype", None, text)
    if isinstance(value, Marker):
        return Help("function", None, text or _OTHERS[value.kind])
    return Help("namespace" if isinstance(value, NativeModule) else "constant", None, text or _OTHERS.get(name, ""))


_OTHERS = {
    "PassConfigKey": "The keys of `pass_configs`, which switch parts of the compiler on and off.",
    "jit": "Decorator: compiles the kernel for each set of arguments that it is called with.",
    "autotune": "Decorator: times a jit function with each of its `configs`, and keeps the fastest.",
    "compile": "Compiles a kernel function into something that can be called.",
    "lower": "Lowers a kernel function to device source, without compiling that.",
}


def parameters(signature: Signature) -> tuple[str, ...]:
    def shown(name: str) -> str:
        return f"{name}={_default(name, signature.defaults[name])}" if name in signature.defaults else name

    star = [f"*{signature.star or ''}"] if signature.star or signature.keyword_only else []
    rest = [f"**{signature.double_star}"] if signature.double_star else []
    return (*map(shown, signature.positional), *star, *map(shown, signature.keyword_only), *rest)


def _default(name: str, value: object) -> str:
    if name == "policy":
        return "T.GemmWarpPolicy.Square"
    if isinstance(value, DType):
        return f"T.{value}"
    return show(value) if isinstance(value, Expr) else value if isinstance(value, Verbatim) else repr(value)
