// Sorts a chunk of one-hot points s * e_j into groups that share j.
#pragma once

#include "cpu/groups.h"
#include "cpu/order.h"

namespace neaw::NEAW_ISA {

template <class T>
class Grouping {
  struct alignas(16) Column {
    T low, high;
    int32_t cursor;
  };
  static constexpr Column kUnused{kInfinity<T>, -kInfinity<T>, 0};

 public:
  Grouping(int chunk, int64_t inputs, Arena& arena)
      : inputs_(inputs),
        columns_(arena.take<Column>(inputs + 1)),
        column_of_(arena.take<uint32_t>(chunk)),
        used_(arena.take<uint32_t>(chunk + 1)),
        points_(arena.take<int16_t>(chunk)),
        order_(chunk, arena) {}

  __attribute__((noinline)) void build(const Chunk<T>& chunk, Groups<T>& to) {
    if (!std::exchange(cleared_, true)) std::fill_n(columns_, inputs_ + 1, kUnused);  // by the thread that uses them
    to.count = survey(chunk.x, chunk.index, chunk.size);
    to.any_negative = false;
    for (int g = 0, first = 0; g < to.count; ++g) {
      Column& column = columns_[used_[g]];
      const int size = std::exchange(column.cursor, first);
      const int last = column.low < column.high ? first + size - 1 : first;  // of equal points, the first will do
      to.groups[g] = {column.low, column.high, int32_t(used_[g] < inputs_ ? used_[g] : 0), int16_t(first),
                      int16_t(last)};
      to.any_negative |= column.low < 0;
      first += size;
    }
    scatter(chunk.x, chunk.size, to.values, to.points);
    for (int g = 0; g < to.count; ++g) {
      columns_[used_[g]] = kUnused;
      if (to.groups[g].last - to.groups[g].first >= to.scanned) sort(chunk.x, to.groups[g], to);
    }
  }

 private:
  // Finds each column's size and range, and lists the columns in use. Zeros are one vector whatever their j, so they
  // have a column of their own.
  int survey(const T* s, const int64_t* index, int size) {
    uint32_t* __restrict column_of = column_of_, * __restrict used = used_;
    Column* __restrict columns = columns_;
    const uint32_t zeros = inputs_;
    for (int i = 0; i < size; ++i) {
      const uint32_t is_zero = -uint32_t(s[i] == 0);
      column_of[i] = max(min<uint32_t>(index[i], zeros - 1), zeros & is_zero);
    }
    int64_t count = 0;
    for (int i = 0; i < size; ++i) {
      Column& column = columns[column_of[i]];
      column.low = min(s[i], column.low), column.high = max(s[i], column.high);
      used[count] = column_of[i];
      count += column.cursor++ == 0;
    }
    return count;
  }

  void scatter(const T* s, int size, T* __restrict values, int16_t* __restrict points) {
    const uint32_t* column_of = column_of_;
    Column* __restrict columns = columns_;
    for (int i = 0; i < size; ++i) {
      const int place = columns[column_of[i]].cursor++;
      values[place] = s[i], points[place] = i;
    }
    std::fill_n(values + size, Groups<T>::kOverread, T(0));
  }

  // Orders a long group by value, and keeps the first point of each value.
  __attribute__((noinline)) void sort(const T* s, Group<T>& group, const Groups<T>& to) {
    const int size = group.last - group.first + 1;
    order_.sort(to.values + group.first, size);
    std::copy_n(to.points + group.first, size, points_);
    int end = group.first;
    T before = std::numeric_limits<T>::quiet_NaN();
    for (int i = 0; i < size; ++i) {
      const int point = points_[order_.number(i)];
      to.values[end] = s[point], to.points[end] = point;
      end += s[point] != std::exchange(before, s[point]);
    }
    group.last = end - 1;
  }

  uint32_t inputs_;
  bool cleared_ = false;
  Column* columns_;
  uint32_t *column_of_, *used_;
  int16_t* points_;
  Order<T> order_;
};

}  // namespace neaw::NEAW_ISA
