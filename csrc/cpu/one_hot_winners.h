// The winners of one group of one-hot points.
//
// For s * e_j, neuron k's squared distance is s^2 + |w_k|^2 - 2 s W[k, j]: but for the common s^2, a line in s.
// A line that is lowest at both ends of a range is lowest all along it, so only the ends of each winner's range
// are compared with every neuron.
#pragma once

#include "cpu/groups.h"

namespace neaw::NEAW_ISA {

template <class T>
struct Lines {
  const T* column;  // W[:, j], padded to kNeuronPadding with zeros
  const T* norm;    // |w_k|^2 less a constant, padded with infinity
  int64_t neurons;
};

// The winners at two values, which share the loads.
template <class T>
NEAW_INLINE void lowest_lines(const Lines<T>& lines, const T (&s)[2], int32_t (&winner)[2]) {
  constexpr int L = kLanes<T>, kVectors = 4, kBlock = kVectors * L;
  const Vec<T> slope[2] = {splat(-2 * s[0]), splat(-2 * s[1])};
  const auto score = [&](int side, int64_t k) { return fma(slope[side], load(lines.column + k), load(lines.norm + k)); };
  Least<T, T> least[2] = {Least<T, T>::none(), Least<T, T>::none()};
  IVec<T> block{};
  for (int64_t k = 0; k < lines.neurons; k += kBlock, block += kBlock) {
    NEAW_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Vec<T> low = min(min(score(side, k), score(side, k + L)), min(score(side, k + 2 * L), score(side, k + 3 * L)));
      least[side].offer(low, block);
    }
  }
  NEAW_UNROLL
  for (int side = 0; side < 2; ++side) {
    const Least<T, T> best = least[side].overall();
    const int64_t k = best.where[0] < lines.neurons ? best.where[0] : 0;
    IVec<T> offset = splat<Int<T>>(kBlock);
    NEAW_UNROLL
    for (int v = kVectors - 1; v >= 0; --v) {
      offset = score(side, k + v * L) == best.key ? lane_numbers<T>() + v * L : offset;
    }
    winner[side] = min<int64_t>(k + min_across(offset)[0], lines.neurons - 1);
  }
}

// The last of values[first..last] that is at most `target`; `first` if none is.
template <class T>
NEAW_INLINE int last_at_most(const T* values, int first, int last, T target) {
  for (int span = last - first + 1; span > 1; span -= span / 2) {
    first += -int(values[first + span / 2] <= target) & span / 2;
  }
  return first;
}

// Fills winner[first..last]; `pending` has room for one number an entry.
template <class T>
void group_winners(const Lines<T>& lines, const T* values, int first, int last, int32_t* winner, int32_t* pending) {
  const auto evaluate = [&](int left, int right) {
    int32_t found[2];
    lowest_lines(lines, {values[left], values[right]}, found);
    winner[left] = found[0], winner[right] = found[1];
  };
  evaluate(first, last);
  // All up to `left` is known, and so is each pending entry.
  int left = first, depth = 0;
  for (pending[depth++] = last; depth > 0;) {
    const int right = pending[depth - 1];
    const int32_t a = winner[left], b = winner[right];
    if (a == b || right - left < 2) {
      for (int i = left + 1; i < right; ++i) winner[i] = a;
      left = right, --depth;
      continue;
    }
    const T crossing = (lines.norm[a] - lines.norm[b]) / (2 * (lines.column[a] - lines.column[b]));
    const bool inside = crossing >= values[left] && crossing <= values[right];
    const int split = inside ? last_at_most(values, left, right - 1, crossing) : (left + right) / 2;
    const int below = max(split, left + 1), above = min(split + 1, right - 1);
    evaluate(below, above);
    if (above > below) pending[depth++] = above;
    pending[depth++] = below;
  }
}

}  // namespace neaw::NEAW_ISA
