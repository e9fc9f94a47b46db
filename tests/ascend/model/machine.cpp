// Cores, memory and synchronisation. Each core is a coroutine that runs until it has to wait for another.
//
// Ordering is checked with vector clocks: every pipe knows how many instructions of every pipe in its block are
// complete, and learns more only from flags and barriers.
#include "machine.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <ucontext.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <memory>
#include <vector>

namespace model {
namespace {

constexpr int PIPES = PIPE_ALL, AGENTS = 3 * PIPES, BLOCK_BYTES = 32, CORE_STACK = 1 << 20, THREAD_STACK = 1 << 15;
const char* const PIPE_NAMES[] = {"S", "V", "M", "MTE1", "MTE2", "MTE3", "FIX"};
const char* const SPACE_NAMES[] = {"GM", "UB", "L1", "L0A", "L0B", "L0C"};

using Clock = std::array<uint32_t, AGENTS>;

struct Use {
  uint32_t time;
  uint32_t agent : 8, block : 24;
};

// The last write to 32 bytes on chip, and each pipe's last read.
struct Shadow {
  Use write, reads[PIPES];
};

struct Memory {
  std::vector<uint8_t> bytes;
  std::vector<Shadow> shadow;
};

struct Coroutine {
  ucontext_t context;
  std::unique_ptr<char[]> stack;
  bool done = false;

  void prepare(void (*entry)(), ucontext_t* back, size_t size) {
    if (!stack) stack.reset(new char[size]);
    getcontext(&context);
    context.uc_stack = {stack.get(), 0, size};
    context.uc_link = back;
    makecontext(&context, entry, 0);
    done = false;
  }
};

struct Core : Coroutine {
  int block, number;  // The cube core is number 0.
  Memory memory[L0C + 1];
  Clock known[PIPES] = {};
  uint32_t issued[PIPES] = {};
  std::map<std::array<int64_t, 3>, Clock> flags;
  std::map<int64_t, std::deque<Clock>> sent, received;
  Atomic atomic = PLAIN;
  Type atomic_type = F32;
  Settings settings = {};
};

struct Tensor {
  uint8_t* bytes;
  int64_t size;
  Use* writes;  // One for every two bytes.
};

bool on_950, traces, progress;
const int* block_ids;
int cube_count, vector_count, current_thread;
void (*entry)();
std::vector<Tensor> tensors;
std::vector<Core> cores;
Core* core;
pipe_t current;
ucontext_t scheduler, thread_scheduler;
std::vector<Coroutine> threads;
void (*thread_body)(void*);
void* thread_closure;

int agent(pipe_t pipe) { return core->number * PIPES + pipe; }
int cores_per_block() { return cube_count + vector_count; }
Core& sibling(int number) { return cores[core->block * cores_per_block() + number - !cube_count]; }

void join(Clock& into, const Clock& from) {
  for (int i = 0; i < AGENTS; ++i) into[i] = std::max(into[i], from[i]);
}

// What is complete once the pipe has finished all that it was given. The scalar pipe gives it out in order.
Clock drained(pipe_t pipe) {
  Clock clock = core->known[PIPE_S];
  join(clock, core->known[pipe]);
  clock[agent(pipe)] = core->issued[pipe];
  return clock;
}

void require_pipe(pipe_t pipe) {
  const bool cube_only = pipe == PIPE_M || pipe == PIPE_MTE1 || pipe == PIPE_FIX;
  require(on_cube() ? pipe != PIPE_V : !cube_only, "the core does not have this pipe");
}

void require_complete(Use use, Space space, const char* did, const char* does) {
  if (use.time <= core->known[current][use.agent] || (current == PIPE_S && use.agent == agent(PIPE_S))) return;
  char text[160];
  snprintf(text, sizeof text, "missing sync: pipe %s %s %s that pipe %s%s may still %s", PIPE_NAMES[current], does,
           SPACE_NAMES[space], PIPE_NAMES[use.agent % PIPES], use.agent / PIPES == core->number ? "" : " of another core",
           did);
  require(false, text);
}

Use now() { return {core->issued[current], uint32_t(agent(current)), uint32_t(core->block)}; }

Memory& memory_of(Core& owner, Space space) {
  Memory& memory = owner.memory[space];
  if (memory.bytes.empty()) {
    memory.bytes.assign(capacity(space), 0xFF);  // Fresh memory reads as NaN.
    memory.shadow.resize(capacity(space) / BLOCK_BYTES);
  }
  return memory;
}

uint8_t* touch_on(Core& owner, const Place& place, int64_t offset, int64_t bytes, bool write) {
  const int64_t first = place.at + offset, last = first + bytes;
  require((place.space == UB) == (owner.number > 0), "the core does not have this memory");
  require(first >= 0 && last <= capacity(place.space), "access past the capacity of on-chip memory");
  require(last <= place.end, "access past the end of an on-chip tensor");
  Memory& memory = memory_of(owner, place.space);
  for (int64_t at = first / BLOCK_BYTES; at * BLOCK_BYTES < last; ++at) {
    Shadow& shadow = memory.shadow[at];
    auto earlier = [](Use use) { return use.agent != now().agent || use.time != now().time; };
    if (earlier(shadow.write)) require_complete(shadow.write, place.space, "write", write ? "writes" : "reads");
    if (!write) {
      // The scalar pipe has its value before it gives out anything else.
      if (current != PIPE_S) shadow.reads[current] = now();
      continue;
    }
    for (Use read : shadow.reads) {
      if (earlier(read)) require_complete(read, place.space, "read", "writes");
    }
    shadow.write = now();
  }
  return memory.bytes.data() + first;
}

uint8_t* touch_global(int64_t address, int64_t bytes, bool write, bool tracked) {
  uint8_t* first = reinterpret_cast<uint8_t*>(address);
  for (Tensor& each : tensors) {
    if (first < each.bytes || first + bytes > each.bytes + each.size) continue;
    if (!each.writes && write && tracked) each.writes = static_cast<Use*>(calloc(each.size / 2 + 1, sizeof(Use)));
    for (int64_t at = first - each.bytes; each.writes && tracked && at < first - each.bytes + bytes; at += 2) {
      Use& use = each.writes[at / 2];
      if (write) use = now();
      else if (int(use.block) == core->block) require_complete(use, GM, "write", "reads");
    }
    return first;
  }
  require(false, "access outside every global tensor");
  return nullptr;
}

void wait_for(int64_t channel) {
  while (core->received[channel].empty()) swapcontext(&core->context, &scheduler);
  join(core->known[PIPE_S], core->received[channel].front());
  core->received[channel].pop_front();
  progress = true;
}

// Releases the receivers once every sender has arrived.
template <typename Sender, typename Receiver>
void arrive(int mode, int64_t channel, const Clock& clock, bool whole_grid, Sender sends, Receiver receives) {
  const int64_t key = channel * 4 + mode;
  core->sent[key].push_back(clock);
  Core* first = whole_grid ? &cores[0] : &cores[core->block * cores_per_block()];
  Core* last = first + (whole_grid ? cores.size() : cores_per_block());
  if (std::any_of(first, last, [&](Core& each) { return sends(each) && each.sent[key].empty(); })) return;
  std::map<int, Clock> by_block;
  for (Core* each = first; each < last; ++each) {
    if (!sends(*each)) continue;
    join(by_block[each->block], each->sent[key].front());
    each->sent[key].pop_front();
  }
  for (Core* each = first; each < last; ++each) {
    if (receives(*each)) each->received[channel].push_back(by_block[each->block]);
  }
  progress = true;
}

void run_core() {
  entry();
  require(core->atomic == PLAIN, "the kernel ends with the atomic mode left on");
  require(core->flags.empty(), "the kernel ends with a flag that is set and never awaited");
  core->done = progress = true;
}

void release(Core& finished) {
  finished.stack.reset();
  for (Memory& memory : finished.memory) memory = {};
}

void run_thread() {
  thread_body(thread_closure);
  threads[current_thread].done = true;
}

}  // namespace

void require(bool holds, const char* what) {
  if (holds) return;
  fprintf(stderr, "block %d, core %d: %s\n", core ? block() : -1, core ? core->number : -1, what);
  exit(1);
}

void require_range(int64_t value, int64_t least, int64_t greatest, const char* field) {
  if (least <= value && value <= greatest) return;
  char text[120];
  snprintf(text, sizeof text, "%s is out of range: %lld", field, static_cast<long long>(value));
  require(false, text);
}

void start(int argc, char** argv, bool is_950, bool tracing) {
  on_950 = is_950, traces = tracing;
  for (int i = 1; i < argc; ++i) {
    const int file = open(argv[i], O_RDWR);
    struct stat status;
    require(file >= 0 && !fstat(file, &status), "cannot open a tensor's file");
    // The spare page keeps an overrun from landing in the next tensor.
    void* bytes = mmap(nullptr, status.st_size + 4096, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    tensors.push_back({static_cast<uint8_t*>(bytes), status.st_size, nullptr});
  }
}

void trace(const Place& to, int64_t rows, int64_t bytes, int64_t from_gap, int64_t to_gap) {
  for (size_t number = 0; traces && number < tensors.size(); ++number) {
    const int64_t at = to.at - reinterpret_cast<int64_t>(tensors[number].bytes);
    if (at < 0 || at >= tensors[number].size) continue;
    printf("%d %d %zu %ld %ld %ld %ld %ld\n", block(), vector_core(), number, at / bytes_of(to.type), rows, bytes, from_gap, to_gap);
  }
}

void* tensor(int number) { return tensors[number].bytes; }
bool on_cube() { return core->number == 0; }
int block() { return block_ids[core->block]; }
int vector_core() { return std::max(core->number - 1, 0); }
int vector_cores() { return vector_count; }
int thread() { return current_thread; }
uint8_t* ub_base() { return memory_of(*core, UB).bytes.data(); }
Settings& settings() { return core->settings; }

uint8_t* register_bytes(const Place& place) {
  require(place.at % BLOCK_BYTES == 0, "an operand is not aligned");
  require_range(place.at, 0, capacity(UB) - 256, "a register's address in UB");
  return ub_base() + place.at;
}

int64_t capacity(Space space) {
  const int64_t a2[] = {0, 196608, 524032, 65536, 65536, 131072}, a950[] = {0, 253952, 524288, 65536, 65536, 262144};
  return (on_950 ? a950 : a2)[space];
}

void launch(const int* ids, int blocks, int cubes, int vectors, void (*kernel)()) {
  block_ids = ids, cube_count = cubes, vector_count = vectors, entry = kernel;
  cores = std::vector<Core>(blocks * cores_per_block());
  for (size_t i = 0; i < cores.size(); ++i) {
    cores[i].block = i / cores_per_block(), cores[i].number = i % cores_per_block() + !cubes;
  }
  for (Tensor& each : tensors) free(each.writes), each.writes = nullptr;
  for (bool waiting = true; waiting;) {
    bool any_progress = waiting = false;
    for (int64_t number = 0; number < blocks; ++number) {
      Core* first = &cores[number * cores_per_block()];
      do {
        progress = false;
        for (core = first; core < first + cores_per_block(); ++core) {
          if (core->done) continue;
          if (!core->stack) core->prepare(run_core, &scheduler, CORE_STACK);
          swapcontext(&scheduler, &core->context);
        }
        any_progress |= progress;
      } while (progress);
      if (std::all_of(first, core, [](Core& each) { return each.done; })) std::for_each(first, core, release);
      else waiting = true;
    }
    core = nullptr;
    require(any_progress || !waiting, "deadlock: a core waits for a cross-core flag that is never set");
  }
}

void issue(pipe_t pipe) {
  require_pipe(pipe);
  current = pipe;
  ++core->issued[pipe];
  join(core->known[pipe], core->known[PIPE_S]);
}

uint8_t* touch(const Place& place, int64_t offset, int64_t bytes, bool write) {
  if (place.space == GM) return touch_global(place.at + offset, bytes, write, true);
  return touch_on(*core, place, offset, bytes, write);
}

uint8_t* touch_vector_core(int vector, const Place& place, int64_t offset, int64_t bytes) {
  require(vector < vector_count, "the kernel does not have this vector core");
  return touch_on(sibling(vector + 1), place, offset, bytes, true);
}

uint8_t* touch_cube_core(const Place& place, int64_t offset, int64_t bytes) {
  require(cube_count, "the kernel has no cube core");
  return touch_on(sibling(0), place, offset, bytes, true);
}

void set_atomic(Atomic mode, Type type) { core->atomic = mode, core->atomic_type = type; }

void store_global(const Place& to, int64_t offset, const uint8_t* from, int64_t bytes) {
  uint8_t* target = touch_global(to.at + offset, bytes, true, core->atomic == PLAIN);
  if (core->atomic == PLAIN) return void(memcpy(target, from, bytes));
  const Type type = core->atomic_type;
  for (int64_t at = 0; at < bytes; at += bytes_of(type)) {
    const double old = decode(target + at, type), added = decode(from + at, type);
    const double extreme = core->atomic == ATOMIC_MAX ? std::max(old, added) : std::min(old, added);
    encode(target + at, type, core->atomic == ATOMIC_ADD ? old + added : extreme);
  }
}

void run_threads(int count, void (*body)(void*), void* closure) {
  require_range(count, 1, 2048, "the thread count");
  thread_body = body, thread_closure = closure;
  if (threads.empty()) threads.resize(2048);
  for (int i = 0; i < count; ++i) threads[i].prepare(run_thread, &thread_scheduler, THREAD_STACK);
  // Last thread first, so that code which relies on the usual order fails.
  for (int done = 0; done < count;) {
    for (current_thread = count - 1; current_thread >= 0; --current_thread) {
      swapcontext(&thread_scheduler, &threads[current_thread].context);
      done += threads[current_thread].done;
    }
    require(done == 0 || done == count, "only some threads reach asc_syncthreads");
  }
}

void sync_threads() { swapcontext(&threads[current_thread].context, &thread_scheduler); }

void barrier(pipe_t pipe) {
  require(pipe != PIPE_S, "the scalar pipe has no barrier");
  if (pipe != PIPE_ALL) return join(core->known[pipe], drained(pipe));
  for (int each = 0; each < PIPES; ++each) join(core->known[PIPE_S], drained(pipe_t(each)));
}

void set_flag(pipe_t from, pipe_t to, int64_t id) {
  require_pipe(from), require_pipe(to), require_range(id, 0, 7, "the event id");
  require(core->flags.insert({{from, to, id}, drained(from)}).second, "a flag is set twice with no wait between");
}

void wait_flag(pipe_t from, pipe_t to, int64_t id) {
  const auto flag = core->flags.find({from, to, id});
  require(flag != core->flags.end(), "deadlock: a wait for a flag that is not set");
  join(core->known[to], flag->second);
  core->flags.erase(flag);
}

void cross_set(int mode, pipe_t pipe, int64_t id) {
  require(pipe != PIPE_S && pipe != PIPE_ALL, "a cross-core flag cannot be set on this pipe");
  require_pipe(pipe), require_range(mode, 0, 2, "the cross-core mode"), require_range(id, 0, 15, "the cross-core flag");
  const bool cube = on_cube();
  auto alike = [cube](Core& each) { return (each.number == 0) == cube; };
  arrive(mode, id, drained(pipe), mode == 0, alike, [&](Core& each) { return alike(each) == (mode != 2); });
}

void cross_wait(int64_t id) {
  require_range(id, 0, 15, "the cross-core flag");
  wait_for(id);
}

void sync_all(bool vectors_only) {
  if (vectors_only && on_cube()) return;
  barrier(PIPE_ALL);
  auto takes_part = [vectors_only](Core& each) { return each.number > 0 || !vectors_only; };
  arrive(0, -1, core->known[PIPE_S], true, takes_part, takes_part);
  wait_for(-1);
}

// The cube core knows the second vector core's ids as 16 to 31.
void intra_arrive(pipe_t pipe, int64_t id) {
  require_pipe(pipe), require_range(id, 0, on_cube() ? 16 * vector_count - 1 : 15, "the intra-block id");
  require(cube_count && vector_count, "intra-block sync needs both kinds of core");
  Core& other = sibling(on_cube() ? 1 + id / 16 : 0);
  other.received[100 + (on_cube() ? id % 16 : id + 16 * vector_core())].push_back(drained(pipe));
  progress = true;
}

void intra_wait(int64_t id) { wait_for(100 + id); }

}  // namespace model
