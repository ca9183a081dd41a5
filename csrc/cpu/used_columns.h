// A few one-hot points use few columns of a wide weight, and the others count only through the rows' norms.
// The searches then run on a copy of the used columns, and give the same bits.
#pragma once

#include <algorithm>

#include "cpu/job.h"
#include "cpu/search.h"

namespace neaw::NEAW_ISA {

// Of a job's first layer.
template <class T>
class UsedColumns {
 public:
  static bool pays(const Job& job) {
    return job.one_hot && !job.per_cloud && !job.batch_size && 2 * job.clouds * job.points < job.layers[0].inputs;
  }

  UsedColumns(const Job& job, Weights<T> whole, Arena& arena) : whole_(whole) {
    const int64_t points = job.clouds * job.points;
    const auto column = [&](int64_t point) -> int32_t { return min<uint64_t>(job.index[point], whole.inputs - 1); };
    columns_ = arena.take<int32_t>(points + 1), index_ = arena.take<int64_t>(points);
    for (int64_t i = 0; i < points; ++i) columns_[i] = column(i);
    columns_[points] = 0;  // it stands for every point of value 0
    std::sort(columns_, columns_ + points + 1, [](int32_t a, int32_t b) { return a < b; });
    count_ = std::unique(columns_, columns_ + points + 1) - columns_;
    for (int64_t i = 0; i < points; ++i) index_[i] = last_at_most(columns_, 0, count_ - 1, column(i));
    copy_ = arena.take<T>(whole.neurons * count_);
  }

  Weights<T> whole() const { return whole_; }
  Weights<T> copy() const { return {copy_, 1, whole_.neurons, count_}; }
  const int64_t* index() const { return index_; }  // [B, N], into the copy's columns
  int32_t original(int32_t column) const { return columns_[column]; }

  void copy_row(int64_t k) const {
    const T* row = whole_.row(0, k);
    for (int j = 0; j < count_; ++j) copy_[k * count_ + j] = row[columns_[j]];
  }

 private:
  Weights<T> whole_;
  int32_t* columns_;
  int64_t* index_;
  int count_;
  T* copy_;
};

}  // namespace neaw::NEAW_ISA
