// Small steps that several kernels take.
#pragma once

#include <cuda_runtime.h>

#include <cmath>

#include "cuda/job.h"

#ifndef NEAW_SHARED  // the host emulation in the tests allocates its own
#define NEAW_SHARED(Type, name) __shared__ Type name
#endif

namespace neaw::cuda {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = ~0u;
constexpr int kQuad = 4;              // neurons that a lane scores at a time
constexpr int kTile = kQuad * kWarp;  // and that a warp does
constexpr Key kNoKey = ~Key{0};

template <class T>
__device__ inline T lesser(T a, T b) {
  return b < a ? b : a;
}

__device__ inline int64_t clamped(int64_t number, int64_t last) { return number < 0 ? 0 : lesser(number, last); }

__device__ inline void report_if(const Step& step, bool bad) {
  if (bad) atomicOr(step.fault, 1);
}

template <class Real>
__device__ inline bool too_large(Real number) {
  return !(fabs(number) <= Real(kLimit));
}

// An integer that orders as the score does, with both zeros equal.
__device__ inline unsigned ordered(float score) {
  const unsigned bits = __float_as_uint(score), sign = 1u << 31;
  return bits & sign ? 0u - bits : bits | sign;
}

__device__ inline unsigned warp_min(unsigned number) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(kAllLanes, number);
#else
  for (int lanes = kWarp / 2; lanes; lanes /= 2) number = lesser(number, __shfl_xor_sync(kAllLanes, number, lanes));
  return number;
#endif
}

// A cloud of the batch. Its place and size are in range whatever order and lengths hold.
struct Cloud {
  int64_t number, source;  // in the batch, and in x
  int size;
};

__device__ inline Cloud cloud_at(const Step& step, int64_t number) {
  const int64_t source = step.order ? clamped(step.order[number], step.stored - 1) : number;
  return {number, source, step.lengths ? int(clamped(step.lengths[source], step.N)) : step.N};
}

__device__ inline bool is_dense(const Step& step, int depth) { return depth == 0 && !step.index; }

// Which set of weights a cloud meets.
__device__ inline int64_t group_of(const Step& step, const Cloud& cloud) { return step.per_cloud ? cloud.number : 0; }

struct OneHot {
  int j;
  float s;
};

// The distance from a one-hot point to a neuron whose weight at the point's index is w. Only the largest square can
// cancel against the norm, and that one is kept apart.
__device__ inline float one_hot_distance(float s, float w, const double* parts) {
  const double gap = double(s) - w;
  return float(sqrt(gap * gap + (parts[0] - double(w) * w + parts[1])));
}

__device__ inline float dense_distance(const float* x, const float* w, int D) {
  float total = 0;
  for (int d = 0; d < D; ++d) total = fmaf(x[d] - w[d], x[d] - w[d], total);
  return sqrtf(total);
}

}  // namespace neaw::cuda
