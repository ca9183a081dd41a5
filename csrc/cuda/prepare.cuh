// Readies the workspace for a forward pass. Here and in the update, each block has one neuron of one layer.
#pragma once

#include "cuda/pieces.cuh"

namespace neaw::cuda {

constexpr int kNeuronThreads = 128;

struct Pair {
  double first, second;
};

// Combines the block's pairs in a fixed order, for every thread. It is also a barrier.
struct Reducer {
  static constexpr int kGroups = 16;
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
#pragma unroll 5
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

// With `padded`, the blocks also cover the neurons that fill each layer's last tile.
__device__ inline Neuron neuron_of_block(const Step& step, bool padded) {
  Neuron neuron{0, int(blockIdx.x)};
  for (;; ++neuron.depth) {
    const int size = padded ? int(step.layers[neuron.depth].padded) : step.layers[neuron.depth].K;
    if (neuron.k < size) return neuron;
    neuron.k -= size;
  }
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
    layer.norms[row] = k < layer.K ? float(total.first + total.second) : INFINITY;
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
  const Neuron neuron = neuron_of_block(step, true);
  const Layer& layer = step.layers[neuron.depth];
  const bool real = neuron.k < layer.K;
  const float filler = is_dense(step, neuron.depth) ? INFINITY : 0;
  if (real) reset(step, neuron);
  for (int64_t group = 0; group < (step.per_cloud ? step.B : 1); ++group) {
    RowWriter row{layer, group, neuron.k};
    for (int d = threadIdx.x; d < layer.D; d += kNeuronThreads) {
      const float w = real ? layer.weight[(group * layer.K + neuron.k) * layer.D + d] : filler;
      report_if(step, real && too_large(w));
      row.put(d, w);
    }
    row.close(reduce);
  }
}

}  // namespace neaw::cuda
