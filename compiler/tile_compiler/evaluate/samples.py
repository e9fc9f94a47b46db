"""Realistic values for arguments that nobody gives, judged by their names, annotations and uses."""

import ast
import re
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from tile_compiler.evaluate.host.torch import DTYPES
from tile_compiler.evaluate.values import DTypeName, TorchDType
from tile_compiler.ir.dtypes import INT32, dtype, parse_dtype
from tile_compiler.ir.expr import Var
from tile_compiler.syntax.lines import STRING
from tile_compiler.syntax.tree import WORD
from tile_compiler.targets import WARP


class Guess(NamedTuple):
    candidates: tuple[object, ...]
    """Best first. Empty if no plain value fits."""
    factor: int = 0
    """If not 0, it is probably a problem size: it can stay a symbol, taken to be a multiple of this."""
    recognised: bool = True


_MOST_USES = 200
_LONGEST_LINE = 300
_SIZES = (128, 64, 256, 32, 16, 512, 1024, 8, 4, 2, 1)
_LENGTHS = (4096, 1024, 256, 128, 64, 32, 16, 8, 4)
_THREADS = (128, 256, 64, 32, 512)
_COUNTS = (4, 2, 1, 8, 16, 32, 64, 128)

# The first pattern that matches the name's words decides.
_NUMBERS = (
    (r"\b(eps|epsilon)\b", Guess((1e-6,))),
    (r"\b(scale|alpha|beta|gamma|temperature|threshold|softcap|prob|dropout|lr)( factor)?$", Guess((0.5, 1.0))),
    (r"\b(n?threads?|nt)\b", Guess(_THREADS)),
    (r"\bstages?\b", Guess((2, 1, 3, 0))),
    (r"\bwarp size\b", Guess((32,))),
    (r"\bwarp (row|col) tiles\b", Guess((32, 64, 16))),
    (r"\bwarps?\b", Guess((4, 2, 1, 8))),
    (r"\b(sms?|sm count|cores?)\b", Guess((132, 128, 24))),
    (r"\bbits?\b", Guess((4, 8, 16, 2))),
    (r"^(num|n) .*\b(blocks?|tiles?|chunks?|pages?)\b", Guess((16, *_COUNTS))),
    (r"\b(block|blk|tile) k\b|^bk$", Guess((64, 32, *_SIZES))),
    (r"\b(block|blk|tile|chunk|page)\b|^b[a-z]{1,2}$", Guess((64, *_SIZES))),
    (r"\b(vec|vector|vectorize|unroll|split|splits|mult|repeat|ranks?|world|layers?)\b|^r$", Guess(_COUNTS)),
    (r"\b(top ?k)\b", Guess((8, 64, 128, 4, 2, 2048))),
    (r"\b(group size|per)\b", Guess(_SIZES)),
    (r"\bgroups?\b|^g$", Guess((1, 4, 8, 2, 16))),
    (r"\bexperts?\b", Guess((64, 256, 8, 128, 32))),
    (r"^((left|right|top|bottom) )?pad(ding)?( \w| left| right| top| bottom)?$|\b(offset|axis|seed)$", Guess((0, 1))),
    (r"\b(dilation|kernel)\b|^(kv )?stride( [dhw])?$", Guess((1, 3))),
    (r"\b(dim|dims)\b|^d[a-z]?$", Guess((128, 64, 512, 256, 32, 16), 64)),
    (r"\b(n?heads?)\b|^h(g|q|k|v|kv)?$", Guess((16, 64, 128, 32, 8, 4, 1), 1)),
    (r"\bbatch\b|^b$", Guess((2, 1, 4, 8), 1)),
    (r"\b(seq|seqlen|len|length|tokens?|hidden|vocab|ctx|numel|elements|elems)\b", Guess(_LENGTHS, 256)),
    (r"\b(rows?|cols?|stride|width|height)\b", Guess(_LENGTHS, 256)),
    (r"^[mnkstlcw]\d?$|\b[mnk]$", Guess((1024, *_LENGTHS), 256)),
    (r"\b(size|num|n|count|channels)\b", Guess(_SIZES)),
)  # fmt: skip
_FLAG = (
    r"^(is|use|has|with|enable|disable|do|need|needs|return|allow|should|trans|transpose|store|save|no|fuse|skip)\b"
    r"|\b(causal|only|transposed|enabled|clear|reverse|inplace|trans)\b"
)
_DTYPE = r"\b[dt]?type(ab|c)?\b|dtype"
_FLOATS = ("float16", "bfloat16", "float32", "float8_e4m3fn", "int8", "int32")
_COMPARED = r"\s*(?:[=!]=|(?:not\s+)?in\b)\s*([(\[{][^)\]}]*|[^\s:]*)"


@cache
def _pattern(text: str) -> re.Pattern[str]:
    return re.compile(text)


def _words(name: str) -> str:
    """`block_M` and `blockM` are both "block m"."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name.rpartition(".")[2])
    return " ".join(spaced.lower().replace("_", " ").split())


def literals(text: str) -> list[object]:
    """The numbers, strings and dtypes that a piece of source spells out."""
    found: list[object] = []
    for match in _pattern(rf"{STRING}|\b\d{{1,9}}\b(?!\.)|(?<=\.)[a-z]\w+").finditer(text):
        token = match[0]
        if token[0] in "'\"":
            found.append(token.strip("'\""))
        elif token[0].isdigit():
            found.append(int(token))
        elif known := parse_dtype(token):
            found.append(DTYPES.get(token) if text[: match.start()].endswith("torch.") else DTypeName(known))
    return [value for value in dict.fromkeys(found) if value is not None]


def uses(name: str, after: str, text: str) -> list[str]:
    """The matches of a pattern right after the name, wherever the text uses it."""
    start = r"\." if "." in name else r"(?<![\w.])"
    return re.findall(start + re.escape(name.rpartition(".")[2]) + r"\b" + after, text)


def tests_for_none(name: str, text: str) -> bool:
    """Whether None is a value that the code provides for, and does not merely refuse."""
    word = re.escape(name)
    if re.search(rf"^assert {word} is not None(?:,|$)|^if {word} is None:\s*raise\b", text, re.M):
        return False
    return bool(re.search(rf"\b{word}\s+(?:is|or)\b|\b(?:if|not|and)\s+{word}\b", text))


def _dtypes(words: str, annotation: str, compared: list[object]) -> Guess:
    if re.search(r"\b(idx|index|indices|ids?|offsets?|int|\w*lens?|lengths?|pos|counts?|table)\b", words):
        names: tuple[str, ...] = ("int32", "int64")
    elif re.search(r"\b(acc|accum|accumulator|compute|scale|sf|gate|state)\b", words):
        names = ("float32", "int32", "float16")
    elif re.search(r"\b(storage|packed|mask)\b", words):
        names = ("uint8", "int8", "bool")
    else:
        names = _FLOATS
    torch = "torch" in annotation or "torch" in words
    made = [DTYPES[name] if torch else DTypeName(dtype(name)) for name in names]
    return Guess((*made, *(value for value in compared if isinstance(value, str) and value not in names)))


def _tuple_length(name: str, annotation: str, text: str) -> int | None:
    """How many items the code takes it to have, if it is a sequence."""
    word = re.escape(name.rpartition(".")[2])
    if unpacked := re.search(rf"^([\w ()]++,[\w ,()]*+)=\s*[\w.]*\b{word}$", text, re.M):
        return len(re.findall(r"\w+", unpacked[1]))
    if indices := uses(name, r"\[(-?\d)\]", text):
        return max(2, *(index + 1 if index >= 0 else -index for index in map(int, indices)))
    if re.match(r"(?:typing\.)?(?:[Tt]uple|[Ll]ist|Sequence)\b", annotation):
        return max(2, annotation.count(",") + 1)
    iterated = re.search(rf"\b(?:len|enumerate)\({word}\)|^for .* in {word}:", text, re.M)
    return 2 if iterated or re.search(r"\b(shape|sizes|strides|list)$", _words(name)) else None


def _strided_rank(name: str, text: str) -> int | None:
    """The rank of a tensor that has this as its strides."""
    found = re.search(rf"StridedTensor[(\[]\s*[(\[]([^()\[\]]*)[)\]]\s*,[^()\[\]]*?\b{re.escape(name)}\s*[,)\]]", text)
    return len(found[1].strip(", ").split(",")) if found and "stride" in name.lower() else None


def _used_as_number(name: str, text: str) -> bool:
    """As an extent among others, a loop's bound, or an operand that no sequence could be."""
    word = rf"(?:[\w.]+\.)?\b{re.escape(name.rpartition('.')[2])}\b"
    forms = (
        rf"(?:[(\[]|=\s*)[(\[](?:[^()\[\]\n]*,\s*)?{word}\s*[,)\]]",
        rf"\b(?:Kernel|Parallel|serial|Pipelined|unroll|vectorized|range|ceildiv)\((?:[^()\n]*,\s*)?{word}\s*[,)]",
        rf"{word}\s*(?:[-/%<>]|\*\s*\w)",
        rf"(?:[-/%<]|\w\s*\*)\s*{word}(?![(\[.])",
    )
    return any(re.search(form, line) for line in text.split("\n") if name.rpartition(".")[2] in line for form in forms)


def _near(name: str, text: str) -> str:
    """The lines that mention the name, and the two before each. This bounds what our patterns can cost."""
    word, lines = name.rpartition(".")[2], text.split("\n")
    places = [place for place, line in enumerate(lines) if word in line and word in WORD.findall(line)]
    kept = {near for place in places[:_MOST_USES] for near in range(max(0, place - 2), place + 1)}
    return "\n".join(lines[place][:_LONGEST_LINE] for place in sorted(kept))


@lru_cache(maxsize=256)
def guess(name: str, annotation: str, text: str) -> Guess:
    """`text` is the source that uses the name."""
    words, text = _words(name), _near(name, text)
    kind = re.sub(r"^Optional\[(.*)\]$|\s*\|\s*None|None\s*\|\s*", r"\1", annotation.strip("'\""))
    compared = literals(" ".join(uses(name, _COMPARED, text) + re.findall(r"Literal\[(.*?)\]", kind)))
    if kind == "bool":
        return Guess((False, True))
    if kind not in ("int", "float"):
        is_dtype = all(parse_dtype(str(c)) for c in compared) or re.search(
            rf"Tensor[(\[].*\b{re.escape(name)}[)\]]", text
        )
        if "dtype" in kind or (_pattern(_DTYPE).search(words) and is_dtype):
            return _dtypes(words, kind, compared)
        if strings := tuple(value for value in compared if isinstance(value, str)):
            return Guess(strings)
        if words == "target":
            return Guess(("auto",))
        if kind == "str":
            return Guess(("float16",), recognised=False)
        if rank := _strided_rank(name, text):
            return Guess(((*(Var(f"{name.rpartition('.')[2]}_{axis}", INT32) for axis in range(rank - 1)), 1),))
        if re.search(rf"\b{re.escape(name)}\s*:\s*\w+\.\w*(?:Tensor|Buffer)\b", text) and not kind:
            text = ""  # A tensor of the kernel has the same name, and the uses are the tensor's.
        if length := _tuple_length(name, kind, text):
            tile = re.search(r"\b(block|tile)\b", words)
            return Guess(tuple((size,) * length for size in ((128, 64, 32, 1) if tile else (256, 128, 64, 16))))
        if uses(name, r"(?:\(|\[|\.(?!bit_length)\w)", text) or re.search(r"\b(path|dir|file|fn|func)$", words):
            return Guess((), recognised=False)
        if _pattern(_FLAG).search(words) or re.search(rf"\b(?:if|not)\s+{re.escape(name)}\s*(?::|else\b)", text):
            return Guess((False, True))
    found = next((found for pattern, found in _NUMBERS if _pattern(pattern).search(words)), None)
    if kind == "float" and not (found and isinstance(found.candidates[0], float)):
        return Guess((1.0, 0.5))
    if found is None or (kind == "int" and isinstance(found.candidates[0], float)):
        found = Guess(_SIZES, recognised=kind == "int" or _used_as_number(name, text))
    if re.search(rf"(?:Tensor|alloc_\w+)[(\[]\s*[(\[](?:[^()\[\]]*,\s*)?{re.escape(name)}\s*[,)\]]", text):
        found = found._replace(candidates=tuple(value for value in found.candidates if value))
    sizes_tile = re.search(rf"(?:alloc_\w+|Parallel|vectorized)\(.*\b{re.escape(name)}\b", text)
    return found._replace(factor=0) if sizes_tile else found


def namesake(name: str, values: Mapping[str, object]) -> object:
    """An inner factory repeats an outer one's argument under another name: `threads_arg`, `_threads`, `npt_arg`."""
    bare = name.strip("_").removesuffix("_arg")
    matching = (other for other in values if bare in (other, "".join(word[0] for word in _words(other).split())))
    return values[other] if bare != name and (other := next(matching, None)) else None


def preferring(found: Guess, values: Sequence[int | str]) -> Guess:
    """The guess, led by those of the author's own values that are of its kind."""
    first = found.candidates[0] if found.candidates else None
    if isinstance(first, DTypeName):
        kept: list[object] = [DTypeName(known) for value in values if (known := parse_dtype(str(value)))]
        kept = [] if isinstance(first, TorchDType) else kept
    elif type(first) is int and not found.recognised and values:
        kept = [value for value in values if type(value) is type(values[0])]
    else:
        kept = [value for value in values if type(value) is type(first)]
    if found.candidates == _THREADS:
        kept = [value for value in kept if isinstance(value, int) and value % WARP == 0]
    if not kept:
        return found
    # A file that mentions a problem size is mostly testing for a special case of it.
    order = (*found.candidates, *kept) if found.factor or (type(first) is str and found.recognised) else None
    others = [other for other in found.candidates if found.recognised or type(first) is type(kept[0]) is int]
    return Guess(tuple(dict.fromkeys(order or (*kept, *others))), found.factor)


def alternatives(value: object, test: str) -> list[object]:
    """Other values of the same kind that might turn the test the other way."""
    if isinstance(value, bool):
        return [not value]
    spelt = literals(test)
    if isinstance(value, str):
        strings = [other for other in spelt if isinstance(other, str)]
        widths = [DTypeName(dtype(name)) for name in _FLOATS] if isinstance(value, DTypeName) else []
        return [other for other in strings or widths if other != value] or [other for other in widths if other != value]
    if isinstance(value, int):
        ragged = [value + 8] if "%" in test or "align" in test else []
        near = [other + step for other in spelt if isinstance(other, int) for step in (0, other or 1)]
        return [
            other for other in dict.fromkeys([*ragged, *near, value * 2, value // 2]) if other != value and other >= 0
        ]
    return []


def annotation_text(line_text: str, parameter: ast.arg) -> str:
    node = parameter.annotation
    return line_text[node.col_offset : node.end_col_offset] if node else ""
