// Whether a job's inputs are in range. Where these say no, the caller looks again, and names the fault.
#pragma once

#include <numeric>

#include "cpu/batch.h"
#include "cpu/magnitude.h"

namespace neaw::NEAW_ISA {

// A step is known to be safe below this. Between here and kLimit, the caller checks the exact result.
constexpr double kSafe = 0.99 * kLimit;

// The thread's share of an array of `size` entries, which may be null.
template <class T>
double magnitude_of_share(Team team, const void* array, int64_t size) {
  return array ? magnitude(static_cast<const T*>(array) + team.begin(size), team.end(size) - team.begin(size)) : 0;
}

inline bool all_below(const int64_t* indices, int64_t size, uint64_t limit) {
  uint64_t outside = 0;  // in the top bit
  _Pragma("GCC unroll 4") for (int64_t i = 0; i < size; ++i) outside |= indices[i] | (limit - 1 - indices[i]);
  return !(outside >> 63);
}

// Of a cloud's first points. An index out of range shows as infinite.
template <class T>
double magnitude_of_points(Cloud<T> input, int64_t size, int64_t inputs) {
  if (!input.index) return magnitude(input.x, size * inputs);
  return all_below(input.index, size, inputs) ? magnitude(input.x, size) : kInfinity<double>;
}

// A residual is below its weight's last digit, so no real one comes near the margin that kSafe leaves.
template <class T>
bool residuals_small(Team team, const Job& job) {
  for (const Layer& layer : job.layers) {
    if (!(magnitude_of_share<T>(team, layer.residual, layer.neurons * layer.inputs) < (kLimit - kSafe) / 2))
      return false;
  }
  return true;
}

// The thread's share of all that Task::delta is given: the input, the weight, the gate, and outputs that must fit them.
template <class T>
bool given_in_range(Team team, const Batch& batch) {
  const Layer& layer = batch.job.layers[0];
  const int64_t neurons = layer.neurons, points = batch.job.points;
  const int64_t begin = team.begin(batch.size * points), end = team.end(batch.size * points);
  bool fine = batch.in_range() && magnitude_of_share<T>(team, layer.weight, neurons * layer.inputs) < kSafe;
  for (int64_t cloud = 0; fine && cloud < batch.size; ++cloud) {
    const int64_t start = cloud * points, first = max(begin, start);
    const int64_t size = min(end, start + batch.length(cloud)) - first;
    if (size <= 0) continue;
    const Cloud<T> input = input_of<T>(batch, 0, cloud).from(first - start, layer.inputs);
    fine = magnitude_of_points(input, size, layer.inputs) < kSafe && all_below(layer.winner + first, size, neurons) &&
           magnitude(static_cast<const T*>(layer.value) + first, size) < kSafe;
  }
  for (int64_t cloud = team.begin(batch.size); fine && cloud < team.end(batch.size); ++cloud) {
    const uint64_t row = cloud * neurons, length = batch.length(cloud);
    fine = std::accumulate(layer.counts + row, layer.counts + row + neurons, uint64_t{0}) == length;
    if (!length) continue;
    fine = fine && all_below(layer.nearest + row, neurons, length) &&
           (!layer.gate || magnitude(static_cast<const T*>(layer.gate) + row, neurons) < kSafe);
  }
  return fine;
}

}  // namespace neaw::NEAW_ISA
