"""The cases in `calls/`: a few statements each, made into a kernel.

A case is one line, and those after it that start with `... `. A name declares itself: `S_64x32_f16` is a 64x32
float16 buffer in shared memory (G global, F fragment, L local, M tensor memory; float32 if no dtype is given, and a
final letter tells two apart). `f16`, `i32` and so on are values that only the device knows, `n` is a dynamic size, and
`out(x)` uses a value. Comments on the case say the rest:

    # expect: RULE: words of the message     the one finding; without it, the kernel is valid and understood
    # fix: text                              what the file holds once the finding's fix is applied
    # target: sm_80                          declared; the default is an undeclared sm_90a
    # lowers: why                            TileLang lowers it although it is wrong
"""

import re
from pathlib import Path
from typing import NamedTuple

DTYPES = {
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"i{bits}": f"int{bits}" for bits in (4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (4, 8, 16, 32, 64)},
    "bf16": "bfloat16",
    "e4m3": "float8_e4m3fn",
    "e5m2": "float8_e5m2",
    "fp4": "float4_e2m1fn",
    "flag": "bool",
    "f16x2": "float16x2",
    "f32x2": "float32x2",
}
_ALLOCATORS = {"S": "alloc_shared", "F": "alloc_fragment", "L": "alloc_local", "M": "alloc_tmem"}
_BUFFER = re.compile(rf"\b(([GSFLM])_([\dn]+(?:x[\dn]+)*)(?:_({'|'.join(DTYPES)}))?(?:_[a-z])?)\b")
_NOTE = re.compile(r"  # (expect|fix|target|lowers): (.*?)(?=  # |$)", re.M)


class Case(NamedTuple):
    place: str
    body: str
    notes: dict

    @property
    def rule(self):
        return self.notes.get("expect", "").partition(":")[0]

    @property
    def text(self):
        body = re.sub(r"\bout\((.*)\)$", r"G_1_z[0] = T.float32(\1)", self.body, flags=re.M)
        body = re.sub(rf"(?<![\w\"'.])({'|'.join(DTYPES)})\b", r"G_8_\1[0]", body)
        parameters, lines = [], body.splitlines()
        launch = lines.pop(0) if lines[0].startswith("with T.Kernel") else "with T.Kernel(4, threads=128) as bx:"
        buffers = dict.fromkeys(_BUFFER.findall(body))
        for name, scope, extents, dtype in buffers:
            arguments = f'({extents.replace("x", ", ")},), "{DTYPES[dtype or "f32"]}"'
            if scope == "G":
                parameters.append(f"{name}: T.Tensor({arguments})")
            else:
                lines.insert(0, f"{name} = T.{_ALLOCATORS[scope]}({arguments})")
            if scope == "F" and "n" not in extents:  # TileLang needs something to take its layout from.
                parameters.append(f"{name}_out: T.Tensor({arguments})")
                lines.append(f"T.copy({name}, {name}_out)")
        if re.search(r"\btx\b", body):
            lines.insert(0, "tx = T.get_thread_binding()")
        if re.search(r"\bn\b", body) or any("n" in extents for _, _, extents, _ in buffers):
            parameters.append('sized: T.Tensor((n,), "float32")')
        header = 'import tilelang\nimport tilelang.language as T\n\nn = T.dynamic("n")\n\n@T.prim_func\n'
        inside = "".join(f"        {line}\n" for line in lines)
        return f"{header}def kernel({', '.join(parameters)}):\n    {launch}\n{inside}"


def read_cases(path):
    cases = []
    for match in re.finditer(r"^[^#\s.].*(?:\n\.\.\. .*)*", text := path.read_text(), re.M):
        line = text.count("\n", 0, match.start()) + 1
        body = _NOTE.sub("", match[0]).replace("\n... ", "\n")
        cases.append(Case(f"{path.stem}:{line}", body, dict(_NOTE.findall(match[0]))))
    return cases


CASES = [case for path in sorted(Path(__file__).with_name("calls").glob("*.txt")) for case in read_cases(path)]
