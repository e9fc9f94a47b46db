"""Real TileLang, set up to load the whole corpus."""

from benchmarks import corpus_files
from benchmarks.ladder import Rung
from tile_lsp.upstream.client import DEFAULT_TIMEOUT, KernelCall, Upstream

# tile-kernels was written for an older TileLang. Its packages' `__init__` files import every kernel, so they are
# skipped, and `tilelang.utils.target` is gone from 0.1.16, so it gets a stand-in. Its questions about the device get
# an H100's answers.
_SETUP = """
import importlib, os, pathlib, sys, types
os.environ.setdefault("TILELANG_DISABLE_CACHE", "1")
import tilelang
for marker in pathlib.Path({library!r}, "tile_kernels").rglob("__init__.py"):
    name = ".".join(marker.parent.relative_to({library!r}).parts)
    sys.modules[name] = types.ModuleType(name)
    sys.modules[name].__path__ = [str(marker.parent)]
old = sys.modules["tilelang.utils.target"] = types.ModuleType("tilelang.utils.target")
old.determine_target = lambda **_: tilelang.tvm.target.Target.current()
config = importlib.import_module("tile_kernels.config")
config.get_device_num_sms, config.get_max_smem_per_sm = (lambda: 132), (lambda: 228 * 1024)
"""


def setup_code() -> str:
    return _SETUP.format(library=str(corpus_files.tile_kernels()))


def oracle(timeout: int = DEFAULT_TIMEOUT) -> Upstream:
    return Upstream(setup=setup_code(), timeout=timeout)


def rung_call(rung: Rung, target: str = "sm_90a") -> KernelCall:
    return KernelCall(str(rung.path), rung.function, rung.arguments, target)
