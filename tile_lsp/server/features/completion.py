"""Completion of the dialect's names and keywords, dtype strings, and our two kinds of comment."""

import re
from collections.abc import Iterable

from lsprotocol import types
from lsprotocol.types import CompletionItem
from lsprotocol.types import CompletionItemKind as Kind

from tile_compiler.dialects.dtype_names import SCALARS
from tile_compiler.dialects.reference import Help
from tile_compiler.rules import rule_names
from tile_compiler.syntax.lines import STRING
from tile_compiler.targets import TARGETS
from tile_lsp.server.api import Api, Entry, open_call
from tile_lsp.server.app import Server
from tile_lsp.server.markdown import prose

OPTIONS = types.CompletionOptions(trigger_characters=[".", '"', "'"])

_KINDS = {
    "function": Kind.Function,
    "dtype": Kind.TypeParameter,
    "namespace": Kind.Module,
    "class": Kind.Class,
    "constant": Kind.Constant,
}
# The code of a line, then the comment or the unfinished string that it ends in.
_LINE = re.compile(rf"""((?:{STRING}|[^#'"])*+)(.*)""", re.S)
_ATTRIBUTE = re.compile(r"(?<![\w.])((?:\w++\.)++)\w*+$")
_DTYPE_PLACE = re.compile(r"(?:dtype(?:\s*:\s*\w+)?\s*==?|\.astype\()\s*$", re.I)


def _items(labels: Iterable[str], kind: Kind) -> list[CompletionItem]:
    return [CompletionItem(label=label, kind=kind) for label in labels]


async def completions(ls: Server, params: types.CompletionParams) -> list[CompletionItem]:
    document = ls.open_document(params.text_document.uri)
    if document is None or not (api := Api(document.text)):
        return []
    line, column = document.locate(params.position)
    parts = _LINE.fullmatch(document.line(line)[: column - 1])
    assert parts
    code, rest = parts.groups()
    if re.match(r"[#\s]+<typecheck>", rest):
        return _attributes(api, rest) or await _in_directive(ls, document.uri, line, rest)
    if rest.startswith("#"):
        return _items(rule_names(), Kind.EnumMember) if re.search(r"tile-lint:\s*ignore\s*\[[^\]]*$", rest) else []
    if not rest and _ATTRIBUTE.search(code):
        return _attributes(api, code)

    call = open_call(document.text_before(params.position).removesuffix(rest))
    entry = api.entry(call.callee) if call else None
    parameters = (entry and entry.help.parameters) or ()
    if rest:
        active = call.parameter(parameters) if call else None
        wants_dtype = _DTYPE_PLACE.search(code) or (active is not None and "dtype" in parameters[active])
        return _items(SCALARS, Kind.TypeParameter) if wants_dtype else []
    if call is None or call.keyword or not re.search(r"(?:^|[(,])\s*\w*$", code):
        return []
    optional = (parameter.partition("=")[0] for parameter in parameters if "=" in parameter)
    return _items((f"{name}=" for name in optional if name not in call.given), Kind.Property)


def _attributes(api: Api, before: str) -> list[CompletionItem]:
    found = _ATTRIBUTE.search(before)
    members = api.members(found[1][:-1]) if found else {}
    return [_member(name, help) for name, help in members.items() if not name.startswith("_")]


def _member(name: str, help: Help) -> CompletionItem:
    documentation = types.MarkupContent(kind=types.MarkupKind.Markdown, value=prose(help.text)) if help.text else None
    return CompletionItem(
        label=name, kind=_KINDS[help.kind], detail=Entry(name, help).signature, documentation=documentation
    )


async def _in_directive(ls: Server, uri: str, line: int, comment: str) -> list[CompletionItem]:
    value = re.search(r"""(\w+)\s*=\s*(["']?)[\w-]*$""", comment)
    key, quoted = value.groups() if value else (None, "")
    if key == "target":
        return _items((name if quoted else f'"{name}"' for name in TARGETS), Kind.EnumMember)
    if key not in (None, "kernel"):
        return _items(SCALARS if "dtype" in (key or "").lower() else (), Kind.TypeParameter)
    current = await ls.scheduler.current(uri)
    kernels = current[1].kernels if current else ()
    if key == "kernel":
        return _items(dict.fromkeys(kernel.name for kernel in kernels), Kind.Function)
    # As for the comment itself: the kernel that it names, else the one that it is in or above.
    named = [kernel for kernel in kernels if re.search(rf"""\bkernel\s*=\s*["']?{re.escape(kernel.name)}\b""", comment)]
    subject = named or [kernel for kernel in kernels if kernel.span.end_line >= line] or kernels[-1:]
    keys = [*(subject[0].arguments if subject else ()), "kernel", "target"]
    given = re.findall(r"(\w+)\s*=", comment)
    return _items((f"{name}=" for name in keys if name not in given), Kind.Property)
