// A gated rule's one term for each cloud and neuron.
//
// The thread that ran a cloud lists them, so that the threads which own the neurons fetch these few bytes from its
// cache rather than all of its outputs.
#pragma once

#include "cpu/batch.h"

namespace neaw::NEAW_ISA {

template <class T>
struct Term {
  T alpha;        // gate / n_c
  T value;        // of a one-hot point
  int32_t where;  // a dense point's number, or a one-hot point's column
};

// Needs the layer's counts or gate, its nearest points and its input.
template <class T>
void list_terms(const Batch& batch, size_t number, int64_t cloud, Term<T>* __restrict terms) {
  const Layer& layer = batch.job.layers[number];
  const int64_t length = batch.length(cloud), neurons = layer.neurons, columns = layer.inputs, row = cloud * neurons;
  if (!length) return;
  const Cloud<T> input = input_of<T>(batch, number, cloud);
  const double share = 1.0 / length;
  const T gates[3] = {T(batch.job.rule.a * share), 0, T(-batch.job.rule.b * share)};
  const T* own_gate = static_cast<const T*>(layer.gate);
  for (int64_t k = row; k < row + neurons; ++k) {
    const int64_t wins = own_gate ? 0 : layer.counts[k] * neurons;
    const T alpha = own_gate ? T(own_gate[k] * share) : gates[(wins >= length) + (wins > length)];
    const int32_t point = min<uint64_t>(layer.nearest[k], length - 1);
    if (input.index) terms[k] = {alpha, input.x[point], int32_t(min<uint64_t>(input.index[point], columns - 1))};
    else terms[k] = {alpha, 0, point};
  }
}

}  // namespace neaw::NEAW_ISA
