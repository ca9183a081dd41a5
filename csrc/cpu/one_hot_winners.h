// The winners of one-hot points, group by group.
//
// For s * e_j, the nearest neuron has the highest 2 s W[k, j] - |w_k|^2: a line in s. A line that is highest at both
// ends of a range is highest all along it, so only the ends of each winner's range are compared with every neuron.
// (A group has one sign, so that the rounding at its ends bounds the rounding between them.)
#pragma once

#include "cpu/groups.h"

namespace neaw::NEAW_ISA {

// Both arrays are padded to kNeuronPadding: W with zeros, the intercepts with minus infinity.
template <class T>
struct Lines {
  const T* columns;  // W transposed
  int64_t stride;
  const T* intercepts;  // -|w_k|^2 plus a constant
  int64_t neurons;
};

// The last of values[first..last] that is at most `target`; `first` if none is.
template <class T>
NEAW_INLINE int last_at_most(const T* values, int first, int last, T target) {
  for (int span = last - first + 1; span > 1; span -= span / 2) {
    first += mask_if(values[first + span / 2] <= target) & span / 2;
  }
  return first;
}

template <class T>
class Winners {
  static constexpr int L = kLanes<T>, kVectors = 4, kBlock = kVectors * L;

  // Places of one group.
  struct Range {
    int32_t column, left, right;
  };

 public:
  static constexpr int32_t kAsBefore = -1;

  Winners(int chunk, Arena& arena)
      : winner_(arena.take<int32_t>(chunk)),
        probes_(arena.take<Range>(chunk)),
        open_(arena.take<Range>(chunk + 1)),
        next_(arena.take<Range>(chunk + 1)) {}

  // The winner at each place, or kAsBefore. It works in rounds, so that no comparison waits for the one before.
  __attribute__((noinline)) const int32_t* find(const Groups<T>& groups, const Lines<T>& lines, int size) {
    const T* values = groups.value;
    std::fill_n(winner_, size, kAsBefore);
    for (int g = 0; g < groups.count; ++g) {
      probes_[g] = {groups.groups[g].column, groups.groups[g].first, groups.groups[g].last};
    }
    evaluate(lines, values, groups.count);
    int open = 0;
    for (int g = 0; g < groups.count; ++g) open = keep_if_mixed(open_, open, probes_[g]);
    while (open) {
      for (int i = 0; i < open; ++i) probes_[i] = around_crossing(lines, values, open_[i]);
      evaluate(lines, values, open);
      int kept = 0;
      for (int i = 0; i < open; ++i) {
        kept = keep_if_mixed(next_, kept, {open_[i].column, open_[i].left, probes_[i].left});
        kept = keep_if_mixed(next_, kept, {open_[i].column, probes_[i].right, open_[i].right});
      }
      std::swap(open_, next_);
      open = kept;
    }
    return winner_;
  }

 private:
  NEAW_INLINE int keep_if_mixed(Range* list, int count, Range range) const {
    list[count] = range;
    return count - mask_if((winner_[range.left] != winner_[range.right]) & (range.right - range.left > 1));
  }

  // The inner places on either side of where the ends' winners cross; at the median if that is not between them.
  NEAW_INLINE Range around_crossing(const Lines<T>& lines, const T* values, Range range) const {
    const auto [column, left, right] = range;
    const T* w = lines.columns + column * lines.stride;
    const int32_t a = winner_[left], b = winner_[right];
    const T crossing = (lines.intercepts[b] - lines.intercepts[a]) / (2 * (w[a] - w[b]));
    const bool inside = crossing >= values[left] && crossing <= values[right];
    const int split = inside ? last_at_most(values, left, right - 1, crossing) : (left + right) / 2;
    return {column, max(split, left + 1), min(split + 1, right - 1)};
  }

  void evaluate(const Lines<T>& lines, const T* values, int count) {
    int misses = 0;  // of the integer keys; each costs a second sweep
    for (int i = 0; i < count; ++i) {
      if (sizeof(T) == 4 && 4 * misses <= i + 4) {
        if (highest<Key<T>>(lines, values, probes_[i])) continue;
        ++misses;
      }
      highest<T>(lines, values, probes_[i]);
    }
  }

  // Sets the winners at two places, which share the loads. Returns whether both lines were above 0.
  template <class K>
  NEAW_INLINE bool highest(const Lines<T>& lines, const T* values, Range probe) const {
    const T *w = lines.columns + probe.column * lines.stride, *intercepts = lines.intercepts;
    const Vec<T> slope[2] = {splat(2 * values[probe.left]), splat(2 * values[probe.right])};
    const auto height = [&](int side, int64_t k) {
      return bit_cast<Vec<K>>(fma(slope[side], load(w + k), load(intercepts + k)));
    };
    Most<T, K> most[2] = {Most<T, K>::none(), Most<T, K>::none()};
    IVec<T> block{};
    for (int64_t k = 0; k < lines.neurons; k += kBlock, block += kBlock) {
      NEAW_UNROLL
      for (int side = 0; side < 2; ++side) {
        const Vec<K> front = max(height(side, k), height(side, k + L));
        most[side].offer(max(front, max(height(side, k + 2 * L), height(side, k + 3 * L))), block);
      }
    }
    bool positive = true;
    NEAW_UNROLL
    for (int side = 0; side < 2; ++side) {
      const Most<T, K> best = most[side].overall();
      const int64_t k = best.where[0] < lines.neurons ? best.where[0] : 0;
      IVec<T> offset = splat<Int<T>>(kBlock);
      NEAW_UNROLL
      for (int v = kVectors - 1; v >= 0; --v) {
        offset = height(side, k + v * L) == best.key ? lane_numbers<T>() + v * L : offset;
      }
      winner_[side ? probe.right : probe.left] = min<int64_t>(k + min_across(offset)[0], lines.neurons - 1);
      positive &= best.key[0] > 0;
    }
    return positive;
  }

  int32_t* winner_;
  Range *probes_, *open_, *next_;
};

}  // namespace neaw::NEAW_ISA
