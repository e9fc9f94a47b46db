// SIMT vector functions on Ascend 950. Each thread is a coroutine that runs from one barrier to the next.
#pragma once
#include "../c_api/asc_simd.h"

#define __simt_vf__
#define __launch_bounds__(threads)
#define threadIdx (model::thread_index())

namespace cce {
struct dim3 {
  int x, y, z;
  dim3(int x, int y = 1, int z = 1) : x(x), y(y), z(z) {}
};
}  // namespace cce

namespace model {
inline cce::dim3 thread_counts = 1;
inline cce::dim3 thread_index() {
  return {thread() % thread_counts.x, thread() / thread_counts.x % thread_counts.y, thread() / thread_counts.x / thread_counts.y};
}
}  // namespace model

template <auto function, typename... Args>
void asc_vf_call(cce::dim3 threads, Args... args) {
  model::start_vector_function(function, args...);
  model::thread_counts = threads;
  auto body = [=] { function(args...); };
  model::run_threads(threads.x * threads.y * threads.z, [](void* closure) { (*static_cast<decltype(body)*>(closure))(); }, &body);
}

inline void asc_syncthreads() { model::sync_threads(); }
template <typename T> void asc_atomic_add(T* at, T value) { *at += value; }
template <typename T> void asc_atomic_max(T* at, T value) { *at = value > *at ? value : *at; }
template <typename T> void asc_atomic_min(T* at, T value) { *at = value < *at ? value : *at; }

extern "C" float expf(float), exp2f(float), logf(float), log2f(float), sqrtf(float), tanhf(float), erff(float), sinf(float),
    cosf(float), floorf(float), ceilf(float), truncf(float), rintf(float), roundf(float), powf(float, float);
inline float rsqrtf(float value) { return 1 / sqrtf(value); }
