"""Hardware features that only some CUDA targets have."""

from typing import NamedTuple

from tile_compiler.evaluate.context import Context
from tile_compiler.findings import Mistake
from tile_compiler.releases import LATEST
from tile_compiler.targets import TARGETS


class Feature(NamedTuple):
    name: str
    oldest: int
    newest: int = 999
    instead: str = ""
    """What works on other targets."""


SYMMETRIC_CLAMP = Feature("`min.xorsign.abs`", 86, instead="use `T.clamp`")
FP8_MMA = Feature("FP8 tensor cores", 89, instead="copy the tiles into float16 ones first")
TMA = Feature("the tensor memory accelerator", 90, instead="use `T.copy` or `T.async_copy`")
SHARED_BARRIERS = Feature("barriers in shared memory", 90, instead="use `T.sync_threads`")
CLUSTERS = Feature("clusters of blocks", 90)
DEPENDENT_LAUNCH = Feature("programmatic dependent launch", 90)
WGMMA = Feature("`wgmma`", 90, 90, "use `T.gemm`")
TENSOR_MEMORY = Feature("tensor memory and `tcgen05`", 100, 100, "use `T.gemm` into a fragment")
TMA_GATHER = Feature("gathering by the tensor memory accelerator", 100, instead="use `T.copy` for each row")
STOCHASTIC_ROUNDING = Feature("stochastic rounding", 100, 100)
LAUNCH_CONTROL = Feature("cluster launch control", 100)
SCALED_MMA = Feature("block-scaled `mma`", 120)


def on_cuda(context: Context) -> bool:
    return context.in_kernel and context.kernel.target.family == "cuda"


def only_latest(context: Context) -> bool:
    """Whether a call can be held to checks that earlier releases of TileLang did not make."""
    on_fork = context.in_kernel and context.kernel.target.family == "ascend-a2"
    return context.options.oldest_release == LATEST and not on_fork


def require(context: Context, feature: Feature, user: str) -> None:
    """Reports a declared target that lacks the feature, once; moves any other to the first one that has it."""
    kernel = context.kernel
    if kernel.target.family != "cuda" or feature.oldest <= kernel.target.sm <= feature.newest:
        return
    able = [target for target in TARGETS.values() if feature.oldest <= target.sm <= feature.newest]
    if not kernel.target_declared:
        kernel.target = next((target for target in able if target.sm > kernel.target.sm), kernel.target)
    elif feature not in kernel.notes:
        kernel.notes[feature] = True
        where = able[0].name + " or later" * (len(able) > 1)
        advice = f"Target {where}" + (f", or {feature.instead}." if feature.instead else ".")
        message = f"`{user}` needs {feature.name}, which {kernel.target.name} does not have. {advice}"
        context.report(Mistake("unsupported-on-target", message, any_size=feature is not FP8_MMA))
