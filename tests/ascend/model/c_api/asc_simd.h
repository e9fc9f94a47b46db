// The C-style calls that tile-lint emits for Ascend 950, with their documented units and ranges.
//
// Pointers into UB are real, so that vector functions can use them. Those into the cube core's memories are offsets.
#pragma once
#include "../machine.h"

#define __simd_vf__
#define ASC_IS_AIC (model::on_cube())
#define ASC_IS_AIV (!model::on_cube())
#define block_idx (model::block())

using fp8_e4m3fn_t = model::Byte<model::E4M3>;
using fp8_e5m2_t = model::Byte<model::E5M2>;

enum event_t : int {};
enum asc_load_l2_cache_mode : int {};
enum asc_store_l2_cache_mode : int {};
enum asc_unit_flag_mode : int {};
enum asc_quant_mode : int {};
enum asc_relu_pre_mode : int {};
enum asc_dual_dst_mode : int {};

namespace model {

template <typename T>
Place place(Space space, const T* pointer) {
  const int64_t base = space == UB ? reinterpret_cast<int64_t>(ub_base()) : 0;
  return {space, type_of<T>(), reinterpret_cast<int64_t>(pointer) - base, capacity(space)};
}

// What a vector function does through a pointer cannot be seen, so its first block stands for the whole buffer.
template <typename T> void note_argument(T) {}

template <typename T>
void note_pointer(const T* pointer, bool write) {
  const Place at = place(UB, pointer);
  if (at.at >= 0 && at.at < at.end) touch(at, 0, 32, write);
}

template <typename T> void note_argument(T* pointer) { note_pointer(pointer, true); }
template <typename T> void note_argument(const T* pointer) { note_pointer(pointer, false); }

template <typename... Params, typename... Args>
void start_vector_function(void (*)(Params...), Args... args) {
  issue(PIPE_V);
  (note_argument(Params(args)), ...);
}

inline void require_burst(int64_t rows, int64_t bytes, int64_t ub_pitch) {
  require_range(rows, 1, 4095, "n_burst"), require_range(bytes, 1, 2097151, "len_burst");
  require(ub_pitch == bytes || ub_pitch % 32 == 0, "the pitch in UB is not aligned");
}

template <typename T, typename U>
void start_fixpipe(int unit_flag, int quantisation, int relu, bool split, bool to_rows, bool to_columns, bool clip) {
  require(quantisation == (same<T, U> ? 0 : same<T, half> ? 1 : 16), "the quantisation does not match the types");
  require(to_rows && !unit_flag && !relu && !split && !to_columns && !clip, "the model stores plain rows only");
  issue(PIPE_FIX);
}

// Both axes count fractals: `m` runs down a column of them and `k` across.
template <typename T>
void load_l0(Space space, T* to, T* from, int64_t m0, int64_t k0, int64_t m, int64_t k, int64_t from_step, int64_t to_step,
             bool transpose) {
  require_range(m, 0, 255, "m_step"), require_range(k, 0, 255, "k_step");
  issue(PIPE_MTE1);
  for (int64_t column = 0; column < k; ++column) {
    Place target = place(space, to), source = place(L1, from);
    source.at += ((k0 + column) * from_step + m0) * 512, target.at += column * (transpose ? 1 : to_step) * 512;
    load_fractals(target, source, m, 1, transpose ? to_step : 1, transpose);
  }
}

template <typename T>
struct Register {
  T lanes[256 / sizeof(T)];
};

}  // namespace model

inline void asc_init() {}
inline int asc_get_sub_block_id() { return model::vector_core(); }
inline uint64_t asc_get_phy_buf_addr(uint64_t offset) { return reinterpret_cast<uint64_t>(model::ub_base()) + offset; }

inline void asc_sync_pipe(pipe_t pipe) { model::barrier(pipe); }
inline void asc_sync_notify(pipe_t from, pipe_t to, event_t id) { model::set_flag(from, to, id); }
inline void asc_sync_wait(pipe_t from, pipe_t to, event_t id) { model::wait_flag(from, to, id); }
inline void asc_sync_intra_arrive(pipe_t pipe, int64_t id) { model::intra_arrive(pipe, id); }
inline void asc_sync_intra_wait(pipe_t, int64_t id) { model::intra_wait(id); }
inline void asc_sync_inter_arrive(pipe_t pipe, int64_t id) { model::cross_set(0, pipe, id); }
inline void asc_sync_inter_wait(pipe_t, int64_t id) { model::cross_wait(id); }

#define ATOMICS(suffix, type)                                                                  \
  inline void asc_set_atomic_add_##suffix() { model::set_atomic(model::ATOMIC_ADD, model::type); } \
  inline void asc_set_atomic_max_##suffix() { model::set_atomic(model::ATOMIC_MAX, model::type); } \
  inline void asc_set_atomic_min_##suffix() { model::set_atomic(model::ATOMIC_MIN, model::type); }
ATOMICS(float, F32)
ATOMICS(float16, F16)
ATOMICS(bfloat, BF16)
ATOMICS(int, I32)
#undef ATOMICS
inline void asc_set_atomic_none() { model::set_atomic(model::PLAIN, model::F32); }

template <typename T> void asc_set_copy_pad_val(T value) { model::settings().pad = model::scalar(value).scalar; }
inline void asc_set_gm2l1_nz_para(int, int, int64_t column_blocks, int) { model::settings().column_blocks = column_blocks; }
inline void asc_set_l0c_copy_nz_para(int matrices, int, int) { model::require(matrices == 1, "the model stores one matrix"); }

template <typename T>
void asc_copy_gm2ub_align(T* to, T* from, int64_t rows, int64_t bytes, int left, int64_t right, bool constant,
                          asc_load_l2_cache_mode, int64_t from_pitch, int64_t to_pitch) {
  model::require_burst(rows, bytes, to_pitch), model::require(!left, "the model has no left padding");
  model::load_rows(model::place(model::UB, to), model::place(model::GM, from), rows, bytes, from_pitch, to_pitch, right,
                   constant ? &model::settings().pad : nullptr);
}

template <typename T>
void asc_copy_ub2gm_align(T* to, T* from, int64_t rows, int64_t bytes, asc_store_l2_cache_mode, int64_t to_pitch, int64_t from_pitch) {
  model::require_burst(rows, bytes, from_pitch);
  model::store_rows(model::place(model::GM, to), model::place(model::UB, from), rows, bytes, from_pitch, to_pitch);
}

template <typename T>
void asc_copy_gm2l1_nd2nz(T* to, T* from, int64_t pitch, asc_load_l2_cache_mode, int64_t rows, int64_t columns, int, bool) {
  model::load_nz(model::place(model::L1, to), model::place(model::GM, from), rows, columns, pitch, model::settings().column_blocks);
}

template <typename T>
void asc_copy_gm2l1_dn2nz(T* to, T* from, int64_t pitch, asc_load_l2_cache_mode, int64_t rows, int64_t columns, int, bool) {
  model::load_nz(model::place(model::L1, to), model::place(model::GM, from), rows, columns, pitch, model::settings().column_blocks, true);
}

// The length and the gaps count 32-byte blocks.
template <typename T>
void asc_copy_ub2l1(T* to, T* from, int64_t bursts, int64_t blocks, int64_t from_gap, int64_t to_gap) {
  model::hand_over(model::place(model::L1, to), model::place(model::UB, from), bursts, blocks, from_gap, to_gap);
}

struct asc_fill_value_config {
  uint64_t repeat, blk_num, dst_gap;
};

inline void asc_fill_l1(uint16_t* to, uint32_t value, asc_fill_value_config config) {
  model::fill_l1(model::place(model::L1, to), config.repeat, config.blk_num, config.dst_gap, value);
}

#define LOAD_L0(name, space, transpose)                                                                  \
  template <typename T>                                                                                  \
  void name(T* to, T* from, int64_t m0, int64_t k0, int64_t m, int64_t k, int64_t from_step, int64_t to_step) { \
    model::load_l0(model::space, to, from, m0, k0, m, k, from_step, to_step, transpose);                 \
  }
LOAD_L0(asc_copy_l12l0a, L0A, false)
LOAD_L0(asc_copy_l12l0b, L0B, false)
LOAD_L0(asc_copy_l12l0a_transpose, L0A, true)
LOAD_L0(asc_copy_l12l0b_transpose, L0B, true)
#undef LOAD_L0

template <typename C, typename T>
void asc_mmad(C* c, T* a, T* b, int64_t m, int64_t k, int64_t n, int unit_flag, bool no_gemv, bool from_bias, bool clear) {
  model::require(no_gemv && !unit_flag && !from_bias, "the model has no GEMV mode, unit flags or bias");
  model::mmad(model::place(model::L0C, c), model::place(model::L0A, a), model::place(model::L0B, b), m, n, k, clear, true);
}

template <typename T, typename U>
void asc_copy_l0c2gm(T* to, U* from, int64_t n, int64_t m, int64_t pitch, int64_t from_rows, asc_store_l2_cache_mode,
                     asc_unit_flag_mode unit_flag, asc_quant_mode mode, asc_relu_pre_mode relu, bool split, bool to_rows,
                     bool to_columns, bool clip) {
  model::start_fixpipe<T, U>(unit_flag, mode, relu, split, to_rows, to_columns, clip);
  model::store_accumulator(model::place(model::GM, to), model::place(model::L0C, from), m, n, from_rows, pitch * sizeof(T), false);
}

// Mode 1 gives each vector core half of the rows, and mode 2 half of the columns.
template <typename T, typename U>
void asc_copy_l0c2ub(T* to, U* from, int64_t n, int64_t m, int64_t pitch, int64_t from_rows, int receiver, asc_dual_dst_mode halves,
                     asc_unit_flag_mode unit_flag, asc_quant_mode mode, asc_relu_pre_mode relu, bool split, bool to_rows,
                     bool to_columns, bool clip) {
  model::start_fixpipe<T, U>(unit_flag, mode, relu, split, to_rows, to_columns, clip);
  const int64_t rows = halves == 1 ? m / 2 : m, columns = halves == 2 ? n / 2 : n;
  for (int half = 0; half < (halves ? 2 : 1); ++half) {
    model::store_accumulator(model::place(model::UB, to), model::place(model::L0C, from), rows, columns, from_rows,
                             pitch * sizeof(T), false, halves ? half : receiver, half * (m - rows), half * (n - columns));
  }
}

template <auto function, typename... Args>
void asc_vf_call(Args... args) {
  model::start_vector_function(function, args...);
  function(args...);
}

using vector_float = model::Register<float>;
using vector_half = model::Register<half>;
enum vector_bool { PAT_ALL };
inline vector_bool asc_create_mask_b32(vector_bool pattern) { return pattern; }
inline vector_bool asc_create_mask_b16(vector_bool pattern) { return pattern; }

template <typename T>
void asc_loadalign(model::Register<T>& to, const T* from) {
  __builtin_memcpy(&to, model::register_bytes(model::place(model::UB, from)), sizeof to);
}

template <typename T>
void asc_storealign(T* to, model::Register<T> from, vector_bool) {
  __builtin_memcpy(model::register_bytes(model::place(model::UB, to)), &from, sizeof from);
}

template <typename T>
void asc_duplicate_scalar(model::Register<T>& to, T value) {
  for (T& lane : to.lanes) lane = value;
}

#define LANES(name, function, second, ...)                                                          \
  template <typename T>                                                                             \
  void name(model::Register<T>& to, model::Register<T> a, __VA_ARGS__) {                            \
    for (unsigned i = 0; i < 256 / sizeof(T); ++i) {                                                \
      to.lanes[i] = T(model::apply(model::function, float(a.lanes[i]), second, 0));                 \
    }                                                                                               \
  }
#define BINARY(name, function) LANES(name, function, float(b.lanes[i]), model::Register<T> b, vector_bool)
BINARY(asc_add, ADD)
BINARY(asc_sub, SUB)
BINARY(asc_mul, MUL)
BINARY(asc_div, DIV)
BINARY(asc_max, MAX)
BINARY(asc_min, MIN)
LANES(asc_exp, EXP, 0, vector_bool)
LANES(asc_ln, LN, 0, vector_bool)
LANES(asc_sqrt, SQRT, 0, vector_bool)
LANES(asc_abs, ABS, 0, vector_bool)
LANES(asc_neg, MUL, -1, vector_bool)
#undef BINARY
#undef LANES
