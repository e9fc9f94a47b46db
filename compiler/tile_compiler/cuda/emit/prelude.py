"""What goes in front of the kernels: only the headers and helpers that they use."""

import re

from tile_compiler.cuda.emit.imported import Imported

_HELPERS = {
    "floordiv": """
template <typename T> __device__ T floordiv(T a, T b) { return a / b - (a % b != 0 && (a < 0) != (b < 0)); }""",
    "floormod": """
template <typename T> __device__ T floormod(T a, T b) { return a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0); }""",
    "power": """
template <typename T> __device__ T power(T x, int exponent) {
  T result = T(1);
  for (int i = 0; i < exponent; ++i) result *= x;
  return result;
}""",
    "vector": """
// Aligned to the largest power of two that divides its size, up to 16.
template <typename T, int N> struct alignas((sizeof(T) * N | 16) & -(sizeof(T) * N | 16)) vector { T lane[N]; };""",
    "bit_cast": """
template <typename To, typename From> __device__ To bit_cast(From from) {
  To to = {};
  memcpy(&to, &from, sizeof(To) < sizeof(From) ? sizeof(To) : sizeof(From));
  return to;
}""",
    "shared_address": """
__device__ unsigned shared_address(const void* pointer) { return (unsigned)__cvta_generic_to_shared(pointer); }""",
    "tensor_map": """
struct alignas(64) tensor_map { unsigned long long words[16]; };""",
    "fp4": """
// A sign, then one of 0, 0.5, 1, 1.5, 2, 3, 4 and 6. Ties round to even, and NaN becomes 6.
struct fp4 {
  unsigned char bits;
  fp4() = default;
  __device__ explicit fp4(float x) {
    const float size = fabsf(x);
    const int step = 7 - (size <= 5.0f) - (size < 3.5f) - (size <= 2.5f) - (size < 1.75f) - (size <= 1.25f) -
                     (size < 0.75f) - (size <= 0.25f);
    bits = step | (x == x ? __float_as_uint(x) >> 31 << 3 : 0);
  }
  __device__ explicit operator float() const {
    return __uint_as_float((bits & 8u) << 28 | (bits & 7u) << 22) * 0x1p126f;
  }
};""",
    "load_nibble": """
__device__ unsigned char load_nibble(const void* base, long long i) {
  return ((const unsigned char*)base)[i >> 1] >> (i & 1) * 4 & 15;
}""",
    "store_nibble": """
__device__ void store_nibble(void* base, int i, unsigned bits) {
  unsigned char& byte = ((unsigned char*)base)[i >> 1];
  byte = i & 1 ? (byte & 0x0f) | bits << 4 : (byte & 0xf0) | (bits & 15);
}""",
    "store_nibble_atomically": """
// Another thread may be storing the rest of the byte.
__device__ void store_nibble_atomically(void* base, long long i, unsigned bits) {
  unsigned* word = (unsigned*)base + (i >> 3);
  atomicAnd(word, ~(15u << (i & 7) * 4));
  atomicOr(word, (bits & 15) << (i & 7) * 4);
}""",
    "pack_fp4": """
__device__ unsigned char pack_fp4(float x, float y) { return tile::fp4(x).bits | tile::fp4(y).bits << 4; }""",
    "pack_half": """
__device__ unsigned pack_half(float x, float y) {
  const half2 pair = __floats2half2_rn(x, y);
  return *(const unsigned*)&pair;
}""",
    "pack_bfloat16": """
__device__ unsigned pack_bfloat16(float x, float y) {
  const __nv_bfloat162 pair = __floats2bfloat162_rn(x, y);
  return *(const unsigned*)&pair;
}""",
    **{
        f"pack_{kind}": f"""
__device__ unsigned short pack_{kind}(float x, float y) {{
  return __nv_cvt_float2_to_fp8x2({{x, y}}, __NV_SATFINITE, __NV_{kind.upper()});
}}"""
        for kind in ("e4m3", "e5m2")
    },
    "infinity": """
__device__ float infinity() { return __uint_as_float(0x7f800000u); }""",
    "nan": """
__device__ float nan() { return __uint_as_float(0x7fffffffu); }""",
    # What `--use_fast_math` makes of these. CUDA's own `__expf` and the like take longer, to keep subnormals.
    **{
        f"fast_{name}": f"""
__device__ float fast_{name}(float x) {{
  asm("{instruction}.f32 %0, %0;" : "+f"(x));
  return x;
}}"""
        for name, instruction in {
            "exp2": "ex2.approx.ftz",
            "log2": "lg2.approx.ftz",
            "sqrt": "sqrt.approx.ftz",
            "rsqrt": "rsqrt.approx.ftz",
            "rcp": "rcp.approx.ftz",
            "tanh": "tanh.approx",
        }.items()
    },
    "fast_exp": """
__device__ float fast_exp(float x) { return tile::fast_exp2(x * 1.44269504f); }""",
    "fast_log": """
__device__ float fast_log(float x) { return tile::fast_log2(x) * 0.693147181f; }""",
    "clamp_symmetric": """
__device__ float clamp_symmetric(float x, float limit) {
  if (x != x || limit != limit) return x + limit;
  return copysignf(fminf(fabsf(x), fabsf(limit)), copysignf(1.0f, x) * limit);
}""",
    "fast_div": """
__device__ float fast_div(float x, float y) { return x * tile::fast_rcp(y); }""",
    "to_e8m0": """
__device__ __nv_fp8_e8m0 to_e8m0(float x) {
  return tile::bit_cast<__nv_fp8_e8m0>(__nv_cvt_float_to_e8m0(x, __NV_SATFINITE, cudaRoundPosInf));
}""",
    "warp_reduce": """
template <typename T, typename Combine> __device__ T warp_reduce(T value, Combine combine) {
#pragma unroll
  for (int lanes = 16; lanes > 0; lanes /= 2) value = combine(value, (T)__shfl_xor_sync(0xffffffffu, value, lanes));
  return value;
}""",
    "match_all": """
template <typename T> __device__ unsigned match_all(unsigned mask, T value) {
  int agreed;
  return __match_all_sync(mask, value, &agreed);
}""",
    "count_set": """
template <typename T> __device__ int count_set(const T* items, int count) {
  int set = 0;
  for (int i = 0; i < count; ++i) set += (bool)items[i];
  return set;
}""",
    "atomic_update": """
// For the types that have no instruction of their own. Gives the value that was there before.
template <typename Word, typename T, typename Combine> __device__ T atomic_update(T* at, T value, Combine combine) {
  Word* word = (Word*)((size_t)at & -sizeof(Word));
  const int shift = (size_t)at % sizeof(Word) * 8;
  const Word mask = ~Word(0) >> (sizeof(Word) - sizeof(T)) * 8 << shift;
  for (Word seen = *(volatile Word*)word, before;;) {
    const T old = tile::bit_cast<T>((before = seen) >> shift);
    const Word next = (before & ~mask) | tile::bit_cast<Word>((T)combine(old, value)) << shift;
    if (next == before || (seen = atomicCAS(word, before, next)) == before) return old;
  }
}""",
    "fenced": """
template <typename Access> __device__ auto fenced(Access access) {
  __threadfence();
  const auto result = access();
  __threadfence();
  return result;
}""",
    "philox": """
// Philox 4x32-10, laid out as in cuRAND: number n of a sequence is word n % 4 of block n / 4.
struct philox {
  unsigned long long key, sequence, next;
  unsigned block[4];
  float spare;
  bool has_spare;
  __device__ void seed(unsigned long long seed, unsigned long long number, unsigned long long offset) {
    key = seed, sequence = number, next = offset, has_spare = false;
    refill();
  }
  __device__ void refill() {
    unsigned a = next >> 2, b = next >> 34, c = sequence, d = sequence >> 32, k0 = key, k1 = key >> 32;
    for (int round = 0; round < 10; ++round, k0 += 0x9e3779b9u, k1 += 0xbb67ae85u) {
      const unsigned long long p = 0xd2511f53ull * a, q = 0xcd9e8d57ull * c;
      a = q >> 32 ^ b ^ k0, b = q, c = p >> 32 ^ d ^ k1, d = p;
    }
    block[0] = a, block[1] = b, block[2] = c, block[3] = d;
  }
  __device__ unsigned bits() {
    const unsigned word = next & 2 ? (next & 1 ? block[3] : block[2]) : (next & 1 ? block[1] : block[0]);
    if (++next % 4 == 0) refill();
    return word;
  }
  __device__ float uniform() { return bits() * 0x1p-32f + 0x1p-33f; }
  __device__ float normal() {
    if (!(has_spare = !has_spare)) return spare;
    const float radius = sqrtf(-2.0f * logf(uniform())), angle = 6.2831855f * uniform();
    spare = radius * __cosf(angle);
    return radius * __sinf(angle);
  }
};""",
    "sync_grid": """
// Needs a cooperative launch. The first block's share makes each round flip the counter's top bit.
__device__ unsigned grid_arrivals;
__device__ void sync_grid() {
  __syncthreads();
  if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
    const unsigned others = gridDim.x * gridDim.y * gridDim.z - 1;
    __threadfence();
    const unsigned before = atomicAdd(&grid_arrivals, blockIdx.x + blockIdx.y + blockIdx.z ? 1 : 0x80000000u - others);
    while (((before ^ *(volatile unsigned*)&grid_arrivals) >> 31) == 0) {}
    __threadfence();
  }
  __syncthreads();
}""",
}

_HEADERS = {"half": "cuda_fp16.h", "bfloat16": "cuda_bf16.h", "fp8": "cuda_fp8.h"}
_HEADER_USE = re.compile("|".join(_HEADERS))


class Prelude:
    def __init__(self, imported: Imported) -> None:
        self._helpers: dict[str, str] = {}
        self.imported = imported

    def helper(self, name: str, definition: str | None = None) -> str:
        """The name to call it by. Without a definition it is one of the standard ones, as are those it calls."""
        if name not in self._helpers:
            definition = definition or _HELPERS[name]
            for needed in re.findall(r"tile::(\w+)", definition):
                self.helper(needed)
            self._helpers[name] = definition.strip("\n")
        return f"tile::{name}"

    def lines(self, types: set[str]) -> list[str]:
        """`types` are the type names that the kernels use."""
        sections = []
        if self._helpers:
            sections.append("\n".join(("namespace tile {", *self._helpers.values(), "}  // namespace tile")))
        sections += self.imported.sections()
        headers = {_HEADERS[name] for name in _HEADER_USE.findall(" ".join((*types, *sections)))}
        if headers:
            sections.insert(0, "\n".join(f"#include <{header}>" for header in sorted(headers)))
        return [line for section in sections for line in (*section.split("\n"), "")]
