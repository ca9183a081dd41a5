// Each neuron's nearest among a chunk of one-hot points s * e_j, which lie in groups that share j.
//
// The nearest point has the highest gain s (2 W[k, j] - s), which peaks at s = W[k, j]. So in a group it has the s
// closest to W[k, j], and clamping W[k, j] to the group's range bounds the group's gain. Only the group with the
// highest bound is searched, unless its best misses the next bound.
#pragma once

#include <cmath>

#include "cpu/search.h"

namespace neaw::NEAW_ISA {

template <class T>
struct Group {
  T low, high;
  int32_t column;
  int16_t first, last;  // its places, both ends included
};

// The nearest points of a block of neurons.
template <class T>
struct alignas(64) Found {
  T gain[kRowBlock], value[kRowBlock];
  int32_t column[kRowBlock];
  int32_t point[kRowBlock];  // only if asked for
};

template <class T>
class Groups {
  static constexpr int L = kLanes<T>, kVectors = 2;

 public:
  static constexpr int kOverread = 4 * L;

  // Sorting a group pays only if it is long, and many neurons may search it.
  static int longest_scan(int64_t neurons) { return neurons > 128 ? 256 : kChunk; }

  // Each array has room for one entry a point, and `values` for kOverread more.
  T* values;
  int16_t* points;
  Group<T>* groups;
  int scanned;  // a group with more points is sorted, and searched by halving
  int count = 0;
  bool any_negative = false;

  // For the first `neurons` of `block`, which is [D, kRowBlock]: some rows of W, transposed.
  __attribute__((noinline)) void nearest(const T* block, int neurons, bool with_points, Found<T>& found) const {
    Int<T> best[kRowBlock];                               // the group with the highest bound
    T next[kRowBlock];                                    // the second highest bound
    bool integer_keys = sizeof(T) == 4 && !any_negative;  // until they miss
    for (int k = 0; k < neurons; k += kVectors * L) {
      integer_keys = integer_keys && bound<Key<T>>(block + k, best + k, found.gain + k, next + k);
      if (!integer_keys) bound<T>(block + k, best + k, found.gain + k, next + k);
    }
    // A weight outside its group's range is nearest to an end, and its bound is its gain.
    int32_t open[kRowBlock + 1];
    int searches = 0;
    for (int k = 0; k < neurons; ++k) {
      const Group<T>& group = groups[best[k]];
      const T w = weight(block + k, group), target = clamp(w, group);
      found.value[k] = target, found.column[k] = group.column;
      open[searches] = k;
      searches += with_points | (bit_cast<Int<T>>(target) == bit_cast<Int<T>>(w));
    }
    for (int i = 0; i < searches; ++i) {
      const int k = open[i], place = closest(groups[best[k]], found.value[k]);
      found.value[k] = values[place];
      found.gain[k] = gain(values[place], weight(block + k, groups[best[k]]));
      if (with_points) found.point[k] = points[place];
    }
    for (int first = 0; first < neurons; first += L) {
      uint32_t unsure = lanes_below(load(next + first), load(found.gain + first)) ^ ((1 << L) - 1);
      for (; __builtin_expect(unsure, 0); unsure &= unsure - 1) {
        if (const int k = first + __builtin_ctz(unsure); k < neurons) search_all(block + k, k, groups[best[k]], found);
      }
    }
  }

 private:
  static NEAW_INLINE T weight(const T* row, const Group<T>& group) { return row[int64_t{kRowBlock} * group.column]; }
  static NEAW_INLINE T clamp(T w, const Group<T>& group) { return min(max(w, group.low), group.high); }
  static NEAW_INLINE T gain(T s, T w) { return s * ((w + w) - s); }

  // Returns whether every neuron's highest bound is above 0.
  template <class K>
  NEAW_INLINE bool bound(const T* block, Int<T>* best, T* highest, T* second) const {
    const auto key = [](Vec<T> v) { return bit_cast<Vec<K>>(v); };
    Most<T, K> most[kVectors];
    Vec<K> next[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      most[v] = Most<T, K>::none();
      next[v] = std::is_same_v<K, T> ? most[v].key : Vec<K>{};  // 0 bounds what integer keys cannot order
    }
    IVec<T> number{};
    for (const Group<T>* group = groups; group < groups + count; ++group, number += 1) {
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<T> w = load(block + int64_t{kRowBlock} * group->column + v * L);
        const Vec<T> s = bit_cast<Vec<T>>(min(max(key(w), key(splat(group->low))), key(splat(group->high))));
        const Vec<K> high = key(s * fma(w, splat(T(2)), -s));  // doubling is exact, so these are the bits of `gain`
        next[v] = max(next[v], min(high, most[v].key));
        most[v].offer(high, number);
      }
    }
    for (int v = 0; v < kVectors; ++v) {
      store(best + v * L, most[v].where);
      store(highest + v * L, bit_cast<Vec<T>>(most[v].key));
      store(second + v * L, bit_cast<Vec<T>>(next[v]));
    }
    return !lane_bits(min(most[0].key, most[1].key) <= 0);
  }

  // The place of the value closest to `target`, which is in the group's range.
  NEAW_INLINE int closest(const Group<T>& group, T target) const {
    const int last = group.last;
    if (__builtin_expect(last - group.first >= scanned, 0)) {
      if (target == group.low || target == group.high) return target == group.low ? group.first : last;
      const int below = last_at_most(values, group.first, last, target), above = min(below + 1, last);
      const T down = target - values[below], up = values[above] - target;
      return below + (mask_if((up < down) | ((up == down) & (points[above] < points[below]))) & (above - below));
    }
    const Vec<T> aim = splat(target);
    const IVec<T> end = splat<Int<T>>(last);
    IVec<T> places = lane_numbers<T>() + group.first;
    auto least = Extreme<T, Int<T>, true>::none();
    for (int at = group.first; at <= last; at += kOverread) {
      NEAW_UNROLL
      for (int v = 0; v < kOverread; v += L, places += L) {
        // Past the end all bits are set, which no key exceeds.
        const IVec<T> gap = bit_cast<IVec<T>>(load(values + at + v) - aim) | (places > end);
        least.offer(gap & std::numeric_limits<Int<T>>::max(), places);
      }
    }
    return min<Int<T>>(least.overall().where[0], last);
  }

  __attribute__((noinline)) void search_all(const T* row, int k, const Group<T>& first, Found<T>& found) const {
    const auto take = [&](const Group<T>& group, bool anyway) {
      const T w = weight(row, group), target = clamp(w, group);
      if (!anyway && gain(target, w) < found.gain[k]) return;
      const int place = closest(group, target);
      const T own = gain(values[place], w);
      if (!(anyway || own > found.gain[k] || (own == found.gain[k] && points[place] < found.point[k]))) return;
      found.gain[k] = own, found.value[k] = values[place];
      found.column[k] = group.column, found.point[k] = points[place];
    };
    take(first, true);
    for (int g = 0; g < count; ++g) take(groups[g], false);
  }
};

}  // namespace neaw::NEAW_ISA
