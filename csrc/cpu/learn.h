// A layer's change: sum(alpha * (x - gamma * w_k)) / n_c over each neuron's points.
//
// One thread owns a neuron, and adds its terms in the order of the clouds and points, in double unless they are few;
// so the bits do not depend on the threads. For one-hot input the sum is a multiple of the row, plus one entry a term.
#pragma once

#include <algorithm>
#include <vector>

#include "cpu/commit.h"
#include "cpu/handover.h"
#include "cpu/terms.h"

namespace neaw::NEAW_ISA {

template <class T>
class Learner {
  static constexpr int kFewClouds = 32, kFewRows = 8;

  struct Row {
    double decay;
    double* entries;  // null until a term arrives
  };
  // The sums of the neurons from `first` on.
  struct Sums {
    double* vacant;  // room for further rows' entries
    Row* rows;
    int64_t first = 0;
  };

 public:
  Learner(const Job& job, size_t layer, Terms<T> terms, int64_t clouds, int threads, Arena& arena)
      : layer_(job.layers[layer]),
        number_(layer),
        rule_(job.rule),
        terms_(terms),
        stride_(round_up(layer_.inputs, kLanes<T>)),
        few_points_(threads * clouds * job.points < layer_.neurons ? clouds * job.points : 0) {
    // A gated rule's terms are listed by neuron, so a few rows at a time will do. The others' are listed by point.
    const int64_t rows = gated() ? kRowBlock : layer_.neurons;
    for (int thread = 0; thread < (gated() ? threads : 1); ++thread) {
      sums_.push_back({arena.take<double>((few_points_ && !gated() ? threads * few_points_ : rows) * stride_),
                       arena.take<Row>(rows)});
      few_.push_back(gated() ? arena.take<T>(kFewRows * stride_) : nullptr);
    }
  }

  // Writes the layer's change if it has room for one, and otherwise adds `scale` times it to the weights.
  void run(Team team, const Batch& batch, double scale) const {
    const bool one_hot = number_ > 0 || batch.job.one_hot;
    // Every thread reads all of a dense layer's rows, so even a few can be shared out.
    const auto [begin, end] = Rows(team, layer_.neurons, one_hot ? kRowBlock : 1);
    if (gated() && team.size > 1 && batch.size <= kFewClouds) {
      for (int64_t cloud = 0; cloud < batch.size; ++cloud)
        fetch(terms_.alpha + cloud * layer_.neurons + begin, end - begin);
    }
    if (gated() && one_hot && batch.size <= kFewClouds && batch.non_empty()) {
      return run_few(few_[team.rank], batch, begin, end, scale);
    }
    const int64_t span = gated() ? kRowBlock : end - begin, row = gated() ? 0 : begin;
    const Sums& room = sums_[gated() ? team.rank : 0];
    for (int64_t first = begin; first < end; first += span) {
      Sums sums{room.vacant + (few_points_ && !gated() ? team.rank * few_points_ : row) * stride_, room.rows + row,
                first};
      const int64_t count = min(span, end - first);
      std::fill_n(sums.rows, count, Row{0, nullptr});
      for (int64_t cloud = 0; cloud < batch.size; ++cloud) {
        if (!batch.length(cloud)) continue;
        if (one_hot) add_cloud<true>(sums, count, batch, cloud);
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
  NEAW_INLINE void add(Sums& sums, int64_t k, const T* x, int64_t column, double alpha, double gamma) const {
    Row& row = sums.rows[k - sums.first];
    if (__builtin_expect(!row.entries, 0)) sums.vacant = std::fill_n(row.entries = sums.vacant, stride_, 0);
    double* __restrict entries = row.entries;
    if constexpr (one_hot) {
      entries[column] += alpha * *x;
      row.decay += alpha * gamma;
    } else {
      const T* w = row_of(layer_.weight, k);
      for (int64_t d = 0; d < layer_.inputs; ++d) entries[d] += alpha * (x[d] - gamma * w[d]);
    }
  }

  template <bool one_hot>
  __attribute__((noinline)) void add_cloud(Sums& sums, int64_t count, const Batch& batch, int64_t cloud) const {
    if (gated()) add_nearest<one_hot>(sums, count, one_hot ? nullptr : input_of<T>(batch, 0, cloud).x, cloud);
    else
      add_won<one_hot>(sums, count, input_of<T>(batch, number_, cloud), cloud * batch.job.points, batch.length(cloud));
  }

  template <bool one_hot>
  NEAW_INLINE void add_nearest(Sums& sums, int count, const T* x, int64_t cloud) const {
    const double gamma = coefficient(rule_.gamma, 0);
    for (int64_t k = sums.first, at = cloud * layer_.neurons + k; k < sums.first + count; ++k, ++at) {
      const int64_t where = terms_.where[at];
      add<one_hot>(sums, k, one_hot ? terms_.value + at : x + where * layer_.inputs, where, terms_.alpha[at], gamma);
    }
  }

  template <bool one_hot>
  NEAW_INLINE void add_won(Sums& sums, int64_t count, Cloud<T> input, int64_t at, int64_t length) const {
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

  // A gated rule on a few one-hot clouds, where widening and clearing the rows of sums would be most of the work.
  __attribute__((noinline)) void run_few(T* entries, const Batch& batch, int64_t begin, int64_t end,
                                         double scale) const {
    const int64_t stride = stride_;
    const T gamma = coefficient(rule_.gamma, 0);
    int64_t starts[kFewClouds], clouds = 0;
    for (int64_t cloud = 0; cloud < batch.size; ++cloud) {
      if (batch.length(cloud)) starts[clouds++] = cloud * layer_.neurons;
    }
    std::fill_n(entries, kFewRows * stride, 0);
    for (int64_t first = begin; first < end; first += kFewRows) {
      const int count = min<int64_t>(kFewRows, end - first);
      T decay[kFewRows];
      for (int row = 0; row < count; ++row) {
        T total = 0;
        for (int64_t cloud = 0; cloud < clouds; ++cloud) {
          const int64_t at = starts[cloud] + first + row;
          const T alpha = terms_.alpha[at];
          entries[row * stride + terms_.where[at]] += alpha * terms_.value[at];
          total += alpha;
        }
        decay[row] = total * gamma;
      }
      for (int row = 0; row < count; ++row) {
        finish_row(first + row, decay[row], scale, [own = entries + row * stride](int64_t d) {
          const Vec<T> sum = load(own + d);
          store(own + d, Vec<T>{});
          return sum;
        });
      }
    }
  }

  NEAW_INLINE void finish(const Sums& sums, int64_t k, double scale) const {
    if (const Row row = sums.rows[k - sums.first]; row.entries) {
      finish_row(k, row.decay, scale, [=](int64_t d) { return load_narrowed<T>(row.entries + d); });
    } else if (layer_.change) {
      std::fill_n(row_of(layer_.change, k), layer_.inputs, 0);
    }
  }

  // The row's change is entries(d) - decay * w.
  template <class Entries>
  NEAW_INLINE void finish_row(int64_t k, T decay, T scale, Entries entries) const {
    const int64_t inputs = layer_.inputs;
    T *weight = row_of(layer_.weight, k), *change = row_of(layer_.change, k);
    const Vec<T> factor = splat(-decay);
    const auto total = [=](int64_t d, Vec<T> w) { return fma(factor, w, entries(d)); };
    if (!change) return commit(weight, row_of(layer_.residual, k), inputs, scale, total);
    for (int64_t d = 0; d < inputs; d += kLanes<T>) {
      store_some(change + d, total(d, load_some(weight + d, inputs - d)), inputs - d);
    }
  }

  const Layer& layer_;
  size_t number_;
  Rule rule_;
  Terms<T> terms_;
  int64_t stride_;
  int64_t few_points_;  // if not 0, they bound the rows that a thread touches better than its neurons do
  std::vector<Sums> sums_;
  std::vector<T*> few_;
};

}  // namespace neaw::NEAW_ISA
