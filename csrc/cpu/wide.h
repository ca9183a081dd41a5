// Dense input with D > 4: a register-tiled matrix product whose tiles feed both minima and are never stored.
//
// The expanded form |x|^2 - 2 x.w + |w|^2 loses what is small beside the norms, so both sides are first moved by a
// centre (centre.h). A group of points meets a block of neurons at a time, and only those are held in moved form.
#pragma once

#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/centre.h"

namespace neaw::NEAW_ISA {

template <class T>
class WideSearch final : public Search<T> {
  static constexpr int L = kLanes<T>, kVectors = 2, kPanel = kVectors * L;
  // The sums fill most of 16 registers. With AVX-512's 32, tiles of 12 x 2, 8 x 3 and 6 x 4 measured no faster on
  // Zen 5.
  static constexpr int kTile = NEAW_VECTOR_BYTES == 64 ? 8 : NEAW_VECTOR_BYTES == 32 ? 6 : 5;
  static constexpr int kLastTile = 4;            // for the last neurons, where they fit
  static constexpr int kSlab = 256;              // sums restart this often, which bounds their rounding at any D
  static constexpr int kCacheBytes = 128 << 10;  // for the points, and again for the neurons, that meet in L2
  static constexpr int kKeptBytes = 512 << 10;   // a thread keeps all the moved neurons if they fit in this
  static constexpr int kFewPoints = 256;         // in a chunk; then idle threads take some of its neurons
  static constexpr int64_t kPartWork = 1 << 21;  // the multiplications that make that worthwhile

  // The points [first, first + size) of a chunk.
  struct Group {
    const Chunk<T>& chunk;
    int first, size, panels;
    const T* columns;  // [panels, stride, kPanel]: centre - x
    const Vec<T>* half_norms;
  };
  struct Block {
    T* rows;  // [block, stride]: w - centre
    T* half_norms;
    int64_t held;  // which block of which set, or -1
  };
  struct alignas(64) Scratch {
    T* columns;
    Vec<T>* half_norms;
    Least<T>* winners;  // [parts, group / L]
    Least<T>* nearest;
    Block* blocks;
  };

 public:
  WideSearch(Weights<T> weights, int chunk, int threads, Arena& arena)
      : w_(weights),
        stride_(round_up(w_.inputs, L) + (w_.inputs % 256 ? 0 : L)),  // rows of a tile fall in different cache sets
        group_(min(round_up(chunk, kPanel), round_up(cached_rows(), 4 * kPanel))),
        block_(round_up(std::min<int64_t>({8192 / NEAW_VECTOR_BYTES, cached_rows(), w_.neurons}), kTile)),
        blocks_(ceil_div(w_.neurons, block_)),
        kept_(w_.neurons * stride_ * sizeof(T) <= kKeptBytes ? blocks_ : 1),
        parts_(chunk <= min<int64_t>(kFewPoints, group_) ? min<int64_t>(threads, blocks_) : 1),
        centre_(arena.take<T>(w_.sets * stride_)) {
    for (int thread = 0; thread < threads; ++thread) {
      Block* blocks = arena.take<Block>(kept_);
      T *rows = arena.take<T>(kept_ * block_ * stride_), *half_norms = arena.take<T>(kept_ * block_);
      for (int64_t b = 0; b < kept_; ++b) blocks[b] = {rows + b * block_ * stride_, half_norms + b * block_, -1};
      scratch_.push_back({arena.take<T>(group_ * stride_), arena.take<Vec<T>>(group_ / L),
                          arena.take<Least<T>>(parts_ * group_ / L),
                          arena.take<Least<T>>((chunk <= group_ ? 1 : blocks_) * block_), blocks});
    }
  }

  double prepare(Team team, int thread, int64_t set) override {
    for (int64_t b = 0; b < kept_; ++b) scratch_[thread].blocks[b].held = -1;
    const int64_t vectors = ceil_div(w_.inputs, L);
    return find_centre(w_, set, team.begin(vectors) * L, min(team.end(vectors) * L, w_.inputs),
                       centre_ + set * stride_);
  }

  double sweep(int thread, const Chunk<T>& chunk) override {
    const Scratch& own = scratch_[thread];
    IVec<T> most{};
    for (int first = 0; first < chunk.size; first += group_) {
      const int size = min<int>(group_, chunk.size - first), panels = ceil_div(size, kPanel);
      const Group group{chunk, first, size, panels, own.columns, own.half_norms};
      for (int v = 0; v < panels * kVectors; ++v) {
        own.half_norms[v] =
            pack(chunk, first + v * L, own.columns + v / kVectors * kPanel * stride_ + v % kVectors * L, most);
      }
      const int parts = std::clamp<int64_t>(panels * kPanel * w_.neurons * w_.inputs / kPartWork, 1, parts_);
      share_out(thread, parts, [&](int runner, int part) {
        search(scratch_[runner], group, blocks_ * part / parts, blocks_ * (part + 1) / parts,
               own.winners + part * group_ / L);
      });
      for (int v = 0; v * L < size; ++v) {
        Least<T> winner = own.winners[v];
        for (int part = 1; part < parts; ++part) {
          const Least<T>& later = own.winners[part * group_ / L + v];
          winner.offer(later.key, later.where);
        }
        write_points(chunk, first + v * L, winner.where);
      }
    }
    return magnitude<T>(most);
  }

  T distance(int64_t set, int64_t neuron, const T* x, int64_t) const override {
    return std::sqrt(sum(measure<true>(x, w_.row(set, neuron)).square));
  }

 private:
  int64_t cached_rows() const { return ceil_div(kCacheBytes, stride_ * sizeof(T)); }

  // Folds add(total, d, entries from d on) over a row's vectors. Only the last call sees fewer than L entries.
  template <class Total, class Add>
  NEAW_INLINE Total over_row(Add add) const {
    Total total{};
    for (int64_t d = 0; d < w_.inputs;) {
      Total slab{};
      const int64_t end = min(d + kSlab, w_.inputs);
      for (; d + L <= end; d += L) slab = add(slab, d, L);
      if (d < end) slab = add(slab, d, end - d), d = end;
      total = total + slab;
    }
    return total;
  }

  // Of a point and a neuron, lane by lane.
  struct Measures {
    Vec<T> product, square;

    NEAW_INLINE Measures operator+(Measures other) const { return {product + other.product, square + other.square}; }
  };

  template <bool neurons_in_order>
  NEAW_INLINE Measures measure(const T* point, const T* neuron) const {
    return over_row<Measures>([&](Measures total, int64_t d, int64_t count) {
      const Vec<T> x = load_some(point + d, count), w = load_some(neuron + d, count);
      if (neurons_in_order) prefetch_ahead(neuron + d);
      return Measures{fma(x, w, total.product), fma(x - w, x - w, total.square)};
    });
  }

  // Lane i is the sum of the lanes of rows[i], which it overwrites.
  template <int Stride = L / 2>
  static NEAW_INLINE Vec<T> sum_each(Vec<T>* rows) {
    NEAW_UNROLL
    for (int i = 0; i < Stride; ++i) {
      const Vec<T> a = rows[i], b = rows[i + Stride];
      rows[i] = shuffle<Alternate<L, Stride, 0>>(a, b) + shuffle<Alternate<L, Stride, 1>>(a, b);
    }
    if constexpr (Stride > 1) return sum_each<Stride / 2>(rows);
    else return rows[0];
  }

  // Lays L points out as columns, and returns half their squared norms. Raises `most` to their size_bits.
  Vec<T> pack(const Chunk<T>& chunk, int first, T* columns, IVec<T>& most) const {
    IVec<T> seen = most;
    const T* centre = centre_ + chunk.set * stride_;
    const T* points[L];
    for (int i = 0; i < L; ++i) points[i] = chunk.x + min(first + i, chunk.size - 1) * w_.inputs;
    const auto add = [&](Vec<T> total, int64_t d, int64_t count) __attribute__((always_inline)) {
      Vec<T> square[L], part[2] = {};
      NEAW_UNROLL
      for (int i = 0; i < L; ++i) {
        const Vec<T> x = load_some(points[i] + d, count);
        square[i] = load(centre + d) - x, seen = max(size_bits<T>(x), seen);
        prefetch_ahead(points[i] + d, L * w_.inputs * sizeof(T));
      }
      transpose<T>(square);
      NEAW_UNROLL
      for (int i = 0; i < L; ++i) {
        store(columns + (d + i) * kPanel, square[i]);
        part[i % 2] = fma(square[i], square[i], part[i % 2]);
      }
      return total + (part[0] + part[1]);
    };
    const Vec<T> norm = over_row<Vec<T>>(add);
    most = seen;
    return lane_numbers<T>() + first < chunk.size ? norm * T(0.5) : splat(kInfinity<T>);
  }

  // The block, moved by the centre, and filled up to whole tiles with neurons that never win.
  const Block& moved_block(const Scratch& scratch, int64_t set, int64_t number) const {
    Block& block = scratch.blocks[number % kept_];
    if (block.held == set * blocks_ + number) return block;
    block.held = set * blocks_ + number;
    const T* centre = centre_ + set * stride_;
    const int count = min(block_, w_.neurons - number * block_);
    for (int k = 0; k < count; ++k) {
      const T* w = w_.row(set, number * block_ + k);
      T* row = block.rows + k * stride_;
      const Vec<T> norm = over_row<Vec<T>>([&](Vec<T> total, int64_t d, int64_t entries) {
        const Vec<T> moved = load_some(w + d, entries) - load(centre + d);
        store(row + d, moved);
        prefetch_ahead(w + d);
        return fma(moved, moved, total);
      });
      block.half_norms[k] = T(0.5) * sum(norm);
    }
    const int missing = round_up(count, kTile) - count;
    std::fill_n(block.rows + count * stride_, missing * stride_, 0);
    std::fill_n(block.half_norms + count, missing, kInfinity<T>);
    return block;
  }

  // The group's winners among the blocks [begin, end). The chunk's last group also gives their nearest points.
  void search(const Scratch& scratch, const Group& group, int64_t begin, int64_t end, Least<T>* winners) const {
    const Chunk<T>& chunk = group.chunk;
    std::fill_n(winners, group.panels * kVectors, Least<T>::none());
    for (int64_t number = begin; number < end; ++number) {
      const Block& block = moved_block(scratch, chunk.set, number);
      const int64_t first = number * block_;
      const int count = min(block_, w_.neurons - first);
      Least<T>* nearest = chunk.nearest ? scratch.nearest + (group.size < chunk.size ? first : 0) : nullptr;
      if (nearest && group.first == 0) std::fill_n(nearest, round_up(count, kTile), Least<T>::none());
      const int tiled = round_up(max(0, count - kLastTile), kTile);
      for (int panel = 0; panel < group.panels; ++panel) {
        if (tiled) compare<kTile>(group, panel, block, first, 0, tiled, winners + panel * kVectors, nearest);
        if (tiled < count)
          compare<kLastTile>(group, panel, block, first, tiled, count, winners + panel * kVectors, nearest);
      }
      for (int k = 0; nearest && group.first + group.size == chunk.size && k < count; ++k) {
        const Least<T> least = nearest[k].overall();
        chunk.nearest[first + k] = clamp_index(least.where[0], chunk.size);
        chunk.score[first + k] = least.key[0];
      }
    }
  }

  template <int Tile>
  NEAW_INLINE void multiply(Vec<T> (&sums)[Tile][kVectors], const T* columns, const T* w, int64_t count) const {
    const int64_t stride = stride_;
    _Pragma("GCC unroll 2") for (int64_t d = 0; d < count; ++d) {
      Vec<T> x[kVectors];
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) x[v] = load(columns + d * kPanel + v * L);
      NEAW_UNROLL
      for (int t = 0; t < Tile; ++t) {
        NEAW_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[t][v] = fma(x[v], splat(w[t * stride + d]), sums[t][v]);
      }
    }
  }

  template <int Tile, class Visit>
  static NEAW_INLINE void each_sum(Visit visit) {
    NEAW_UNROLL
    for (int t = 0; t < Tile; ++t) {
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(t, v);
    }
  }

  // Half the squared distances from one panel of points to the rows [begin, end) of a block that starts at `first`.
  template <int Tile>
  __attribute__((noinline)) void compare(const Group& group, int panel, Block block, int64_t first, int begin, int end,
                                         Least<T>* winners, Least<T>* nearest) const {
    const T* columns = group.columns + panel * kPanel * stride_;
    const Vec<T>* half_norms = group.half_norms + panel * kVectors;
    const int first_point = group.first + panel * kPanel;
    for (int k = begin; k < end; k += Tile) {
      const T* w = block.rows + k * stride_;
      Vec<T> sums[Tile][kVectors];
      each_sum<Tile>([&](int t, int v) { sums[t][v] = half_norms[v] + block.half_norms[k + t]; });
      multiply(sums, columns, w, min<int64_t>(kSlab, w_.inputs));
      for (int64_t d = kSlab; d < w_.inputs; d += kSlab) {
        volatile Vec<T> earlier[Tile][kVectors];  // in memory, to leave the registers to the product
        each_sum<Tile>([&](int t, int v) { earlier[t][v] = sums[t][v], sums[t][v] = Vec<T>{}; });
        multiply(sums, columns + d * kPanel, w + d, min<int64_t>(kSlab, w_.inputs - d));
        each_sum<Tile>([&](int t, int v) { sums[t][v] += earlier[t][v]; });
      }
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Least<T> winner = winners[v];
        NEAW_UNROLL
        for (int t = 0; t < Tile; ++t) winner.offer(as_key<T>(sums[t][v]), splat<Int<T>>(first + k + t));
        winners[v] = winner;
      }
      if (!nearest) continue;
      const IVec<T> points = lane_numbers<T>() + first_point;
      NEAW_UNROLL
      for (int t = 0; t < Tile; ++t) {
        Least<T> least = nearest[k + t];
        NEAW_UNROLL
        for (int v = 0; v < kVectors; ++v) least.offer(as_key<T>(sums[t][v]), points + v * L);
        nearest[k + t] = least;
      }
    }
  }

  // The outputs of up to L points. Unchecked NaN can make a filler neuron win.
  void write_points(const Chunk<T>& chunk, int first, IVec<T> winners) const {
    const int count = min(L, chunk.size - first);
    Vec<T> products[L], squares[L];
    for (int i = 0; i < count; ++i) {
      const int64_t winner = chunk.winner[first + i] = min<int64_t>(winners[i], w_.neurons - 1);
      const Measures pair = measure<false>(chunk.x + (first + i) * w_.inputs, w_.row(chunk.set, winner));
      products[i] = pair.product, squares[i] = pair.square;
    }
    for (int i = count; i < L; ++i) products[i] = squares[i] = Vec<T>{};
    store_some(chunk.value + first, max(sum_each(products), Vec<T>{}), count);
    if (!chunk.winner_dist) return;
    Vec<T> distances = sum_each(squares);
    for (int lane = 0; lane < L; ++lane) distances[lane] = std::sqrt(distances[lane]);
    store_some(chunk.winner_dist + first, distances, count);
  }

  Weights<T> w_;
  int64_t stride_, group_, block_, blocks_, kept_, parts_;
  T* centre_;
  std::vector<Scratch> scratch_;
};

}  // namespace neaw::NEAW_ISA
