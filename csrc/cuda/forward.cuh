// The forward pass of the whole stack. A point's way through the layers depends on no other point, so one launch does
// it: each warp carries R points, and its lanes share the neurons.
//
// Ragged tiles repeat the cloud's last point, which ties with its original, and neurons past K score infinity.
#pragma once

#include "cuda/pieces.cuh"

namespace neaw::cuda {

constexpr int kForwardWarps = 8;
constexpr int kForwardThreads = kForwardWarps * kWarp;

template <int R>
struct ForwardShared {
  float x[kMaxDense][kForwardWarps * R];
  // Each warp's nearest points for a tile of neurons. Tiles take turns, so one barrier a tile is enough; rows are
  // padded to spread over the banks.
  Key offers[2][kForwardWarps][kQuad][kWarp + 4];
};

struct alignas(16) Quad {
  float of[kQuad];
};

__device__ inline Quad load_quad(const float* address) { return *reinterpret_cast<const Quad*>(address); }

// Both minima over the pairs that one lane has seen. Pairs come in rising order, so the first best is the lowest.
template <int R>
struct Minima {
  float by_point[R], by_neuron[kQuad];
  int winner[R], nearest[kQuad];

  __device__ void see(int r, int q, int neuron, float point_score, float neuron_score) {
    if (point_score < by_point[r]) by_point[r] = point_score, winner[r] = neuron;
    if (r == 0 || neuron_score < by_neuron[q]) by_neuron[q] = neuron_score, nearest[q] = r;
  }
};

template <int R>
struct Walk {
  const Step& step;
  ForwardShared<R>& shared;
  const Cloud cloud;
  const int warp, lane;
  const int first;  // this warp's first point
  int turn = 0;

  // Lowers the keys of a tile's neurons to the block's nearest points.
  __device__ void offer(const Layer& layer, int tile, const Minima<R>& minima) {
    if (!layer.keys) return;
    auto& offers = shared.offers[turn ^= 1];
#pragma unroll
    for (int q = 0; q < kQuad; ++q) {
      const unsigned point = lesser(first + minima.nearest[q], cloud.size - 1);
      offers[warp][q][lane] = Key{ordered(minima.by_neuron[q])} << 32 | point;
    }
    __syncthreads();
    const int neuron = threadIdx.x;
    if (neuron < kTile && tile + neuron < layer.K) {
      Key best = kNoKey;
#pragma unroll
      for (int w = 0; w < kForwardWarps; ++w) best = lesser(best, offers[w][neuron % kQuad][neuron / kQuad]);
      atomicMin(layer.keys + cloud.number * layer.K + tile + neuron, best);
    }
  }

  __device__ const float* table(const Layer& layer) const {
    return layer.table + group_of(step, cloud) * layer.D * layer.padded + lane * kQuad;
  }

  __device__ void sweep_dense(const Layer& layer, Minima<R>& minima) {
    for (int tile = 0; tile < layer.K; tile += kTile) {
      float scores[R][kQuad] = {};
      for (int d = 0; d < layer.D; ++d) {
        const Quad w = load_quad(table(layer) + d * layer.padded + tile);
#pragma unroll
        for (int r = 0; r < R; ++r) {
#pragma unroll
          for (int q = 0; q < kQuad; ++q) {
            const float gap = shared.x[d][warp * R + r] - w.of[q];
            scores[r][q] = fmaf(gap, gap, scores[r][q]);
          }
        }
      }
#pragma unroll
      for (int r = 0; r < R; ++r) {
#pragma unroll
        for (int q = 0; q < kQuad; ++q) minima.see(r, q, tile + lane * kQuad + q, scores[r][q], scores[r][q]);
      }
      offer(layer, tile, minima);
    }
  }

  // A pair's squared distance is s^2 - 2 s W[k, j] + |w_k|^2. Each minimum leaves out the term that its candidates
  // share, which would only round their differences away.
  __device__ void sweep_one_hot(const Layer& layer, OneHot mine, Minima<R>& minima) {
    const float* norms = layer.norms + group_of(step, cloud) * layer.padded + lane * kQuad;
    const float* columns[R];
    float s[R];
    Quad w[R], norm = load_quad(norms);
#pragma unroll
    for (int r = 0; r < R; ++r) {
      s[r] = __shfl_sync(kAllLanes, mine.s, r);
      columns[r] = table(layer) + __shfl_sync(kAllLanes, mine.j, r) * layer.padded;
      w[r] = load_quad(columns[r]);
    }
    for (int tile = 0; tile < layer.K; tile += kTile) {
      const int next = tile + kTile;  // its loads are in flight during the barrier
#pragma unroll
      for (int r = 0; r < R; ++r) {
#pragma unroll
        for (int q = 0; q < kQuad; ++q) {
          const float weight = w[r].of[q];
          minima.see(r, q, tile + lane * kQuad + q, fmaf(-2 * s[r], weight, norm.of[q]), s[r] * fmaf(weight, -2, s[r]));
        }
        if (next < layer.K) w[r] = load_quad(columns[r] + next);
      }
      if (next < layer.K) norm = load_quad(norms + next);
      offer(layer, tile, minima);
    }
  }

  // The winner of point lane % R, from all lanes' minima.
  __device__ int elect(const Minima<R>& minima) const {
    int mine = 0;
#pragma unroll
    for (int r = 0; r < R; ++r) {
      const unsigned score = ordered(minima.by_point[r]);
      const unsigned winner = warp_min(score == warp_min(score) ? minima.winner[r] : ~0u);
      if (r == lane % R) mine = winner;
    }
    return mine;
  }
};

template <int R>
__global__ void __launch_bounds__(kForwardThreads, 2) forward(const __grid_constant__ Step step) {
  NEAW_SHARED(ForwardShared<R>, shared);
  constexpr int kPoints = kForwardWarps * R;
  const int tiles = (step.N + kPoints - 1) / kPoints, start = blockIdx.x % tiles * kPoints;
  const int warp = threadIdx.x / kWarp, lane = threadIdx.x % kWarp;
  const Cloud cloud = cloud_at(step, blockIdx.x / tiles);
  if (step.lengths && threadIdx.x == 0) report_if(step, step.lengths[cloud.source] != cloud.size);

  const int point = start + warp * R + lane % R;
  const int64_t slot = cloud.number * step.N + point;
  const bool writes = lane < R && point < cloud.size;
  if (lane < R && point >= cloud.size && point < step.N) {
    for (int depth = 0; depth < step.depth; ++depth) {
      const Layer& layer = step.layers[depth];
      layer.winner[slot] = -1;
      layer.value[slot] = 0;
      if (layer.winner_dist) layer.winner_dist[slot] = 0;
    }
  }
  if (start >= cloud.size) return;

  const int inputs = step.layers[0].D;
  const int64_t row = cloud.source * step.N + lesser(point, cloud.size - 1);
  OneHot mine{};
  if (step.index) {
    const int64_t j = step.index[row];
    mine = {int(clamped(j, inputs - 1)), step.x[row]};
    report_if(step, j != mine.j);
  } else {
    for (int entry = threadIdx.x; entry < kPoints * inputs; entry += kForwardThreads) {
      const int p = entry / inputs, d = entry % inputs;
      const float coordinate = step.x[(cloud.source * step.N + lesser(start + p, cloud.size - 1)) * inputs + d];
      report_if(step, too_large(coordinate));
      shared.x[d][p] = coordinate;
    }
    __syncthreads();
  }

  Walk<R> walk{step, shared, cloud, warp, lane, start + warp * R};
  for (int depth = 0; depth < step.depth; ++depth) {
    const Layer& layer = step.layers[depth];
    const bool dense = is_dense(step, depth);
    Minima<R> minima;
#pragma unroll
    for (int r = 0; r < R; ++r) minima.by_point[r] = INFINITY, minima.winner[r] = 0;
    if (dense) {
      walk.sweep_dense(layer, minima);
    } else {
      report_if(step, too_large(mine.s));
      walk.sweep_one_hot(layer, mine, minima);
    }

    const int k = lesser(walk.elect(minima), layer.K - 1);
    const int64_t group = group_of(step, cloud);
    const float* column = layer.table + group * layer.D * layer.padded + k;  // just swept, so it is in the cache
    float product = 0;
    if (dense) {
      for (int d = 0; d < inputs; ++d) {
        product = fmaf(shared.x[d][warp * R + lane % R], column[d * layer.padded], product);
      }
    } else {
      product = mine.s * column[mine.j * layer.padded];
    }
    const float value = product <= 0 ? 0 : product;
    if (writes) {
      const int64_t neuron = cloud.number * layer.K + k;
      layer.winner[slot] = k;
      layer.value[slot] = value;
      if (layer.counts) atomicAdd(reinterpret_cast<unsigned long long*>(layer.counts + neuron), 1ull);
      if (step.features && depth == step.depth - 1 && value > 0) {  // positive floats order as their bits do
        atomicMax(reinterpret_cast<unsigned*>(step.features + neuron), __float_as_uint(value));
      }
      if (layer.winner_dist) {
        const float* w = layer.weight + (group * layer.K + k) * layer.D;
        const int64_t parts = 2 * (group * layer.padded + k);
        layer.winner_dist[slot] = dense ? dense_distance(step.x + row * inputs, w, inputs)
                                        : one_hot_distance(mine.s, w[mine.j], layer.parts + parts);
      }
    }
    mine = {k, value};
  }
}

}  // namespace neaw::cuda
