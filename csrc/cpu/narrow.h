// Dense input with D <= 4. Squared distances are sums of squared differences, so they hold at any offset.
// Many points meet many neurons through their boxes (boxes.h); otherwise every pair is compared.
#pragma once

#include <cmath>
#include <optional>
#include <vector>

#include "cpu/boxes.h"
#include "cpu/magnitude.h"

namespace neaw::NEAW_ISA {

// Sorting a row into boxes and searching for it costs about as much as kBoxedVectors vectors of pairs.
constexpr int kBoxedVectors = 40;

template <class T>
bool boxes_pay(int64_t points, int64_t neurons) {
  points = min<int64_t>(points, kChunk), neurons = min<int64_t>(neurons, kChunk);
  return points * neurons > kBoxedVectors * kLanes<T> * (points + neurons);
}

template <class T, int D>
class NarrowSearch final : public Search<T> {
  static constexpr int L = kLanes<T>, kVectors = 4, kBlock = kVectors * L;
  static constexpr int kNeuronBlock = 8192 / NEAW_VECTOR_BYTES;  // their minima fill half the L1 cache

  struct Block {
    Vec<T> x[D][kVectors];
    Least<T> winner[kVectors];
  };
  using Boxes = NEAW_ISA::Boxes<T, D>;
  struct alignas(64) Scratch {
    Block* blocks;
    Least<T>* nearest;
    Boxes* points = nullptr;
    std::optional<typename Boxes::Sorter> sorter = std::nullopt;
  };

 public:
  NarrowSearch(Weights<T> weights, int chunk, int threads, Arena& arena)
      : w_(weights), slices_(boxes_pay<T>(chunk, w_.neurons) ? ceil_div(w_.neurons, kChunk) : 0) {
    const int slice = min<int64_t>(kChunk, w_.neurons);
    if (slices_) neurons_ = Boxes::take(w_.sets * slices_, slice, arena);
    for (int thread = 0; thread < threads; ++thread) {
      scratch_.push_back({arena.take<Block>(ceil_div(chunk, kBlock)), arena.take<Least<T>>(kNeuronBlock)});
      if (!slices_) continue;
      scratch_.back().points = Boxes::take(1, chunk, arena);
      scratch_.back().sorter.emplace(max(chunk, slice), arena);
    }
  }

  double prepare(Team team, int thread, int64_t set) override {
    for (int64_t slice = team.begin(slices_); slice < team.end(slices_); ++slice) {
      const int64_t first = w_.neurons * slice / slices_, size = w_.neurons * (slice + 1) / slices_ - first;
      neurons_[set * slices_ + slice].build(w_.row(set, first), size, first, *scratch_[thread].sorter);
    }
    return magnitude(w_.row(set, team.begin(w_.neurons)), (team.end(w_.neurons) - team.begin(w_.neurons)) * D);
  }

  double sweep(int thread, const Chunk<T>& chunk) override {
    Scratch& scratch = scratch_[thread];
    const int blocks = ceil_div(chunk.size, kBlock);
    for (int b = 0; b < blocks; ++b) pack(chunk.x + b * kBlock * D, chunk.size - b * kBlock, scratch.blocks[b]);
    if (boxes_pay<T>(chunk.size, w_.neurons)) search_boxes(scratch, chunk);
    else search_pairs(scratch, chunk, blocks);
    for (int b = 0; b < blocks; ++b) write_points(scratch.blocks[b], b * kBlock, w_.row(chunk.set, 0), chunk);
    return magnitude(chunk.x, chunk.size * D);
  }

  T distance(int64_t set, int64_t neuron, const T* x, int64_t) const override {
    T square = 0;
    for (int d = 0; d < D; ++d) square += (x[d] - w_.row(set, neuron)[d]) * (x[d] - w_.row(set, neuron)[d]);
    return std::sqrt(square);
  }

 private:
  void search_pairs(const Scratch& scratch, const Chunk<T>& chunk, int blocks) const {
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
  }

  void search_boxes(Scratch& scratch, const Chunk<T>& chunk) const {
    const Boxes* neurons = neurons_ + chunk.set * slices_;
    scratch.points->build(chunk.x, chunk.size, 0, *scratch.sorter);
    scratch.points->find_closest(neurons, slices_, [&](uint32_t point, Key<T> key, Int<T> neuron) {
      Least<T>& winner = scratch.blocks[point / kBlock].winner[point % kBlock / L];
      winner.key[point % L] = key, winner.where[point % L] = neuron;
    });
    for (int64_t slice = 0; chunk.nearest && slice < slices_; ++slice) {
      neurons[slice].find_closest(scratch.points, 1, [&](int32_t neuron, Key<T> key, Int<T> point) {
        chunk.nearest[neuron] = point, chunk.score[neuron] = key;
      });
    }
  }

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
    return as_key<T>(sum_of_squares<T, D>([&](int d) { return block.x[d][v] - w[d]; }));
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
  int64_t slices_;            // of the neurons, each few enough for one Boxes; 0 where boxes do not pay
  Boxes* neurons_ = nullptr;  // [sets, slices]
  std::vector<Scratch> scratch_;
};

}  // namespace neaw::NEAW_ISA
