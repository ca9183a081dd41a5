// A chunk of one-hot points s * e_j in groups that share j, each ordered by s, and each neuron's nearest among them.
//
// The nearest point has the highest gain s (2 W[k, j] - s), which peaks at s = W[k, j]. So in a group it has the s
// closest to W[k, j], and clamping W[k, j] to the group's range bounds the group's gain. Only the group with the
// highest bound is searched, unless its best misses the next bound.
#pragma once

#include "cpu/order.h"

namespace neaw::NEAW_ISA {

template <class T>
struct Found {
  T gain, value;
  int32_t point, column;

  bool beats(const Found& other) const { return gain > other.gain || (gain == other.gain && point < other.point); }
};

template <class T>
class Groups {
  static constexpr int L = kLanes<T>, kVectors = 2;

 public:
  struct Group {
    int32_t column, first, last;  // its places in the sorted order, both ends included
    T low, high;
  };

  // Each array has room for one entry a point.
  Groups(T* values, int16_t* lowest, Group* groups) : values_(values), lowest_(lowest), groups_(groups) {}

  __attribute__((noinline)) void build(const T* s, int size, const Order<T>& order) {
    T* values = values_;
    int count = 0, first = order.zeros;
    if (order.zeros) {  // they are one vector whatever their j, so the first stands for all
      values[0] = 0, lowest_[0] = order.point(0);
      groups_[count++] = {0, 0, 0, 0, 0};
    }
    for (int i = first, lowest = 0; i < size; ++i) {
      const int point = order.point(i);
      values[i] = s[point];
      if (__builtin_expect(i == first || values[i] != values[i - 1], 1)) lowest = point;
      lowest_[i] = lowest;
      if (order.column(i) == order.column(i + 1)) continue;
      groups_[count++] = {int32_t(order.column(i)), first, i, values[first], values[i]};
      first = i + 1;
    }
    count_ = count, any_negative_ = order.any_negative;
  }

  // For the first `count` neurons of `block`, which is [D, kRowBlock]: some rows of W, transposed.
  __attribute__((noinline)) void nearest(const T* block, int count, Found<T>* found) const {
    Int<T> best[kRowBlock];                                // the group with the highest bound
    T next[kRowBlock];                                     // the second highest bound
    bool integer_keys = sizeof(T) == 4 && !any_negative_;  // until they miss
    for (int k = 0; k < count; k += kVectors * L) {
      integer_keys = integer_keys && bound<Key<T>>(block + k, best + k, next + k);
      if (!integer_keys) bound<T>(block + k, best + k, next + k);
    }
    search(block, count, best, found);
    for (int k = 0; k < count; ++k) {
      if (__builtin_expect(!(found[k].gain > next[k]), 0)) scan(block + k, found[k]);
    }
  }

 private:
  template <class V>
  static NEAW_INLINE V gain(V s, V w) {
    return s * ((w + w) - s);
  }

  // Returns whether every neuron's highest bound is above 0.
  template <class K>
  NEAW_INLINE bool bound(const T* block, Int<T>* best, T* second) const {
    const auto key = [](Vec<T> v) { return bit_cast<Vec<K>>(v); };
    Most<T, K> most[kVectors];
    Vec<K> next[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      most[v] = Most<T, K>::none();
      next[v] = std::is_same_v<K, T> ? most[v].key : Vec<K>{};  // 0 bounds what integer keys cannot order
    }
    IVec<T> number{};
    for (const Group* group = groups_; group < groups_ + count_; ++group, number += 1) {
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<T> w = load(block + int64_t{kRowBlock} * group->column + v * L);
        const Vec<K> clamped = min(max(key(w), key(splat(group->low))), key(splat(group->high)));
        const Vec<K> high = key(gain(bit_cast<Vec<T>>(clamped), w));
        next[v] = max(next[v], min(high, most[v].key));
        most[v].offer(high, number);
      }
    }
    for (int v = 0; v < kVectors; ++v) {
      store(best + v * L, most[v].where);
      store(second + v * L, bit_cast<Vec<T>>(next[v]));
    }
    return !lane_bits(min(most[0].key, most[1].key) <= 0);
  }

  // The binary searches advance together, so that none waits for its own last load.
  NEAW_INLINE void search(const T* block, int count, const Int<T>* best, Found<T>* found) const {
    struct Inner {
      T w;
      int32_t neuron, at, last;
    } inner[kRowBlock + 1];
    const T* values = values_;
    int searches = 0, longest = 0;
    for (int k = 0; k < count; ++k) {
      const Group& group = groups_[best[k]];
      const T w = block[int64_t{kRowBlock} * group.column + k];
      const int past = mask_if(w >= group.high), inside = mask_if(w > group.low) & ~past;
      const int span = group.last - group.first;
      found[k] = at(group.first + (past & span), group.column, w);
      inner[searches] = {w, k, group.first, group.last};
      searches -= inside;
      longest |= inside & span;
    }
    for (int step = longest ? 1 << (31 - __builtin_clz(longest)) : 0; step; step /= 2) {
      for (Inner* s = inner; s < inner + searches; ++s) {
        s->at += mask_if(values[min(s->at + step, s->last)] <= s->w) & step;
      }
    }
    for (const Inner* s = inner; s < inner + searches; ++s) {
      found[s->neuron] = closer(min(s->at, s->last), s->last, found[s->neuron].column, s->w);
    }
  }

  NEAW_INLINE Found<T> at(int place, int32_t column, T w) const {
    return {gain(values_[place], w), values_[place], lowest_[place], column};
  }

  // The better of a place and the next.
  NEAW_INLINE Found<T> closer(int place, int last, int32_t column, T w) const {
    const Found<T> here = at(place, column, w), next = at(min(place + 1, last), column, w);
    return at(place - mask_if((next.gain > here.gain) | ((next.gain == here.gain) & (next.point < here.point))), column,
              w);
  }

  __attribute__((noinline)) void scan(const T* weights, Found<T>& best) const {
    for (const Group* group = groups_; group < groups_ + count_; ++group) {
      const T w = weights[int64_t{kRowBlock} * group->column];
      if (gain(min(max(w, group->low), group->high), w) < best.gain) continue;
      const Found<T> found = closer(last_at_most(values_, group->first, group->last, w), group->last, group->column, w);
      if (found.beats(best)) best = found;
    }
  }

  T* values_;        // at each place
  int16_t* lowest_;  // at each place, the lowest of the points that equal the one there
  Group* groups_;
  int count_ = 0;
  bool any_negative_ = false;
};

}  // namespace neaw::NEAW_ISA
