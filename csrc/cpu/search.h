// What the three searches (narrow, wide, one-hot) have in common.
#pragma once

#include <cstdint>

#include "common/parallel.h"
#include "common/simd.h"
#include "cpu/arena.h"

namespace neaw::NEAW_ISA {

constexpr int kChunkBits = 12;
constexpr int kChunk = 1 << kChunkBits;

// Up to kChunk real points of one cloud, and where one layer's results for them go.
template <class T>
struct Chunk {
  int size;
  int64_t set;           // which of the per-cloud weights
  const T* x;            // [size, D], or one-hot values
  const int64_t* index;  // of one-hot input
  int64_t* winner;
  T* value;
  T* winner_dist;  // may be null
  // Null, or [K] for a dense layer: each neuron's nearest point here, and a score that orders chunks.
  int32_t* nearest;
  double* score;
};

constexpr int kRowBlock = 32;

// The neurons that a thread owns. They are the same in every phase, so their weights never leave its cache.
struct Rows {
  int64_t begin, end;

  Rows(Team team, int64_t neurons, int block = kRowBlock) {
    const int64_t blocks = ceil_div(neurons, block);
    begin = min(team.begin(blocks) * block, neurons), end = min(team.end(blocks) * block, neurons);
  }
};

template <class T>
struct Weights {
  const T* data;  // [sets, K, D]
  int64_t sets, neurons, inputs;

  const T* row(int64_t set, int64_t neuron) const { return data + (set * neurons + neuron) * inputs; }
};

// Finds one layer's minima, chunk by chunk, without ever holding the distances.
template <class T>
class Search {
 public:
  virtual ~Search() = default;
  // Lays one set of weights out for `sweep`. Returns a bound on the magnitudes that this thread saw.
  virtual double prepare(Team team, int thread, int64_t set) = 0;
  // Of a one-hot layer: finishes `prepare`, once every thread of the team has done its part.
  virtual void join(Team, int /*thread*/, int64_t /*set*/) {}
  // Brings what the other threads laid out into this one's cache.
  virtual void fetch_prepared() const {}
  // Returns a bound on the magnitudes of dense points, which so come from memory only once; 0 for one-hot ones.
  virtual double sweep(int thread, const Chunk<T>& chunk) = 0;
  // From a neuron to a point, which is x[0..D), or *x at `index`.
  virtual T distance(int64_t set, int64_t neuron, const T* x, int64_t index) const = 0;
};

NEAW_INLINE int64_t clamp_index(int64_t index, int64_t size) { return max<int64_t>(0, min(index, size - 1)); }

// All ones if the condition holds. Hidden from the compiler, which would otherwise branch on a coin toss.
NEAW_INLINE int mask_if(bool condition) {
  int mask = -int(condition);
  asm("" : "+r"(mask));
  return mask;
}

// The last of values[first..last] that is at most `target`; `first` if none is.
template <class T>
NEAW_INLINE int last_at_most(const T* values, int first, int last, T target) {
  for (int span = last - first + 1; span > 1; span -= span / 2) {
    first += mask_if(values[first + span / 2] <= target) & span / 2;
  }
  return first;
}

// Squared distances order as their bits do, and a CPU compares integers on more of its ports, beside the FMAs.
// (One that rounded below zero sorts first, which is as good.) Before AVX-512 there is no 64-bit integer minimum.
template <class T>
using Key = std::conditional_t<sizeof(T) == 4, int32_t, T>;

template <class T>
NEAW_INLINE Vec<Key<T>> as_key(Vec<T> square) {
  return bit_cast<Vec<Key<T>>>(square);
}

// In each lane, the least (or most) key so far and where it first appeared.
template <class T, class K, bool kLeast>
struct Extreme {
  Vec<K> key;
  IVec<T> where;

  static NEAW_INLINE Extreme none() {
    return {bit_cast<Vec<K>>(splat(kLeast ? kInfinity<T> : -kInfinity<T>)), IVec<T>{}};
  }
  static NEAW_INLINE Vec<K> better(Vec<K> a, Vec<K> b) { return kLeast ? min(a, b) : max(a, b); }

  NEAW_INLINE void offer(Vec<K> candidate, IVec<T> place) {
    where = (kLeast ? key > candidate : candidate > key) ? place : where;
    key = better(candidate, key);
  }

  // The best key of all lanes, and its lowest place, in every lane. Unchecked NaN can give any place.
  NEAW_INLINE Extreme overall() const {
    const Vec<K> best = across(key, [](Vec<K> a, Vec<K> b) { return better(a, b); });
    return {best, min_across(key == best ? where : splat(std::numeric_limits<Int<T>>::max()))};
  }
};

template <class T>
using Least = Extreme<T, Key<T>, true>;
// With integer keys, it is right wherever it comes out positive: only negative floats order against their bits.
template <class T, class K>
using Most = Extreme<T, K, false>;

}  // namespace neaw::NEAW_ISA
