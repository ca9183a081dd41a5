// A layer's change: sum(alpha * (x - gamma * w_k)) / n_c over each neuron's points.
//
// One thread owns a neuron, and adds its terms in the order of the clouds and points, in double; so the bits do not
// depend on the threads. For one-hot input the sum is a multiple of the row, plus one entry a term.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/commit.h"
#include "cpu/terms.h"

namespace neaw::NEAW_ISA {

template <class T>
class Learner {
  struct Row {
    double decay;
    bool touched;
  };
  // The sums of the neurons from `first` on.
  struct Sums {
    double* entries;  // [neurons, stride], valid in the touched rows
    Row* rows;
    int64_t first = 0;
  };

 public:
  Learner(const Job& job, size_t layer, const Term<T>* terms, int threads, Arena& arena)
      : layer_(job.layers[layer]),
        number_(layer),
        rule_(job.rule),
        terms_(terms),
        stride_(round_up(layer_.inputs, kLanes<T>)) {
    // A gated rule's terms are listed by neuron, so a few rows at a time will do. The others' are listed by point.
    const int64_t rows = gated() ? kRowBlock : layer_.neurons;
    for (int thread = 0; thread < (gated() ? threads : 1); ++thread) {
      sums_.push_back({arena.take<double>(rows * stride_), arena.take<Row>(rows)});
    }
  }

  // Writes the layer's change if it has room for one, and otherwise adds `scale` times it to the weights.
  void run(Team team, const Batch& batch, double scale) const {
    const auto [begin, end] = Rows(team, layer_.neurons);
    const int64_t span = gated() ? kRowBlock : end - begin, row = gated() ? 0 : begin;
    const Sums& room = sums_[gated() ? team.rank : 0];
    for (int64_t first = begin; first < end; first += span) {
      const Sums sums{room.entries + row * stride_, room.rows + row, first};
      const int64_t count = min(span, end - first);
      std::fill_n(sums.rows, count, Row{0, false});
      for (int64_t cloud = 0; cloud < batch.size; ++cloud) {
        if (!batch.length(cloud)) continue;
        if (number_ > 0 || batch.job.one_hot) add_cloud<true>(sums, count, batch, cloud);
        else add_cloud<false>(sums, count, batch, cloud);
      }
      for (int64_t k = first; k < first + count; ++k) finish(sums, k, scale);
    }
  }

 private:
  bool gated() const { return rule_.alpha == Coefficient::gate; }
  T* row_of(void* matrix, int64_t k) const { return matrix ? static_cast<T*>(matrix) + k * layer_.inputs : nullptr; }

  static NEAW_INLINE double coefficient(Coefficient kind, double y) {
    return kind == Coefficient::value ? y : kind == Coefficient::one;
  }

  // The point is x[0..D), or with `one_hot` the value *x in `column`.
  template <bool one_hot>
  NEAW_INLINE void add(const Sums& sums, int64_t k, const T* x, int64_t column, double alpha, double gamma) const {
    Row& row = sums.rows[k - sums.first];
    double* __restrict entries = sums.entries + (k - sums.first) * stride_;
    if (__builtin_expect(!row.touched, 0)) {
      std::fill_n(entries, stride_, 0);
      row.touched = true;
    }
    if constexpr (one_hot) {
      entries[column] += alpha * *x;
      row.decay += alpha * gamma;
    } else {
      const T* w = row_of(layer_.weight, k);
      for (int64_t d = 0; d < layer_.inputs; ++d) entries[d] += alpha * (x[d] - gamma * w[d]);
    }
  }

  template <bool one_hot>
  __attribute__((noinline)) void add_cloud(Sums sums, int64_t count, const Batch& batch, int64_t cloud) const {
    if (gated()) add_nearest<one_hot>(sums, count, one_hot ? nullptr : input_of<T>(batch, 0, cloud).x, cloud);
    else
      add_won<one_hot>(sums, count, input_of<T>(batch, number_, cloud), cloud * batch.job.points, batch.length(cloud));
  }

  template <bool one_hot>
  NEAW_INLINE void add_nearest(const Sums& sums, int count, const T* x, int64_t cloud) const {
    const double gamma = coefficient(rule_.gamma, 0);
    const Term<T>* term = terms_ + cloud * layer_.neurons + sums.first;
    for (int64_t k = sums.first; k < sums.first + count; ++k, ++term) {
      add<one_hot>(sums, k, one_hot ? &term->value : x + term->where * layer_.inputs, term->where, term->alpha, gamma);
    }
  }

  template <bool one_hot>
  NEAW_INLINE void add_won(const Sums& sums, int64_t count, Cloud<T> input, int64_t at, int64_t length) const {
    constexpr int kRun = 256;
    const int64_t* winner = layer_.winner + at;
    const T* value = static_cast<const T*>(layer_.value) + at;
    const double share = 1.0 / length;
    for (int64_t first = 0; first < length; first += kRun) {
      int32_t own[kRun + 1];  // listed first, since a branch on it would be a coin toss
      int found = 0;
      for (int64_t p = first; p < min(first + kRun, length); ++p) {
        own[found] = p;
        found += uint64_t(winner[p]) - sums.first < uint64_t(count);
      }
      for (int i = 0; i < found; ++i) {
        const int32_t p = own[i];
        const int64_t column = one_hot ? min<uint64_t>(input.index[p], layer_.inputs - 1) : 0;
        add<one_hot>(sums, winner[p], input.x + p * (one_hot ? 1 : layer_.inputs), column,
                     coefficient(rule_.alpha, value[p]) * share, coefficient(rule_.gamma, value[p]));
      }
    }
  }

  NEAW_INLINE void finish(const Sums& sums, int64_t k, double scale) const {
    const int64_t row = k - sums.first, inputs = layer_.inputs;
    T *weight = row_of(layer_.weight, k), *change = row_of(layer_.change, k);
    if (!sums.rows[row].touched) {
      if (change) std::fill_n(change, inputs, 0);
      return;
    }
    const double* entries = sums.entries + row * stride_;
    const Vec<T> factor = splat(T(-sums.rows[row].decay));
    const auto total = [=](int64_t d, Vec<T> w) { return fma(factor, w, load_narrowed<T>(entries + d)); };
    if (!change) return commit(weight, row_of(layer_.residual, k), inputs, T(scale), total);
    for (int64_t d = 0; d < inputs; d += kLanes<T>) {
      store_some(change + d, total(d, load_some(weight + d, inputs - d)), inputs - d);
    }
  }

  const Layer& layer_;
  size_t number_;
  Rule rule_;
  const Term<T>* terms_;
  int64_t stride_;
  std::vector<Sums> sums_;
};

}  // namespace neaw::NEAW_ISA
