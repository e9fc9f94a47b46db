// A strict CPU model of an Ascend AI core, written from the vendor's API reference.
//
// Every call takes effect at once, but the model tracks which pipe has waited for which, and stops the run at
// anything that the hardware leaves undefined. It uses no standard headers, so that a kernel compiles quickly.
#pragma once
#include <stdint.h>

#define __global__
#define __aicore__
#define __gm__
#define __ubuf__
#define __cbuf__
#define __ca__
#define __cb__
#define __cc__
#define __vector__
#define __cube__
#define __mix__(cubes, vectors)
#define __schedmode__(mode)

enum pipe_t { PIPE_S, PIPE_V, PIPE_M, PIPE_MTE1, PIPE_MTE2, PIPE_MTE3, PIPE_FIX, PIPE_ALL };

namespace model {

enum Space { GM, UB, L1, L0A, L0B, L0C };
enum Type { I8, U8, I16, U16, I32, U32, I64, U64, F16, BF16, F32, E4M3, E5M2 };
enum Rounding { NEAREST_EVEN, DOWN, UP, NEAREST_AWAY, TOWARD_ZERO, ODD };
enum Atomic { PLAIN, ATOMIC_ADD, ATOMIC_MAX, ATOMIC_MIN };
enum Function {
  ADD, SUB, MUL, DIV, MAX, MIN, AND, OR, SHL, SHR, LEAKY_RELU, MUL_ADD,
  NOT, EXP, LN, ABS, RECIPROCAL, SQRT, RSQRT, RELU, SIN, COS, POW, FIRST, LT, GT, EQ, LE, GE, NE,
};

// An operand. `at` is a host address in global memory, else a byte offset; on chip, the tensor ends at `end`.
struct Place {
  Space space;
  Type type;
  int64_t at;
  int64_t end;
};

// A tensor operand, or with `space == GM` a scalar.
struct Source {
  Place place;
  double scalar;
};

// What 950 keeps in a core's registers for later transfers.
struct Settings {
  double pad;
  int64_t column_blocks;
};

void require(bool holds, const char* what);
void require_range(int64_t value, int64_t least, int64_t greatest, const char* field);
int bytes_of(Type type);
double decode(const void* from, Type type);
void encode(void* to, Type type, double value, Rounding rounding = NEAREST_EVEN);

// Cores and memory.
void start(int argc, char** argv, bool is_950, bool tracing);
// When tracing, prints the core, the tensor, the element offset and the four fields of a store.
void trace(const Place& to, int64_t rows, int64_t bytes, int64_t from_gap, int64_t to_gap);
void* tensor(int number);
void launch(const int* ids, int blocks, int cubes, int vectors, void (*kernel)());
bool on_cube();
int block();
int vector_core();
int vector_cores();
int64_t capacity(Space space);
uint8_t* ub_base();
uint8_t* register_bytes(const Place& place);
Settings& settings();
void issue(pipe_t pipe);
uint8_t* touch(const Place& place, int64_t offset, int64_t bytes, bool write);
uint8_t* touch_cube_core(const Place& place, int64_t offset, int64_t bytes);
uint8_t* touch_vector_core(int vector, const Place& place, int64_t offset, int64_t bytes);
void set_atomic(Atomic mode, Type type);
void store_global(const Place& to, int64_t offset, const uint8_t* from, int64_t bytes);
void run_threads(int count, void (*body)(void*), void* closure);
void sync_threads();
int thread();

// Synchronisation.
void barrier(pipe_t pipe);
void set_flag(pipe_t from, pipe_t to, int64_t id);
void wait_flag(pipe_t from, pipe_t to, int64_t id);
void cross_set(int mode, pipe_t pipe, int64_t id);
void cross_wait(int64_t id);
void sync_all(bool vectors_only);
void intra_arrive(pipe_t pipe, int64_t id);
void intra_wait(int64_t id);

// Instructions. Pitches run from the start of one row to the start of the next, in bytes.
void load_rows(Place to, Place from, int64_t rows, int64_t bytes, int64_t from_pitch, int64_t to_pitch, int64_t padding,
               const double* pad);
void store_rows(Place to, Place from, int64_t rows, int64_t bytes, int64_t from_pitch, int64_t to_pitch);
void copy_blocks(Place to, Place from, int64_t count);
void load_nz(Place to, Place from, int64_t rows, int64_t columns, int64_t from_pitch, int64_t column_blocks,
             bool transpose = false);
void hand_over(Place to, Place from, int64_t bursts, int64_t blocks, int64_t from_gap, int64_t to_gap);
void fill_l1(Place to, int64_t repeats, int64_t blocks, int64_t gap, double value);
void load_fractals(Place to, Place from, int64_t count, int64_t from_step, int64_t to_step, bool transpose,
                   int64_t second_gap = 0);
void mmad(Place c, Place a, Place b, int64_t m, int64_t n, int64_t k, bool clear, bool a_is_nz);
void store_accumulator(Place to, Place from, int64_t rows, int64_t columns, int64_t from_rows, int64_t to_pitch,
                       bool relu, int to_core = -1, int64_t first_row = 0, int64_t first_column = 0);
double apply(Function function, double a, double b, double old);
void elementwise(Function function, Place to, Source a, Source b, int64_t count);
void convert(Place to, Place from, Rounding rounding, int64_t count);
void compare(Function function, Place to, Place a, Source b, int64_t count);
void select(Place to, Place mask, Place a, Source b, int64_t count, bool one_repeat_of_mask);
void gather(Place to, Place from, Place offsets, int64_t base, int64_t count);
void broadcast(Place to, Place from, Place work, int64_t rows, int64_t columns, bool along_rows);
void pick(Place to, Place from, int period, int first, int64_t count);
void sort(Place to, Place keys, Place indices, Place work, int64_t count);
void use_work_space(Place work, int64_t bytes);
void count_from(Place to, double first, int64_t count);
void reduce(Function function, Place to, Place from, Place work, int64_t rows, int64_t columns, bool along_rows);

// Storage only: the scalar unit has no arithmetic on these, so none compiles.
template <Type type>
struct Narrow {
  uint16_t bits;
  Narrow() = default;
  explicit Narrow(float value) { encode(&bits, type, value); }
  explicit operator float() const { return decode(&bits, type); }
};

template <Type type>
struct Byte {
  uint8_t bits;
};

template <typename A, typename B> constexpr bool same = false;
template <typename A> constexpr bool same<A, A> = true;
template <typename T, typename... Allowed> constexpr bool one_of = (same<T, Allowed> || ...);

template <typename T>
constexpr Type type_of() {
  if (same<T, Narrow<F16>>) return F16;
  if (same<T, Narrow<BF16>>) return BF16;
  if (same<T, float>) return F32;
  if (same<T, Byte<E4M3>>) return E4M3;
  if (same<T, Byte<E5M2>>) return E5M2;
  const int width = sizeof(T) == 1 ? 0 : sizeof(T) == 2 ? 1 : sizeof(T) == 4 ? 2 : 3;
  return Type(2 * width + !one_of<T, int8_t, int16_t, int32_t, int64_t>);
}

template <typename T>
Source scalar(T value) { return {{GM, type_of<T>(), 0, 0}, decode(&value, type_of<T>())}; }

}  // namespace model

using half = model::Narrow<model::F16>;
using bfloat16_t = model::Narrow<model::BF16>;
