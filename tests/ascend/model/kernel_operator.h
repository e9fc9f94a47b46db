// The AscendC calls that tile-lint emits for A2/A3, with their documented units, ranges and types.
#pragma once
#include "machine.h"

#define GM_ADDR uint8_t*
#define ASCEND_IS_AIC (model::on_cube())
#define ASCEND_IS_AIV (!model::on_cube())

enum QuantMode_t { NoQuant, F322F16, F322BF16 };

inline float sqrt(float value) { return __builtin_sqrtf(value); }

namespace AscendC {

using model::one_of;
using model::require;
using model::require_range;
using model::same;

enum class TPosition { VECCALC = model::UB, A1 = model::L1, A2 = model::L0A, B2 = model::L0B, CO1 = model::L0C };
enum class RoundMode { CAST_NONE, CAST_RINT, CAST_FLOOR, CAST_CEIL, CAST_ROUND, CAST_TRUNC, CAST_ODD };
enum class CMPMODE { LT = model::LT, GT, EQ, LE, GE, NE };
enum class SELMODE { VSEL_CMPMASK_SPR, VSEL_TENSOR_SCALAR_MODE, VSEL_TENSOR_TENSOR_MODE };
enum class CacheLine { SINGLE_CACHE_LINE, ENTIRE_DATA_CACHE };
enum class DcciDst { CACHELINE_ALL, CACHELINE_UB, CACHELINE_OUT };

#define EVENT(from, to) from##_##to = PIPE_##from * 8 + PIPE_##to
#define EVENTS(a, b) EVENT(a, b), EVENT(b, a)
enum class HardEvent {
  EVENTS(MTE2, MTE1), EVENTS(MTE1, M), EVENTS(MTE2, V), EVENTS(MTE3, V), EVENTS(M, V), EVENTS(MTE3, MTE1),
  EVENTS(MTE2, M), EVENTS(M, FIX), EVENTS(MTE3, MTE2), EVENTS(S, V), EVENTS(S, MTE2), EVENTS(S, MTE3),
  EVENTS(MTE2, FIX), EVENTS(MTE1, FIX), EVENT(V, V), EVENT(MTE1, V), EVENT(FIX, S), EVENT(M, S), EVENT(FIX, MTE3),
  EVENT(FIX, FIX),
};
#undef EVENTS
#undef EVENT

template <typename T>
struct Tensor {
  model::Place place;

  T GetValue(int64_t index) const {
    model::issue(PIPE_S);
    return *element(index, false);
  }

  void SetValue(int64_t index, T value) const {
    model::issue(PIPE_S);
    *element(index, true) = value;
  }

 protected:
  model::Place moved(int64_t index) const { return {place.space, place.type, place.at + index * int(sizeof(T)), place.end}; }

  T* element(int64_t index, bool write) const {
    require(place.space == model::GM || (place.space == model::UB && index >= 0), "the scalar unit cannot reach this element");
    return reinterpret_cast<T*>(model::touch(place, index * sizeof(T), sizeof(T), write));
  }
};

template <typename T>
struct LocalTensor : Tensor<T> {
  LocalTensor(TPosition position, int64_t address, int64_t count) {
    const int64_t end = address + (count * int64_t(sizeof(T)) + 31) / 32 * 32;
    this->place = {model::Space(position), model::type_of<T>(), address, end};
    require(address % 32 == 0, "a tensor is not aligned");
    require(end <= model::capacity(this->place.space), "a tensor is past the capacity of on-chip memory");
  }

  LocalTensor operator[](int64_t index) const {
    require_range(index, 0, INT32_MAX, "an on-chip offset");
    LocalTensor part = *this;
    part.place = this->moved(index);
    return part;
  }

  operator model::Source() const { return {this->place, 0}; }
};

template <typename T>
struct GlobalTensor : Tensor<T> {
  void SetGlobalBuffer(T* data) { this->place = {model::GM, model::type_of<T>(), reinterpret_cast<int64_t>(data), 0}; }
  GlobalTensor operator[](int64_t index) const { return {{this->moved(index)}}; }
};

inline void InitSocState() {}
inline int64_t GetSubBlockIdx() { return model::vector_core(); }
// Vector cores are numbered across the whole launch.
inline int64_t GetBlockIdx() { return model::on_cube() ? model::block() : model::block() * model::vector_cores() + model::vector_core(); }
inline float ToFloat(bfloat16_t value) { return float(value); }
inline bfloat16_t ToBfloat16(float value) { return bfloat16_t(value); }

template <pipe_t pipe> void PipeBarrier() { model::barrier(pipe); }
template <HardEvent event> void SetFlag(int64_t id) { model::set_flag(pipe_t(int(event) / 8), pipe_t(int(event) % 8), id); }
template <HardEvent event> void WaitFlag(int64_t id) { model::wait_flag(pipe_t(int(event) / 8), pipe_t(int(event) % 8), id); }
template <uint8_t mode, pipe_t pipe> void CrossCoreSetFlag(int64_t id) { model::cross_set(mode, pipe, id); }
inline void CrossCoreWaitFlag(int64_t id) { model::cross_wait(id); }
template <bool vectors_only = true> void SyncAll() { model::sync_all(vectors_only); }
// The model has no scalar data cache.
template <typename T, CacheLine, DcciDst> void DataCacheCleanAndInvalid(const GlobalTensor<T>&) {}

template <typename T>
void SetAtomicAdd() {
  static_assert(one_of<T, int8_t, int16_t, int32_t, half, bfloat16_t, float>);
  model::set_atomic(model::ATOMIC_ADD, model::type_of<T>());
}

inline void SetAtomicNone() { model::set_atomic(model::PLAIN, model::F32); }

// The strides are gaps between rows: bytes in global memory, 32-byte blocks in UB.
struct DataCopyExtParams {
  int64_t blockCount, blockLen, srcStride, dstStride;

  DataCopyExtParams(int64_t count, int64_t bytes, int64_t from_gap, int64_t to_gap, int)
      : blockCount(count), blockLen(bytes), srcStride(from_gap), dstStride(to_gap) {
    require_range(count, 0, 4095, "blockCount"), require_range(bytes, 0, 2097151, "blockLen");
    require_range(from_gap, 0, UINT32_MAX, "srcStride"), require_range(to_gap, 0, UINT32_MAX, "dstStride");
  }
};

template <typename T>
struct DataCopyPadExtParams {
  bool isPad;
  int64_t rightPadding;
  T paddingValue;

  DataCopyPadExtParams(bool pad, int64_t left, int64_t right, T value) : isPad(pad), rightPadding(right), paddingValue(value) {
    require(left == 0, "the model has no left padding");
  }
};

template <typename T>
void DataCopyPad(const LocalTensor<T>& to, const GlobalTensor<T>& from, DataCopyExtParams p, DataCopyPadExtParams<T> pad) {
  require(p.blockLen % sizeof(T) == 0, "blockLen is not whole elements");
  const double value = model::scalar(pad.paddingValue).scalar;
  const int64_t pitch = ((p.blockLen + pad.rightPadding * sizeof(T) + 31) / 32 + p.dstStride) * 32;
  model::load_rows(to.place, from.place, p.blockCount, p.blockLen, p.blockLen + p.srcStride, pitch, pad.rightPadding,
                   pad.isPad ? &value : nullptr);
}

template <typename T>
void DataCopyPad(const GlobalTensor<T>& to, const LocalTensor<T>& from, DataCopyExtParams p) {
  require(p.blockLen % sizeof(T) == 0, "blockLen is not whole elements");
  const int64_t pitch = ((p.blockLen + 31) / 32 + p.srcStride) * 32;
  model::trace(to.place, p.blockCount, p.blockLen, p.srcStride, p.dstStride);
  model::store_rows(to.place, from.place, p.blockCount, p.blockLen, pitch, p.blockLen + p.dstStride);
}

template <typename T>
void DataCopy(const LocalTensor<T>& to, const LocalTensor<T>& from, int64_t count) { model::copy_blocks(to.place, from.place, count); }

struct Nd2NzParams {
  int64_t nValue, dValue, srcDValue, dstNzC0Stride;

  Nd2NzParams(int64_t matrices, int64_t n, int64_t d, int64_t, int64_t pitch, int64_t c0_stride, int64_t n_stride, int64_t)
      : nValue(n), dValue(d), srcDValue(pitch), dstNzC0Stride(c0_stride) {
    require(matrices == 1 && n_stride == 1, "the model moves one dense matrix at a time");
    require_range(n, 0, 16384, "nValue"), require_range(d, 0, 65535, "dValue"), require_range(pitch, 1, 65535, "srcDValue");
  }
};

template <typename T>
void DataCopy(const LocalTensor<T>& to, const GlobalTensor<T>& from, Nd2NzParams p) {
  model::load_nz(to.place, from.place, p.nValue, p.dValue, p.srcDValue * sizeof(T), p.dstNzC0Stride);
}

template <typename T>
struct InitConstValueParams {
  int64_t repeatTimes, blockNum, dstGap;
  T initValue;

  InitConstValueParams(int64_t repeats, int64_t blocks, int64_t gap, T value)
      : repeatTimes(repeats), blockNum(blocks), dstGap(gap), initValue(value) {}
};

template <typename T>
void InitConstValue(const LocalTensor<T>& to, InitConstValueParams<T> p) {
  static_assert(sizeof(T) == 2 || sizeof(T) == 4);
  model::fill_l1(to.place, p.repeatTimes, p.blockNum, p.dstGap, model::scalar(p.initValue).scalar);
}

struct LoadData2DParams {
  int64_t repeatTimes, srcStride, dstGap;
  bool ifTranspose;

  LoadData2DParams(int64_t start, int64_t repeats, int64_t stride, int, int64_t gap, bool transpose, int)
      : repeatTimes(repeats), srcStride(stride), dstGap(gap), ifTranspose(transpose) {
    require(start == 0, "the model has no startIndex");
    require_range(repeats, 0, 255, "repeatTimes"), require_range(stride, 0, 65535, "srcStride");
  }
};

template <typename T>
void LoadData(const LocalTensor<T>& to, const LocalTensor<T>& from, LoadData2DParams p) {
  require(!p.ifTranspose || sizeof(T) == 2, "LoadData transposes only 16-bit types");
  model::issue(PIPE_MTE1);
  model::load_fractals(to.place, from.place, p.repeatTimes, p.srcStride, 1 + p.dstGap, p.ifTranspose);
}

// srcStride counts squares, which for bytes are two fractals.
struct LoadData2dTransposeParams : LoadData2DParams {
  int64_t dstFracGap;

  LoadData2dTransposeParams(int64_t start, int64_t repeats, int64_t stride, int64_t gap, int64_t fractal_gap)
      : LoadData2DParams(start, repeats, stride, 0, gap, true, 0), dstFracGap(fractal_gap) {}
};

template <typename T>
void LoadDataWithTranspose(const LocalTensor<T>& to, const LocalTensor<T>& from, LoadData2dTransposeParams p) {
  static_assert(sizeof(T) == 1);
  model::issue(PIPE_MTE1);
  model::load_fractals(to.place, from.place, p.repeatTimes, 2 * p.srcStride, 1 + p.dstGap, true, p.dstFracGap);
}

struct MmadParams {
  int64_t m, n, k;
  bool cmatrixInitVal;

  MmadParams(int64_t m, int64_t n, int64_t k, int unit_flag, bool from_bias, bool clear) : m(m), n(n), k(k), cmatrixInitVal(clear) {
    require(!unit_flag && !from_bias, "the model has no unit flags or bias");
  }
};

template <typename C, typename T>
void Mmad(const LocalTensor<C>& c, const LocalTensor<T>& a, const LocalTensor<T>& b, MmadParams p) {
  static_assert(same<C, float> ? one_of<T, half, bfloat16_t, float> : same<C, int32_t> && same<T, int8_t>);
  model::mmad(c.place, a.place, b.place, p.m, p.n, p.k, p.cmatrixInitVal, false);
}

struct FixpipeParamsV220 {
  int64_t nSize, mSize, srcStride, dstStride;
  bool reluEn;
  QuantMode_t quantPre;

  FixpipeParamsV220(int64_t n, int64_t m, int64_t from_rows, int64_t pitch, bool relu, QuantMode_t mode, int, int matrices, int,
                    int, int unit_flag)
      : nSize(n), mSize(m), srcStride(from_rows), dstStride(pitch), reluEn(relu), quantPre(mode) {
    require(matrices == 1 && !unit_flag, "the model moves one matrix at a time, with no unit flags");
    require_range(pitch, 1, UINT32_MAX, "dstStride");
  }
};

template <typename T, typename U>
void Fixpipe(const GlobalTensor<T>& to, const LocalTensor<U>& from, FixpipeParamsV220 p) {
  static_assert(same<T, U> || (same<U, float> && one_of<T, half, bfloat16_t>));
  require(p.quantPre == (same<T, U> ? NoQuant : same<T, half> ? F322F16 : F322BF16), "quantPre does not match the types");
  model::issue(PIPE_FIX);
  model::store_accumulator(to.place, from.place, p.mSize, p.nSize, p.srcStride, p.dstStride * sizeof(T), p.reluEn);
}

#define FLOATS half, float
#define NUMBERS half, float, int16_t, int32_t
#define WORDS int16_t, uint16_t, int32_t, uint32_t
#define VECTOR(name, function, parameters, second, ...)                          \
  template <typename T>                                                          \
  void name(const LocalTensor<T>& to, const LocalTensor<T>& a, parameters int64_t count) { \
    static_assert(one_of<T, __VA_ARGS__>);                                       \
    model::elementwise(model::function, to.place, a, second, count);             \
  }
#define TENSOR_B const LocalTensor<T>& b,
#define SCALAR_B T b,
#define UNARY(name, function, ...) VECTOR(name, function, , model::scalar(0), __VA_ARGS__)
#define BINARY(name, function, ...) VECTOR(name, function, TENSOR_B, b, __VA_ARGS__)
#define WITH_SCALAR(name, function, ...) VECTOR(name, function, SCALAR_B, model::scalar(b), __VA_ARGS__)
UNARY(Exp, EXP, FLOATS)
UNARY(Ln, LN, FLOATS)
UNARY(Abs, ABS, FLOATS)
UNARY(Reciprocal, RECIPROCAL, FLOATS)
UNARY(Sqrt, SQRT, FLOATS)
UNARY(Rsqrt, RSQRT, FLOATS)
UNARY(Relu, RELU, FLOATS, int32_t)
UNARY(Not, NOT, int16_t, uint16_t)
BINARY(Add, ADD, NUMBERS)
BINARY(Sub, SUB, NUMBERS)
BINARY(Mul, MUL, NUMBERS)
BINARY(Div, DIV, FLOATS)
BINARY(Max, MAX, NUMBERS)
BINARY(Min, MIN, NUMBERS)
BINARY(And, AND, int16_t, uint16_t)
BINARY(Or, OR, int16_t, uint16_t)
BINARY(MulAddDst, MUL_ADD, FLOATS)
WITH_SCALAR(Adds, ADD, NUMBERS)
WITH_SCALAR(Muls, MUL, NUMBERS)
WITH_SCALAR(Maxs, MAX, NUMBERS)
WITH_SCALAR(Mins, MIN, NUMBERS)
WITH_SCALAR(ShiftLeft, SHL, WORDS)
WITH_SCALAR(ShiftRight, SHR, WORDS)
WITH_SCALAR(LeakyRelu, LEAKY_RELU, FLOATS)
WITH_SCALAR(Axpy, MUL_ADD, FLOATS)

template <typename T>
void Duplicate(const LocalTensor<T>& to, T value, int64_t count) {
  static_assert(one_of<T, FLOATS, WORDS, bfloat16_t>);
  model::elementwise(model::FIRST, to.place, model::scalar(value), model::scalar(0), count);
}

template <typename T, typename U>
void Cast(const LocalTensor<T>& to, const LocalTensor<U>& from, RoundMode mode, int64_t count) {
  constexpr bool exact = (same<T, half> && one_of<U, int8_t, uint8_t>) || (same<T, float> && one_of<U, int16_t, half, bfloat16_t>) ||
                         (same<U, int32_t> && one_of<T, int16_t, int64_t>) || (same<U, int64_t> && same<T, int32_t>);
  constexpr bool either = (same<T, half> && one_of<U, int16_t, float>) || (same<U, half> && one_of<T, int8_t, uint8_t>) ||
                          (same<U, int32_t> && same<T, float>);
  constexpr bool rounded = (same<U, half> && one_of<T, int16_t, int32_t>) || (same<U, bfloat16_t> && same<T, int32_t>) ||
                           (same<U, float> && one_of<T, int16_t, bfloat16_t, int32_t, float, int64_t>) ||
                           (same<U, int64_t> && same<T, float>);
  static_assert(exact || either || rounded);
  require(either || exact == (mode == RoundMode::CAST_NONE), "Cast does not have this rounding mode for these types");
  require(mode != RoundMode::CAST_ODD || (same<U, float> && same<T, half>), "only float to half rounds to odd");
  model::convert(to.place, from.place, mode == RoundMode::CAST_NONE ? model::NEAREST_EVEN : model::Rounding(int(mode) - 1), count);
}

template <typename T>
void Compare(const LocalTensor<uint8_t>& to, const LocalTensor<T>& a, const LocalTensor<T>& b, CMPMODE mode, int64_t count) {
  static_assert(one_of<T, FLOATS>);
  model::compare(model::Function(mode), to.place, a.place, b, count);
}

template <typename T>
void CompareScalar(const LocalTensor<uint8_t>& to, const LocalTensor<T>& a, T b, CMPMODE mode, int64_t count) {
  static_assert(one_of<T, FLOATS>);
  model::compare(model::Function(mode), to.place, a.place, model::scalar(b), count);
}

template <typename T>
void Select(const LocalTensor<T>& to, const LocalTensor<uint8_t>& mask, const LocalTensor<T>& a, const LocalTensor<T>& b,
            SELMODE mode, int64_t count) {
  static_assert(one_of<T, FLOATS>);
  require(mode != SELMODE::VSEL_TENSOR_SCALAR_MODE, "this Select mode takes a scalar");
  model::select(to.place, mask.place, a.place, b, count, mode == SELMODE::VSEL_CMPMASK_SPR);
}

template <typename T>
void Select(const LocalTensor<T>& to, const LocalTensor<uint8_t>& mask, const LocalTensor<T>& a, T b, SELMODE mode, int64_t count) {
  static_assert(one_of<T, FLOATS>);
  require(mode == SELMODE::VSEL_TENSOR_SCALAR_MODE, "this Select mode takes a tensor");
  model::select(to.place, mask.place, a.place, model::scalar(b), count, false);
}

template <typename T>
void Gather(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint32_t>& offsets, int64_t base, int64_t count) {
  static_assert(one_of<T, FLOATS, WORDS, bfloat16_t>);
  model::gather(to.place, from.place, offsets.place, base, count);
}

template <typename T>
void CreateVecIndex(const LocalTensor<T>& to, T first, int64_t count) {
  static_assert(one_of<T, NUMBERS>);
  model::count_from(to.place, model::scalar(first).scalar, count);
}

#define LIBRARY(name, function, parameters, second)                                                                \
  template <typename T>                                                                                            \
  void name(const LocalTensor<T>& to, const LocalTensor<T>& a, parameters const LocalTensor<uint8_t>& work, int64_t count) { \
    model::elementwise(model::function, to.place, a, second, count), model::use_work_space(work.place, 4096);      \
  }
LIBRARY(Sin, SIN, , model::scalar(0))
LIBRARY(Cos, COS, , model::scalar(0))
LIBRARY(Power, POW, TENSOR_B, b)

template <typename T, int rank, int axis>
void Broadcast(const LocalTensor<T>& to, const LocalTensor<T>& from, const uint32_t shape[], const uint32_t given[],
               LocalTensor<uint8_t>& work) {
  static_assert(one_of<T, FLOATS> && rank == 2);
  require(given[axis] == 1 && given[1 - axis] == shape[1 - axis], "the shapes do not broadcast along this axis");
  model::broadcast(to.place, from.place, work.place, shape[0], shape[1], axis);
}

struct GatherMaskParams {
  GatherMaskParams(int block_stride, int repeats, int, int) { require(block_stride == 1 && repeats == 1, "the model takes one dense run"); }
};

// Patterns 1 and 2 keep one element of every two, 3 to 6 one of every four, and 7 all.
template <typename T>
void GatherMask(const LocalTensor<T>& to, const LocalTensor<T>& from, uint8_t pattern, bool counts, int64_t count, GatherMaskParams,
                uint64_t&) {
  static_assert(sizeof(T) == 2 || sizeof(T) == 4);
  require(counts, "the model has only the counter mode"), require_range(pattern, 1, 7, "the pattern");
  model::pick(to.place, from.place, pattern < 3 ? 2 : pattern < 7 ? 4 : 1, pattern < 3 ? pattern - 1 : (pattern - 3) % 4, count);
}

template <typename T, bool full>
void Sort(const LocalTensor<T>& to, const LocalTensor<T>& keys, const LocalTensor<uint32_t>& indices, LocalTensor<T>& work, int repeats) {
  static_assert(same<T, float> && full);
  require_range(repeats, 0, 255, "repeatTime");
  model::sort(to.place, keys.place, indices.place, work.place, 32 * repeats);
}

template <typename... Args> void printf(const char*, Args...) {}
template <typename T> void DumpTensor(const Tensor<T>&, uint32_t, uint32_t) {}

namespace Pattern::Reduce {
struct AR;
struct RA;
}  // namespace Pattern::Reduce

#define REDUCTION(name, function, ...)                                                                              \
  template <typename T, typename Axes>                                                                              \
  void name(const LocalTensor<T>& to, const LocalTensor<T>& from, const LocalTensor<uint8_t>& work, const uint32_t shape[], \
            bool padded) {                                                                                          \
    static_assert(one_of<T, __VA_ARGS__>);                                                                          \
    require(padded, "srcInnerPad must be true on A2");                                                              \
    model::reduce(model::function, to.place, from.place, work.place, shape[0], shape[1], same<Axes, Pattern::Reduce::AR>); \
  }
REDUCTION(ReduceSum, ADD, float)
REDUCTION(ReduceMax, MAX, FLOATS)
REDUCTION(ReduceMin, MIN, FLOATS)

}  // namespace AscendC

#undef FLOATS
#undef NUMBERS
#undef WORDS
#undef VECTOR
#undef TENSOR_B
#undef SCALAR_B
#undef UNARY
#undef BINARY
#undef WITH_SCALAR
#undef LIBRARY
#undef REDUCTION
