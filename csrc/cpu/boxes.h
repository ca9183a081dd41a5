// Up to kChunk rows of D <= 4 coordinates, sorted into small leaves whose bounding boxes let a search skip most of
// them.
//
// Rounding never makes the distance to a box exceed that to a row in it, so the search gives the bits of a full one.
#pragma once

#include <algorithm>
#include <cmath>
#include <numeric>

#include "cpu/order.h"

namespace neaw::NEAW_ISA {

// The sum of difference(d)^2. Every narrow search rounds it in this one way.
template <class T, int D, class Difference>
NEAW_INLINE Vec<T> sum_of_squares(Difference difference) {
  Vec<T> term = difference(0), total = term * term;
  NEAW_UNROLL
  for (int d = 1; d < D; ++d) {
    term = difference(d);
    total = fma(term, term, total);
  }
  return total;
}

template <class T, int D>
class Boxes {
  static constexpr int L = kLanes<T>, kLeaf = 16, kVectors = kLeaf / L;

  // Its rows are in their first order. A short leaf repeats its last one.
  struct alignas(64) Leaf {
    T x[D][kLeaf];
    int32_t row[kLeaf];
  };
  // For each row of a leaf, the closest row of other boxes.
  struct Closest {
    Least<T> lanes[kVectors];

    Closest() { std::fill_n(lanes, kVectors, Least<T>::none()); }
  };

 public:
  // What a thread needs to `build`.
  struct Sorter {
    Order<T> order;
    T* values;
    int16_t *rows, *spare;

    Sorter(int room, Arena& arena)
        : order(room, arena),
          values(arena.take<T>(room)),
          rows(arena.take<int16_t>(room)),
          spare(arena.take<int16_t>(room)) {}
  };

  // The room for `count` of them, each of up to `rows` rows.
  static Boxes* take(int64_t count, int rows, Arena& arena) {
    const int room = round_up(ceil_div(rows, kLeaf), L);
    Boxes* all = arena.take<Boxes>(count);
    Leaf* leaves = arena.take<Leaf>(count * room);
    T* corners = arena.take<T>(count * room * 2 * D);
    for (int64_t i = 0; i < count; ++i) {
      all[i].leaves_ = leaves + i * room, all[i].corners_ = corners + i * room * 2 * D, all[i].room_ = room;
    }
    return all;
  }

  // From x[size, D], whose rows are numbered from `first` on.
  __attribute__((noinline)) void build(const T* x, int size, int32_t first, Sorter& sorter) {
    count_ = ceil_div(size, kLeaf);
    std::iota(sorter.rows, sorter.rows + size, 0);
    split(x, sorter.rows, size, D, sorter);
    int16_t* leaf_of = sorter.spare;
    for (int place = 0; place < size; ++place) leaf_of[sorter.rows[place]] = place / kLeaf;
    uint8_t filled[kChunk / kLeaf] = {};
    for (int row = 0; row < size; ++row) leaves_[leaf_of[row]].row[filled[leaf_of[row]]++] = row;
    for (int number = 0; number < count_; ++number) {
      Leaf& leaf = leaves_[number];
      std::fill(leaf.row + filled[number], leaf.row + kLeaf, leaf.row[filled[number] - 1]);
      for (int place = 0; place < kLeaf; ++place) {
        for (int d = 0; d < D; ++d) leaf.x[d][place] = x[leaf.row[place] * D + d];
        leaf.row[place] += first;
      }
    }
    std::fill_n(corners_, 2 * D * room_, 0);
    for (int number = 0; number < count_; ++number) {
      for (int d = 0; d < D; ++d) {
        const T* values = leaves_[number].x[d];
        Vec<T> least = load(values), most = least;
        for (int v = L; v < kLeaf; v += L) least = min(load(values + v), least), most = max(load(values + v), most);
        low(d)[number] = min_across(least)[0], high(d)[number] = largest(most);
      }
    }
  }

  // Calls found(row, key of the squared distance, closest row of the `count` others) for each row here.
  template <class Found>
  void find_closest(const Boxes* others, int64_t count, Found found) const {
    for (int number = 0; number < count_; ++number) {
      Closest closest;
      for (int64_t other = 0; other < count; ++other) others[other].offer(*this, number, closest);
      for (int place = 0; place < kLeaf; ++place) {
        const Least<T>& lanes = closest.lanes[place / L];
        found(leaves_[number].row[place], lanes.key[place % L], lanes.where[place % L]);
      }
    }
  }

 private:
  // Offers the rows here to those of one leaf of `others`: first the nearest boxes, then all that could still matter.
  __attribute__((noinline)) void offer(const Boxes& others, int number, Closest& closest) const {
    T bounds[kChunk / kLeaf];
    Vec<T> least = splat(kInfinity<T>);
    for (int first = 0; first < count_; first += L) {
      const Vec<T> square = sum_of_squares<T, D>([&](int d) {
        return gap(load(low(d) + first) - others.high(d)[number], others.low(d)[number] - load(high(d) + first));
      });
      const Vec<T> bound = lane_numbers<T>() + first < count_ ? square : splat(kInfinity<T>);
      store(bounds + first, bound);
      least = min(bound, least);
    }
    Vec<T> above = splat<T>(-1), limit = min_across(least);
    for (int pass = 0; pass < 2; ++pass) {
      for (int start = 0; start < count_; start += 64) {
        uint64_t chosen = 0;
        for (int first = start; first < min(start + 64, count_); first += L) {
          const Vec<T> bound = load(bounds + first);
          chosen |=
              uint64_t{lanes_below(above, bound) & lanes_below(bound, splat(kInfinity<T>)) & ~lanes_below(limit, bound)}
              << (first - start);
        }
        for (; chosen; chosen &= chosen - 1) visit(start + __builtin_ctzll(chosen), others.leaves_[number], closest);
      }
      Vec<Key<T>> worst = closest.lanes[0].key;
      for (int v = 1; v < kVectors; ++v) worst = max(closest.lanes[v].key, worst);
      above = std::exchange(limit, splat(bit_cast<T>(largest(worst))));
    }
  }

  T* low(int d) const { return corners_ + 2 * d * room_; }
  T* high(int d) const { return low(d) + room_; }
  static NEAW_INLINE Vec<T> gap(Vec<T> below, Vec<T> above) { return max(max(below, above), Vec<T>{}); }

  // Cuts the rows into slabs of whole leaves along their widest axis, and each slab again. Cuts by rank suit any data.
  static void split(const T* x, int16_t* rows, int size, int cuts, Sorter& sorter) {
    if (size <= kLeaf) return;
    const int axis = widest_axis(x, rows, size), leaves = ceil_div(size, kLeaf);
    for (int i = 0; i < size; ++i) sorter.values[i] = x[rows[i] * D + axis];
    sorter.order.sort(sorter.values, size);
    std::copy_n(rows, size, sorter.spare);
    for (int i = 0; i < size; ++i) rows[i] = sorter.spare[sorter.order.number(i)];
    if (cuts == 1) return;
    const int slabs = std::lround(std::pow(leaves, 1.0 / cuts));
    for (int slab = 0; slab < slabs; ++slab) {
      const int begin = leaves * slab / slabs * kLeaf, end = min(leaves * (slab + 1) / slabs * kLeaf, size);
      split(x, rows + begin, end - begin, cuts - 1, sorter);
    }
  }

  // Judged by kLeaf of the rows.
  static int widest_axis(const T* x, const int16_t* rows, int size) {
    T widths[D];
    for (int d = 0; d < D; ++d) {
      T least = kInfinity<T>, most = -kInfinity<T>;
      for (int i = 0; i < kLeaf; ++i) {
        const T value = x[rows[(size - 1) * i / (kLeaf - 1)] * D + d];
        least = min(value, least), most = max(value, most);
      }
      widths[d] = most - least;
    }
    int axis = 0;
    for (int d = 1; d < D; ++d) axis = widths[d] > widths[axis] ? d : axis;
    return axis;
  }

  // Leaves come in any order, so a tie has to look at the rows.
  static NEAW_INLINE IVec<T> beats(Least<T> one, Least<T> other) {
    return (other.key > one.key) | ((other.key == one.key) & (other.where > one.where));
  }

  NEAW_INLINE void visit(int number, const Leaf& asking, Closest& closest) const {
    const Leaf& own = leaves_[number];
    Vec<T> x[kVectors][D];
    IVec<T> hopeful{};
    NEAW_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      for (int d = 0; d < D; ++d) x[v][d] = load(asking.x[d] + v * L);
      const Vec<T> bound =
          sum_of_squares<T, D>([&](int d) { return gap(low(d)[number] - x[v][d], x[v][d] - high(d)[number]); });
      hopeful |= beats({as_key<T>(bound), splat<Int<T>>(own.row[0])}, closest.lanes[v]);
    }
    if (!lane_bits(hopeful)) return;
    Closest here;
    _Pragma("GCC unroll 2") for (int place = 0; place < kLeaf; ++place) {
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<T> square = sum_of_squares<T, D>([&](int d) { return x[v][d] - own.x[d][place]; });
        here.lanes[v].offer(as_key<T>(square), splat<Int<T>>(own.row[place]));
      }
    }
    NEAW_UNROLL
    for (int v = 0; v < kVectors; ++v) {
      Least<T>& best = closest.lanes[v];
      best.where = beats(here.lanes[v], best) ? here.lanes[v].where : best.where;
      best.key = min(here.lanes[v].key, best.key);
    }
  }

  Leaf* leaves_;
  T* corners_;  // [D, 2, room]
  int room_, count_;
};

}  // namespace neaw::NEAW_ISA
