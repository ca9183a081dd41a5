// A gated rule's one term for each cloud and neuron.
#pragma once

#include "cpu/batch.h"

namespace neaw::NEAW_ISA {

template <class T>
struct Term {
  T alpha;        // gate / n_c
  T value;        // of a one-hot point
  int32_t where;  // a dense point's number, or a one-hot point's column
};

// Sets `alpha` for the neurons [begin, end) of a non-empty cloud, from the layer's own gate or its counts.
template <class T>
void weigh_terms(const Batch& batch, const Layer& layer, int64_t cloud, int64_t begin, int64_t end, Term<T>* terms) {
  const int64_t length = batch.length(cloud), neurons = layer.neurons;
  const double share = 1.0 / length;
  const T gates[3] = {T(batch.job.rule.a * share), 0, T(-batch.job.rule.b * share)};
  const T* own_gate = static_cast<const T*>(layer.gate);
  for (int64_t k = cloud * neurons + begin; k < cloud * neurons + end; ++k) {
    const int64_t wins = own_gate ? 0 : layer.counts[k] * neurons;
    terms[k].alpha = own_gate ? T(own_gate[k] * share) : gates[(wins >= length) + (wins > length)];
  }
}

// All of a cloud's terms, from the layer's `nearest`.
template <class T>
void list_terms(const Batch& batch, size_t number, int64_t cloud, Term<T>* terms) {
  const Layer& layer = batch.job.layers[number];
  const int64_t length = batch.length(cloud);
  if (!length) return;
  const Cloud<T> input = input_of<T>(batch, number, cloud);
  for (int64_t k = cloud * layer.neurons; k < (cloud + 1) * layer.neurons; ++k) {
    const int32_t point = min<uint64_t>(layer.nearest[k], length - 1);
    if (input.index) terms[k] = {0, input.x[point], int32_t(min<uint64_t>(input.index[point], layer.inputs - 1))};
    else terms[k] = {0, 0, point};
  }
  weigh_terms(batch, layer, cloud, 0, layer.neurons, terms);
}

}  // namespace neaw::NEAW_ISA
