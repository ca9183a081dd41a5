// Each neuron's nearest among a chunk of one-hot points s * e_j, which lie in groups that share j.
//
// The nearest point has the highest gain s (2 W[k, j] - s), which peaks at s = W[k, j]. So in a group it has the s
// closest to W[k, j], and clamping W[k, j] to the group's range bounds the group's gain. Only the group with the
// highest bound is searched, unless its best misses the next bound. Where the ranges are too wide to rule groups out,
// one pass over all the points makes the bounds exact.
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
    if (__builtin_expect(unsure(next, found, neurons), 0)) settle(block, neurons, best, next, found);
  }

 private:
  static NEAW_INLINE T weight(const T* row, const Group<T>& group) { return row[int64_t{kRowBlock} * group.column]; }
  static NEAW_INLINE T clamp(T w, const Group<T>& group) { return min(max(w, group.low), group.high); }
  static NEAW_INLINE T gain(T s, T w) { return s * ((w + w) - s); }

  // A bit for each neuron whose best so far does not beat the next bound.
  static NEAW_INLINE uint32_t unsure(const T* next, const Found<T>& found, int neurons) {
    uint32_t sure = 0;
    for (int k = 0; k < neurons; k += L) sure |= lanes_below(load(next + k), load(found.gain + k)) << k;
    return ~sure & ~uint32_t{0} >> (kRowBlock - neurons);
  }

  __attribute__((noinline)) void settle(const T* block, int neurons, Int<T>* best, T* next, Found<T>& found) const {
    // Roughly, in nanoseconds: the neurons' own searches against a pass over all the points.
    const int64_t searches = int64_t{4} * count * __builtin_popcount(unsure(next, found, neurons));
    if (searches > ceil_div(neurons, kVectors * L) * (groups[count - 1].last + 6 * count)) {
      for (int k = 0; k < neurons; k += kVectors * L) bound<T, true>(block + k, best + k, found.gain + k, next + k);
      for (int k = 0; k < neurons; ++k) take<true>(block + k, k, groups[best[k]], found);
    }
    for (uint32_t left = unsure(next, found, neurons); left; left &= left - 1) {
      const int k = __builtin_ctz(left);
      take<true>(block + k, k, groups[best[k]], found);
      for (int g = 0; g < count; ++g) take<false>(block + k, k, groups[g], found);
    }
  }

  // Returns whether every neuron's highest bound is above 0.
  template <class K, bool kExact = false>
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
      Vec<T> w[kVectors];
      Vec<K> high[kVectors];
      // Doubling is exact, so these are the bits of `gain`.
      const auto gains = [&](int v, Vec<T> s) { return key(s * fma(w[v], splat(T(2)), -s)); };
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        w[v] = load(block + int64_t{kRowBlock} * group->column + v * L);
        const Vec<K> clamped = min(max(key(w[v]), key(splat(group->low))), key(splat(group->high)));
        high[v] = gains(v, kExact ? splat(group->low) : bit_cast<Vec<T>>(clamped));
      }
      for (int place = group->first; kExact && place <= group->last; ++place) {
        NEAW_UNROLL
        for (int v = 0; v < kVectors; ++v) high[v] = max(gains(v, splat(values[place])), high[v]);
      }
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        next[v] = max(next[v], min(high[v], most[v].key));
        most[v].offer(high[v], number);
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

  // Makes the group's best point neuron k's, if it is nearer or in any case.
  template <bool anyway>
  NEAW_INLINE void take(const T* row, int k, const Group<T>& group, Found<T>& found) const {
    const T w = weight(row, group), target = clamp(w, group);
    if (!anyway && gain(target, w) < found.gain[k]) return;
    const int place = closest(group, target);
    const T own = gain(values[place], w);
    if (!(anyway || own > found.gain[k] || (own == found.gain[k] && points[place] < found.point[k]))) return;
    found.gain[k] = own, found.value[k] = values[place];
    found.column[k] = group.column, found.point[k] = points[place];
  }
};

}  // namespace neaw::NEAW_ISA
