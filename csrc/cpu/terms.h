// A gated rule's one term for each cloud and neuron.
#pragma once

#include "cpu/batch.h"

namespace neaw::NEAW_ISA {

// Each array is [B, K], or null under a rule without a gate.
template <class T>
struct Terms {
  T* alpha = nullptr;        // gate / n_c
  T* value = nullptr;        // of a one-hot point
  int32_t* where = nullptr;  // a dense point's number, or a one-hot point's column

  Terms() = default;
  Terms(int64_t size, Arena& arena)
      : alpha(arena.take<T>(size)), value(arena.take<T>(size)), where(arena.take<int32_t>(size)) {}
  explicit operator bool() const { return alpha; }
};

// Sets a non-empty cloud's `alpha`, from the layer's own gate or its counts.
template <class T>
void weigh_terms(const Batch& batch, const Layer& layer, int64_t cloud, Terms<T> terms) {
  const int64_t length = batch.length(cloud), neurons = layer.neurons, row = cloud * neurons;
  const double share = 1.0 / length;
  T* __restrict alpha = terms.alpha + row;
  if (const T* gate = static_cast<const T*>(layer.gate)) {
    for (int64_t k = 0; k < neurons; ++k) alpha[k] = T(gate[row + k] * share);
    return;
  }
  const Int<T> under = bit_cast<Int<T>>(T(batch.job.rule.a * share)),
               over = bit_cast<Int<T>>(T(-batch.job.rule.b * share));
  const int32_t fair_up = ceil_div(length, neurons), fair_down = length / neurons;
  const int64_t* counts = layer.counts + row;
  for (int64_t k = 0; k < neurons; ++k) {
    const int32_t wins = counts[k];
    alpha[k] = bit_cast<T>((under & -Int<T>(wins < fair_up)) | (over & -Int<T>(wins > fair_down)));
  }
}

// Sets a non-empty cloud's points, from the layer's `nearest`.
template <class T>
void locate_terms(const Batch& batch, size_t number, int64_t cloud, Terms<T> terms) {
  const Layer& layer = batch.job.layers[number];
  const int64_t length = batch.length(cloud);
  const Cloud<T> input = input_of<T>(batch, number, cloud);
  for (int64_t k = cloud * layer.neurons; k < (cloud + 1) * layer.neurons; ++k) {
    const int32_t point = min<uint64_t>(layer.nearest[k], length - 1);
    terms.where[k] = input.index ? min<uint64_t>(input.index[point], layer.inputs - 1) : point;
    if (input.index) terms.value[k] = input.x[point];
  }
}

}  // namespace neaw::NEAW_ISA
