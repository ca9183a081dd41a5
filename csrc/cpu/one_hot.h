// One-hot input s * e_j, for which a squared distance needs no sum: s^2 - 2 s W[k, j] + |w_k|^2.
#pragma once

#include <cmath>
#include <vector>

#include "cpu/magnitude.h"
#include "cpu/one_hot_nearest.h"

namespace neaw::NEAW_ISA {

template <class T>
class OneHotSearch final : public Search<T> {
  static constexpr int L = kLanes<T>;

  struct Scratch {
    Groups<T> groups;
    Winners<T> winners;
    T* intercepts;
  };

 public:
  OneHotSearch(Weights<T> weights, int chunk, int threads, Arena& arena, bool distances)
      : w_(weights),
        rows_(round_up(w_.neurons, kNeuronPadding)),
        stride_(rows_ + 64 / sizeof(T)),  // so that columns fall in different cache sets
        columns_(arena.take<T>(w_.sets * round_up(w_.inputs, L) * stride_)),
        norm_(arena.take<double>(w_.sets * rows_)),
        minor_norm_(distances ? arena.take<double>(w_.sets * rows_) : nullptr) {
    for (int thread = 0; thread < threads; ++thread) {
      scratch_.push_back(
          {Groups<T>(chunk, arena), Winners<T>(chunk, arena), arena.take<T>(rows_)});
    }
  }

  double prepare(Team team, int64_t set) override {
    const int64_t begin = team.begin(rows_ / kRowBlock) * kRowBlock, end = team.end(rows_ / kRowBlock) * kRowBlock;
    for (int64_t k = begin; k < end; k += L) transpose_rows(set, k);
    return std::sqrt(magnitude(norm_ + set * rows_ + begin, end - begin));
  }

  void sweep(int thread, const Chunk<T>& chunk) override {
    Scratch& scratch = scratch_[thread];
    Groups<T>& groups = scratch.groups;
    const T* columns = column(chunk.set, 0);
    groups.build(chunk.x, chunk.index, chunk.size, w_.inputs);
    round_norms(norm_ + chunk.set * rows_, scratch.intercepts);
    const int32_t* winners = scratch.winners.find(groups, {columns, stride_, scratch.intercepts, w_.neurons}, chunk.size);
    write_points(groups, winners, columns, stride_, chunk.size, chunk.winner, chunk.value);
    for (int i = 0; chunk.winner_dist && i < chunk.size; ++i) {
      chunk.winner_dist[i] = distance(chunk.set, chunk.winner[i], chunk.x + i, chunk.index[i]);
    }
    if (chunk.nearest) NearestInGroups<T>(groups, columns, stride_).find(w_.neurons, chunk.nearest, chunk.score);
  }

  T distance(int64_t set, int64_t neuron, const T* s, int64_t index) const override {
    const double w = w_.row(set, neuron)[clamp_index(index, w_.inputs)], norm = norm_[set * rows_ + neuron];
    const double others = dominates(w * w, norm) ? minor_norm_[set * rows_ + neuron] : norm - w * w;
    return std::sqrt(others + (*s - w) * (*s - w));
  }

 private:
  T* column(int64_t set, int64_t j) const { return columns_ + (set * round_up(w_.inputs, L) + j) * stride_; }

  static void write_points(const Groups<T>& groups, const int32_t* winners, const T* columns, int64_t stride, int size,
                           int64_t* __restrict winner, T* __restrict value) {
    int32_t current = 0;
    for (int i = 0; i < size; ++i) {
      const int point = groups.point_of(i);
      current = winners[i] == Winners<T>::kAsBefore ? current : winners[i];
      winner[point] = current;
      value[point] = max(splat(groups.value[i] * columns[groups.column_of(i) * stride + current]), Vec<T>{})[0];
    }
  }

  // At most one entry of a row does. Taking its square from the norm would cancel, so the others have their own sum.
  template <class V>
  static NEAW_INLINE auto dominates(V square, V norm) {
    return square > 0.75 * norm;
  }

  // Norms are summed in double: training leaves them nearly tied.
  void transpose_rows(int64_t set, int64_t k) {
    const int64_t inputs = w_.inputs, stride = stride_, rows = min<int64_t>(L, w_.neurons - k);
    T* to = column(set, 0) + k;
    const T* from = w_.row(set, min(k, w_.neurons));
    Widened<T> even{}, odd{};
    for (int64_t d = 0; d < inputs; d += L) {
      Vec<T> square[L];
      if (rows == L && d + L <= inputs) {
        NEAW_UNROLL
        for (int i = 0; i < L; ++i) square[i] = load(from + i * inputs + d);
      } else {
        NEAW_UNROLL
        for (int i = 0; i < L; ++i) square[i] = i < rows ? load_some(from + i * inputs + d, inputs - d) : Vec<T>{};
      }
      transpose<T>(square);
      NEAW_UNROLL
      for (int i = 0; i < L; ++i) {
        store(to + (d + i) * stride, square[i]);
        const Widened<T> w = widen<T>(square[i]);
        Widened<T>& total = i % 2 ? odd : even;
        for (size_t h = 0; h < w.size(); ++h) total[h] = fma(w[h], w[h], total[h]);
      }
    }
    Widened<T> norm, minor{};
    for (size_t h = 0; h < norm.size(); ++h) norm[h] = even[h] + odd[h];
    std::memcpy(norm_ + set * rows_ + k, &norm, sizeof norm);
    if (!minor_norm_) return;
    for (int64_t d = 0; d < inputs; ++d) {
      const Widened<T> w = widen<T>(load(to + d * stride));
      for (size_t h = 0; h < w.size(); ++h) minor[h] += dominates(w[h] * w[h], norm[h]) ? Vec<double>{} : w[h] * w[h];
    }
    std::memcpy(minor_norm_ + set * rows_ + k, &minor, sizeof minor);
  }

  // Minus the norms, less their minimum: so nearly tied ones keep their differences through the rounding.
  void round_norms(const double* norm, T* rounded) const {
    const int64_t neurons = w_.neurons;
    Vec<double> lanes = splat(norm[neurons - 1]);
    int64_t k = 0;
    for (; k + kLanes<double> <= neurons; k += kLanes<double>) lanes = min(lanes, load(norm + k));
    double least = min_across(lanes)[0];
    for (; k < neurons; ++k) least = min(least, norm[k]);
    for (k = 0; k < neurons; ++k) rounded[k] = T(least - norm[k]);
    for (; k < rows_; ++k) rounded[k] = -kInfinity<T>;
  }

  Weights<T> w_;
  int64_t rows_, stride_;
  T* columns_;  // W transposed
  double *norm_, *minor_norm_;
  std::vector<Scratch> scratch_;
};

}  // namespace neaw::NEAW_ISA
