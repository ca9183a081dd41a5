// Each neuron's nearest one-hot point.
//
// But for the neuron's own |w_k|^2, the squared distance to s * e_j is s (s - 2 W[k, j]), least at s = W[k, j].
// So in a group the nearest point has the s closest to W[k, j], and clamping W[k, j] to the group's range bounds the
// group's score from below. Only the group with the lowest bound is searched, unless its best misses the next bound.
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
      for (int k = 0; k < count; k += kVectors * L) bound(first, k);
      search(first, count, nearest + first, scores + first);
    }
  }

 private:
  template <class V>
  static NEAW_INLINE V score(V s, V w) {
    return s * (s - (w + w));
  }

  NEAW_INLINE void bound(int64_t first, int k) {
    Least<T, T> least[kVectors];
    Vec<T> next[kVectors];
    for (int v = 0; v < kVectors; ++v) least[v] = Least<T, T>::none(), next[v] = splat(kInfinity<T>);
    IVec<T> number{};
    for (int g = 0; g < groups_.count; ++g, number += 1) {
      const Group& group = groups_.groups[g];
      NEAW_UNROLL
      for (int v = 0; v < kVectors; ++v) {
        const Vec<T> w = load(columns_ + group.column * stride_ + first + k + v * L);
        const Vec<T> low = score(min(max(w, splat(group.low)), splat(group.high)), w);
        next[v] = min(next[v], max(low, least[v].key));
        least[v].offer(low, number);
      }
    }
    for (int v = 0; v < kVectors; ++v) store(group_ + k + v * L, least[v].where), store(next_ + k + v * L, next[v]);
  }

  __attribute__((noinline)) void search(int64_t first, int count, int32_t* nearest, double* scores) const {
    const T* values = groups_.value;
    // The binary searches advance together, so that none waits for its own last load.
    T target[kBlock];
    int32_t at[kBlock], last[kBlock], inner[kBlock + 1];
    int searches = 0, longest = 0;
    for (int k = 0; k < count; ++k) {
      const Group& group = groups_.groups[group_[k]];
      const T w = target[k] = columns_[group.column * stride_ + first + k];
      const int past = w >= group.high, inside = (w > group.low) & !past, span = group.last - group.first;
      at[k] = group.first + (-past & span), last[k] = group.last;
      inner[searches] = k;
      searches += inside;
      longest |= -inside & span;
    }
    for (int step = longest ? 1 << (31 - __builtin_clz(longest)) : 0; step; step /= 2) {
      for (int i = 0; i < searches; ++i) {
        const int k = inner[i], probe = min(at[k] + step, last[k]);
        at[k] += -int(values[probe] <= target[k]) & (probe - at[k]);
      }
    }
    for (int k = 0; k < count; ++k) {
      Found found = closer(at[k], last[k], target[k]);
      if (__builtin_expect(!(found.score < next_[k]), 0)) found = scan(first + k, found);
      nearest[k] = found.point, scores[k] = found.score;
    }
  }

  struct Found {
    T score;
    int32_t point;

    NEAW_INLINE Found or_better(Found other) const {
      const int better = (other.score < score) | ((other.score == score) & (other.point < point));
      return {min(other.score, score), point ^ (-better & (point ^ other.point))};
    }
  };

  NEAW_INLINE Found closer(int entry, int last, T w) const {
    const auto at = [&](int e) { return Found{score(groups_.value[e], w), groups_.point[e]}; };
    return at(entry).or_better(at(min(entry + 1, last)));
  }

  __attribute__((noinline)) Found scan(int64_t neuron, Found best) const {
    for (int g = 0; g < groups_.count; ++g) {
      const Group& group = groups_.groups[g];
      const T w = columns_[group.column * stride_ + neuron];
      if (score(min(max(w, group.low), group.high), w) > best.score) continue;
      best = best.or_better(closer(last_at_most(groups_.value, group.first, group.last, w), group.last, w));
    }
    return best;
  }

  const Groups<T>& groups_;
  const T* columns_;
  int64_t stride_;
  Int<T> group_[kBlock];  // with the lowest bound
  T next_[kBlock];        // the second lowest bound
};

}  // namespace neaw::NEAW_ISA
