"""Asks the user's own TileLang about kernels. One `Upstream` answers any number of questions."""

from __future__ import annotations

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from types import MappingProxyType
from typing import Any, Literal, NamedTuple

import tile_lsp
from tile_compiler.evaluate.results import KernelFunction, Specialisation
from tile_compiler.options import SourceFile
from tile_lsp.process import Child, Message

DEFAULT_TIMEOUT = 300


class KernelCall(NamedTuple):
    path: str
    function: str
    """The outermost function, the one that users call."""
    arguments: Mapping[str, str] = MappingProxyType({})
    """Python expressions, evaluated in the file's namespace."""
    target: str = "sm_90a"
    text: str | None = None
    """Stands in for what is on disk."""
    inner: str | None = None
    """Which kernel, if the function returns several."""
    roots: tuple[str, ...] = ()
    """The project's source folders, to import from."""


class Answer(NamedTuple):
    status: Literal["silent", "warning", "error"]
    message: str = ""
    line: int | None = None
    """The line of the file that the message is about, where TileLang lets us tell."""
    source: str = ""
    shared_bytes: tuple[int | None, ...] = ()
    """Dynamic shared memory, per launch."""
    build_seconds: float = 0.0
    lower_seconds: float = 0.0
    """CPU time, like `build_seconds`."""
    log: str = ""
    details: Mapping[str, Any] = MappingProxyType({})
    """What a run or a reference call measured."""


def call_of(
    source: SourceFile,
    function: KernelFunction,
    specialisation: Specialisation,
    stated: Mapping[str, str] = MappingProxyType({}),
) -> KernelCall:
    """The call that makes TileLang build what we analysed. `stated` has the user's own spelling of some arguments."""
    arguments = {
        name: stated.get(name, given.value)
        for name, given in specialisation.arguments.items()
        if name.isidentifier() and given.source not in ("symbolic", "default")
    }
    inner = specialisation.kernel.name if specialisation.kernel else None
    return KernelCall(source.path, function.name, arguments, specialisation.target.name, source.text, inner)


def bootstrap(module: str) -> str:
    """Python text that imports one of our guest modules as `guest`, and exposes nothing else of our environment."""
    return (
        "import importlib.util, sys\n"
        "if 'tile_lsp' not in sys.modules:\n"
        f"    spec = importlib.util.spec_from_file_location('tile_lsp', {tile_lsp.__file__!r})\n"
        "    sys.modules['tile_lsp'] = importlib.util.module_from_spec(spec)\n"
        f"guest = importlib.import_module('tile_lsp.upstream.guest.{module}')\n"
    )


class Upstream:
    """Its methods raise `ChildLost` if the interpreter cannot be started or has no TileLang."""

    def __init__(
        self,
        python: str | None = None,
        *,
        setup: str = "import tilelang",
        isolate: bool = True,
        timeout: int = DEFAULT_TIMEOUT,
    ) -> None:
        """`setup` is Python text to run once. With `isolate`, a crash or a hang costs only its own request."""
        script = "import sys\nsys.path[:] = filter(None, sys.path)\n" + bootstrap("server") + "guest.main()"
        self._child = Child([python or sys.executable, "-c", script])
        self._child.send({"setup": setup, "isolate": isolate})
        self._timeout = timeout

    def __enter__(self) -> Upstream:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.close()

    @property
    def alive(self) -> bool:
        return self._child.alive

    def lower(self, call: KernelCall, repeats: int = 1) -> Answer:
        """Builds one kernel and lowers it to source. With `repeats`, the times are those of the quickest."""
        return self.ask("lower_kernel", call, repeats=repeats)

    def lower_file(self, path: str, target: str = "sm_90a", text: str | None = None) -> Answer:
        """Runs the file as a program, lowering each kernel that it compiles."""
        return self.ask("lower_file", KernelCall(path, "", target=target, text=text))

    def ask(self, action: str, call: KernelCall, **fields: object) -> Answer:
        request: Message = {**call._asdict(), "action": action, "timeout": self._timeout, **fields}
        request["path"] = os.path.abspath(call.path)
        request["arguments"] = dict(call.arguments)
        request["text"] = Path(call.path).read_text("utf-8-sig") if call.text is None else call.text
        self._child.send(request)
        reply = self._child.receive()
        return Answer(**{**reply, "shared_bytes": tuple(reply.get("shared_bytes", ()))})
