// Each neuron's nearest one-hot point.
//
// The nearest s * e_j has the highest gain s (2 W[k, j] - s), which peaks at s = W[k, j]. So in a group it has the s
// closest to W[k, j], and clamping W[k, j] to the group's range bounds the group's gain. Only the group with the
// highest bound is searched, unless its best misses the next bound.
#pragma once

#include "cpu/one_hot_winners.h"

namespace neaw::NEAW_ISA {

template <class T>
class NearestInGroups {
  static constexpr int L = kLanes<T>, kVectors = 2, kBlock = 256;
  using Group = typename Groups<T>::Group;

 public:
  // `columns` is W transposed, its rows `stride` apart.
  NearestInGroups(const Groups<T>& groups, const T* columns, int64_t stride)
      : groups_(groups), columns_(columns), stride_(stride) {}

  __attribute__((noinline)) void find(int64_t neurons, int32_t* nearest, double* scores) {
    for (int64_t first = 0; first < neurons; first += kBlock) {
      const int count = min<int64_t>(kBlock, neurons - first);
      bool integer_keys = sizeof(T) == 4 && !groups_.any_negative;  // until they miss
      for (int k = 0; k < count; k += kVectors * L) {
        if (!integer_keys || !(integer_keys = bound<Key<T>>(first, k))) bound<T>(first, k);
      }
      search(first, count, nearest + first, scores + first);
    }
  }

 private:
  template <class V>
  static NEAW_INLINE V gain(V s, V w) {
    return s * ((w + w) - s);
  }

  // Returns whether every neuron's highest bound is above 0.
  template <class K>
  NEAW_INLINE bool bound(int64_t first, int k) {
    const auto key = [](Vec<T> v) { return bit_cast<Vec<K>>(v); };
    Most<T, K> most[kVectors];
    Vec<K> next[kVectors];
    for (int v = 0; v < kVectors; ++v) {
      most[v] = Most<T, K>::none();
      next[v] = std::is_same_v<K, T> ? most[v].key : Vec<K>{};  // 0 bounds what integer keys cannot order
    }
    IVec<T> number{};
    for (int g = 0; g < groups_.count; ++g, number += 1) {
      const Group& group = groups_.groups[g];
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<T> w = load(columns_ + group.column * stride_ + first + k + v * L);
        const Vec<K> clamped = min(max(key(w), key(splat(group.low))), key(splat(group.high)));
        const Vec<K> high = key(gain(bit_cast<Vec<T>>(clamped), w));
        next[v] = max(next[v], min(high, most[v].key));
        most[v].offer(high, number);
      }
    }
    for (int v = 0; v < kVectors; ++v) {
      store(group_ + k + v * L, most[v].where);
      store(next_ + k + v * L, bit_cast<Vec<T>>(next[v]));
    }
    return min_across(min(most[0].key, most[1].key))[0] > 0;
  }

  __attribute__((noinline)) void search(int64_t first, int count, int32_t* nearest, double* scores) const {
    const T* values = groups_.value;
    // The binary searches advance together, so that none waits for its own last load.
    struct Inner {
      T w;
      int32_t neuron, at, last;
    } inner[kBlock + 1];
    Found found[kBlock];
    int searches = 0, longest = 0;
    for (int k = 0; k < count; ++k) {
      const Group& group = groups_.groups[group_[k]];
      const T w = columns_[group.column * stride_ + first + k];
      const int past = mask_if(w >= group.high), inside = mask_if(w > group.low) & ~past;
      const int span = group.last - group.first;
      found[k] = at(group.first + (past & span), w);
      inner[searches] = {w, k, group.first, group.last};
      searches -= inside;
      longest |= inside & span;
    }
    for (int step = longest ? 1 << (31 - __builtin_clz(longest)) : 0; step; step /= 2) {
      for (Inner* s = inner; s < inner + searches; ++s) s->at += mask_if(values[min(s->at + step, s->last)] <= s->w) & step;
    }
    for (const Inner* s = inner; s < inner + searches; ++s) found[s->neuron] = closer(min(s->at, s->last), s->last, s->w);
    for (int k = 0; k < count; ++k) {
      const Found best = __builtin_expect(found[k].gain > next_[k], 1) ? found[k] : scan(first + k, found[k]);
      nearest[k] = best.point, scores[k] = -best.gain;
    }
  }

  struct Found {
    T gain;
    int32_t point;

    NEAW_INLINE Found or_better(Found other) const {
      const int better = mask_if((other.gain > gain) | ((other.gain == gain) & (other.point < point)));
      return {max(other.gain, gain), point ^ (better & (point ^ other.point))};
    }
  };

  NEAW_INLINE Found at(int place, T w) const { return {gain(groups_.value[place], w), groups_.lowest[place]}; }
  NEAW_INLINE Found closer(int place, int last, T w) const { return at(place, w).or_better(at(min(place + 1, last), w)); }

  __attribute__((noinline)) Found scan(int64_t neuron, Found best) const {
    for (int g = 0; g < groups_.count; ++g) {
      const Group& group = groups_.groups[g];
      const T w = columns_[group.column * stride_ + neuron];
      if (gain(min(max(w, group.low), group.high), w) < best.gain) continue;
      best = best.or_better(closer(last_at_most(groups_.value, group.first, group.last, w), group.last, w));
    }
    return best;
  }

  const Groups<T>& groups_;
  const T* columns_;
  int64_t stride_;
  Int<T> group_[kBlock];  // with the highest bound
  T next_[kBlock];        // the second highest bound
};

}  // namespace neaw::NEAW_ISA
