"""Runs generated CUDA on the CPU, to check the text itself: its types, promotions, casts and alignment.

g++ compiles it against CUDA's own headers for the narrow floats, with undefined behaviour made fatal. Threads run
one after another, so the kernel must need no barrier and no shuffle.
"""

import subprocess

import numpy as np
from cuda.pathfinder import find_nvidia_header_directory

from tests.interpreting import arguments_for, facts_of
from tile_compiler.cuda.compile import generate
from tile_compiler.interpreter.execution import interpret
from tile_compiler.interpreter.tensors import bytes_of, sizes_of, to_array
from tile_compiler.ir.buffers import Buffer

_DEVICE = """
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <cstring>
using std::isfinite; using std::isinf; using std::isnan;
#define __global__
#define __device__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __builtin_assume(holds) if (!(holds)) abort()
struct { unsigned x, y, z; } threadIdx, blockIdx;
template <typename T> T min(T a, T b) { return a < b ? a : b; }
template <typename T> T max(T a, T b) { return a > b ? a : b; }
template <typename To, typename From> To as(From x) { To y; memcpy(&y, &x, 4); return y; }
#define __uint_as_float as<float>
#define __int_as_float as<float>
#define __float_as_uint as<unsigned>
#define __float_as_int as<int>
#define __popc __builtin_popcount
#define __popcll __builtin_popcountll
void atomicAnd(unsigned* at, unsigned x) { *at &= x; }
void atomicOr(unsigned* at, unsigned x) { *at |= x; }
struct Tensor {
  void* data; size_t size;
  Tensor(size_t n) : data(aligned_alloc(16, n + -n % 16)), size(n) { fread(data, 1, n, stdin); }
  template <typename T> operator T*() { return (T*)data; }
};
"""
# NVRTC has these built in, so its headers come without them.
_BUILT_IN = {
    "crt/host_defines.h": """
#define __CUDA_RUNTIME_API_H__
#define __host__
#define __device_builtin__
#define __align__(n) __attribute__((aligned(n)))
#define __builtin_align__(n) __attribute__((aligned(n)))
""",
    "nv/target": """
#define NV_IF_ELSE_TARGET(test, device, ...) { __VA_ARGS__ }
#define NV_IF_TARGET(test, device, ...) { __VA_ARGS__ }
""",
}
_VECTORS = "struct alignas(8) uint2 { unsigned x, y; }; struct alignas(16) uint4 { unsigned x, y, z, w; };\n"


def _main(entry, scalars):
    tensors = [param for param in entry.params if isinstance(param, Buffer)]
    lines = [f"Tensor t{number}({bytes_of(tensor, scalars)});" for number, tensor in enumerate(tensors)]
    for name, extents in (("blockIdx", sizes_of(entry.grid, scalars)), ("threadIdx", entry.threads)):
        places = (f"{name}.{axis}" for axis in "xyz")
        lines += [f"for ({at} = 0; {at} < {extent}; ++{at})" for at, extent in zip(places, extents, strict=False)]
    passed = (f"t{tensors.index(param)}" if param in tensors else str(scalars[param]) for param in entry.params)
    lines.append(f"{entry.name}({', '.join(passed)});")
    lines += [f"fwrite(t{number}.data, 1, t{number}.size, stdout);" for number in range(len(tensors))]
    return tensors, "int main() {\n" + "\n".join(lines) + "\n}\n"


def run_on_host(text, folder, given=None, **options):
    """For each tensor that the kernel stores to: what the C++ gives, and what the interpreter does."""
    facts = facts_of(text, **options)
    generated, arguments = generate(facts), arguments_for(facts, given)
    (entry,), scalars = generated.entries, arguments.scalars
    tensors, main = _main(entry, scalars)
    vectors = "" if "#include <cuda_" in generated.text else _VECTORS
    (folder / "kernel.cpp").write_text(_DEVICE + vectors + generated.text + main, encoding="utf-8")
    for name, header in _BUILT_IN.items():
        (folder / name).parent.mkdir()
        (folder / name).write_text(header)
    flags = "-std=c++17 -w -I. -fsanitize=undefined -fno-sanitize=shift-base -fno-sanitize-recover"
    command = ["g++", *flags.split(), f"-I{find_nvidia_header_directory('cudart')}", "kernel.cpp", "-o", "kernel"]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    assert not built.returncode, built.stderr[:3000]
    before = [arguments.tensors.get(tensor, np.zeros(bytes_of(tensor, scalars), np.uint8)) for tensor in tensors]
    ran = subprocess.run(folder / "kernel", input=b"".join(map(bytes, before)), capture_output=True)
    assert not ran.returncode, ran.stderr.decode()
    ends = np.cumsum([len(data) for data in before])
    after = dict(zip(tensors, np.split(np.frombuffer(ran.stdout, np.uint8), ends[:-1]), strict=True))
    return {
        tensor.name: (to_array(tensor, after[tensor], scalars), to_array(tensor, data, scalars))
        for tensor, data in interpret(facts, arguments).tensors.items()
    }
