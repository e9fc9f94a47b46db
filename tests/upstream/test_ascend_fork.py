"""tilelang-ascend is not on PyPI and needs an NPU, so a stand-in with its signatures shows what we pass to it."""

import pytest

from tests.support import ROOT, tile_lint
from tile_lsp.upstream.client import KernelCall, Upstream

FORK = """
import contextlib, sys, types

def module(name, **members):
    vars(sys.modules.setdefault(name, types.ModuleType(name))).update(members)
    return sys.modules[name]

class Function:
    attrs = {}

@contextlib.contextmanager
def PassContext(level, config):
    Function.config = config
    yield

def lower(func, target, platform="auto"):
    return types.SimpleNamespace(kernel_source=f"{target} {platform} {Function.config}", device_mod=None)

tvm = module("tvm", ir=module("ir", BaseFunc=Function), transform=module("transform", PassContext=PassContext))
language = module("tilelang.language", alloc_ub=None)
module("tilelang", tvm=tvm, language=language, lower=lower, compile=None, Function=Function)
module("tilelang.transform.pass_config")
module("tilelang.jit", compile=None)
module("tilelang.autotuner.tuner", AutoTuner=types.SimpleNamespace(run=None))
"""

FILE = """
import tilelang
def make():
    return tilelang.compile(tilelang.Function(), workspace_idx=[1], platform="A3", pass_configs={"sync": True})
"""


def test_the_fork_gets_the_users_platform_and_pass_configs():
    with Upstream(setup=FORK) as fork:
        answer = fork.lower(KernelCall("/project/k.py", "make", target="ascend-a2", text=FILE))
    assert answer.source == "auto A3 {'sync': True}", answer.message


def test_tilelang_itself_is_told_apart_from_the_fork():
    with Upstream(setup=FORK.replace("alloc_ub", "alloc_shared")) as tilelang:
        answer = tilelang.lower(KernelCall("/project/k.py", "make", target="ascend-a2", text=FILE))
    assert "need tilelang-ascend" in answer.message


@pytest.mark.oracle
def test_a_run_reaches_the_users_installation():
    result = tile_lint("run", ROOT / "examples/ascend_linear_attention.py", "--engine", "tilelang")
    assert result.returncode == 1 and "torch_npu" in result.stdout
