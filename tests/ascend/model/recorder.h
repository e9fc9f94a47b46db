// Stands in for the C-style interface of Ascend 950, and only prints each transfer that touches global memory.
//
// A tensor's address is its number times 2^40. Addresses on chip are each compiler's own choice, and are left out.
#include <stdint.h>
#include <stdio.h>

#define __global__
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __vector__
#define __cube__
#define __mix__(...)
#define __schedmode__(...)
#define ASC_IS_AIC (core == 0)
#define ASC_IS_AIV (core != 0)

using bfloat16_t = uint16_t;
enum asc_load_l2_cache_mode : int {};
enum asc_store_l2_cache_mode : int {};
enum asc_unit_flag_mode : int {};
enum asc_quant_mode : int {};
enum asc_relu_pre_mode : int {};

int block_idx, core, atomic, height;

struct Address {
  int64_t number;
  template <typename T> operator T*() { return reinterpret_cast<T*>(number << 40); }
};

template <typename... Fields>
void record(const char* call, const void* tensor, Fields... fields) {
  const int64_t at = reinterpret_cast<int64_t>(tensor);
  printf("%d %d %s %ld %ld", block_idx, core, call, at >> 40, at & ((1L << 40) - 1));
  (printf(" %ld", int64_t(fields)), ...);
  puts("");
}

inline int64_t min(int64_t a, int64_t b) { return a < b ? a : b; }
inline int64_t max(int64_t a, int64_t b) { return a > b ? a : b; }
inline int asc_get_sub_block_id() { return core - 1; }
inline uint64_t asc_get_phy_buf_addr(uint64_t offset) { return offset; }
inline void asc_set_atomic_add_float() { atomic = 1; }
inline void asc_set_atomic_none() { atomic = 0; }
inline void asc_set_gm2l1_nz_para(int, int, int rows, int) { height = rows; }

#define asc_copy_gm2ub_align(to, from, ...) record("gm2ub", from, __VA_ARGS__)
#define asc_copy_gm2l1_nd2nz(to, from, ...) record("gm2l1", from, __VA_ARGS__, height)
#define asc_copy_gm2l1_dn2nz(to, from, ...) record("gm2l1_transposed", from, __VA_ARGS__, height)
#define asc_copy_ub2gm_align(to, from, ...) record("ub2gm", to, __VA_ARGS__, atomic)
// The unit flag is a way to synchronise, which we do with plain flags.
#define asc_copy_l0c2gm(to, from, n, m, pitch, rows, cache, unit_flag, ...) \
  record("l0c2gm", to, n, m, pitch, rows, cache, __VA_ARGS__, atomic)
