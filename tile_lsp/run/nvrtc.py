"""Compiles CUDA source to machine code. It needs no GPU."""

import re
from typing import NamedTuple

from tile_lsp.run.report import RunFailed


class Unavailable(Exception):
    """cuda-python, NVRTC, the driver or a GPU is missing. The message says which."""


class Binary(NamedTuple):
    cubin: bytes
    log: str
    compiler: str

    def usage(self, entry: str) -> tuple[int | None, int | None]:
        """Registers per thread, and bytes of them spilled."""
        pattern = rf"Function properties for {re.escape(entry)}\s.*?(\d+) bytes spill stores.*?Used (\d+) registers"
        found = re.search(pattern, self.log, re.S)
        return (int(found[2]), int(found[1])) if found else (None, None)


def compile_cuda(source: str, architecture: str) -> Binary:
    try:
        from cuda.bindings import nvrtc
        from cuda.pathfinder import find_nvidia_header_directory

        _, major, minor = nvrtc.nvrtcVersion()
    except (ImportError, RuntimeError, OSError) as error:
        raise Unavailable(f"NVRTC is not installed ({str(error).splitlines()[0]})") from None
    # The compiler's own cache would skip ptxas, whose log has the register counts.
    options = [f"-arch={architecture}", "-std=c++17", "--ptxas-options=-v", "--no-cache"]
    if headers := find_nvidia_header_directory("cudart"):
        options.append(f"-I{headers}")
    _, program = nvrtc.nvrtcCreateProgram(source.encode(), b"kernel.cu", 0, [], [])
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), [option.encode() for option in options])
        log = bytes(nvrtc.nvrtcGetProgramLogSize(program)[1])
        nvrtc.nvrtcGetProgramLog(program, log)
        text = log.decode(errors="replace").rstrip("\0\n")
        if status:
            raise RunFailed(f"NVRTC rejected the generated code:\n{text}")
        cubin = bytes(nvrtc.nvrtcGetCUBINSize(program)[1])
        nvrtc.nvrtcGetCUBIN(program, cubin)
    finally:
        nvrtc.nvrtcDestroyProgram(program)
    return Binary(cubin, text, f"NVRTC {major}.{minor}")
