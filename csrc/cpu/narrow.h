// Dense input with D <= 4. Squared distances are sums of squared differences, so they hold at any offset.
#pragma once

#include <cmath>
#include <vector>

#include "cpu/magnitude.h"
#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T, int D>
class NarrowSearch final : public Search<T> {
  static constexpr int L = kLanes<T>, kVectors = 4, kBlock = kVectors * L;
  static constexpr int kNeuronBlock = 8192 / NEAW_VECTOR_BYTES;  // their minima fill half the L1 cache

  struct Block {
    Vec<T> x[D][kVectors];
    Least<T> winner[kVectors];
  };
  struct Scratch {
    Block* blocks;
    Least<T>* nearest;
  };

 public:
  NarrowSearch(Weights<T> weights, int chunk, int threads, Arena& arena) : w_(weights) {
    for (int thread = 0; thread < threads; ++thread) {
      scratch_.push_back({arena.take<Block>(ceil_div(chunk, kBlock)), arena.take<Least<T>>(kNeuronBlock)});
    }
  }

  double prepare(Team team, int, int64_t set) override {
    return magnitude(w_.row(set, team.begin(w_.neurons)), (team.end(w_.neurons) - team.begin(w_.neurons)) * D);
  }

  void sweep(int thread, const Chunk<T>& chunk) override {
    const Scratch& scratch = scratch_[thread];
    const int blocks = ceil_div(chunk.size, kBlock);
    for (int b = 0; b < blocks; ++b) pack(chunk.x + b * kBlock * D, chunk.size - b * kBlock, scratch.blocks[b]);
    const T* w = w_.row(chunk.set, 0);
    for (int64_t first = 0; first < w_.neurons; first += kNeuronBlock) {
      const int count = min<int64_t>(kNeuronBlock, w_.neurons - first);
      if (!chunk.nearest) {
        for (int b = 0; b < blocks; ++b) compare<false>(scratch.blocks[b], b, w, first, count, nullptr);
        continue;
      }
      for (int k = 0; k < count; ++k) scratch.nearest[k] = Least<T>::none();
      for (int b = 0; b < blocks; ++b) compare<true>(scratch.blocks[b], b, w, first, count, scratch.nearest);
      for (int k = 0; k < count; ++k) resolve(scratch.blocks, scratch.nearest[k], w, first + k, chunk);
    }
    for (int b = 0; b < blocks; ++b) write_points(scratch.blocks[b], b * kBlock, w, chunk);
  }

  T distance(int64_t set, int64_t neuron, const T* x, int64_t) const override {
    T square = 0;
    for (int d = 0; d < D; ++d) square += (x[d] - w_.row(set, neuron)[d]) * (x[d] - w_.row(set, neuron)[d]);
    return std::sqrt(square);
  }

 private:
  static void pack(const T* x, int count, Block& block) {
    T columns[D][kBlock];
    if (count >= kBlock) {
      for (int i = 0; i < kBlock; ++i)
        for (int d = 0; d < D; ++d) columns[d][i] = x[i * D + d];
    } else {
      for (int i = 0; i < kBlock; ++i)
        for (int d = 0; d < D; ++d) columns[d][i] = i < count ? x[i * D + d] : kInfinity<T>;
    }
    std::memcpy(block.x, columns, sizeof columns);
    for (Least<T>& winner : block.winner) winner = Least<T>::none();
  }

  static NEAW_INLINE Vec<Key<T>> square(const Block& block, int v, const T* w) {
    Vec<T> difference = block.x[0][v] - w[0], total = difference * difference;
    NEAW_UNROLL
    for (int d = 1; d < D; ++d) {
      difference = block.x[d][v] - w[d];
      total = fma(difference, difference, total);
    }
    return as_key<T>(total);
  }

  // A neuron notes only which block held its minimum; `resolve` finds the point.
  template <bool kNearest>
  static void compare(Block& block, int number, const T* weights, int64_t first, int count, Least<T>* nearest) {
    Least<T> winner[kVectors];
    NEAW_UNROLL
    for (int v = 0; v < kVectors; ++v) winner[v] = block.winner[v];
    IVec<T> neuron = splat<Int<T>>(first);
    const IVec<T> here = splat<Int<T>>(number);
    for (int k = 0; k < count; ++k, neuron += 1) {
      Vec<Key<T>> least{};
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<Key<T>> key = square(block, v, weights + (first + k) * D);
        winner[v].offer(key, neuron);
        least = v ? min(least, key) : key;
      }
      if constexpr (kNearest) nearest[k].offer(least, here);
    }
    NEAW_UNROLL
    for (int v = 0; v < kVectors; ++v) block.winner[v] = winner[v];
  }

  static NEAW_INLINE void resolve(const Block* blocks, Least<T> lanes, const T* w, int64_t k, const Chunk<T>& chunk) {
    const Least<T> least = lanes.overall();
    const int number = clamp_index(least.where[0], ceil_div(chunk.size, kBlock));
    IVec<T> point = splat<Int<T>>(kBlock);
    NEAW_UNROLL
    for (int v = kVectors - 1; v >= 0; --v) {
      point = square(blocks[number], v, w + k * D) == least.key ? lane_numbers<T>() + v * L : point;
    }
    chunk.nearest[k] = min<int>(number * kBlock + min_across(point)[0], chunk.size - 1);
    chunk.score[k] = least.key[0];
  }

  static void write_points(const Block& block, int first, const T* w, const Chunk<T>& chunk) {
    for (int v = 0; v < kVectors && first < chunk.size; ++v, first += L) {
      const int count = min(L, chunk.size - first);
      Vec<T> product{};
      NEAW_UNROLL
      for (int d = 0; d < D; ++d) {
        Vec<T> chosen{};
        NEAW_UNROLL
        for (int lane = 0; lane < L; ++lane) chosen[lane] = w[int64_t{D} * block.winner[v].where[lane] + d];
        product = fma(block.x[d][v], chosen, product);
      }
      store_some(chunk.value + first, max(product, Vec<T>{}), count);
      for (int lane = 0; lane < count; ++lane) chunk.winner[first + lane] = block.winner[v].where[lane];
      if (!chunk.winner_dist) continue;
      Vec<T> distance = bit_cast<Vec<T>>(block.winner[v].key);
      for (int lane = 0; lane < L; ++lane) distance[lane] = std::sqrt(distance[lane]);
      store_some(chunk.winner_dist + first, distance, count);
    }
  }

  Weights<T> w_;
  std::vector<Scratch> scratch_;
};

}  // namespace neaw::NEAW_ISA
