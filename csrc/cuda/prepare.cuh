// Readies the workspace for a forward pass. Here and in the update, each block has one neuron of one layer.
#pragma once

#include "cuda/pieces.cuh"

namespace neaw::cuda {

constexpr int kNeuronThreads = 64;  // so few that an H100 holds the blocks of the paper's 1216 neurons at once
static_assert(kNeuronThreads >= kMaxDense);

struct Pair {
  double first, second;
};

// Combines the block's pairs in a fixed order, for every thread. It is also a barrier.
struct Reducer {
  static constexpr int kGroups = 8;
  Pair threads[kNeuronThreads], groups[kGroups];

  template <class Combine>
  __device__ Pair operator()(Pair mine, Combine combine) {
    threads[threadIdx.x] = mine;
    __syncthreads();
    if (threadIdx.x < kGroups) {
      for (int i = kGroups; i < kNeuronThreads; i += kGroups) mine = combine(mine, threads[threadIdx.x + i]);
      groups[threadIdx.x] = mine;
    }
    __syncthreads();
    Pair total = groups[0];
    for (int i = 1; i < kGroups; ++i) total = combine(total, groups[i]);
    return total;
  }

  __device__ Pair sum(Pair mine) {
    return (*this)(mine, [](Pair a, Pair b) { return Pair{a.first + b.first, a.second + b.second}; });
  }
};

struct Neuron {
  int depth, k;
};

__device__ inline Neuron neuron_of_block(const Step& step) {
  Neuron neuron{0, int(blockIdx.x)};
  while (neuron.k >= step.layers[neuron.depth].K) neuron.k -= step.layers[neuron.depth++].K;
  return neuron;
}

// Copies a neuron's weights into the table, and sums their squares in float64 as the largest and the rest.
struct RowWriter {
  const Layer& layer;
  const int64_t group;
  const int k;
  Pair squares{};

  __device__ static Pair merge(Pair a, Pair b) {
    return {fmax(a.first, b.first), a.second + b.second + fmin(a.first, b.first)};
  }

  __device__ void put(int d, float w) {
    layer.table[(group * layer.D + d) * layer.padded + k] = w;
    squares = merge(squares, {double(w) * w, 0});
  }

  // The whole block calls this.
  __device__ void close(Reducer& reduce) {
    if (!layer.norms) return;
    const Pair total = reduce(squares, [](Pair a, Pair b) { return merge(a, b); });
    if (threadIdx.x != 0) return;
    const int64_t row = group * layer.padded + k;
    layer.norms[row] = float(total.first + total.second);
    layer.parts[2 * row] = total.first;
    layer.parts[2 * row + 1] = total.second;
  }
};

// Resets what the forward pass fills by atomics.
__device__ inline void reset(const Step& step, Neuron neuron) {
  const Layer& layer = step.layers[neuron.depth];
  for (int64_t cloud = threadIdx.x; cloud < step.B; cloud += kNeuronThreads) {
    const int64_t slot = cloud * layer.K + neuron.k;
    if (layer.keys) layer.keys[slot] = kNoKey;
    if (layer.counts) layer.counts[slot] = 0;
    if (step.features && neuron.depth == step.depth - 1) step.features[slot] = 0;
  }
}

__global__ void __launch_bounds__(kNeuronThreads) prepare(const __grid_constant__ Step step) {
  NEAW_SHARED(Reducer, reduce);
  const Neuron neuron = neuron_of_block(step);
  const Layer& layer = step.layers[neuron.depth];
  reset(step, neuron);
  for (int64_t group = 0; group < (step.per_cloud ? step.B : 1); ++group) {
    RowWriter row{layer, group, neuron.k};
    for (int d = threadIdx.x; d < layer.D; d += kNeuronThreads) {
      const float w = layer.weight[(group * layer.K + neuron.k) * layer.D + d];
      report_if(step, too_large(w));
      row.put(d, w);
    }
    row.close(reduce);

    // The neurons that fill the last tile lie infinitely far away. The blocks share their columns.
    for (int64_t filler = int64_t(layer.K) + threadIdx.x; filler < layer.padded; filler += kNeuronThreads) {
      for (int64_t d = neuron.k; d < layer.D; d += layer.K) {
        layer.table[(group * layer.D + d) * layer.padded + filler] = layer.norms ? 0 : INFINITY;
      }
      if (layer.norms && neuron.k == 0) layer.norms[group * layer.padded + filler] = INFINITY;
    }
  }
}

}  // namespace neaw::cuda
