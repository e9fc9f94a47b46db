"""The target that a comment or a call names."""

import re

from tile_compiler.targets import OTHER, TARGETS, Target

_OTHER = re.compile(r"\b(?:hip|rocm|gfx\w+|metal|llvm|cpu|webgpu|opencl|vulkan|c)\b")
_DEFAULT = re.compile(r"\b(?:auto|cuda|cutedsl|ascend|ascendc|pto|npu)\b")


def compatible(declared: Target | None, dialect: Target) -> Target | None:
    """A file in an Ascend or ROCm dialect keeps its own family, whatever is declared for the whole project."""
    return declared if declared and dialect.family in ("cuda", declared.family) else None


def named_target(text: str) -> Target | None:
    """None if the text leaves the choice to the dialect, as `cuda` and `auto` do."""
    if (name := text.strip("'\"")) in TARGETS:
        return TARGETS[name]
    if arch := re.search(r"\bsm_(\d+)", text):
        fitting = [target for target in TARGETS.values() if 0 < target.sm <= int(arch[1][:4])]
        return fitting[-1] if fitting else None
    kind = re.search(r"""['"]kind['"]: ['"](\w+)""", text)
    return OTHER if _OTHER.search(kind[1] if kind else text) and "cuda" not in text else None


def is_stand_in(text: str, target: Target) -> bool:
    """Whether the text names an architecture between ours, such as sm_86, which may have more than `target` does."""
    arch = re.search(r"\bsm_(\d{1,4})", text)
    return arch is not None and int(arch[1]) != target.sm


def is_target(text: str) -> bool:
    return bool(named_target(text) or _DEFAULT.search(text))
