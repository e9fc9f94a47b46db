// What each instruction does to memory, and the alignments that it needs.
//
// The cube core keeps matrices as fractals of 16 rows by 32 bytes. In the NZ order of L1 and L0C, a column of
// fractals is contiguous. L0A is in ZZ order (a row of fractals is contiguous) on A2 and in NZ order on 950. L0B
// holds the transpose of the right-hand matrix in NZ order, which the vendor calls ZN.
#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "machine.h"

namespace model {
namespace {

constexpr int64_t BLOCK = 32, FRACTAL = 512, ROWS = 16, REPEAT = 256;

int64_t round_up(int64_t value, int64_t step) { return (value + step - 1) / step * step; }

void require_at(const Place& place, Space space, int64_t alignment) {
  require(place.space == space, "an operand is in the wrong memory");
  require(place.at % alignment == 0, "an operand is not aligned");
}

double to_integer(double value, Rounding rounding) {
  switch (rounding) {
    case DOWN: return std::floor(value);
    case UP: return std::ceil(value);
    case NEAREST_AWAY: return std::round(value);
    case TOWARD_ZERO: return std::trunc(value);
    case ODD: return std::fmod(std::floor(value), 2) ? std::floor(value) : std::ceil(value);
    default: return std::nearbyint(value);
  }
}

double to_precision(double value, int digits, int least_exponent, Rounding rounding) {
  if (!std::isfinite(value) || value == 0) return value;
  const int shift = digits - 1 - std::max(std::ilogb(value), least_exponent);
  return std::ldexp(to_integer(std::ldexp(value, shift), rounding), -shift);
}

uint16_t half_bits(double value) {
  const uint16_t sign = std::signbit(value) ? 0x8000 : 0;
  const double size = std::fabs(value);
  if (std::isnan(size)) return 0x7E00;
  if (size > 65504) return sign | 0x7C00;
  const int exponent = size ? std::max(std::ilogb(size), -14) : -14;
  return sign | (((exponent + 14) << 10) + int(std::ldexp(size, 10 - exponent)));
}

float half_value(uint16_t bits) {
  const int exponent = bits >> 10 & 31, fraction = bits & 1023;
  const float finite = float(exponent ? fraction + 1024 : 2 * fraction) * (1 << exponent) / (1 << 25);
  const float size = exponent < 31 ? finite : fraction ? NAN : INFINITY;
  return bits >> 15 ? -size : size;
}

template <typename T>
T read(const void* from) {
  T value;
  memcpy(&value, from, sizeof value);
  return value;
}

// A run of elements in UB that the current vector instruction uses, or one scalar.
struct Run {
  uint8_t* bytes = nullptr;
  Type type;
  int step;
  double scalar = 0;

  Run(Source source, int64_t count) : Run(source.place, count, false, source.place.space == GM) { scalar = source.scalar; }

  Run(Place place, int64_t count, bool write, bool is_scalar = false) : type(place.type), step(bytes_of(place.type)) {
    if (is_scalar) return;
    require_at(place, UB, BLOCK);
    require_range(count, 0, INT32_MAX, "count");
    bytes = touch(place, 0, count * step, write);
  }

  double operator[](int64_t i) const { return bytes ? decode(bytes + i * step, type) : scalar; }
  void set(int64_t i, double value, Rounding rounding = NEAREST_EVEN) { encode(bytes + i * step, type, value, rounding); }

  void require_apart(const Run& source, int64_t count) const {
    const bool apart = !source.bytes || bytes + count * step <= source.bytes || source.bytes + count * source.step <= bytes;
    require(apart || (bytes == source.bytes && step <= source.step), "operands overlap");
  }
};

}  // namespace

double apply(Function function, double a, double b, double old) {
  switch (function) {
    case ADD: return a + b;
    case SUB: return a - b;
    case MUL: return a * b;
    case DIV: return a / b;
    case MAX: return std::isnan(a + b) && a != -b ? NAN : std::max(a, b);
    case MIN: return std::isnan(a + b) && a != -b ? NAN : std::min(a, b);
    case AND: return int64_t(a) & int64_t(b);
    case OR: return int64_t(a) | int64_t(b);
    case SHL: return int64_t(uint32_t(uint64_t(int64_t(a)) << int(b)));
    case SHR: return int64_t(a) >> int(b);
    case LEAKY_RELU: return a < 0 ? a * b : a;
    case MUL_ADD: return a * b + old;
    case NOT: return ~int64_t(a);
    case EXP: return std::exp(a);
    case LN: return std::log(a);
    case ABS: return std::fabs(a);
    case RECIPROCAL: return 1 / a;
    case SQRT: return std::sqrt(a);
    case RSQRT: return 1 / std::sqrt(a);
    case RELU: return a < 0 ? 0 : a;
    case SIN: return std::sin(a);
    case COS: return std::cos(a);
    case POW: return std::pow(a, b);
    case FIRST: return a;
    case LT: return a < b;
    case GT: return a > b;
    case EQ: return a == b;
    case LE: return a <= b;
    case GE: return a >= b;
    default: return a != b;
  }
}

int bytes_of(Type type) { return type > F32 ? 1 : type == F32 ? 4 : type >= F16 ? 2 : 1 << type / 2; }

double decode(const void* from, Type type) {
  switch (type) {
    case I8: return read<int8_t>(from);
    case U8: return read<uint8_t>(from);
    case I16: return read<int16_t>(from);
    case U16: return read<uint16_t>(from);
    case I32: return read<int32_t>(from);
    case U32: return read<uint32_t>(from);
    case I64: return read<int64_t>(from);
    case U64: return read<uint64_t>(from);
    case F16: return half_value(read<uint16_t>(from));
    case F32: return read<float>(from);
    case E5M2: return half_value(read<uint8_t>(from) << 8);
    case E4M3: {
      const int bits = read<uint8_t>(from);
      return (bits & 127) == 127 ? NAN : half_value((bits & 128) << 8 | (bits & 127) << 7) * 256;
    }
    default: {
      const uint32_t wide = uint32_t(read<uint16_t>(from)) << 16;
      return read<float>(&wide);
    }
  }
}

void encode(void* to, Type type, double value, Rounding rounding) {
  int64_t bits;
  if (type == F16) {
    bits = half_bits(to_precision(value, 11, -14, rounding));
  } else if (type >= BF16) {
    const bool exact = type == F32 && rounding == NEAREST_EVEN;
    const float single = exact ? value : to_precision(value, type == F32 ? 24 : 8, -126, rounding);
    bits = read<uint32_t>(&single) >> (type == F32 ? 0 : 16);
  } else {
    bits = std::fabs(value) < 0x1p63 ? int64_t(to_integer(value, rounding)) : 0;
  }
  memcpy(to, &bits, bytes_of(type));
}

// Each row is padded to whole blocks: with `pad` for `padding` elements, and with junk after that.
void load_rows(Place to, Place from, int64_t rows, int64_t bytes, int64_t from_pitch, int64_t to_pitch, int64_t padding,
               const double* pad) {
  issue(PIPE_MTE2);
  const int size = bytes_of(to.type);
  require_at(to, UB, BLOCK), require_range(padding * size, 0, BLOCK, "the padding");
  for (int64_t row = 0; row < rows && bytes; ++row) {
    const bool packed = to_pitch == bytes && row < rows - 1;
    const int64_t written = packed ? bytes : round_up(row * to_pitch + bytes + padding * size, BLOCK) - row * to_pitch;
    uint8_t* target = touch(to, row * to_pitch, written, true);
    memset(target, 0xFF, written);
    memcpy(target, touch(from, row * from_pitch, bytes, false), bytes);
    for (int64_t i = 0; pad && !packed && i < padding; ++i) encode(target + bytes + i * size, to.type, *pad);
  }
}

void store_rows(Place to, Place from, int64_t rows, int64_t bytes, int64_t from_pitch, int64_t to_pitch) {
  issue(PIPE_MTE3);
  require_at(from, UB, BLOCK);
  for (int64_t row = 0; row < rows && bytes; ++row) {
    store_global(to, row * to_pitch, touch(from, row * from_pitch, bytes, false), bytes);
  }
}

void copy_blocks(Place to, Place from, int64_t count) {
  issue(PIPE_V);
  require(count * bytes_of(to.type) % BLOCK == 0, "DataCopy needs whole 32-byte blocks");
  Run source(from, count, false), target(to, count, true);
  target.require_apart(source, count);
  memmove(target.bytes, source.bytes, count * target.step);
}

// With `transpose`, the tensor's rows are the matrix's columns.
void load_nz(Place to, Place from, int64_t rows, int64_t columns, int64_t from_pitch, int64_t column_blocks, bool transpose) {
  issue(PIPE_MTE2);
  require_at(to, L1, BLOCK), require_range(column_blocks, std::max<int64_t>(rows, 1), 16384, "the NZ column stride");
  const int64_t size = bytes_of(to.type), bytes = columns * size;
  std::vector<uint8_t> gathered(bytes);
  for (int64_t row = 0; row < rows && bytes; ++row) {
    for (int64_t j = 0; transpose && j < columns; ++j) {
      memcpy(&gathered[j * size], touch(from, j * from_pitch + row * size, size, false), size);
    }
    const uint8_t* source = transpose ? gathered.data() : touch(from, row * from_pitch, bytes, false);
    for (int64_t at = 0; at < bytes; at += BLOCK) {
      uint8_t* target = touch(to, at * column_blocks + row * BLOCK, BLOCK, true);
      memset(target, 0, BLOCK);
      memcpy(target, source + at, std::min(BLOCK, bytes - at));
    }
  }
}

void hand_over(Place to, Place from, int64_t bursts, int64_t blocks, int64_t from_gap, int64_t to_gap) {
  issue(PIPE_MTE3);
  require_at(to, L1, BLOCK), require_at(from, UB, BLOCK), require_range(bursts, 1, 4095, "n_burst");
  for (int64_t i = 0, bytes = blocks * BLOCK; i < bursts; ++i) {
    const uint8_t* source = touch(from, i * (blocks + from_gap) * BLOCK, bytes, false);
    memcpy(touch_cube_core(to, i * (blocks + to_gap) * BLOCK, bytes), source, bytes);
  }
}

void fill_l1(Place to, int64_t repeats, int64_t blocks, int64_t gap, double value) {
  issue(PIPE_MTE2);
  require_at(to, L1, BLOCK);
  for (int64_t field : {repeats, blocks, gap}) require_range(field, 0, 32767, "a fill parameter");
  for (int64_t repeat = 0; repeat < repeats; ++repeat) {
    uint8_t* target = touch(to, repeat * (blocks + gap) * BLOCK, blocks * BLOCK, true);
    for (int64_t at = 0; at < blocks * BLOCK; at += bytes_of(to.type)) encode(target + at, to.type, value);
  }
}

// Steps count fractals. A transposed byte matrix moves in squares of two fractals, which land `second_gap` apart.
void load_fractals(Place to, Place from, int64_t count, int64_t from_step, int64_t to_step, bool transpose,
                   int64_t second_gap) {
  require(to.space == L0A || to.space == L0B, "an operand is in the wrong memory");
  require_at(to, to.space, FRACTAL), require_at(from, L1, BLOCK);
  const int64_t size = bytes_of(to.type), side = BLOCK / size, parts = transpose ? side / ROWS : 1;
  require(parts > 0, "the model transposes only 8-bit and 16-bit fractals");
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t* source = touch(from, i * from_step * FRACTAL, parts * FRACTAL, false);
    for (int64_t part = 0; part < parts; ++part) {
      uint8_t* target = touch(to, (i * to_step + part * (1 + second_gap)) * FRACTAL, FRACTAL, true);
      if (!transpose) memcpy(target, source, FRACTAL);
      for (int64_t at = 0; transpose && at < ROWS * side; ++at) {
        memcpy(target + at * size, source + (at % side * side + part * ROWS + at / side) * size, size);
      }
    }
  }
}

void mmad(Place c, Place a, Place b, int64_t m, int64_t n, int64_t k, bool clear, bool a_is_nz) {
  issue(PIPE_M);
  require_at(c, L0C, 1024), require_at(a, L0A, FRACTAL), require_at(b, L0B, FRACTAL);
  for (int64_t extent : {m, n, k}) require_range(extent, 0, 4095, "an Mmad extent");
  if (!m || !n || !k) return;
  require(m > 1 || a_is_nz, "with one row, Mmad reads L0A in another layout");
  const int64_t size = bytes_of(a.type), side = BLOCK / size;
  const int64_t rows = round_up(m, ROWS), columns = round_up(n, ROWS), depth = round_up(k, side);
  const uint8_t *left = touch(a, 0, rows * depth * size, false), *right = touch(b, 0, columns * depth * size, false);
  uint8_t* sums = touch(c, 0, rows * columns * 4, true);
  std::vector<float> row(k), transposed(k * n);
  for (int64_t at = 0; at < k * n; ++at) {
    transposed[at] = decode(right + ((at / n / side * columns + at % n) * side + at / n % side) * size, b.type);
  }
  for (int64_t i = 0; i < m; ++i) {
    std::vector<double> total(n);
    for (int64_t p = 0; p < k; ++p) {
      const int64_t fractal = a_is_nz ? p / side * (rows / ROWS) + i / ROWS : i / ROWS * (depth / side) + p / side;
      const float factor = decode(left + fractal * FRACTAL + i % ROWS * BLOCK + p % side * size, a.type);
      for (int64_t j = 0; j < n; ++j) total[j] += factor * transposed[p * n + j];
    }
    for (int64_t j = 0; j < n; ++j) {
      uint8_t* sum = sums + ((j / ROWS * rows + i) * ROWS + j % ROWS) * 4;
      encode(sum, c.type, total[j] + (clear ? 0 : decode(sum, c.type)));
    }
  }
}

void store_accumulator(Place to, Place from, int64_t rows, int64_t columns, int64_t from_rows, int64_t to_pitch,
                       bool relu, int to_core, int64_t first_row, int64_t first_column) {
  require_at(from, L0C, 64), require_range(columns, 0, 4095, "nSize"), require_range(rows, 0, 8192, "mSize");
  require(from_rows % ROWS == 0, "the source stride is not whole fractals");
  const int size = bytes_of(to.type);
  std::vector<uint8_t> line(columns * size);
  for (int64_t i = 0; i < rows && columns; ++i) {
    for (int64_t j = 0; j < columns; ++j) {
      const int64_t column = first_column + j, at = (column / ROWS * from_rows + first_row + i) * ROWS + column % ROWS;
      const double value = decode(touch(from, at * 4, 4, false), from.type);
      encode(&line[j * size], to.type, relu && value < 0 ? 0 : value);
    }
    if (to_core < 0) store_global(to, i * to_pitch, line.data(), line.size());
    else memcpy(touch_vector_core(to_core, to, i * to_pitch, line.size()), line.data(), line.size());
  }
}

void elementwise(Function function, Place to, Source a, Source b, int64_t count) {
  issue(PIPE_V);
  if (function == SHL || function == SHR) require_range(b.scalar, 0, 8 * bytes_of(to.type), "the shift");
  Run left(a, count), right(b, count), target(to, count, true);
  target.require_apart(left, count), target.require_apart(right, count);
  for (int64_t i = 0; i < count; ++i) {
    const double value = apply(function, left[i], right[i], function == MUL_ADD ? target[i] : 0);
    // A double cannot hold every product of 32-bit integers.
    target.set(i, function == MUL && to.type == I32 ? int32_t(int64_t(left[i]) * int64_t(right[i])) : value);
  }
}

void convert(Place to, Place from, Rounding rounding, int64_t count) {
  issue(PIPE_V);
  Run source(from, count, false), target(to, count, true);
  target.require_apart(source, count);
  const double span = std::ldexp(1, 8 * target.step), least = to.type % 2 ? 0 : -span / 2;
  for (int64_t i = 0; i < count; ++i) {
    double value = source[i];
    if (to.type == from.type) value = to_integer(value, rounding);
    if (to.type < F16) value = std::isnan(value) ? 0 : std::clamp(value, least, least + span - 1);
    target.set(i, value, rounding);
  }
}

void compare(Function function, Place to, Place a, Source b, int64_t count) {
  issue(PIPE_V);
  require(count * bytes_of(a.type) % REPEAT == 0, "Compare needs whole 256-byte repeats");
  Run left(a, count, false), right(b, count), target({to.space, U8, to.at, to.end}, count / 8, true);
  for (int64_t byte = 0; byte < count / 8; ++byte) {
    int bits = 0;
    for (int bit = 0; bit < 8; ++bit) bits |= int(apply(function, left[byte * 8 + bit], right[byte * 8 + bit], 0)) << bit;
    target.set(byte, bits);
  }
}

void select(Place to, Place mask, Place a, Source b, int64_t count, bool one_repeat_of_mask) {
  issue(PIPE_V);
  const int64_t period = one_repeat_of_mask ? std::min(count, REPEAT / bytes_of(a.type)) : count;
  Run bits({mask.space, U8, mask.at, mask.end}, (period + 7) / 8, false);
  Run left(a, count, false), right(b, count), target(to, count, true);
  for (int64_t i = 0; i < count; ++i) target.set(i, bits.bytes[i % period / 8] >> i % 8 & 1 ? left[i] : right[i]);
}

void gather(Place to, Place from, Place offsets, int64_t base, int64_t count) {
  issue(PIPE_V);
  require_at(from, UB, BLOCK);
  Run where(offsets, count, false), target(to, count, true);
  for (int64_t i = 0; i < count; ++i) {
    require((base + int64_t(where[i])) % target.step == 0, "a gather offset is not aligned");
    memmove(target.bytes + i * target.step, touch(from, base + where[i], target.step, false), target.step);
  }
}

void use_work_space(Place work, int64_t bytes) { memset(Run(work, bytes / bytes_of(work.type), true).bytes, 0xFF, bytes); }

void broadcast(Place to, Place from, Place work, int64_t rows, int64_t columns, bool along_rows) {
  issue(PIPE_V);
  const int64_t size = bytes_of(to.type);
  require(columns * size % BLOCK == 0, "the model broadcasts into whole blocks only");
  use_work_space(work, along_rows ? BLOCK * BLOCK / size : BLOCK);
  Run source(from, along_rows ? rows : columns, false), target(to, rows * columns, true);
  for (int64_t at = 0; at < rows * columns; ++at) target.set(at, source[along_rows ? at / columns : at % columns]);
}

void pick(Place to, Place from, int period, int first, int64_t count) {
  issue(PIPE_V);
  Run source(from, count, false), target(to, count / period, true);
  for (int64_t i = 0, size = target.step; i < count / period; ++i) {
    memmove(target.bytes + i * size, source.bytes + (i * period + first) * size, size);
  }
}

// Each float key is followed by the four bytes of its index. Equal keys keep their order.
void sort(Place to, Place keys, Place indices, Place work, int64_t count) {
  issue(PIPE_V);
  use_work_space(work, count * 8);
  Run values(keys, count, false), labels(indices, count, false), target(to, 2 * count, true);
  std::vector<bool> taken(count);
  for (int64_t rank = 0; rank < count; ++rank) {
    const float* key = reinterpret_cast<float*>(values.bytes);
    int64_t best = -1;
    for (int64_t i = 0; i < count; ++i) best = !taken[i] && (best < 0 || key[i] > key[best]) ? i : best;
    taken[best] = true;
    memcpy(target.bytes + rank * 8, key + best, 4), memcpy(target.bytes + rank * 8 + 4, labels.bytes + best * 4, 4);
  }
}

void count_from(Place to, double first, int64_t count) {
  issue(PIPE_V);
  Run target(to, count, true);
  for (int64_t i = 0; i < count; ++i) target.set(i, first + i);
}

void reduce(Function function, Place to, Place from, Place work, int64_t rows, int64_t columns, bool along_rows) {
  issue(PIPE_V);
  const int64_t size = bytes_of(to.type), pitch = round_up(columns * size, BLOCK) / size;
  const int64_t kept = along_rows ? rows : columns, folded = along_rows ? columns : rows;
  // The work space that the vendor's tiling functions ask for.
  const int64_t halved = folded > 1 ? int64_t(1) << std::ilogb(folded - 1) : 1;
  int64_t needed = halved * pitch * size;
  if (along_rows && function == ADD) needed = columns <= 64 ? 0 : rows > 1 ? rows * halved * size : 4 << std::ilogb(columns);
  else if (along_rows) needed = columns * size <= BLOCK ? 0 : rows * (columns * size < REPEAT ? BLOCK : REPEAT);
  Run source(from, rows * pitch, false), target(to, kept, true), scratch(work, needed, true);
  memset(scratch.bytes, 0xFF, needed);
  require(target.bytes + kept * size <= source.bytes || source.bytes + rows * pitch * size <= target.bytes, "operands overlap");
  for (int64_t i = 0; i < kept; ++i) {
    auto element = [&](int64_t j) { return source[along_rows ? i * pitch + j : j * pitch + i]; };
    double value = element(0);
    for (int64_t j = 1; j < folded; ++j) value = apply(function, value, element(j), 0);
    target.set(i, value);
  }
}

}  // namespace model
