"""What `tilelang.jit` refuses: its own keywords, and what an eager kernel returns."""

from collections.abc import Iterator, Sequence

from tile_compiler.evaluate import taint as taints
from tile_compiler.evaluate.kernels import JIT_KEYWORDS, Settings
from tile_compiler.findings import Finding
from tile_compiler.ir.buffers import Buffer
from tile_compiler.spelling import did_you_mean
from tile_compiler.syntax.tree import Statement, walk


def wrong_keywords(settings: Settings, function: Statement, eager: bool) -> Iterator[Finding]:
    for name, given in settings.items():
        if given.span is None:
            continue
        if name not in JIT_KEYWORDS:
            message = f"`tilelang.jit` has no parameter `{name}`.{did_you_mean(name, JIT_KEYWORDS)}"
            yield Finding("bad-argument", given.span, message)
        elif name == "out_idx" and eager and function.whole_span.line <= given.span.line < function.line:
            message = (
                f"`out_idx` is for a function that returns a `T.prim_func`, and `{function.name}` launches by itself. "
                "Declare its outputs with `T.empty`, and return them."
            )
            yield Finding("bad-argument", given.span, message, sampled=taints.names(given.taint))


def unreturned(outputs: Sequence[Buffer], result: object, function: Statement) -> Iterator[Finding]:
    """An output that some `return` names may be returned with other arguments."""
    returned = result if isinstance(result, tuple) else (result,)
    if not all(each is None or isinstance(each, Buffer) for each in returned):
        return
    named = {word for line in walk(function.body) if "return" in line.words for word in line.words}
    for output in outputs:
        if output not in returned and output.name not in named:
            message = f"`{function.name}` must return every tensor from `T.empty`. Add `{output.name}` to its `return`."
            yield Finding("bad-argument", output.origin.span, message, sampled=output.origin.assumed)
