// The backward pass of `wta`. Each chosen pair of a point and a neuron adds the gradient of
// product * (x . w) + square * |x - w|^2 / 2, which is product * w + square * (x - w) at x, and the like at w.
//
// The points are cut into parts by the shapes alone. A part adds its pairs to a table of its own, in order, and the
// tables are added in order; so the bits do not depend on the threads. The first table is the result itself.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <memory>
#include <type_traits>
#include <vector>

#include "common/pages.h"
#include "common/parallel.h"

namespace neaw {

// Contiguous arrays. A null gradient of an output is zero, and a null gradient of an input is not wanted.
template <class T>
struct BackwardJob {
  int64_t clouds, points, neurons, inputs;
  bool per_cloud;  // the weight is [B, K, D]
  const T* x;      // [B, N, D], or the values [B, N] of one-hot input
  const T* weight;
  const T* value;
  const int64_t* winner;
  const T* winner_dist;
  const int64_t* nearest;
  const T* nearest_dist;
  const int64_t* index;  // null if dense
  const T *grad_value, *grad_winner_dist, *grad_nearest_dist;
  T *grad_x, *grad_weight;
};

constexpr int kOneHot = -1, kAnyWidth = 0;

// `Width` is D, kAnyWidth or kOneHot.
template <class T, int Width>
class Backward {
  static constexpr bool one_hot = Width == kOneHot;
  static constexpr int64_t kMostParts = 256, kPartPoints = 1024;
  static constexpr int64_t kWorkForThreads = 1 << 16;  // entries

  // A row of a table stands for `entries + decay * w`. Its entries are unset until it is touched.
  struct Row {
    double decay = 0;
    bool touched = false;
  };
  struct Pair {
    int64_t point, row;
    T product, square, distance;
  };

 public:
  explicit Backward(const BackwardJob<T>& job)
      : job_(job),
        points_(job.clouds * job.points),
        rows_((job.per_cloud ? job.clouds : 1) * job.neurons),
        // Adding the tables up must cost far less than filling them.
        parts_(
            std::clamp<int64_t>(points_ / std::max(kPartPoints, rows_ * (one_hot ? job.inputs : 16)), 1, kMostParts)),
        states_(job.grad_weight ? parts_ * rows_ : 0),
        tables_(new T[job.grad_weight ? (parts_ - 1) * rows_ * job.inputs : 0]) {}

  void run(int threads) {
    prefer_huge_pages(job_.grad_x, points_ * width() * sizeof(T));
    prefer_huge_pages(job_.grad_weight, rows_ * inputs() * sizeof(T));
    const int64_t pairs = points_ + (job_.grad_nearest_dist ? job_.clouds * job_.neurons : 0);
    const int64_t work = pairs * (width() + 4) + (job_.grad_weight ? rows_ * inputs() / 4 : 0);
    parallel(work < kWorkForThreads ? 1 : threads, [&](Team team) {
      add_winners(team);
      team.barrier();
      if (job_.grad_weight) finish_rows(team.begin(rows_), team.end(rows_));
      if (job_.grad_x && job_.grad_nearest_dist) add_nearest_to_x(team.begin(points_), team.end(points_));
    });
  }

 private:
  int64_t inputs() const { return Width > 0 ? Width : job_.inputs; }
  int64_t width() const { return one_hot ? 1 : inputs(); }  // of a point in memory
  int64_t column(int64_t point) const { return std::min<uint64_t>(job_.index[point], job_.inputs - 1); }
  int64_t first_point(int64_t part) const { return points_ * part / parts_; }
  int64_t first_row(int64_t cloud) const { return job_.per_cloud ? cloud * job_.neurons : 0; }
  T* table(int64_t part) const { return part ? &tables_[(part - 1) * rows_ * inputs()] : job_.grad_weight; }

  // `number` where `keep` holds, else 0, even for NaN. A branch on it would be a coin toss.
  static T kept(bool keep, T number) {
    std::conditional_t<sizeof(T) == 4, int32_t, int64_t> bits;
    std::memcpy(&bits, &number, sizeof bits);
    bits &= -decltype(bits)(keep);
    std::memcpy(&number, &bits, sizeof bits);
    return number;
  }

  static T per_distance(T grad, T distance) { return distance > 0 ? grad / distance : 0; }

  // Whole parts for each thread, which reads x once. Where those are too few, the threads share each table's rows.
  void add_winners(Team team) {
    if (job_.grad_x && job_.grad_weight && (parts_ % team.size == 0 || parts_ >= 4 * team.size)) {
      for (int64_t part = team.begin(parts_); part < team.end(parts_); ++part) {
        winners<true, true>(first_point(part), first_point(part + 1), part, 0, rows_);
      }
      return;
    }
    if (job_.grad_x) winners<true, false>(team.begin(points_), team.end(points_), 0, 0, rows_);
    if (!job_.grad_weight) return;
    const int64_t begin = team.begin(parts_ * rows_), end = team.end(parts_ * rows_);
    for (int64_t part = 0; part < parts_; ++part) {
      const int64_t low = std::max<int64_t>(begin - part * rows_, 0), high = std::min(end - part * rows_, rows_);
      if (low < high) winners<false, true>(first_point(part), first_point(part + 1), part, low, high);
    }
  }

  // The pairs of the points [begin, end) whose winners are in the rows [low, high).
  template <bool to_x, bool to_weight>
  void winners(int64_t begin, int64_t end, int64_t part, int64_t low, int64_t high) {
    const BackwardJob<T> job = job_;  // the stores cannot change a copy
    T* entries = to_weight ? table(part) : nullptr;
    Row* states = to_weight ? &states_[part * rows_] : nullptr;
    for (int64_t point = begin; point < end;) {
      const int64_t cloud = point / job.points, first = first_row(cloud);
      for (const int64_t last = std::min(end, (cloud + 1) * job.points); point < last; ++point) {
        if (uint64_t(job.winner[point]) >= uint64_t(job.neurons)) {  // padding
          if (to_x) std::fill_n(job.grad_x + point * width(), width(), 0);
          continue;
        }
        Pair pair{point, first + job.winner[point], 0, 0, 0};
        if (!to_x && uint64_t(pair.row - low) >= uint64_t(high - low)) continue;
        if (job.grad_value) pair.product = kept(job.value[point] > 0, job.grad_value[point]);
        if (job.grad_winner_dist) {
          pair.distance = job.winner_dist[point];
          pair.square = per_distance(job.grad_winner_dist[point], pair.distance);
        }
        if (to_x) add_to_x<false>(pair);
        if (to_weight) add_to_row(pair, entries + pair.row * inputs(), states[pair.row]);
      }
    }
  }

  template <class Visit>
  void with_nearest(int64_t cloud, int64_t neuron, Visit visit) const {
    const int64_t at = cloud * job_.neurons + neuron;
    if (uint64_t(job_.nearest[at]) >= uint64_t(job_.points)) return;  // an empty cloud
    const T distance = job_.nearest_dist[at], square = per_distance(job_.grad_nearest_dist[at], distance);
    visit(Pair{cloud * job_.points + job_.nearest[at], first_row(cloud) + neuron, 0, square, distance});
  }

  template <bool onto>
  __attribute__((always_inline)) void add_to_x(const Pair& pair) const {
    const T *x = job_.x + pair.point * width(), *w = job_.weight + pair.row * inputs();
    if (one_hot) w += column(pair.point);
    T* __restrict grad = job_.grad_x + pair.point * width();
    for (int64_t d = 0, n = width(); d < n; ++d) {
      grad[d] = (onto ? grad[d] : pair.product * w[d]) + pair.square * (x[d] - w[d]);
    }
  }

  __attribute__((always_inline)) void add_to_row(const Pair& pair, T* __restrict entries, Row& row) const {
    const T *x = job_.x + pair.point * width(), *w = job_.weight + pair.row * inputs();
    const int64_t n = inputs();
    if (__builtin_expect(!row.touched, 0)) std::fill_n(entries, n, 0), row.touched = true;
    if constexpr (!one_hot) {
      for (int64_t d = 0; d < n; ++d) entries[d] += pair.product * x[d] - pair.square * (x[d] - w[d]);
    } else if (const int64_t j = column(pair.point); pair.square == 0 || 8 * pair.distance > std::abs(*x)) {
      // A one-hot pair adds a multiple of its row, and one entry.
      row.decay += pair.square;
      entries[j] += (pair.product - pair.square) * *x;
    } else {
      // The two would nearly cancel, since the pair is close.
      const T own = entries[j] + (pair.product * *x - pair.square * (*x - w[j]));
      for (int64_t d = 0; d < n; ++d) entries[d] += pair.square * w[d];
      entries[j] = own;
    }
  }

  // Adds the other tables, the nearest points and the decay to the first table, a few rows at a time.
  void finish_rows(int64_t begin, int64_t end) {
    const int64_t n = inputs(), block = std::max<int64_t>(8, 2048 / n);
    for (int64_t low = begin, high; low < end; low = high) {
      const int64_t set = low / job_.neurons;
      high = std::min({low + block, end, (set + 1) * job_.neurons});
      for (int64_t row = low; row < high; ++row) {
        if (!states_[row].touched) std::fill_n(job_.grad_weight + row * n, n, 0), states_[row].touched = true;
      }
      for (int64_t part = 1; part < parts_; ++part) {
        for (int64_t row = low; row < high; ++row) {
          const Row& other = states_[part * rows_ + row];
          if (other.touched) add_scaled(job_.grad_weight + row * n, table(part) + row * n, 1);
          states_[row].decay += other.decay;
        }
      }
      for (int64_t cloud = set; job_.grad_nearest_dist && cloud < (job_.per_cloud ? set + 1 : job_.clouds); ++cloud) {
        for (int64_t row = low; row < high; ++row) {
          with_nearest(cloud, row - first_row(cloud),
                       [&](const Pair& pair) { add_to_row(pair, job_.grad_weight + row * n, states_[row]); });
        }
      }
      for (int64_t row = low; one_hot && row < high; ++row) {
        if (states_[row].decay) add_scaled(job_.grad_weight + row * n, job_.weight + row * n, states_[row].decay);
      }
    }
  }

  void add_scaled(T* __restrict total, const T* row, T scale) const {
    for (int64_t d = 0, n = inputs(); d < n; ++d) total[d] += scale * row[d];
  }

  // For the points [begin, end).
  void add_nearest_to_x(int64_t begin, int64_t end) const {
    if (begin == end) return;
    for (int64_t cloud = begin / job_.points; cloud * job_.points < end; ++cloud) {
      for (int64_t neuron = 0; neuron < job_.neurons; ++neuron) {
        with_nearest(cloud, neuron, [&](const Pair& pair) {
          if (uint64_t(pair.point - begin) < uint64_t(end - begin)) add_to_x<true>(pair);
        });
      }
    }
  }

  const BackwardJob<T> job_;
  const int64_t points_, rows_, parts_;
  std::vector<Row> states_;      // [parts, rows]
  std::unique_ptr<T[]> tables_;  // [parts - 1, rows, D]
};

template <class T>
void backward(const BackwardJob<T>& job, bool one_hot, int threads) {
  switch (one_hot ? kOneHot : job.inputs) {
    case kOneHot: return Backward<T, kOneHot>(job).run(threads);
    case 2: return Backward<T, 2>(job).run(threads);
    case 3: return Backward<T, 3>(job).run(threads);
    case 4: return Backward<T, 4>(job).run(threads);
    default: return Backward<T, kAnyWidth>(job).run(threads);
  }
}

}  // namespace neaw
