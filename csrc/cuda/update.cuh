// All that must wait for the whole forward pass: each neuron's nearest points, its change
// sum(alpha * (x - gamma * w)) / n, its new weights, and the next step's workspace. A block has one neuron.
//
// Sums run in float64 in a fixed order, or in integers, so no result depends on the order of atomics.
#pragma once

#include "cuda/prepare.cuh"

namespace neaw::cuda {

constexpr int kColumns = 1024;  // of a one-hot layer's change, summed at a time

struct UpdateShared {
  Reducer reduce;
  unsigned long long sums[kColumns];
};

struct Learner {
  const Step& step;
  const Layer& layer;
  const int depth, k;
  UpdateShared& shared;

  __device__ const float* dense_input(const Cloud& cloud, int point) const {
    return step.x + (cloud.source * step.N + point) * layer.D;
  }

  __device__ OneHot one_hot_input(const Cloud& cloud, int point) const {
    const int64_t row = (depth ? cloud.number : cloud.source) * step.N + point;
    const int64_t* index = depth ? step.layers[depth - 1].winner : step.index;
    return {int(clamped(index[row], layer.D - 1)), (depth ? step.layers[depth - 1].value : step.x)[row]};
  }

  // A point of the cloud, or -1.
  __device__ int nearest(const Cloud& cloud) const {
    const int64_t slot = cloud.number * layer.K + k;
    const int64_t point = layer.keys ? int64_t(unsigned(layer.keys[slot])) : layer.nearest[slot];
    return point >= 0 && point < cloud.size ? int(point) : -1;
  }

  __device__ void write_nearest() const {
    for (int64_t number = threadIdx.x; number < step.B; number += kNeuronThreads) {
      const Cloud cloud = cloud_at(step, number);
      const int64_t group = group_of(step, cloud);
      const float* w = layer.weight + (group * layer.K + k) * layer.D;
      const int point = nearest(cloud);
      float distance = INFINITY;
      if (point >= 0 && is_dense(step, depth)) {
        distance = dense_distance(dense_input(cloud, point), w, layer.D);
      } else if (point >= 0) {
        const OneHot x = one_hot_input(cloud, point);
        distance = one_hot_distance(x.s, w[x.j], layer.parts + 2 * (group * layer.padded + k));
      }
      layer.nearest[number * layer.K + k] = point;
      layer.nearest_dist[number * layer.K + k] = distance;
    }
  }

  __device__ static double coefficient(Coefficient kind, float y) {
    return kind == Coefficient::value ? y : kind == Coefficient::one ? 1 : 0;
  }

  __device__ double gate(const Cloud& cloud) const {
    const int64_t slot = cloud.number * layer.K + k;
    if (step.gate) return step.gate[slot];
    const int64_t surplus = layer.counts[slot] * layer.K - cloud.size;
    return surplus < 0 ? step.rule.a : surplus > 0 ? -step.rule.b : 0;
  }

  // Calls add(cloud, point, alpha / n, gamma) for this thread's share of the terms.
  template <class Add>
  __device__ void for_each_term(Add add) const {
    if (step.rule.alpha == Coefficient::gate) {
      for (int64_t number = threadIdx.x; number < step.B; number += kNeuronThreads) {
        const Cloud cloud = cloud_at(step, number);
        const double alpha = gate(cloud);
        const int point = nearest(cloud);
        if (point < 0) continue;
        report_if(step, too_large(alpha));
        add(cloud, point, alpha / cloud.size, coefficient(step.rule.gamma, 0));
      }
      return;
    }
    constexpr int kAhead = 8;  // loads in flight
    const int64_t slots = step.B * step.N;
    for (int64_t start = threadIdx.x; start < slots; start += kAhead * kNeuronThreads) {
      unsigned won = 0;
#pragma unroll
      for (int i = 0; i < kAhead; ++i) {
        const int64_t slot = start + i * kNeuronThreads;
        won |= unsigned(slot < slots && layer.winner[slot] == k) << i;
      }
      for (; won; won &= won - 1) {
        const int64_t slot = start + (__ffs(won) - 1) * kNeuronThreads;
        const Cloud cloud = cloud_at(step, slot / step.N);
        const int point = int(slot - cloud.number * step.N);
        if (point >= cloud.size) continue;
        const float y = layer.value[slot];
        add(cloud, point, coefficient(step.rule.alpha, y) / cloud.size, coefficient(step.rule.gamma, y));
      }
    }
  }

  // lr over the number of non-empty clouds.
  __device__ float rate() const {
    const double lr = layer.device_lr ? *layer.device_lr : layer.lr;
    report_if(step, too_large(lr));
    if (!step.lengths) return float(lr / step.B);
    int64_t clouds = 0;
    for (int64_t number = threadIdx.x; number < step.B; number += kNeuronThreads) {
      clouds += cloud_at(step, number).size > 0;
    }
    return float(lr / fmax(shared.reduce.sum({double(clouds), 0}).first, 1.0));
  }

  __device__ void deliver(int d, float w, double change, float rate, RowWriter& row) const {
    const int64_t entry = int64_t(k) * layer.D + d;
    if (layer.change) {
      layer.change[entry] = float(change);
      return;
    }
    const float carried = layer.residual ? layer.residual[entry] : 0;
    const float move = float(change) * rate + carried, moved = w + move;
    report_if(step, too_large(carried) || too_large(moved));
    layer.weight[entry] = moved;
    if (layer.residual) layer.residual[entry] = move - (moved - w);
    if (step.again) row.put(d, moved);
  }

  __device__ void learn_dense(float rate, RowWriter& row) const {
    const float* w = layer.weight + int64_t(k) * layer.D;
    double change = 0;
    for (int start = 0; start < layer.D; start += 4) {  // few registers, so that all blocks run at once
      double sums[4] = {};
      for_each_term([&](const Cloud& cloud, int point, double share, double gamma) {
        const float* x = dense_input(cloud, point);
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          if (start + i < layer.D) sums[i] += share * (x[start + i] - gamma * w[start + i]);
        }
      });
#pragma unroll
      for (int i = 0; i < 4; i += 2) {
        const Pair total = shared.reduce.sum({sums[i], sums[i + 1]});
        if (int(threadIdx.x) == start + i) change = total.first;
        if (int(threadIdx.x) == start + i + 1) change = total.second;
      }
    }
    if (int(threadIdx.x) < layer.D) deliver(threadIdx.x, w[threadIdx.x], change, rate, row);
  }

  // A one-hot term adds a multiple of the row, and one entry. The entries are summed as 64-bit integers, in a unit
  // that just leaves room for the sum of their magnitudes.
  __device__ void learn_one_hot(float rate, RowWriter& row) const {
    Pair mine{};
    for_each_term([&](const Cloud& cloud, int point, double share, double gamma) {
      mine.first += share * gamma;
      mine.second += fabs(share * one_hot_input(cloud, point).s);
    });
    const Pair total = shared.reduce.sum(mine);
    const double decay = total.first, magnitude = total.second;
    const int exponent = magnitude > 0 ? ilogb(fmin(magnitude, 1e200)) - 61 : 0;
    const double unit = ldexp(1.0, exponent), per_unit = ldexp(1.0, -exponent);

    for (int start = 0; start < layer.D; start += kColumns) {
      const int columns = lesser(layer.D - start, kColumns);
      for (int c = threadIdx.x; c < columns; c += kNeuronThreads) shared.sums[c] = 0;
      __syncthreads();
      // A neuron's points mostly share their index, so a run of them costs one atomic.
      int column = 0;
      unsigned long long run = 0;
      if (mine.second > 0) {
        for_each_term([&](const Cloud& cloud, int point, double share, double) {
          const OneHot x = one_hot_input(cloud, point);
          if (x.j < start || x.j - start >= columns) return;
          if (run && x.j - start != column) atomicAdd(&shared.sums[column], run), run = 0;
          column = x.j - start;
          run += __double2ll_rn(share * x.s * per_unit);
        });
      }
      if (run) atomicAdd(&shared.sums[column], run);
      __syncthreads();
      for (int c = threadIdx.x; c < columns; c += kNeuronThreads) {
        const float w = layer.weight[int64_t(k) * layer.D + start + c];
        deliver(start + c, w, double(int64_t(shared.sums[c])) * unit - decay * w, rate, row);
      }
    }
  }
};

__global__ void __launch_bounds__(kNeuronThreads) update(const __grid_constant__ Step step) {
  NEAW_SHARED(UpdateShared, shared);
  const Neuron neuron = neuron_of_block(step);
  const Layer& layer = step.layers[neuron.depth];
  const Learner learner{step, layer, neuron.depth, neuron.k, shared};
  if (layer.keys && layer.nearest) learner.write_nearest();
  if (!step.learn) return;

  // Either way of learning passes a barrier before it writes the weights that write_nearest read.
  const float rate = layer.change ? 0 : learner.rate();
  RowWriter row{layer, 0, neuron.k};
  if (is_dense(step, neuron.depth)) {
    learner.learn_dense(rate, row);
  } else {
    learner.learn_one_hot(rate, row);
  }
  if (step.again) {
    row.close(shared.reduce);
    reset(step, neuron);
  }
}

}  // namespace neaw::cuda
