// Dense input with D > 4: a register-tiled matrix product whose tiles feed both minima and are never stored.
//
// The expanded form |x|^2 - 2 x.w + |w|^2 loses what is small beside the norms, so both sides are first moved by a
// centre. In each column that is the weight closest to the column's mean: at most twice as far from any weight as
// the mean is, and it keeps integers exact, so that they tie exactly.
#pragma once

#include <cmath>
#include <vector>

#include "cpu/magnitude.h"
#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
class WideSearch final : public Search<T> {
  static constexpr int L = kLanes<T>, kVectors = 2, kPanel = kVectors * L;
  static constexpr int kTile = NEAW_VECTOR_BYTES == 64 ? 12 : NEAW_VECTOR_BYTES == 32 ? 6 : 5;  // fills the registers
  static constexpr int kSlab = 256;              // sums restart this often, which bounds their rounding at any D
  static constexpr int kCacheBytes = 128 << 10;  // for the points, and again for the neurons, that meet in L2

  struct Panel {
    Vec<T> half_norm[kVectors];
    Least<T> winner[kVectors];
  };
  struct Scratch {
    T* columns;  // [panels, stride, kPanel]: centre - x
    Panel* panels;
    Least<T>* nearest;
  };

 public:
  WideSearch(Weights<T> weights, int chunk, int threads, Arena& arena)
      : w_(weights),
        rows_(round_up(w_.neurons, kTile)),
        stride_(round_up(w_.inputs, L) + (w_.inputs % 256 ? 0 : L)),  // rows of a tile fall in different cache sets
        group_(min(round_up(chunk, kPanel), round_up(ceil_div(kCacheBytes, stride_ * sizeof(T)), 4 * kPanel))),
        block_(round_up(min<int64_t>(8192 / NEAW_VECTOR_BYTES, ceil_div(kCacheBytes, stride_ * sizeof(T))), kTile)),
        centre_(arena.take<T>(w_.sets * stride_)),
        mean_(arena.take<T>(w_.sets * stride_)),
        centred_(arena.take<T>(w_.sets * rows_ * stride_)),
        half_norm_(arena.take<T>(w_.sets * rows_)) {
    for (int thread = 0; thread < threads; ++thread) {
      scratch_.push_back(
          {arena.take<T>(group_ * stride_), arena.take<Panel>(group_ / kPanel), arena.take<Least<T>>(rows_)});
    }
  }

  double prepare(Team team, int, int64_t set) override {
    const int64_t vectors = ceil_div(w_.inputs, L);
    find_centre(set, team.begin(vectors) * L, min(team.end(vectors) * L, w_.inputs));
    team.barrier();
    const T* centre = centre_ + set * stride_;
    double bound = 0;
    for (int64_t k = team.begin(rows_); k < team.end(rows_); ++k) {
      T* centred = centred_ + (set * rows_ + k) * stride_;
      if (k >= w_.neurons) {
        std::memset(centred, 0, stride_ * sizeof(T));
        half_norm_[set * rows_ + k] = kInfinity<T>;
        continue;
      }
      const T* w = w_.row(set, k);
      half_norm_[set * rows_ + k] = T(0.5) * sum(over_row([&](int64_t d, Vec<T> total) {
                                      const Vec<T> moved = load_some(w + d, w_.inputs - d) - load(centre + d);
                                      store(centred + d, moved);
                                      return fma(moved, moved, total);
                                    }));
      bound = wider(bound, magnitude(w, w_.inputs));
    }
    return bound;
  }

  void sweep(int thread, const Chunk<T>& chunk) override {
    const Scratch& scratch = scratch_[thread];
    for (int64_t k = 0; k < rows_; ++k) scratch.nearest[k] = Least<T>::none();
    for (int first = 0; first < chunk.size; first += group_) {
      const int count = min<int>(group_, chunk.size - first), panels = ceil_div(count, kPanel);
      const auto columns = [&](int panel) { return scratch.columns + panel * kPanel * stride_; };
      for (int p = 0; p < panels; ++p) pack(chunk, first + p * kPanel, columns(p), scratch.panels[p]);
      for (int64_t k = 0; k < rows_; k += block_) {
        for (int p = 0; p < panels; ++p) {
          compare(columns(p), scratch.panels[p], first + p * kPanel, chunk.set, k, min(k + block_, rows_),
                  chunk.nearest ? scratch.nearest : nullptr);
        }
      }
      for (int i = 0; i < count; ++i) {
        const int64_t winner = scratch.panels[i / kPanel].winner[i % kPanel / L].where[i % L];
        write_point(chunk, first + i, min(winner, w_.neurons - 1));
      }
    }
    for (int64_t k = 0; chunk.nearest && k < w_.neurons; ++k) {
      const Least<T> least = scratch.nearest[k].overall();
      chunk.nearest[k] = clamp_index(least.where[0], chunk.size);
      chunk.score[k] = least.key[0];
    }
  }

  T distance(int64_t set, int64_t neuron, const T* x, int64_t) const override {
    const T* w = w_.row(set, neuron);
    return std::sqrt(sum(over_row([&](int64_t d, Vec<T> total) {
      const Vec<T> difference = load_some(x + d, w_.inputs - d) - load_some(w + d, w_.inputs - d);
      return fma(difference, difference, total);
    })));
  }

 private:
  // Folds add(d, total) over a row's vectors.
  template <class Add>
  NEAW_INLINE Vec<T> over_row(Add add) const {
    Vec<T> total{};
    for (int64_t start = 0; start < w_.inputs; start += kSlab) {
      Vec<T> slab{};
      for (int64_t d = start, end = min(start + kSlab, w_.inputs); d < end; d += L) slab = add(d, slab);
      total += slab;
    }
    return total;
  }

  void find_centre(int64_t set, int64_t begin, int64_t end) {
    T *mean = mean_ + set * stride_, *centre = centre_ + set * stride_;
    const auto column = [&](int64_t k, int64_t d) { return load_some(w_.row(set, k) + d, end - d); };
    // Rows in strips: each strip is read from memory once, and a column's running value stays in a register.
    const auto fold = [&](T* state, auto update) {
      for (int64_t strip = 0; strip < w_.neurons; strip += 8) {
        for (int64_t d = begin; d < end; d += L) {
          Vec<T> running = load(state + d);
          for (int64_t k = strip; k < min(strip + 8, w_.neurons); ++k) running = update(running, column(k, d), d);
          store(state + d, running);
        }
      }
    };
    for (int64_t d = begin; d < end; d += L) store(centre + d, column(0, d)), store(mean + d, Vec<T>{});
    fold(mean, [&](Vec<T> total, Vec<T> w, int64_t d) { return total + (w - load(centre + d)); });
    for (int64_t d = begin; d < end; d += L) store(mean + d, load(centre + d) + load(mean + d) / T(w_.neurons));
    fold(centre, [&](Vec<T> closest, Vec<T> w, int64_t d) {
      const Vec<T> gap = w - load(mean + d), least = closest - load(mean + d);
      return gap * gap < least * least ? w : closest;
    });
  }

  void pack(const Chunk<T>& chunk, int first, T* columns, Panel& panel) const {
    const T* centre = centre_ + chunk.set * stride_;
    for (int v = 0; v < kVectors; ++v, first += L) {
      const Vec<T> norm = over_row([&](int64_t d, Vec<T> total) {
        Vec<T> square[L];
        NEAW_UNROLL
        for (int i = 0; i < L; ++i) {
          const T* x = chunk.x + min(first + i, chunk.size - 1) * w_.inputs;
          square[i] = load(centre + d) - load_some(x + d, w_.inputs - d);
        }
        transpose<T>(square);
        Vec<T> part{};
        NEAW_UNROLL
        for (int i = 0; i < L; ++i) {
          store(columns + (d + i) * kPanel + v * L, square[i]);
          part = fma(square[i], square[i], part);
        }
        return total + part;
      });
      panel.half_norm[v] = lane_numbers<T>() + first < chunk.size ? norm * T(0.5) : splat(kInfinity<T>);
      panel.winner[v] = Least<T>::none();
    }
  }

  NEAW_INLINE void multiply(Vec<T> (&sums)[kTile][kVectors], const T* columns, const T* w, int64_t count) const {
    const int64_t stride = stride_;
    _Pragma("GCC unroll 2") for (int64_t d = 0; d < count; ++d) {
      Vec<T> x[kVectors];
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) x[v] = load(columns + d * kPanel + v * L);
      NEAW_UNROLL
      for (int t = 0; t < kTile; ++t) {
        NEAW_UNROLL
        for (int v = 0; v < kVectors; ++v) sums[t][v] = fma(x[v], splat(w[t * stride + d]), sums[t][v]);
      }
    }
  }

  template <class Visit>
  static NEAW_INLINE void each_sum(Visit visit) {
    NEAW_UNROLL
    for (int t = 0; t < kTile; ++t) {
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) visit(t, v);
    }
  }

  // Half the squared distances from one panel of points to the neurons [begin, end).
  __attribute__((noinline)) void compare(const T* columns, Panel& panel, int first, int64_t set, int64_t begin,
                                         int64_t end, Least<T>* nearest) const {
    for (int64_t k = begin; k < end; k += kTile) {
      const T *w = centred_ + (set * rows_ + k) * stride_, *half_norm = half_norm_ + set * rows_ + k;
      Vec<T> sums[kTile][kVectors];
      each_sum([&](int t, int v) { sums[t][v] = panel.half_norm[v] + half_norm[t]; });
      multiply(sums, columns, w, min<int64_t>(kSlab, w_.inputs));
      for (int64_t d = kSlab; d < w_.inputs; d += kSlab) {
        volatile Vec<T> earlier[kTile][kVectors];  // in memory, to leave the registers to the product
        each_sum([&](int t, int v) { earlier[t][v] = sums[t][v], sums[t][v] = Vec<T>{}; });
        multiply(sums, columns + d * kPanel, w + d, min<int64_t>(kSlab, w_.inputs - d));
        each_sum([&](int t, int v) { sums[t][v] += earlier[t][v]; });
      }
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        Least<T> winner = panel.winner[v];
        NEAW_UNROLL
        for (int t = 0; t < kTile; ++t) winner.offer(as_key<T>(sums[t][v]), splat<Int<T>>(k + t));
        panel.winner[v] = winner;
      }
      if (!nearest) continue;
      const IVec<T> points = lane_numbers<T>() + first;
      NEAW_UNROLL
      for (int t = 0; t < kTile; ++t) {
        Least<T> least = nearest[k + t];
        NEAW_UNROLL
        for (int v = 0; v < kVectors; ++v) least.offer(as_key<T>(sums[t][v]), points + v * L);
        nearest[k + t] = least;
      }
    }
  }

  NEAW_INLINE void write_point(const Chunk<T>& chunk, int point, int64_t winner) const {
    const T *x = chunk.x + point * w_.inputs, *w = w_.row(chunk.set, winner);
    const Vec<T> product = over_row([&](int64_t d, Vec<T> total) {
      return fma(load_some(x + d, w_.inputs - d), load_some(w + d, w_.inputs - d), total);
    });
    chunk.winner[point] = winner;
    chunk.value[point] = max(splat(sum(product)), Vec<T>{})[0];
    if (chunk.winner_dist) chunk.winner_dist[point] = distance(chunk.set, winner, x, 0);
  }

  Weights<T> w_;
  int64_t rows_, stride_, group_, block_;
  T *centre_, *mean_, *centred_, *half_norm_;
  std::vector<Scratch> scratch_;
};

}  // namespace neaw::NEAW_ISA
